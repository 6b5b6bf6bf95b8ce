import random
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry
from receivers import alert_of, event

from flowshift.streamer.delivery import outbox as module
from flowshift.streamer.delivery.metrics import DeliveryMetrics
from flowshift.streamer.delivery.receiver import DeliveryError


class Bench:
    """An outbox with its own clock, and a receiver that fails as `fault` says."""

    def __init__(self, monkeypatch):
        self.now, self.tries, self.taken = 0.0, [], []
        self.fault = lambda period: None
        clock = SimpleNamespace(monotonic=lambda: self.now, time=module.time.time)
        monkeypatch.setattr(module, "time", clock)
        self.registry = CollectorRegistry()
        receiver = SimpleNamespace(send=self._send, keep_alive=lambda: None)
        self.outbox = module.Outbox("r", receiver, DeliveryMetrics(self.registry).of("r"))

    def _send(self, alert):
        self.tries.append(self.now)
        if error := self.fault(alert.event.period):
            raise error
        self.taken.append(alert.event.period)

    def add(self, *periods):
        for period in periods:
            self.outbox.add(alert_of(event(period), offset=period))

    def run(self, seconds):
        for _ in range(4 * seconds):
            self.outbox.work(1)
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
    assert bench.outbox.first_offset(0) == 1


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
    assert (bench.taken, bench.count("refused"), len(bench.outbox)) == ([1, 3, 4], 1, 0)


def test_a_receiver_that_refuses_everything_is_owed_everything(bench):
    bench.fault = lambda period: DeliveryError("wrong form", refused=True)
    bench.add(1, 2, 3)
    bench.run(500)
    assert bench.outbox.first_offset(0) == 1
    bench.fault = lambda period: None
    bench.run(60)
    assert (sorted(bench.taken), bench.count("refused")) == ([1, 2, 3], 0)


@pytest.mark.parametrize("kind", ["change", "volume"])
def test_history_is_sent_only_to_end_an_alert_that_paged(bench, kind):
    for one, history in [
        (event(1, kind), True),
        (event(2, "reverted", resolves=event(1, kind).id), True),
        (event(3, kind), False),
        (event(4, "reverted", resolves=event(3, kind).id), True),
    ]:
        bench.outbox.add(alert_of(one, history))
    bench.run(1)
    assert (bench.taken, bench.count("history")) == ([3, 4], 2)
    assert bench.outbox.note(0) == "v1"


def test_the_note_fits_beside_an_offset_and_hands_on_the_latest_open_alerts(bench, monkeypatch):
    events = [event(period, ("change", "volume")[period % 2]) for period in range(300)]
    for one in events:
        bench.outbox.add(alert_of(one))
    bench.run(5)
    note, successor = bench.outbox.note(0), Bench(monkeypatch)
    assert len(note) <= 4096
    successor.outbox.adopt(0, note)
    assert successor.outbox.note(0) == note
    for one in (events[0], *events[-2:]):
        successor.outbox.add(alert_of(event(one.period, "reverted", resolves=one.id), history=True))
    successor.run(1)
    assert successor.taken == [298, 299]
