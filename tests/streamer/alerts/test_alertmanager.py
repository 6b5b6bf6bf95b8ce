"""How long alerts fire in the real Alertmanager. The sender's clock is the test's."""

import time
from contextlib import ExitStack, closing
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest
from daemons import wait_until
from receivers import alertmanager, delivery_of, event

from flowshift.streamer.alerts import alertmanager as module
from flowshift.streamer.alerts.receiver import DeliveryError
from flowshift.streamer.alerts.settings import ReceiverSettings

CHANGE, END = event(1), event(2, "reverted", resolves=event(1).id)


class Bench:
    """`posts` has the time of each request that went through, and whether its alert fired."""

    def __init__(self, stack, url, firing_for=3600):
        self.start, self.seconds, self.posts = time.time(), 0, []
        self._new = lambda: stack.enter_context(
            closing(
                module.Alertmanager(
                    ReceiverSettings(kind="alertmanager", url=url), timedelta(seconds=firing_for)
                )
            )
        )
        self.restart()

    def restart(self):
        self.sender = self._new()
        self.sender._client.event_hooks["response"].append(self._note)

    def now(self):
        return self.start + self.seconds

    def _note(self, response):
        if response.request.method == "POST":
            [alert] = httpx.Response(200, content=response.request.content).json()
            self.posts.append((self.seconds, alert["endsAt"] > module.rfc3339(self.now())))

    def ended_after(self):
        for _ in range(5000):
            if self.posts and not self.posts[-1][1]:
                return self.posts[-1][0]
            self.seconds += 1
            self.sender.keep_alive()
        return None


@pytest.fixture
def new_bench(tmp_path, hook, monkeypatch):
    with ExitStack() as stack:

        def new_bench(route, **options):
            server = stack.enter_context(alertmanager(tmp_path, hook, route))
            server.start()
            bench = Bench(stack, server.url, **options)
            bench.server = server
            monkeypatch.setattr(module, "time", SimpleNamespace(time=bench.now))
            return bench

        yield new_bench


def child(stream, **route):
    return {"routes": [{"matchers": [f'stream="{stream}"'], **route}]}


@pytest.mark.parametrize(
    ("route", "seconds"),
    [
        ({}, 305),
        ({"group_by": ["id"]}, 35),
        ({"group_by": ["..."], "group_wait": "1m30s"}, 95),
        ({"group_by": ["id"]} | child("trains", group_by=["stream"], group_interval="20m"), 1205),
        ({"group_by": ["id"]} | child("buses", receiver="nobody", group_wait="1d"), 35),
    ],
)
def test_an_alert_that_is_over_fires_until_its_route_has_looked(new_bench, route, seconds):
    bench = new_bench(route)
    bench.sender.send(delivery_of(CHANGE))
    bench.sender.send(delivery_of(END))
    assert bench.ended_after() == seconds


def test_an_alert_that_has_been_noticed_ends_at_once(new_bench):
    bench = new_bench({})
    bench.sender.send(delivery_of(CHANGE))
    bench.seconds = 400
    bench.sender.send(delivery_of(END))
    assert bench.posts == [(0, True), (400, False)]


def test_a_burst_of_alerts_is_not_looked_up_one_by_one(new_bench):
    bench, asked = new_bench(child("buses", group_wait="10m")), []
    bench.sender._client.event_hooks["request"].append(lambda sent: asked.append(sent.method))
    alerts = [event(number) for number in range(20)]
    for alert in alerts:
        bench.sender.send(delivery_of(alert))
    bench.seconds = 700
    for alert in alerts:
        bench.sender.send(delivery_of(event(99, "reverted", resolves=alert.id)))
    assert (asked.count("GET"), asked.count("POST")) == (1, 40)


def test_a_short_firing_for_is_stretched_too(new_bench):
    bench = new_bench({}, firing_for=60)
    bench.sender.send(delivery_of(CHANGE))
    assert bench.ended_after() == 305


def test_a_restart_of_ours_neither_cuts_the_wait_short_nor_fires_again(new_bench):
    bench = new_bench({})
    bench.sender.send(delivery_of(CHANGE))
    bench.restart()
    bench.sender.recall(delivery_of(CHANGE))
    bench.sender.recall(delivery_of(END))
    bench.ended_after()
    assert bench.posts == [(0, True), (305, False)]


def test_an_alertmanager_that_went_down_before_it_looked_gets_the_whole_wait_again(new_bench):
    bench = new_bench({"group_by": ["id"]})
    bench.sender.send(delivery_of(CHANGE))
    bench.sender.send(delivery_of(END))
    bench.server.stop()
    bench.seconds = 100
    with pytest.raises(DeliveryError):
        bench.sender.keep_alive()
    bench.server.start()
    assert bench.ended_after() == 101 + 35


def test_one_that_keeps_its_routes_to_itself_is_taken_to_have_the_defaults(hook, monkeypatch):
    with ExitStack() as stack:
        bench = Bench(stack, hook.url)  # which answers no GET
        monkeypatch.setattr(module, "time", SimpleNamespace(time=bench.now))
        bench.sender.send(delivery_of(CHANGE))
        bench.sender.send(delivery_of(END))
        assert bench.ended_after() == 305


def test_an_alert_that_joins_a_group_is_told_in_its_next_round(tmp_path, hook, monkeypatch):
    monkeypatch.setattr(module, "MARGIN_SECONDS", 1)
    route = {"group_by": ["stream"], "group_wait": "0s", "group_interval": "4s"}
    with alertmanager(tmp_path, hook, route) as server, ExitStack() as stack:
        server.start()
        sender = Bench(stack, server.url).sender
        sender.send(delivery_of(event(0)))
        wait_until(lambda: hook.taken)
        sender.send(delivery_of(CHANGE))
        sender.send(delivery_of(END))
        wait_until(lambda: sender.keep_alive() or hook.notified("resolved"))
    assert CHANGE.id in hook.notified("firing")
