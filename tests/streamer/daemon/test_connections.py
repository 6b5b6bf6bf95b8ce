"""TLS and SASL, brokers that are not there, and the programs at either end."""

import json
import signal
import subprocess
import sys

import httpx
import pytest
from broker import SASL_PASSWORD, SASL_USER
from daemons import Instance, wait_until
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from programs import free_port, require
from traffic import expected_alerts, values

from flowshift.streamer.demo import FLIGHTS


@pytest.fixture
def secure(own_broker):
    return {
        "bootstrap_servers": own_broker.secure_address,
        "security_protocol": "SASL_SSL",
        "ssl_ca_file": own_broker.certificate,
        "sasl_username": SASL_USER,
        "sasl_password": SASL_PASSWORD,
    }


def allow(site, kind, name, *operations, pattern="LITERAL"):
    resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])
    user, allowed = f"User:{SASL_USER}", ACLPermissionType.ALLOW
    with site.admin() as admin:
        admin.create_acls(
            [ACL(user, "*", ACLOperation[each], allowed, resource) for each in operations]
        )


def test_tls_and_sasl_work_with_the_documented_rights_and_no_secret_is_logged(
    own_broker, new_site, secure
):
    site = new_site(own_broker.address)
    site.send("s", values("s"))
    allow(site, "GROUP", site.group, "READ", pattern="PREFIXED")
    allow(site, "TRANSACTIONAL_ID", f"{site.group}-", "WRITE", pattern="PREFIXED")
    allow(site, "TOPIC", site.topic, "READ")
    allow(site, "TOPIC", f"{site.group}-", "READ", "WRITE", pattern="PREFIXED")
    daemon = site.start(**secure)
    assert daemon.process.wait(120) == 2
    assert f"does not let flowshift create or extend topic {site.alerts_topic}" in daemon.log

    allow(site, "TOPIC", f"{site.group}-", "CREATE", pattern="PREFIXED")
    daemon.start(**secure, log_level="debug")
    daemon.wait_for("periods_total", 60)
    assert site.alerts("s") == expected_alerts("s", values("s"))
    assert "Authenticated" in daemon.log
    assert SASL_PASSWORD not in daemon.log


def test_a_wrong_password_and_an_unknown_certificate_each_give_one_message(secure, tmp_path):
    wrong = {
        "refused the login of 'flowshift'": {"sasl_password": "not-the-password"},
        "check sasl_username and sasl_password": {"sasl_username": "nobody"},
        "is not trusted; check ssl_ca_file": {"ssl_ca_file": ""},
    }
    # A busy client reads the refusal together with the hang-up that follows it.
    busy = """
import time
from kafka.net.transport import KafkaSSLTransport as T
read = T._sock_recv
T._sock_recv = lambda transport: time.sleep(0.03) or read(transport)
"""
    daemons = [
        Instance(tmp_path / str(n), secure | change).start(busy if n else "", log_level="warning")
        for n, change in enumerate(wrong.values())
    ]
    for message, daemon in zip(wrong, daemons, strict=True):
        assert daemon.process.wait(120) == 2
        (line,) = daemon.log.splitlines()
        assert message in line and "not-the-password" not in line


def test_without_a_broker_the_daemon_is_alive_but_not_ready_and_stops_cleanly(tmp_path):
    daemon = Instance(
        tmp_path / "daemon", {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    ).start()
    try:
        daemon.wait(lambda: "waiting for Kafka" in daemon.get("/readyz").text)
        assert daemon.get("/readyz").status_code == 503
        assert daemon.get("/healthz").status_code == 200
        assert "cannot reach Kafka at 127.0.0.1" in daemon.log
        assert daemon.stop() == 0
    finally:
        daemon.stop(signal.SIGKILL)


def test_a_published_file_gives_the_alerts_of_its_replay_and_prometheus_scrapes_them(
    site, tmp_path
):
    daemon, address = site.start(), f"127.0.0.1:{free_port()}"
    scrape = {"job_name": "flowshift", "static_configs": [{"targets": [daemon.url[7:]]}]}
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}))
    flags = {
        "config.file": config,
        "storage.tsdb.path": tmp_path / "tsdb",
        "web.listen-address": address,
    }
    command = [require("prometheus"), *(f"--{name}={value}" for name, value in flags.items())]

    def scraped_periods():
        try:
            url = f"http://{address}/api/v1/query?query=flowshift_periods_total"
            return httpx.get(url, trust_env=False).json()["data"]["result"][0]["value"][1]
        except (httpx.TransportError, ValueError, LookupError):
            return None

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as prometheus:
        try:
            assert site.command("publish", FLIGHTS).returncode == 0
            replay = [sys.executable, "-m", "flowshift.streamer", "replay", FLIGHTS, "--json"]
            replayed = subprocess.check_output(replay).splitlines()
            daemon.wait_for("periods_total", 365)
            wait_until(lambda: scraped_periods() == "365")
        finally:
            prometheus.kill()
    alerts = site.read(site.alerts_topic)
    assert [record.value for record in alerts] == replayed != []
    assert all(dict(record.headers)["ce_history"] == b"true" for record in alerts)
    metrics = daemon.get("/metrics").text
    assert "flowshift_stream_last_change_timestamp_seconds{" not in metrics
    check = [require("promtool"), "check", "metrics"]
    checked = subprocess.run(check, input=metrics, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
