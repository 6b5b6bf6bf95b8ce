"""From an input record to a page, through the real daemon, broker and Alertmanager."""

import json
import time
from datetime import UTC, datetime

import numpy as np
from daemons import Site, wait_until
from receivers import Hook, alertmanager

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period


def minutes(last, changed):
    """Sixty periods that end at `last`, with a block four times as busy in those `changed`."""
    random = np.random.default_rng(1)
    for number in range(60):
        rates = np.full((12, 12), 30.0)
        rates[:4, :4] *= 4 if number in changed else 1
        period = datetime.fromtimestamp((last // 60 - 59 + number) * 60, UTC)
        yield encode_period(period, Flows.from_matrix(random.poisson(rates)))[0]


def test_a_change_pages_and_is_resolved_but_history_is_silent(kafka, name, tmp_path, hook):
    with Hook() as direct, alertmanager(tmp_path, hook) as server:
        server.start()
        receivers = {
            "oncall": {"kind": "alertmanager", "url": server.url},
            "tickets": {"kind": "webhook", "url": direct.url},
        }
        with Site(kafka, name, tmp_path, delivery=json.dumps({"receivers": receivers})) as site:
            # Both wait in the topic: last year's flows, and those of a short outage.
            site.send("last year", minutes(time.time() - 365 * 86_400, range(50, 60)))
            recent = list(minutes(time.time() - 600, [50, 51]))
            site.send("today", recent[:52])
            daemon = site.start()

            def changes(status):
                alerts = hook.notified(status).values()
                return [each for each in alerts if each["labels"]["alertname"] == "FlowshiftChange"]

            [page] = daemon.wait(lambda: changes("firing"))
            assert page["generatorURL"].startswith(daemon.url)
            name = page["labels"]["id"]
            assert daemon.get(f"/api/streams/today/events/{name}").is_success
            assert not changes("resolved")

            site.send("today", recent[52:])
            [resolved] = daemon.wait(lambda: changes("resolved"))
            assert resolved["labels"] == page["labels"]

            site.drain()
            raised = [event["id"] for event in site.alerts("today")]
            wait_until(lambda: direct.ids() == raised)
            assert {each["labels"]["stream"] for each in hook.notified("firing").values()} == {
                "today"
            }
            silent = len(site.alerts("last year"))
            assert silent > 0
            daemon.wait_for("delivery_alerts_total", silent, receiver="oncall", outcome="history")
