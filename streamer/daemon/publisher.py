"""The daemon's sink: results go to the history, events and refused records to their topics."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.detector import Detector
from flowshift.core.events import Event, Result, event_id
from flowshift.streamer.alerts.catching_up import Arrival, is_history
from flowshift.streamer.alerts.records import alert_record
from flowshift.streamer.daemon.gaps import with_wait
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.kafka.stage import Outbox, Record
from flowshift.streamer.pipeline.driver import Counts, LiveDriver, Sink
from flowshift.streamer.pipeline.outcomes import Refusal, failure_note
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.web.links import event_link

log = logging.getLogger(__name__)

_PART_BYTES = 800_000  # small enough for a dead letter


class _Cause(NamedTuple):
    driver: LiveDriver
    record: Record
    sent_at: float
    newest: int | None  # the instant of the stream's last period until then


class Publisher(Sink):
    def __init__(self, instance: Instance, recorder: Recorder, outbox: Outbox) -> None:
        self._instance, self._recorder, self.outbox = instance, recorder, outbox
        self._counts = Counts(0, 0, 0)

    @contextmanager
    def following(
        self, driver: LiveDriver, record: Record, sent_at: float | None
    ) -> Iterator[None]:
        """What the driver gives meanwhile has come of this record."""
        status = self._recorder.peek(driver.detector.stream)
        self._cause = _Cause(
            driver, record, sent_at or 0.0, status.last_instant if status else None
        )
        try:
            yield
        finally:
            del self._cause  # or the driver could not leave memory
        self._counts = Counts(*map(add, self._counts, driver.take_counts()))

    def add(self, detector: Detector, result: Result) -> None:
        driver, _, sent_at, newest = self._cause
        instance, name, seen = self._instance, detector.stream, driver.arrivals
        instance.metrics.update_duration.observe(driver.seconds)
        # A period that comes late is news if the stream's newest was, however close they came.
        earlier = seen.previous, seen.first, max(seen.count - 1, 0)
        arrival, at = Arrival(sent_at, *earlier, detector.period_step), instant(result.period)
        max_delay = instance.settings.delivery.max_delay
        is_news = not is_history(result.period, arrival, time.time(), max_delay)
        status, is_arrival = self._recorder.status(name), newest is None or at > newest
        if is_arrival:
            if status.silence:
                end, status.silence = _end_of_silence(name, status.silence, result), None
                result = replace(result, events=[end, *result.events])
            if seen.previous is not None and status.last_instant is not None:
                wait, gap = sent_at - seen.previous, (at - status.last_instant) / 1e6
                status.waits = with_wait(status.waits, wait, gap, status.step_seconds)
            status.is_live = is_news
        for event in result.events:
            self.announce(event, arrival, event.id in result.open_alerts)
        if result.failure:
            self.outbox.after_commit(instance.metrics.model_failures.inc)
            self.outbox.after_commit(partial(log.error, "%s", failure_note(name, result)))
        updated_at, still_silent = status.updated_at, {status.silence} & {*status.open_alerts}
        self._recorder.record(detector, result, is_news)
        if not is_arrival:  # scoring again is no sign of life
            status.updated_at = updated_at or status.updated_at
            status.open_alerts += filter(None, still_silent)

    def refuse(self, detector: Detector, refusal: Refusal) -> None:
        values = [refusal.value]
        if flows := refusal.flows:
            is_large = len(flows.counts) > _PART_BYTES // 100  # a small one stays readable
            values = [*encode_period(refusal.period, flows, binary=is_large, max_bytes=_PART_BYTES)]
        for value in values:
            refused = self._cause.record._replace(value=value)
            self.outbox.reject(refused, refusal.reason, refusal.message)

    def announce(self, event: Event, arrival: Arrival, is_open: bool = False) -> None:
        instance, outbox = self._instance, self.outbox
        link = event_link(instance.link_base, event.stream, event.id)
        record = alert_record(event, arrival, instance.settings.delivery, link, is_open)
        outbox.send(instance.settings.alerts_topic, *record, urgent=True)
        outbox.after_commit(partial(log.info, "Stream %r: %r", event.stream, event.summary))
        outbox.after_commit(instance.metrics.events.labels(event.kind).inc)

    def withdraw_all(self, name: str, why: str) -> None:
        """The stream is to be forgotten, and nothing may be left firing."""
        status = self._recorder.peek(name)
        if not status or status.last_period is None:
            return
        for alert in status.open_alerts:
            if event := self._recorder.event(name, alert):
                end = event.withdrawn(parse_period(status.last_period), status.segment or 1, why)
                self.announce(end, Arrival(time.time()))

    def count_after_commit(self) -> None:
        metrics, counts, after = self._instance.metrics, self._counts, self.outbox.after_commit
        after(partial(metrics.periods.inc, counts.periods))
        after(partial(metrics.repeated.inc, counts.copies))
        after(partial(metrics.rewinds.inc, counts.rewinds))
        self._counts = Counts(0, 0, 0)


def _end_of_silence(stream: str, silence: str, result: Result) -> Event:
    name, when = event_id(stream, "reverted", instant(result.period), silence), result.period
    summary = "Periods are coming again"
    return Event(
        name, stream, "reverted", when, when, 0.1, result.segment, summary, resolves=silence
    )
