"""A real Prometheus scrapes a few exporters, and is followed into the real broker."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from daemons import Site, wait_until
from prometheus_server import prometheus, write
from receivers import Hook, alertmanager

from flowshift.core.data.periods import instant
from flowshift.streamer.records.decode import decode_record

PODS, TARGETS = [f"app{n}" for n in range(6)], [f"db{n}" for n in range(4)]
EVERY, RATE, PAST = 2, 300, 300


class Exporters:
    """Each pod calls each target RATE times a second, and began PAST seconds ago."""

    def __init__(self):
        self.start, self.failing = int(time.time()) - PAST, set()
        self.calls = np.random.default_rng(0).poisson(RATE, (PAST + 900, len(PODS), len(TARGETS)))

    def counters(self, pod, moments):
        totals = self.calls[:, PODS.index(pod)].cumsum(axis=0)
        seconds = self.start + np.arange(len(totals))
        return [np.rint(np.interp(moments, seconds, column)) for column in totals.T]

    def page(self, pod):
        now = time.time()  # stamped, or a busy machine's delays would be noise in the flows
        counters = zip(TARGETS, self.counters(pod, now), strict=True)
        return "".join(f'calls_total{{to="{to}"}} {n} {now * 1000:.0f}\n' for to, n in counters)

    def history(self):
        seconds = np.arange(self.start, int(time.time()))
        for pod in PODS:
            for to, values in zip(TARGETS, self.counters(pod, seconds), strict=True):
                labels = {"__name__": "calls_total", "job": "pods", "instance": pod, "to": to}
                yield labels, seconds * 1000, values


@pytest.fixture
def pods(tmp_path):
    exporters = Exporters()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(500 if self.path[1:] in exporters.failing else 200)
            self.send_header("content-type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(exporters.page(self.path[1:]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as pages:
        threading.Thread(target=pages.serve_forever, args=(0.02,), daemon=True).start()
        address = [f"127.0.0.1:{pages.server_port}"]
        targets = [
            {"targets": address, "labels": {"instance": pod, "__metrics_path__": f"/{pod}"}}
            for pod in PODS
        ]
        job = {"job_name": "pods", "scrape_interval": "1s", "static_configs": targets}
        with prometheus(tmp_path / "prometheus", scrape_configs=[job]) as server:
            server.start()
            write(server.url, exporters.history())
            exporters.server = server
            yield exporters
        pages.shutdown()


def section(pods):
    labels = {"source_label": "instance", "target_label": "to"}
    times = {"every": f"{EVERY}s", "since": f"{PAST - 20}s", "delay": "2s"}
    return json.dumps({"url": pods.server.url, "metric": "calls_total"} | labels | times)


def versions(site):
    """By the second at which a period starts, each of its records."""
    found = defaultdict(list)
    for record in site.read(site.topic):
        found[instant(decode_record(record.value).period) // 10**6].append(record.value)
    return found


def wait_for_period(site, ahead=0):
    moment = time.time() + ahead
    wait_until(lambda: time.sleep(0.5) or max(versions(site), default=0) >= moment)


def assert_each_period_came_once(site):
    found = versions(site)
    assert sorted(found) == list(range(min(found), max(found) + 1, EVERY))
    assert all(len(set(values)) == len(values) for values in found.values())


def test_an_incident_pages_but_failed_scrapes_and_a_takeover_do_not(kafka, name, tmp_path, pods):
    with Hook() as hook, alertmanager(tmp_path, hook) as manager:
        manager.start()
        delivery = json.dumps({"receivers": {"am": {"kind": "alertmanager", "url": manager.url}}})
        with Site(kafka, name, tmp_path, delivery=delivery, prometheus=section(pods)) as site:
            daemons = [site.start().ready(), site.start().ready()]
            wait_for_period(site, 4)

            pods.failing.add("app1")
            [puller] = wait_until(
                lambda: [each for each in daemons if each.metric("prometheus_estimated_targets")]
            )
            wait_for_period(site, 4)
            puller.stop(signal.SIGKILL)
            [other] = set(daemons) - {puller}
            wait_for_period(site)
            pods.failing.clear()
            other.wait(lambda: other.metric("prometheus_periods_total", outcome="corrected"))

            pods.calls[int(time.time()) + 2 - pods.start :, 4] *= 5
            other.wait(lambda: hook.notified("firing"))
            site.drain()
            assert_each_period_came_once(site)
            alerts = [each for each in site.alerts("default") if each["kind"] == "change"]
            assert [each["blocks"][0]["sources"] for each in alerts] == [["app4"]]
            paged = other.wait(lambda: hook.notified("firing").get(alerts[0]["id"]))
            assert paged["labels"]["source"] == "app4"
            assert site.reasons() == []


def test_pull_follows_into_a_topic_and_outlasts_prometheus(
    kafka, name, tmp_path, pods, monkeypatch
):
    monkeypatch.setenv("FLOWSHIFT_PROMETHEUS", section(pods))
    with Site(kafka, name, tmp_path) as site:
        refused = site.command("pull", "--metric", "call_total")
        assert (refused.returncode, "Did you mean 'calls_total'" in refused.stderr) == (2, True)
        words = "pull", "--bootstrap-servers", kafka, "--topic", name
        command = [sys.executable, "-m", "flowshift.streamer", *words]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as pull:
            try:
                wait_for_period(site)
                pods.server.stop()
                assert any("cannot reach Prometheus" in line for line in pull.stderr)
                pods.server.start()
                wait_for_period(site)
            finally:
                pull.terminate()
        assert pull.returncode == 0
        assert_each_period_came_once(site)
        totals = [decode_record(each[-1]).flows.counts.sum() for each in versions(site).values()]
        assert totals == pytest.approx([EVERY * RATE * 24] * len(totals), rel=0.05)
