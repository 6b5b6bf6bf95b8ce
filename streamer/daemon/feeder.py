"""Gives records to the streams of one partition, and sends on what comes of them."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.errors import StateError
from flowshift.streamer.alerts.history import Arrival, is_history
from flowshift.streamer.daemon.habits import with_wait
from flowshift.streamer.daemon.herald import Herald
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.shelf import Shelf
from flowshift.streamer.daemon.silence import end_of_silence, step_of
from flowshift.streamer.daemon.stream import Rejection, Scored, Stream
from flowshift.streamer.kafka.stage import DamagedCacheError, Outbox, Record
from flowshift.streamer.pipeline.outcomes import failure_note
from flowshift.streamer.records import decode
from flowshift.streamer.store.recorder import Recorder

log = logging.getLogger(__name__)


class Feeder:
    def __init__(self, instance: Instance, shelf: Shelf, recorder: Recorder, outbox: Outbox):
        self._instance = instance
        self._shelf = shelf
        self._recorder = recorder
        self._outbox = outbox
        self._herald = Herald(instance, outbox)
        self._counts: Counter[str] = Counter()

    def feed(self, name: str, record: Record, decoded: decode.PeriodRecord | None) -> None:
        """No record can make this raise, as a restart would only meet it again.

        With nothing decoded, the stream is only brought in line with the rules.
        """
        shelf, stream, instance = self._shelf, None, self._instance
        try:
            if name not in shelf.stopped:
                version = instance.rules.version
                if not (stream := shelf.take_out(name)):
                    stream = shelf.open(name, instance.settings_of(name))
                    self._send(stream, record, stream.resume())
                elif stream.rules_version != version:
                    self._send(stream, record, stream.adopt(instance.settings_of(name)))
                stream.rules_version = version
                if decoded:
                    sent_at = record.timestamp / 1000
                    outcomes = stream.take(record.value, decoded, sent_at, instance.make_room)
                    self._send(stream, record, outcomes)
                if not stream.is_blank:
                    shelf.keep(name, stream)
        except (DamagedCacheError, sqlite3.DatabaseError):
            raise
        except Exception as error:
            cause = str(error)
            if not isinstance(error, StateError):
                log.exception("Stream %r failed at offset %d", name, record.offset)
                cause = f"it failed with {error!r:.200}"
            shelf.stop(name, cause, stream)
        if decoded and name in shelf.stopped:
            self._outbox.reject(record, "stopped", shelf.stopped[name])

    def withdraw_all(self, name: str, why: str) -> None:
        """The stream is to be forgotten, and nothing may be left firing."""
        status = self._recorder.peek(name)
        if not status or status.last_period is None:
            return
        for alert in status.open_alerts:
            if event := self._recorder.event(name, alert):
                end = event.withdrawn(parse_period(status.last_period), status.segment or 1, why)
                self._herald.announce(end, Arrival(time.time()))

    def count_after_commit(self) -> None:
        metrics, counts, after = self._instance.metrics, self._counts, self._outbox.after_commit
        after(partial(metrics.periods.inc, counts["periods"]))
        after(partial(metrics.repeated.inc, counts["copies"]))
        after(partial(metrics.rewinds.inc, counts["rewinds"]))
        self._counts = Counter()

    def _send(self, stream: Stream, record: Record, outcomes: Iterable[Scored | Rejection]) -> None:
        status = self._recorder.peek(stream.detector.stream)
        newest = status.last_instant if status else None
        for outcome in outcomes:
            if isinstance(outcome, Scored):
                is_arrival = newest is None or instant(outcome.result.period) > newest
                self._emit(stream, outcome, is_arrival)
            elif outcome.reason == "copy":
                self._counts["copies"] += 1
            else:
                for value in outcome.values:
                    refused = record._replace(value=value)
                    self._outbox.reject(refused, outcome.reason, outcome.message)
        pipeline = stream.pipeline
        self._counts["periods"] += pipeline.taken
        self._counts["rewinds"] += pipeline.rewinds
        pipeline.taken = pipeline.rewinds = 0

    def _emit(self, stream: Stream, scored: Scored, is_arrival: bool) -> None:
        instance, result, arrival = self._instance, scored.result, scored.arrival
        name, max_delay = stream.detector.stream, instance.settings.delivery.max_delay
        instance.metrics.update_duration.observe(scored.seconds)
        is_news = not is_history(result.period, arrival, time.time(), max_delay)
        status = self._recorder.status(name)
        if is_arrival:
            if status.silence:
                end, status.silence = end_of_silence(name, status.silence, result), None
                result = replace(result, events=[end, *result.events])
            if arrival.previous is not None and status.last_instant is not None:
                gap = (instant(result.period) - status.last_instant) / 1e6
                wait = arrival.at - arrival.previous
                status.waits = with_wait(status.waits, wait, gap, step_of(status))
            status.is_live = is_news
        for event in result.events:
            self._herald.announce(event, arrival, event.id in result.open_alerts)
        if result.failure:
            self._outbox.after_commit(instance.metrics.model_failures.inc)
            self._outbox.after_commit(partial(log.error, "%s", failure_note(name, result)))
        updated_at, still_silent = status.updated_at, {status.silence} & {*status.open_alerts}
        self._recorder.record(stream.detector, result, is_news)
        if not is_arrival:  # scoring again is no sign of life
            status.updated_at = updated_at or status.updated_at
            status.open_alerts += filter(None, still_silent)
