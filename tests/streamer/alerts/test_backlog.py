import random
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry
from receivers import delivery_of, event

from flowshift.streamer.alerts import backlog as module
from flowshift.streamer.alerts.metrics import DeliveryMetrics
from flowshift.streamer.alerts.receiver import DeliveryError


class Bench:
    """A backlog with its own clock, and a receiver that fails as `fault` says."""

    def __init__(self, monkeypatch):
        self.now, self.tries, self.taken = 0.0, [], []
        self.fault = lambda period: None
        clock = SimpleNamespace(monotonic=lambda: self.now, time=module.time.time)
        monkeypatch.setattr(module, "time", clock)
        self.registry = CollectorRegistry()
        receiver = SimpleNamespace(send=self._send, keep_alive=lambda: None)
        self.backlog = module.Backlog("r", receiver, DeliveryMetrics(self.registry).of("r"))

    def _send(self, delivery):
        self.tries.append(self.now)
        if error := self.fault(delivery.alert.period):
            raise error
        self.taken.append(delivery.alert.period)

    def add(self, *periods):
        for period in periods:
            self.backlog.add(delivery_of(event(period), offset=period))

    def run(self, seconds):
        for _ in range(4 * seconds):
            self.backlog.work(1)
            self.now += 0.25

    def count(self, outcome):
        labels = {"receiver": "r", "outcome": outcome}
        return self.registry.get_sample_value("flowshift_delivery_alerts_total", labels)


@pytest.fixture
def bench(monkeypatch):
    return Bench(monkeypatch)


def test_waits_grow_to_a_limit(bench):
    bench.fault = lambda period: DeliveryError("down")
    bench.add(1)
    bench.run(300)
    waits = [later - earlier for earlier, later in zip(bench.tries, bench.tries[1:], strict=False)]
    assert waits[0] <= 0.5
    assert waits[:6] == sorted(waits[:6])
    assert all(22 <= wait <= 30.25 for wait in waits[6:])
    assert bench.backlog.first_offset(0) == 1


def test_retry_after_is_obeyed(bench):
    bench.fault = lambda period: DeliveryError("slow down", retry_after=100)
    bench.add(1)
    bench.run(150)
    assert bench.tries == [0, 100]


@pytest.mark.parametrize("seed", range(5))
def test_a_flaky_receiver_gets_every_alert_in_order(bench, seed):
    chance = random.Random(seed)
    bench.fault = lambda period: DeliveryError("down") if chance.random() < 0.5 else None
    bench.add(*range(30))
    bench.run(1000)
    assert bench.taken == list(range(30))


def test_one_alert_that_is_refused_does_not_block_the_rest(bench):
    bench.fault = lambda period: DeliveryError("too big", refused=True) if period == 2 else None
    bench.add(1, 2, 3, 4)
    bench.run(60)
    assert (bench.taken, bench.count("refused"), len(bench.backlog)) == ([1, 3, 4], 1, 0)


def test_a_receiver_that_refuses_everything_is_owed_everything(bench):
    bench.fault = lambda period: DeliveryError("wrong form", refused=True)
    bench.add(1, 2, 3)
    bench.run(500)
    assert bench.backlog.first_offset(0) == 1
    bench.fault = lambda period: None
    bench.run(60)
    assert (sorted(bench.taken), bench.count("refused")) == ([1, 2, 3], 0)


def test_an_alert_that_the_receiver_chokes_on_blocks_no_other_and_is_never_given_up(bench):
    bench.fault = lambda period: DeliveryError("slow", choked=True) if period == 1 else None
    bench.add(1, 2)
    for period, ended in (3, 1), (4, 2):
        bench.backlog.add(delivery_of(event(period, "reverted", resolves=event(ended).id)))
    bench.add(5)
    bench.run(600)
    assert (bench.taken, bench.backlog.first_offset(0)) == ([2, 4, 5], 1)
    bench.fault = lambda period: None
    bench.run(60)
    assert bench.taken == [2, 4, 5, 1, 3]


@pytest.mark.parametrize("seed", range(20))
def test_no_alert_is_lost_to_timeouts_and_none_comes_after_its_own_end(bench, seed):
    chance = random.Random(seed)
    errors = [None, DeliveryError("down"), *3 * [DeliveryError("slow", choked=True)]]
    bench.fault = lambda period: chance.choice(errors)
    for period in range(0, 20, 2):
        bench.add(period)
        bench.backlog.add(delivery_of(event(period + 1, "reverted", resolves=event(period).id)))
    bench.run(3000)
    assert sorted(bench.taken) == list(range(20))
    assert all(bench.taken.index(n) < bench.taken.index(n + 1) for n in range(0, 20, 2))


def test_a_receiver_that_is_gone_is_left_alone_and_still_owed_its_alerts(bench, caplog):
    bench.fault = lambda period: DeliveryError("HTTP 410", gone=True)
    bench.add(1, 2)
    bench.run(1000)
    assert (bench.tries, bench.backlog.first_offset(0), bench.backlog.failing) == ([0], 1, True)
    assert "wants no more alerts (HTTP 410)" in caplog.text


@pytest.mark.parametrize("kind", ["change", "volume"])
def test_history_is_sent_only_to_end_an_alert_that_paged(bench, kind):
    for one, history in [
        (event(1, kind), True),
        (event(2, "reverted", resolves=event(1, kind).id), True),
        (event(3, kind), False),
        (event(4, "reverted", resolves=event(3, kind).id), True),
    ]:
        bench.backlog.add(delivery_of(one, history))
    bench.run(1)
    assert (bench.taken, bench.count("history")) == ([3, 4], 2)
    assert bench.backlog.note(0) == "v1"


def test_the_note_fits_beside_an_offset_and_hands_on_the_latest_open_alerts(bench, monkeypatch):
    events = [event(period, ("change", "volume")[period % 2]) for period in range(300)]
    for one in events:
        bench.backlog.add(delivery_of(one))
    bench.run(5)
    note, successor = bench.backlog.note(0), Bench(monkeypatch)
    assert len(note) <= 4096
    successor.backlog.adopt(0, note)
    assert successor.backlog.note(0) == note
    for one in (events[0], *events[-2:]):
        successor.backlog.add(
            delivery_of(event(one.period, "reverted", resolves=one.id), history=True)
        )
    successor.run(1)
    assert successor.taken == [298, 299]
