"""Silence, feedback and questions, on real daemons."""

import json
import signal
import time
from datetime import UTC, datetime

import httpx
import numpy as np
import pytest
from daemons import wait_until
from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry
from traffic import still_open

from flowshift.core import Flows
from flowshift.streamer.cli.main import main
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.web.app import create_app
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.settings import WebSettings

IMPATIENT = """
from flowshift.streamer.daemon import gaps
from flowshift.streamer.daemon import silence
gaps.LEAST_PATIENCE, silence._LOOK_SECONDS = 4, 0.2
"""
TOKEN = "a-token-for-the-tests"
SOURCES, TARGETS = [f"app-{k}" for k in range(6)], [f"db-{k}" for k in range(5)]


def period_at(seconds, edit=lambda rates: None):
    rates = np.full((6, 5), 300.0)
    edit(rates)
    flows = Flows.from_matrix(np.random.default_rng(seconds).poisson(rates), SOURCES, TARGETS)
    return encode_period(datetime.fromtimestamp(seconds, UTC), flows)[0]


def test_a_stream_that_stops_is_silent_once_until_it_returns(new_site):
    now = int(time.time())
    window = {
        "start": datetime.now(UTC).isoformat(),
        "end": "2100-01-01T00:00Z",
        "streams": "hushed",
    }
    site = new_site(detector=json.dumps({"quiet": [window]}))
    recent = [period_at(at) for at in range(now - 40, now)]
    for stream in ("live", "hushed", "retired"):
        site.send(stream, recent)
    site.send("cold", recent[-5:])
    site.send("history", [period_at(at - 10**7) for at in range(now - 40, now)])
    # It was shut at this time yesterday too.
    site.send(
        "shut",
        [
            period_at(at)
            for at in (*range(now - 86_440, now - 86_400), *range(now - 82_800, now - 82_760))
        ]
        + recent,
    )
    daemon = site.start(IMPATIENT)
    daemon.wait_for("events_total", 2, kind="silent")
    (silent,) = site.alerts("live")
    assert (silent["kind"], silent["severity"]) == ("silent", "critical")
    assert daemon.rows("SELECT open_alerts FROM streams WHERE name = 'live'") == [
        (f'["{silent["id"]}"]',)
    ]

    daemon.stop(signal.SIGKILL)
    daemon = site.start(IMPATIENT).ready()
    assert site.command("reset", "retired").returncode == 0
    assert [each["kind"] for each in site.alerts("retired")] == ["silent", "reverted"]
    site.send("live", [period_at(int(time.time()))])
    daemon.wait_for("events_total", 1, kind="silent")
    first, end, second = site.alerts("live")
    assert (end["resolves"], second["kind"], second["id"] != first["id"]) == (
        first["id"],
        "silent",
        True,
    )
    assert {record.key for record in site.read(site.alerts_topic)} == {b"live", b"retired"}


def test_a_raw_feed_whose_exporter_dies_is_silent(new_site, name):
    raw = {"topic": f"{name}-raw", "every": "1s", "grace": 1, "idle": 1}
    site, now = new_site(raw=json.dumps(raw)), int(time.time())
    daemon = site.start(IMPATIENT).ready()
    flows = [
        {"time": at, "source": s, "target": "db"} for at in range(now - 40, now) for s in SOURCES
    ]
    site.send(None, [json.dumps(flows).encode()], topic=raw["topic"])
    daemon.wait_for("events_total", 1, kind="silent")
    assert daemon.metric("periods_total") == 40


def test_a_stream_whose_measure_was_given_up_is_not_silent(new_site, name):
    raw = {"topic": f"{name}-raw", "every": "1s", "measures": {"flows": 1}}
    site, now = new_site(raw=json.dumps(raw)), int(time.time())
    for stream in "router", "router:flows":
        site.send(stream, [period_at(at) for at in range(now - 40, now)])
    site.start(IMPATIENT).wait_for("events_total", 1, kind="silent")
    assert {record.key for record in site.read(site.alerts_topic)} == {b"router:flows"}


def burst(rates):
    rates[2, 1] *= 20


def outage(rates):
    rates[:, 3] = 0


class Feed:
    """Periods of a minute, from 200 minutes ago."""

    def __init__(self, site, stream, partition):
        self._site, self._stream, self._partition = site, stream, partition
        self.next = (int(time.time()) // 60 - 200) * 60

    def send(self, count, edit=lambda rates: None):
        values = [period_at(self.next + 60 * number, edit) for number in range(count)]
        self._site.send(self._stream, values, self._partition)
        self.next += 60 * count
        return self

    def time(self, periods=0):
        return datetime.fromtimestamp(self.next + 60 * periods, UTC).isoformat()


@pytest.fixture
def ask(capsys, monkeypatch):
    def command(daemon, *words, status=0):
        monkeypatch.setenv("FLOWSHIFT_WEB__TOKEN", TOKEN)
        capsys.readouterr()
        assert main([*map(str, words), *(["--url", daemon.url] if daemon else [])]) == status
        monkeypatch.delenv("FLOWSHIFT_WEB__TOKEN")
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


def test_feedback_reaches_every_instance_outlasts_them_and_can_be_undone(new_site, ask, tmp_path):
    site = new_site(partitions=2, web=json.dumps({"token": TOKEN}))
    one, other = site.start().ready(), site.start().ready()
    a, b = Feed(site, "a", 0).send(60), Feed(site, "b", 1).send(60)
    a.send(40, burst)  # longer ago than a stream can go back
    (alert,) = wait_until(lambda: site.alerts("a"))
    site.drain()
    wait_until(
        lambda: all(each.rows("SELECT 1 FROM streams WHERE periods >= 60") for each in (one, other))
    )

    assert httpx.post(f"{one.url}/api/rules/quiet", json={"duration": "1h"}).status_code == 401
    assert "name one with --stream" in ask(one, "expect", alert["id"], status=2)
    for daemon in (one, other):
        assert alert["summary"] in ask(
            daemon, "expect", alert["id"], "--stream", "a", "--note", 'a "job"'
        )
    wait_until(lambda: not still_open(site.alerts("a")))
    ask(other, "quiet", "20m", "--start", b.time(), "--stream", "b", "--node", "db-3")
    wait_until(lambda: len(ask(one, "rules", "--all").splitlines()) == 2)

    for daemon in (one, other):
        daemon.stop(signal.SIGKILL)
    daemon = site.start().ready()
    a.send(10).send(5, burst).send(10)
    b.send(15, outage).send(10)
    wait_until(lambda: daemon.rows("SELECT sum(periods) FROM streams") == [(125 + 85,)])
    assert (len(site.alerts("a")), site.alerts("b")) == (2, [])

    about = "--stream", "a", "--at", a.time(-15), "--source", "app-2", "--target", "db-1", "--json"
    reply = json.loads(ask(daemon, "why", *about))
    assert reply["observed"] == pytest.approx(20 * reply["expected"], rel=0.15)
    assert reply["reason"].endswith("it is marked as expected")
    assert "quiet window" in ask(
        daemon, "why", "--stream", "b", "--at", b.time(-20), "--target", "db-3"
    )
    assert "earliest period" in ask(daemon, "why", "--stream", "b", "--at", b.time(-100), status=2)

    (tmp_path / "daemon.toml").write_text(f'listen = "{daemon.url.removeprefix("http://")}"')
    assert json.loads(ask(None, "why", "--config", tmp_path / "daemon.toml", *about)) == reply

    (tmp_path / "rules.toml").write_text(ask(daemon, "rules", "--toml"))
    source = (
        "--topic",
        site.topic,
        "--bootstrap-servers",
        site.address,
        "--config",
        tmp_path / "rules.toml",
    )
    replayed = [json.loads(line) for line in ask(None, "replay", *source, "--json").splitlines()]
    assert replayed == site.alerts("a")
    assert json.loads(ask(None, "why", *source, *about)) == reply

    for line in ask(daemon, "rules", "--all", "--json").splitlines():
        ask(daemon, "rules", "--undo", json.loads(line)["id"])
    assert "no quiet windows" in ask(daemon, "rules", "--all")
    b.send(3, outage)
    wait_until(lambda: still_open(site.alerts("b")))


def test_a_window_that_starts_now_covers_numbered_periods_too(site, ask):
    def numbered(numbers, edit=lambda rates: None):
        return [
            json.dumps(json.loads(period_at(n, edit)) | {"period": n}).encode() for n in numbers
        ]

    site.send("s", numbered(range(40)))
    daemon = site.start().ready()
    rule = ask(daemon, "quiet", "1h").split()[-1]
    site.send("s", numbered(range(40, 43), outage))
    daemon.wait_for("periods_total", 43)
    assert site.alerts("s") == []
    ask(daemon, "rules", "--undo", rule)
    site.send("s", numbered([43], outage))
    (alert,) = wait_until(lambda: site.alerts("s"))
    assert alert["period"] == 40


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either an `end` or a `duration`"),
        ({"duration": "soon"}, "such as"),
        ({"duration": "999999w"}, "too long"),
        ({"end": "2020-01-01T00:00Z"}, "must come after"),
        ({"end": "2100-01-01T00:00"}, "zone"),
        ({"duration": "1h", "nodes": []}, "empty list"),
        ({"duration": "1h", "start": 5}, "must be a time"),
    ],
)
def test_a_wrong_window_is_refused_with_its_cause(body, cause, tmp_path):
    backend = Backend(tmp_path / "none", CollectorRegistry(), lambda: None, lambda: None)
    client = TestClient(create_app(WebSettings(), backend, True), "http://localhost")
    reply = client.post("/api/rules/quiet", json=body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    assert client.get("/api/rules?ended=true").json()["total"] == 0
