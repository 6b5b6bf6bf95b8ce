"""How soon a burst of alerts reaches a receiver, as when every stream falls silent at once.

    python benchmarks/alert_delivery.py [--alerts N]

The alerts are raised and then ended. Reading the topic is left out. The receivers are the real
Alertmanager, with its default route, and a webhook in this process, whose CPU time is not counted.
"""

import argparse
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from prometheus_client import CollectorRegistry

from flowshift.streamer.alerts.alertmanager import Alertmanager
from flowshift.streamer.alerts.backlog import Backlog
from flowshift.streamer.alerts.metrics import DeliveryMetrics
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.alerts.webhook import Webhook

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from receivers import Hook, alertmanager, delivery_of, event


def deliver(name, receiver, count, held):
    """`held` gives the number of alerts that the receiver has."""
    backlog = Backlog(name, receiver, DeliveryMetrics(CollectorRegistry()).of(name))
    alerts = [event(1, stream=f"s{number}", severity="warning") for number in range(count)]
    ends = [event(2, "reverted", each.stream, each.id) for each in alerts]
    for what, events in (("alerts", alerts), ("their ends", ends)):
        for offset, each in enumerate(events):
            backlog.add(delivery_of(each, offset=offset))
        clock, cpu = time.perf_counter(), time.thread_time()
        while backlog:
            backlog.work(1)
        clock, cpu = time.perf_counter() - clock, time.thread_time() - cpu
        assert held() >= count
        print(f"{name:14}{count:6,} {what:12}{clock:7.2f} s, {cpu:5.2f} s of CPU", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--alerts", type=int, default=5000)
    count = parser.parse_args().alerts
    with TemporaryDirectory() as folder, Hook() as hook:
        with closing(Webhook(ReceiverSettings(kind="webhook", url=hook.url))) as webhook:
            deliver("webhook", webhook, count, lambda: len(hook.taken))
        with alertmanager(Path(folder), hook, route={}) as server:
            server.start()
            settings = ReceiverSettings(kind="alertmanager", url=server.url)
            with closing(Alertmanager(settings, timedelta(days=30))) as sender:
                url = f"{server.url}/api/v2/alerts"
                deliver("Alertmanager", sender, count, lambda: len(httpx.get(url).json()))


if __name__ == "__main__":
    main()
