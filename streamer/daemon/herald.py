"""Puts a partition's events on the alerts topic."""

import logging
from functools import partial

from flowshift.core.events import Event
from flowshift.streamer.alerts.history import Arrival
from flowshift.streamer.alerts.records import alert_record
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.kafka.stage import Outbox
from flowshift.streamer.web.links import event_link

log = logging.getLogger(__name__)


class Herald:
    def __init__(self, instance: Instance, outbox: Outbox) -> None:
        self._instance, self._outbox = instance, outbox

    def announce(self, event: Event, arrival: Arrival, is_open: bool = False) -> None:
        instance, outbox = self._instance, self._outbox
        link = event_link(instance.link_base, event.stream, event.id)
        record = alert_record(event, arrival, instance.settings.delivery, link, is_open)
        outbox.send(instance.settings.alerts_topic, *record, urgent=True)
        outbox.after_commit(partial(log.info, "Stream %r: %r", event.stream, event.summary))
        outbox.after_commit(instance.metrics.events.labels(event.kind).inc)
