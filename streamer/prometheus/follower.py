"""Follows a counter live: each period once, and again only if later samples change it."""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec

from flowshift.core.errors import StateError
from flowshift.streamer.prometheus.api import Api, QueryError
from flowshift.streamer.prometheus.feed import (
    MILLISECOND,
    REVISED_PERIODS,
    Feed,
    Periods,
    ReadingBatch,
)
from flowshift.streamer.prometheus.readings import PeriodReading
from flowshift.streamer.prometheus.samples import MINUTE, SECOND
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.records.encode import pack_period

log = logging.getLogger(__name__)

VERSION = 1
_FIRST_WAIT, _LONGEST_RETRY = 2 * SECOND, MINUTE
_FEED_LIFE = 24 * 60 * MINUTE  # a feed remembers every name that it has seen


class SentSoFar(msgspec.Struct):
    """What has been sent: all that a follower needs to carry on from another."""

    version: int
    subject: list[str | list[str] | None]  # the settings that say what is counted
    open_from: int
    sent_to: int = 0  # the end of the latest period
    sent: dict[str, dict[int, int]] = {}  # by stream and open period, a checksum

    @classmethod
    def starting(cls, settings: PrometheusSettings, since: int) -> "SentSoFar":
        labels = settings.source_label, settings.target_label, settings.stream_label
        subject = [settings.metric, settings.filter, *labels, settings.every, settings.timezone]
        return cls(VERSION, subject, since)

    @classmethod
    def load(cls, saved: bytes, settings: PrometheusSettings) -> "SentSoFar":
        try:
            found = msgspec.msgpack.decode(saved, type=cls)
        except msgspec.DecodeError as error:
            raise StateError(
                f"how far Prometheus was read is not in a known format: {error}"
            ) from None
        if found.version != VERSION:
            raise StateError("how far Prometheus was read was saved by a newer flowshift")
        fresh = cls.starting(
            settings, Periods(settings).after(max(found.sent_to, found.open_from) - 1)
        )
        return found if found.subject == fresh.subject else fresh


class News(NamedTuple):
    periods: list[PeriodReading]  # to send, in this order
    corrections: int  # how many of them were sent before
    progress: bytes  # once they are sent
    silent_targets: int


def clock() -> int:
    return int(time.time() * SECOND)


class Follower:
    def __init__(
        self, settings: PrometheusSettings, progress: SentSoFar, stop: threading.Event
    ) -> None:
        self._settings = settings
        self._progress = progress
        self._stop = stop
        self._periods = Periods(settings)
        self._silent_targets = 0

    def follow(self, on_failure: Callable[[QueryError], object]) -> Iterator[News]:
        """Until it is stopped, or `on_failure` raises."""
        with closing(Api(self._settings)) as api:
            while not self._stop.is_set():
                feed = Feed(api, self._settings, self._progress.open_from, self._stop)
                yield from self._rounds(feed, clock() + _FEED_LIFE, on_failure)

    def _rounds(
        self, feed: Feed, until: int, on_failure: Callable[[QueryError], object]
    ) -> Iterator[News]:
        due, wait = 0, _FIRST_WAIT
        while (now := clock()) < until and not self._stop.is_set():
            if due != (due := feed.due_until(now)):
                wait = _FIRST_WAIT
            following = self._periods.after(due) + self._settings.delay // MILLISECOND
            try:
                for batch in feed.read(now):
                    yield self.news(batch, feed.silent_targets)
                is_waiting = feed.silent_targets or self._lacks(self._periods.start(due - 1))
                again = now + wait if is_waiting else following
            except QueryError as error:
                on_failure(error)
                again = clock() + min(wait, _LONGEST_RETRY)
            wait = min(4 * wait, self._periods.length)
            self._stop.wait((min(again, following) - clock()) / SECOND)

    def _lacks(self, period: int) -> bool:
        """Whether this period is missing, though the one before it came."""
        before, streams = self._periods.start(period - 1), self._progress.sent.values()
        return not streams or any(before in sent and period not in sent for sent in streams)

    def news(self, batch: ReadingBatch, silent_targets: int) -> News:
        progress, periods, corrections = self._progress, [], 0
        for reading in batch.readings:
            sent = progress.sent.setdefault(reading.stream, {})
            if len(sent) >= REVISED_PERIODS and reading.start < min(sent):
                continue  # the detector would refuse it as late
            checksum = zlib.crc32(pack_period(0, reading.flows))
            if sent.get(reading.start) != checksum:
                corrections += reading.start in sent
                sent[reading.start] = checksum
                periods.append(reading)
            if len(sent) > REVISED_PERIODS:
                del sent[min(sent)]
        progress.open_from = batch.open_from
        if periods:
            progress.sent_to = max(progress.sent_to, self._periods.after(periods[-1].start))
        progress.sent = {
            stream: kept
            for stream, sent in progress.sent.items()
            if (kept := {start: each for start, each in sent.items() if start >= batch.open_from})
        }
        if silent_targets != self._silent_targets:
            self._silent_targets = silent_targets
            log.info("Estimating the flows of %d targets that have no new samples", silent_targets)
        return News(periods, corrections, msgspec.msgpack.encode(progress), silent_targets)
