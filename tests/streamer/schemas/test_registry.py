"""A registry that lacks a schema gives a dead letter. One that gives no answer gives a wait."""

import logging
import ssl
import subprocess
import time
from base64 import b64encode

import pytest
from programs import free_port, require
from pydantic import ValidationError
from rawbench import NOON, RawBench, Record
from registries import StandIn, Writers, avro_record

from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.stage import NotYetError
from flowshift.streamer.schemas import lookups
from flowshift.streamer.schemas.settings import RegistrySettings
from flowshift.streamer.schemas.values import Values
from flowshift.streamer.schemas.wanted import Wanted

SCHEMA = {"schema": '{"type": "record", "name": "A", "fields": [{"name": "n", "type": "int"}]}'}
READ = [{"n": 3}]


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(lookups, "_RETRY_SECONDS", 0)


def reader(url, **settings):
    """Gives what a record of schema 1 holds, or else the obstacle."""
    values = Values(RegistrySettings(url=url, **settings), Wanted(["n"]))

    def read(sent_at=0):
        while True:
            try:
                record = Record("t", 0, 0, 1000 * sent_at, None, b"\0\0\0\0\1\6", [])
                return list(values.pick(record)[1])
            except NotYetError as wait:
                if wait.obstacle or sent_at:
                    return wait.obstacle

    return read


def read_after_all(read):
    """An obstacle stands until the next answer is in."""
    deadline = time.monotonic() + 20
    while (found := read()) != READ and time.monotonic() < deadline:
        pass
    return found


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("drop", "cannot be reached"),
        ((503, b"<html>"), "failed (HTTP 503)"),
        ((500, {"error_code": 50001}), "failed (HTTP 500)"),
        ((429, b""), "failed (HTTP 429)"),
        ((403, {"error_code": 40301}), "refused the login"),
        ((404, b"<html>no route"), "check the path"),
        ((404, {"error_code": 404}), "check the path"),
        ((200, b"<html>\xff sign in"), "check the path"),
        ((302, b""), "check the path"),
    ],
)
def test_no_answer_is_waited_out(registry, fault, message, caplog):
    caplog.set_level(logging.INFO, "flowshift")
    registry.register("a", SCHEMA)
    read, registry.fault = reader(registry.url), fault
    assert all(message in read() for _ in range(3))
    registry.fault = None
    assert read_after_all(read) == READ
    said = [each.getMessage() for each in caplog.records]
    assert [message in said[0], *said[1:]] == [True, "The schema registry answers again"]
    registry.fault = fault
    assert read() == READ


def test_a_missing_schema_is_asked_for_once_and_again_for_new_records(registry):
    read = reader(registry.url)
    for _ in range(50):
        with pytest.raises(FlowError, match="the registry has no schemas/ids/1"):
            read()
    assert len(registry.requests) == 1
    assert read(time.time()) is None  # a replica may be behind
    with pytest.raises(FlowError):
        read(time.time() + 86_400)
    registry.register("a", SCHEMA)
    assert read_after_all(lambda: read(time.time())) == READ


def test_another_replica_stands_in(registry):
    registry.register("a", SCHEMA)
    assert reader(f"http://127.0.0.1:{free_port()}, {registry.url}/")() == READ


def test_logins(registry, tmp_path):
    registry.register("a", SCHEMA)
    registry.login = f"Basic {b64encode('key:sécret'.encode()).decode()}"
    assert reader(registry.url, username="key", password="sécret")() == READ
    obstacle = reader(registry.url, username="key", password="hunter2")()
    assert "refused the login" in obstacle and "hunter2" not in obstacle

    registry.login, token = "Bearer new", tmp_path / "token"
    token.write_text("old\n")
    read = reader(registry.url, token_file=token)
    assert "refused the login" in read()
    token.write_text("new\r\n", encoding="utf-8-sig")
    assert read_after_all(read) == READ


def test_tls_with_a_client_certificate(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry "
    request += "-addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with StandIn(tls) as registry:
        registry.register("a", SCHEMA)
        assert "is not trusted; check schema_registry.ca_file" in reader(registry.url)()
        assert "cannot be reached" in reader(registry.url, ca_file=certificate)()
        files = {"ca_file": certificate, "certificate_file": certificate, "key_file": key}
        assert reader(registry.url, **files)() == READ
        with pytest.raises(UserError, match="certificates"):
            reader(registry.url, ca_file=key)


def test_periods_stay_open_through_an_outage(registry):
    write = Writers(registry.url).avro(avro_record("E", time="long", source="int", target="int"))
    bench = RawBench(schemas=RegistrySettings(url=registry.url))
    value, _ = write({"time": NOON, "source": 1, "target": 2})
    registry.fault = "drop"
    for partition in range(3):
        bench.send(NOON, partition=partition)
    bench.append("raw", 0, value)
    bench.send(NOON)
    assert bench.run(3600, step=120).periods() == {}
    registry.fault = None
    assert (bench.run(3600, step=30).volumes(), bench.dead_letters()) == ([5], [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "registry:8081"}, "must be an address"),
        ({"url": []}, "must be an address"),
        ({"url": "https://me:secret@registry"}, "no login"),
        ({"username": "me"}, "must come together"),
        ({"ca_file": __file__}, "not https"),
        ({"headers": {"a": "b\r\nc: d"}}, "should match"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        RegistrySettings(**{"url": "http://127.0.0.1:8081"} | settings)


def test_without_the_extra_the_start_fails_with_advice(monkeypatch, registry):
    monkeypatch.setattr(lookups, "has_libraries", lambda: False)
    with pytest.raises(UserError, match=r"\[schemas\]"):
        reader(registry.url)
