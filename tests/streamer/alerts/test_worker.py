"""Delivery workers on the real broker, with the real Alertmanager."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import httpx
import pytest
from daemons import wait_until
from kafka import KafkaConsumer, KafkaProducer
from prometheus_client import CollectorRegistry
from receivers import Hook, alertmanager, event, record_of

from flowshift.streamer.alerts import alertmanager as sender
from flowshift.streamer.alerts.settings import DeliverySettings
from flowshift.streamer.alerts.worker import delivery_workers
from flowshift.streamer.kafka.clients import new_consumer
from flowshift.streamer.kafka.settings import KafkaSettings
from flowshift.streamer.kafka.topics import Topics


class AlertsTopic:
    def __init__(self, kafka, name, producer):
        self._kafka = KafkaSettings(bootstrap_servers=kafka, max_poll_interval=1, session_timeout=3)
        self.address, self.name, self._producer = kafka, name, producer
        Topics(self._kafka).ensure(name, 2)

    def add_partition(self):
        Topics(self._kafka).ensure(self.name, 3)

    def publish(self, *events, history=False, **options):
        for one in events:
            key, value, headers = record_of(one, history)
            self.send(key=key, value=value, headers=headers, **options)

    def send(self, **record):
        self._producer.send(self.name, **record).get(60)

    @contextmanager
    def delivering(self, **receivers):
        """Runs the workers, and gives a way to read their metrics."""
        registry, stop = CollectorRegistry(), threading.Event()
        workers = delivery_workers(
            DeliverySettings(receivers=receivers),
            topic=self.name,
            group=self.name,
            new_consumer=partial(new_consumer, self._kafka),
            registry=registry,
        )
        threads = [threading.Thread(target=worker.run, args=(stop,)) for worker in workers]
        for thread in threads:
            thread.start()
        try:
            yield lambda metric, receiver, **labels: registry.get_sample_value(
                f"flowshift_delivery_{metric}", {"receiver": receiver, **labels}
            )
        finally:
            stop.set()
            for thread in threads:
                thread.join()


@pytest.fixture
def topic(kafka, name):
    with closing(KafkaProducer(bootstrap_servers=kafka)) as producer:
        yield AlertsTopic(kafka, name, producer)


def webhook(hook):
    return {"kind": "webhook", "url": hook.url}


def test_a_dead_receiver_holds_up_nobody_and_catches_up_after_a_restart(topic, hook):
    first, second, third = event(1), event(5, "volume"), event(9)
    gone_back = event(2, "reverted", resolves=first.id)
    topic.publish(event(0), timestamp_ms=int(time.time() - 86_400) * 1000)  # before our time
    topic.publish(first)
    with Hook() as healthy:
        with topic.delivering(flaky=webhook(hook), healthy=webhook(healthy)) as metric:
            wait_until(lambda: hook.taken)
            hook.answer = lambda request: 503
            topic.publish(second)
            topic.publish(gone_back, event(7), history=True)
            topic.send(key=b"trains", value=b"not an alert")
            topic.publish(third)
            wait_until(lambda: third.id in healthy.ids() and metric("pending_alerts", "flaky") == 4)
            wait_until(lambda: metric("up", "flaky") == 0 and metric("failures_total", "flaky") > 1)
            assert metric("waiting_seconds", "flaky") > 0
            assert metric("up", "healthy") == 1
            assert metric("alerts_total", "healthy", outcome="unreadable") == 1
            assert metric("alerts_total", "healthy", outcome="history") == 1

        hook.answer = lambda request: 200
        with topic.delivering(flaky=webhook(hook)) as metric:
            wait_until(lambda: third.id in hook.ids())
    assert hook.ids() == healthy.ids() == [first.id, second.id, gone_back.id, third.id]


def test_an_aborted_alert_is_never_sent(topic, hook, kafka):
    with closing(KafkaProducer(bootstrap_servers=kafka, transactional_id=topic.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        key, value, headers = record_of(event(1))
        producer.send(topic.name, key=key, value=value, headers=headers).get(60)
        producer.abort_transaction()
    topic.publish(event(2))
    with topic.delivering(ops=webhook(hook)):
        wait_until(lambda: hook.taken)
    assert hook.ids() == [event(2).id]


def test_instances_share_a_receiver_and_take_over_from_each_other(topic, hook):
    events = [event(period, stream=f"s{period % 8}") for period in range(32)]
    with topic.delivering(ops=webhook(hook)) as staying, ExitStack() as other:
        leaving = other.enter_context(topic.delivering(ops=webhook(hook)))
        topic.publish(*events[:16])
        wait_until(lambda: len(set(hook.ids())) == 16)
        hook.answer = lambda request: 503
        topic.publish(*events[16:])
        wait_until(lambda: staying("pending_alerts", "ops") and leaving("pending_alerts", "ops"))
        other.close()
        hook.answer = lambda request: 200
        wait_until(lambda: set(hook.ids()) == {one.id for one in events})


def test_a_join_that_completes_between_two_polls_does_not_end_delivery(topic, hook, monkeypatch):
    poll, was_joining = KafkaConsumer.poll, threading.Event()

    def starved(consumer, timeout_ms):
        if was_joining.is_set():
            return poll(consumer, timeout_ms)
        batches = poll(consumer, 0)
        if consumer._coordinator.rejoining:
            was_joining.set()
        time.sleep(2 if was_joining.is_set() else 0.05)
        return batches

    topic.publish(event(1))
    with topic.delivering(ops=webhook(hook)):
        wait_until(lambda: hook.taken)
        monkeypatch.setattr(KafkaConsumer, "poll", starved)
        time.sleep(1)  # the poll that is under way
        topic.add_partition()
        wait_until(was_joining.is_set)
        with closing(KafkaProducer(bootstrap_servers=topic.address)) as producer:
            key, value, headers = record_of(event(2))
            producer.send(topic.name, value, key, headers, partition=2).get(60)
        wait_until(lambda: event(2).id in hook.ids(), 40)


def test_alertmanager_fires_resolves_and_survives_restarts(topic, hook, tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "RESEND_SECONDS", 0.5)
    monkeypatch.setattr(sender, "MARGIN_SECONDS", 2)
    odd = '<b>"東京"/=\n'
    brief, lasting, ending = event(1, stream=odd), event(5, stream=odd), event(9, stream=odd)

    with alertmanager(tmp_path, hook) as server:
        receiver = {"kind": "alertmanager", "url": server.url, "labels": {"team": "net"}}

        def active():
            alerts = httpx.get(f"{server.url}/api/v2/alerts").json()
            return {alert["labels"]["id"] for alert in alerts}

        # All this is raised while Alertmanager is down.
        topic.publish(event(0), history=True)
        topic.publish(brief, event(2, "reverted", odd, resolves=brief.id), lasting, ending)
        with topic.delivering(am=receiver) as metric:
            wait_until(lambda: metric("failures_total", "am") and metric("pending_alerts", "am"))
            server.start()
            wait_until(lambda: hook.notified("resolved"))
        assert hook.notified("resolved").keys() == {brief.id}
        assert hook.notified("firing").keys() == {brief.id, lasting.id, ending.id}
        alert = hook.notified("firing")[lasting.id]
        labels = {"alertname": "FlowshiftChange", "severity": "warning", "team": "net"}
        assert alert["labels"] == labels | {"stream": odd, "id": lasting.id}
        assert alert["annotations"]["summary"] == lasting.summary
        assert alert["generatorURL"].endswith(lasting.id)

        # Both sides restart, and Alertmanager forgets everything.
        server.stop()
        server.start()
        assert active() == set()
        with topic.delivering(am=receiver):
            assert wait_until(active) == {lasting.id, ending.id}
            wait_until(lambda: sum(ending.id.encode() in sent.body for sent in hook.taken) > 1)
            topic.publish(event(10, "reverted", odd, resolves=ending.id))
            wait_until(lambda: ending.id in hook.notified("resolved"))
            assert active() == {lasting.id}


def test_each_alert_of_an_incident_is_resolved_under_its_own_labels(topic, hook, tmp_path):
    first, volume, late = event(1), event(1, "volume"), event(0, "volume")
    grown = event(2, escalates=first.id)
    alerts = [late, first, volume, grown]
    with alertmanager(tmp_path, hook) as server:
        server.start()
        receiver = {"kind": "alertmanager", "url": server.url}
        # Sent two hours late, it fires for an hour yet, but is too old to be recalled.
        topic.publish(late, timestamp_ms=int(time.time() - 7200) * 1000)
        topic.publish(*alerts[1:])
        with topic.delivering(am=receiver):
            wait_until(lambda: len(hook.notified("firing")) == 4)
        assert hook.notified("firing")[grown.id]["annotations"]["escalates"] == first.id

        ends = [event(3, "reverted", resolves=one.id) for one in (event(-1), *alerts)]
        topic.publish(*ends, history=True)
        with topic.delivering(am=receiver):
            wait_until(lambda: len(hook.notified("resolved")) == 4)
        assert httpx.get(f"{server.url}/api/v2/alerts").json() == []
    names = {name: each["labels"]["alertname"] for name, each in hook.notified("resolved").items()}
    assert names == {one.id: f"Flowshift{one.kind.title()}" for one in alerts}
