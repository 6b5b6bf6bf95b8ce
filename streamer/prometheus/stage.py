"""Following Prometheus as a stage of the transactional loop.

It reads a topic that stays empty. The instance that is given its one partition does the work, and
commits each period together with the note that it was sent.
"""

import logging
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge

from flowshift.core.errors import FlowError
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.prometheus.api import Api, QueryError
from flowshift.streamer.prometheus.feed import REVISED_PERIODS, Periods
from flowshift.streamer.prometheus.follower import Follower, News, SentSoFar, clock
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.store.entries import Changes

log = logging.getLogger(__name__)

_PROGRESS = "progress"


class PullStage:
    def __init__(
        self, settings: PrometheusSettings, periods_topic: str, registry: CollectorRegistry
    ) -> None:
        Api(settings).close()  # checks the settings, and connects to nothing
        self.settings = settings
        self.periods_topic = periods_topic
        self.sent = Counter(
            "flowshift_prometheus_periods",
            "Periods read from Prometheus and sent: `new` ones, and `corrected` ones again",
            ["outcome"],
            registry=registry,
        )
        for outcome in "new", "corrected":
            self.sent.labels(outcome)
        self.failures = Counter(
            "flowshift_prometheus_failures",
            "Times that Prometheus could not be read",
            registry=registry,
        )
        self.estimated = Gauge(
            "flowshift_prometheus_estimated_targets",
            "Scrape targets with no new samples, whose flows are estimated meanwhile",
            registry=registry,
        )
        self._stops: dict[int, threading.Event] = {}

    def open(self, partition: int, state: State, outbox: Outbox) -> "PullTask":
        task = PullTask(self, outbox)
        if partition == 0:  # even if an operator made the topic with more
            follower = Follower(self.settings, self._progress(state), task.stop)
            threading.Thread(target=task.work, args=[follower], name="pull", daemon=True).start()
        self._stops[partition] = task.stop
        return task

    def close(self, partition: int) -> None:
        self._stops.pop(partition).set()
        self.estimated.set(0)

    def _progress(self, state: State) -> SentSoFar:
        if saved := state.get(_PROGRESS):
            return SentSoFar.load(saved, self.settings)
        periods, now = Periods(self.settings), clock()
        since = periods.first_from(self.settings.since, now)
        if state.lost:
            since = max(since, periods.after(now - REVISED_PERIODS * periods.length))
            log.error("How far Prometheus was read is lost; going on from %s", periods.name(since))
        return SentSoFar.starting(self.settings, since)


class PullTask:
    """Queries run on a thread of their own, so that a slow one cannot cost the partition."""

    def __init__(self, stage: PullStage, outbox: Outbox) -> None:
        self.stop = threading.Event()
        self._stage = stage
        self._outbox = outbox
        self._periods = Periods(stage.settings)
        self._inbox: queue.Queue[News | Exception] = queue.Queue(2)
        self._progress = b""
        self._unsaved: Changes = {}

    def work(self, follower: Follower) -> None:
        try:
            for news in follower.follow(self._note_failure):
                self._hand_over(news)
        except Exception as error:
            self._hand_over(error)

    def _note_failure(self, error: QueryError) -> None:
        self._stage.failures.inc()
        log.error("Trying again: %s", error)

    def _hand_over(self, news: News | Exception) -> None:
        while not self.stop.is_set():
            with suppress(queue.Full):
                return self._inbox.put(news, timeout=0.5)
        return None

    def process(self, records: Sequence[Record]) -> None:
        """The topic is only there to be assigned."""

    def tick(self, caught_up_at: float | None) -> bool:
        for _ in range(self._inbox.qsize()):
            if isinstance(news := self._inbox.get(), Exception):
                raise news
            self._send(news)
        return bool(self._unsaved)

    def _send(self, news: News) -> None:
        stage = self._stage
        for start, stream, flows, _ in news.periods:
            period = self._periods.name(start)
            try:
                for value in encode_period(period, flows, binary=True, max_bytes=900_000):
                    self._outbox.send(stage.periods_topic, stream.encode(), value, urgent=True)
            except FlowError as error:
                log.error("Period %s of %r is left out: %s", period, stream, error)
        counts = {"new": len(news.periods) - news.corrections, "corrected": news.corrections}
        for outcome, count in counts.items():
            self._outbox.after_commit(partial(stage.sent.labels(outcome).inc, count))
        stage.estimated.set(news.silent_targets)
        if news.progress != self._progress:
            self._progress, self._unsaved = news.progress, {_PROGRESS: news.progress}

    def checkpoint(self) -> Changes:
        changes, self._unsaved = self._unsaved, {}
        return changes
