"""What `flowshift pull` does: a stretch of the past to a file or a topic, or all from now on."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, timedelta
from typing import TYPE_CHECKING

from flowshift.core.data.periods import format_period
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.prometheus.api import Api, QueryError
from flowshift.streamer.prometheus.feed import REVISED_PERIODS, Feed, Periods
from flowshift.streamer.prometheus.follower import Follower, SentSoFar, clock
from flowshift.streamer.prometheus.readings import PeriodReading
from flowshift.streamer.prometheus.samples import SECOND
from flowshift.streamer.prometheus.settings import PrometheusSettings

if TYPE_CHECKING:
    from flowshift.streamer.producer import FlowProducer

log = logging.getLogger(__name__)


class PastPull:
    def __init__(self, settings: PrometheusSettings, until: date | timedelta) -> None:
        self.periods, self._now = Periods(settings), clock()
        self._api = Api(settings)
        self._since = self.periods.first_from(settings.since, self._now)
        self._feed = Feed(self._api, settings, self._since, threading.Event())
        self._until = min(
            self.periods.first_from(until, self._now), self._feed.due_until(self._now)
        )
        if self._since >= self._until:
            raise UserError(
                f"no whole period of {settings.every} lies after --since, before --until "
                "and in the past"
            )
        self.length = self._count(self._since, self._until)
        self._streams: Counter[int] = Counter()  # how many have each period
        self._estimates = 0

    def batches(self, on_progress: Callable[[int], object]) -> Iterator[list[PeriodReading]]:
        with closing(self._api):
            for readings, open_from in self._feed.read(self._now, self._until):
                self._streams.update(reading.start for reading in readings)
                self._estimates += sum(reading.is_estimate for reading in readings)
                yield readings
                on_progress(self._count(self._since, open_from))
        if not self._streams:
            raise UserError(
                f"{self._api.name} has samples for no whole period from "
                f"{self._name(self._since)} to {self._name(self._until)}; check --since and --until"
            )

    def summary(self) -> Iterator[str]:
        first, last = min(self._streams), max(self._streams)
        yield f"{len(self._streams):,} periods, from {self._name(first)} to {self._name(last)}."
        if left_out := self.length - len(self._streams):
            yield f"Note: {left_out:,} periods are left out, as Prometheus has no samples for them."
        if self._estimates:
            yield f"Note: {self._estimates:,} periods hold estimates for targets gone silent."
        if (step := self._feed.meter.scrape_interval) > 1.1 * self.periods.length:
            yield f"Note: samples are {step / SECOND:.0f} s apart, so shorter periods show no more."

    def _count(self, start: int, end: int) -> int:
        return round((end - start) / self.periods.length)

    def _name(self, start: int) -> int | str:
        return format_period(self.periods.name(start))


def send(producer: "FlowProducer", readings: list[PeriodReading], periods: Periods) -> None:
    for start, stream, flows, _ in readings:
        producer.send(periods.name(start), flows, stream)
    producer.flush()


def follow(settings: PrometheusSettings, producer: "FlowProducer", stop: threading.Event) -> None:
    """Trouble at the start is likely a mistake, and is raised. Later trouble is waited out."""
    periods, now, has_begun = Periods(settings), clock(), False
    since = periods.first_from(settings.since, now)
    if "since" not in settings.model_fields_set:  # as far back as the daemon knows a copy
        since = periods.after(now - REVISED_PERIODS * periods.length)

    def on_failure(error: QueryError) -> None:
        if not has_begun:
            raise error
        log.error("Trying again: %s", error)

    for news in Follower(settings, SentSoFar.starting(settings, since), stop).follow(on_failure):
        send(producer, news.periods, periods)
        has_begun = True
        if news.periods:
            latest = format_period(periods.name(news.periods[-1].start))
            log.info("Sent %d periods, up to %s", len(news.periods), latest)
