"""Following a real Prometheus, on a clock that the test sets."""

import threading
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest
from mesh import START
from prometheus_server import write

from flowshift.core import DetectorSettings
from flowshift.core.data.periods import instant
from flowshift.core.errors import StateError
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.storage import MemoryStorage
from flowshift.streamer.prometheus.api import Api
from flowshift.streamer.prometheus.feed import Feed, Periods
from flowshift.streamer.prometheus.follower import Follower, SentSoFar
from flowshift.streamer.prometheus.samples import MINUTE, SECOND
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.settings import load_settings

ISTIO = load_settings(Path(__file__).parents[3] / "config/istio.toml").prometheus
PERIOD, DAY = 5 * MINUTE, 1440 * MINUTE


class Live:
    def __init__(self, settings):
        self.settings, self.sent = settings, []
        self.saved = msgspec.msgpack.encode(SentSoFar.starting(settings, START))
        self.restart()

    def restart(self):
        progress, stop = SentSoFar.load(self.saved, self.settings), threading.Event()
        self.feed = Feed(Api(self.settings), self.settings, progress.open_from, stop)
        self.follower = Follower(self.settings, progress, stop)

    def poll(self, now):
        """What was sent, as (minute, total)."""
        earlier = len(self.sent)
        for batch in self.feed.read(now):
            news = self.follower.news(batch, 0)
            self.sent, self.saved = self.sent + news.periods, news.progress
        return [((r.start - START) // MINUTE, r.flows.counts.sum()) for r in self.sent[earlier:]]


def contents(readings):
    return {
        start: (flows.sources, flows.targets, flows.to_matrix().toarray().tolist())
        for start, _, flows, _ in readings
    }


def test_live_ends_with_the_periods_of_a_backtest_and_pages_for_no_failed_scrape(mesh, mesh_url):
    settings = PrometheusSettings(**ISTIO.model_dump() | {"url": mesh_url})
    live = Live(settings)
    for number in range(20, 289):
        if number % 50 == 0:
            live.restart()
        if not 100 < number < 115:  # flowshift is down
            live.poll(START + number * PERIOD + 30 * SECOND)
    live.poll(START + DAY + 20 * MINUTE)

    feed = Feed(Api(settings), settings, START, threading.Event())
    backtest = [
        each for batch in feed.read(START + 9 * DAY, START + DAY) for each in batch.readings
    ]
    assert contents(live.sent) == contents(backtest)
    assert any(each.is_estimate for each in live.sent)
    copies = [str(contents([each])) for each in live.sent]
    assert len(set(copies)) == len(copies)

    pipeline, began = (
        LivePipeline(MemoryStorage(), "s", DetectorSettings(), MemoryLimit(1 << 30)),
        [],
    )
    for number, (start, _, flows, _) in enumerate(live.sent):
        for result in pipeline.push(Periods(settings).name(start), flows, time.time() + number):
            began += [instant(e.period) // 1000 for e in result.events if e.kind != "reverted"]
    during = [
        [start for start in began if first <= start <= end] for first, end, _ in mesh.incidents
    ]
    assert all(during)
    assert sum(map(len, during)) == len(began)


def calls(pod, first, last):
    """A call a second, from and to these minutes."""
    seconds = np.arange(first * 60 + 30, last * 60 + 1, 30)
    labels = {"__name__": "calls_total", "a": pod, "b": "db", "job": "j", "instance": pod}
    return labels, START + seconds * SECOND, 10**6 + seconds


def calls_settings(url="http://127.0.0.1:9090", **more):
    names = {"metric": "calls_total", "source_label": "a", "target_label": "b"}
    return PrometheusSettings(url=url, **names | more)


def test_late_samples_are_estimated_and_then_counted(server):
    live = Live(calls_settings(server.url))
    write(server.url, [calls("early", -20, 15), calls("late", -20, 12)])
    assert live.poll(START + 15 * MINUTE + 30 * SECOND) == [(0, 600), (5, 600), (10, 600)]
    labels, times, values = calls("late", 12, 20)
    write(server.url, [calls("early", 15, 20), (labels, times, values + 7)])
    assert live.poll(START + 20 * MINUTE + 30 * SECOND) == [(10, 607), (15, 600)]


def test_a_longer_delay_waits_for_a_target_that_is_always_late(server):
    live = Live(calls_settings(server.url, delay="25m"))
    write(server.url, [calls("early", -20, 25), calls("late", -20, 5)])
    for now in 30, 35, 40:
        write(server.url, [calls("early", now - 5, now), calls("late", now - 25, now - 20)])
        assert live.poll(START + now * MINUTE) == [(now - 30, 600)]
    assert not any(each.is_estimate for each in live.sent)


def test_a_backlog_of_hours_is_waited_for(server):
    live = Live(calls_settings(server.url))
    write(server.url, [calls("a", -20, 12)])
    assert live.poll(START + 16 * MINUTE) == [(0, 300), (5, 300)]
    for minute in range(21, 240, 15):
        assert live.poll(START + minute * MINUTE) == []
    write(server.url, [calls("a", 12, 241)])
    assert live.poll(START + 241 * MINUTE) == [(minute, 300) for minute in range(10, 240, 5)]


def test_other_settings_carry_on_after_the_last_period_that_was_sent():
    progress = SentSoFar.starting(calls_settings(), START)
    progress.sent, progress.sent_to = {"default": {START + 4 * PERIOD: 1}}, START + 5 * PERIOD
    saved = msgspec.msgpack.encode(progress)
    assert SentSoFar.load(saved, calls_settings(token="new")) == progress
    changed = SentSoFar.load(saved, calls_settings(every="15m"))
    assert (changed.open_from, changed.sent) == (START + 6 * PERIOD, {})
    assert SentSoFar.load(saved, calls_settings(every="1m")).open_from == START + 5 * PERIOD


def test_progress_in_another_format_is_refused():
    newer = msgspec.structs.replace(SentSoFar.starting(calls_settings(), START), version=2)
    for saved in b"?", msgspec.msgpack.encode(newer):
        with pytest.raises(StateError):
            SentSoFar.load(saved, calls_settings())
