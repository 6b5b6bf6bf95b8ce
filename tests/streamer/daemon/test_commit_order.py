"""Kills the daemon at each point of the commit that carries an alert."""

import pytest
from traffic import expected_alerts, values

KILL = """
import os, pathlib, signal
from kafka import KafkaProducer
from flowshift.streamer.kafka.loop import _Session
from flowshift.streamer.store.entries import Entries

commit, step, armed = _Session._commit, {owner}.{method}, False

def arming(session):
    global armed
    records = [each for p in session._assignment.working.values() for each in p.outbox.records]
    armed = any(record.topic.endswith("-alerts") for record in records)
    return commit(session)

def dying(*arguments):
    if not armed or {after}:
        result = step(*arguments)
    if armed:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

_Session._commit, {owner}.{method} = arming, dying
"""

CUTS = {
    "before_the_transaction": ("KafkaProducer", "begin_transaction", False),
    "after_the_records": ("KafkaProducer", "send_offsets_to_transaction", False),
    "after_the_offsets": ("KafkaProducer", "send_offsets_to_transaction", True),
    "after_the_kafka_commit": ("KafkaProducer", "commit_transaction", True),
    "inside_the_cache_update": ("Entries", "commit", False),
    "after_the_cache_update": ("Entries", "commit", True),
}


def killed_at(cut, site, records):
    owner, method, after = CUTS[cut]
    site.send("s", records[:30])
    daemon = site.start(KILL.format(owner=owner, method=method, after=after), session_timeout=1)
    daemon.wait_for("periods_total", 30)
    site.send("s", records[30:])
    assert daemon.process.wait(120) == -9
    return daemon


@pytest.mark.parametrize("cut", CUTS)
def test_cut(cut, site):
    records = values("s", 70)
    daemon = killed_at(cut, site, records).start().ready()
    site.drain()
    daemon.wait(lambda: daemon.rows("SELECT count(*) FROM scores") == [(70,)])
    assert site.alerts("s") == expected_alerts("s", records) != []
    assert site.reasons() == []
    cache_is_behind = cut in ("after_the_kafka_commit", "inside_the_cache_update")
    assert ("with state from the cache" not in daemon.log) == cache_is_behind


def test_another_instance_waits_out_a_transaction_left_open(site):
    records = values("s", 70)
    killed_at("after_the_offsets", site, records)
    site.start().wait_for("periods_total", 40)
    expected = expected_alerts("s", records)
    assert site.alerts("s") == expected
    assert len(site.read(site.alerts_topic, "read_uncommitted")) > len(expected)


def test_a_commit_that_fails_is_done_again_once(site):
    patch = """
from kafka import KafkaProducer, errors
from flowshift.streamer.kafka import transactions
send = transactions._send

def failing_once(producer, records):
    records = list(records)
    send(producer, records)
    if any(record.topic.endswith("-alerts") for record in records):
        transactions._send = send
        raise errors.CommitFailedError()

transactions._send = failing_once
"""
    records = values("s", 70)
    site.send("s", [b"bad", *records])
    daemon = site.start(patch)
    daemon.wait_for("periods_total", 70)
    assert daemon.metric("kafka_errors_total") == daemon.metric("rejected_records_total") == 1
    assert site.alerts("s") == expected_alerts("s", records)
    assert site.reasons() == ["invalid"]


def test_lag_rises_while_a_commit_hangs_and_the_commit_times_out(site, tmp_path):
    hang = tmp_path / "hang"
    patch = f"""
import os, threading
from kafka import KafkaProducer
commit = KafkaProducer.commit_transaction
KafkaProducer.commit_transaction = (
    lambda producer: threading.Event().wait() if os.path.exists({str(hang)!r}) else commit(producer)
)
"""
    records = values("s")
    site.send("s", records[:10])
    daemon = site.start(patch, session_timeout=1)
    daemon.wait_for("periods_total", 10)
    hang.touch()
    for sent in (30, 60):
        site.send("s", records[10 if sent == 30 else 30 : sent])
        daemon.wait_for("lag_records", sent - 10)
    assert daemon.metric("periods_total") == 10

    hang.unlink()
    daemon.wait_for("periods_total", 60)
    assert "no answer in time" in daemon.log
    assert site.alerts("s") == expected_alerts("s", records)
    daemon.wait(lambda: daemon.metric("lag_records") == 0)
