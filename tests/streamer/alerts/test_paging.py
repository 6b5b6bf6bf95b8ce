"""From an input record to a page, through the real daemon, broker and Alertmanager."""

import json
import os
import time
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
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


def test_rules_apply_live_and_severity_and_nodes_are_labels(kafka, name, tmp_path, hook):
    now, random = int(time.time() // 60), np.random.default_rng(2)
    times = [datetime.fromtimestamp(60 * (now - 90 + number), UTC) for number in range(90)]
    periods = []
    for number, period in enumerate(times):
        rates = np.full((13, 12), 300.0)
        rates[12] *= 1 + 50 * (number % 17 == 0)
        rates[3] *= not 50 <= number < 60  # maintenance
        rates[1] *= not 78 <= number < 80
        rates[:, 2] *= 8 if 84 <= number < 86 else 1
        sources = [f"app{k}-v{number // 30}" for k in range(12)] + ["probe"]
        periods.append(encode_period(period, Flows.from_matrix(random.poisson(rates), sources))[0])
    rules = {
        "ignore": "probe",
        "rename": [{"match": r"-v\d+$", "to": ""}],
        "quiet": [{"start": times[50].isoformat(), "end": times[60].isoformat(), "nodes": "app3"}],
    }
    with alertmanager(tmp_path, hook) as server:
        server.start()
        delivery = json.dumps({"receivers": {"am": {"kind": "alertmanager", "url": server.url}}})
        with Site(kafka, name, tmp_path, delivery=delivery, detector=json.dumps(rules)) as site:
            site.send("mesh", periods)
            daemon = site.start()
            daemon.wait(lambda: len(hook.notified("resolved")) == 2)
            small, _, large, _ = site.alerts("mesh")
    labels = {name: each["labels"] for name, each in hook.notified("resolved").items()}
    assert [labels[small["id"]][name] for name in ("severity", "source")] == ["warning", "app1"]
    assert [labels[large["id"]][name] for name in ("severity", "target")] == ["critical", "2"]


def test_at_default_timings(kafka, name, tmp_path, hook):
    """Each severity pages its own route and resolves, an incident that is over on arrival pages
    too, and a webhook that takes 11 seconds gets each alert once. They share one long wait.
    """
    now, random = int(time.time() // 60), np.random.default_rng(3)

    def periods(numbers, lost):
        for number in numbers:
            rates = np.full((12, 12), 300.0)
            rates[: lost * (50 <= number < 55)] = 0
            period = datetime.fromtimestamp(60 * (now - 65 + number), UTC)
            yield encode_period(period, Flows.from_matrix(random.poisson(rates)))[0]

    def told(status):
        return {
            (request.json["receiver"], alert["labels"]["stream"])
            for request in list(hook.taken)
            for alert in request.json["alerts"]
            if (alert["status"], alert["labels"]["alertname"]) == (status, "FlowshiftChange")
        }

    route = {
        "group_by": ["id"],
        "routes": [{"matchers": ["severity=critical"], "receiver": "pager"}],
    }
    with Hook() as slow, alertmanager(tmp_path, hook, route) as server:
        server.start()
        slow.answer = lambda request: time.sleep(11 * (not slow.seen)) or 200
        receivers = {
            "am": {"kind": "alertmanager", "url": server.url},
            "slow": {"kind": "webhook", "url": slow.url},
        }
        with Site(kafka, name, tmp_path, delivery=json.dumps({"receivers": receivers})) as site:
            site.send("brief", periods(range(65), 1))
            site.send("small", periods(range(55), 1))
            site.send("large", periods(range(55), 4))
            daemon = site.start()
            daemon.wait(lambda: len(told("firing")) == 3)
            assert told("firing") == {("hook", "brief"), ("hook", "small"), ("pager", "large")}
            change, end = site.alerts("brief")
            notes = hook.notified("firing")[change["id"]]["annotations"]
            assert notes["reverted_at"] == end["period"]
            firing = httpx.get(f"{server.url}/api/v2/alerts?filter=stream!=brief").json()
            ends = [datetime.fromisoformat(each["endsAt"]).timestamp() for each in firing]
            assert ends == pytest.approx([time.time() + 3 * 86_400] * 2, abs=600)

            for stream in ("small", "large"):
                site.send(stream, periods(range(55, 65), 0))
            daemon.wait(lambda: not httpx.get(f"{server.url}/api/v2/alerts").json())
            daemon.wait_for("delivery_alerts_total", 6, receiver="slow", outcome="delivered")
            assert len(slow.ids()) == len(set(slow.ids())) == 6
            if os.environ.get("WAIT_FOR_RESOLVED"):  # it tells of an end after five minutes
                daemon.wait(lambda: told("resolved") == told("firing"), 400)
