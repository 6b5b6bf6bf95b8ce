"""Streams whose records come on more than one partition."""

import json
import random
import signal
import subprocess

import numpy as np
from daemons import wait_until
from kafka import KafkaProducer
from kafka.admin import ConfigResource
from programs import require
from traffic import expected_alerts, values

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period

NAMES = [f"site-{number}" for number in range(8)]
RECORDS = values("s", 100, size=6)


def total(instances, metric):
    return sum(each.metric(metric) for each in instances)


def assert_nothing_was_lost(site, names=NAMES):
    found = {name: [] for name in names}
    for record in site.read(site.alerts_topic):
        found[record.key.decode()].append(json.loads(record.value))
    assert found == {name: expected_alerts(name, RECORDS) for name in names}
    assert all(found.values()) and site.reasons() == []


def test_streams_carry_on_when_partitions_are_added_under_two_instances(new_site):
    site = new_site(partitions=2)

    def send(records):
        with KafkaProducer(bootstrap_servers=site.address) as producer:
            for value in records:
                for name in NAMES:
                    producer.send(site.topic, value, name.encode())

    instances = [site.start(), site.start()]
    send(RECORDS[:30])
    wait_until(lambda: total(instances, "periods_total") == 8 * 30)
    site.add_partitions(3)
    send(RECORDS[30:])
    wait_until(lambda: total(instances, "periods_total") == 8 * 100)
    assert total(instances, "forwarded_records_total") > 0
    assert_nothing_was_lost(site)
    for name in NAMES:
        assert instances[0].get(f"/api/streams/{name}", follow_redirects=True).is_success


def test_history_from_one_partitioner_comes_before_live_records_from_another(new_site):
    """Both are in the topic before any daemon is, and the live ones outnumber a rewind's reach."""
    site = new_site(partitions=6)
    with KafkaProducer(bootstrap_servers=site.address) as producer:
        for name in NAMES:
            for value in RECORDS[:45]:
                producer.send(site.topic, value, name.encode())
    lines = b"".join(b"%b|%b\n" % (n.encode(), value) for value in RECORDS[45:] for n in NAMES)
    sending = [require("kcat"), "-P", "-b", site.address, "-t", site.topic, "-K", "|"]
    subprocess.run(sending, input=lines, check=True)

    instances = [site.start(), site.start()]
    wait_until(lambda: total(instances, "periods_total") == 8 * 100)
    assert total(instances, "forwarded_records_total") >= 45
    assert_nothing_was_lost(site)
    replayed = site.command("replay", "--json").stdout.encode().splitlines()
    assert sorted(replayed) == sorted(record.value for record in site.read(site.alerts_topic))


def test_records_that_wait_for_a_slow_partition_outlast_a_lost_disk(new_site):
    site = new_site(partitions=3)
    chance = random.Random(0)
    for value in RECORDS:
        site.send(None, [value], chance.randrange(3), wait=False)
    never = "from flowshift.streamer.daemon.ordering import GroupProgress as P\n"
    first = site.start(never + "P.has_reached = lambda *_: False", session_timeout=1)
    first.wait(lambda: first.metric("forwarded_records_total") > 0)
    first.wait(lambda: first.metric("waiting_records") == 100)  # a rebalance resets it for a while
    assert first.metric("periods_total") == 0
    first.stop(signal.SIGKILL)

    second = site.start()
    second.wait_for("periods_total", 100)
    assert_nothing_was_lost(site, ["default"])
    replayed = site.command("replay", "--json").stdout.splitlines()
    assert list(map(json.loads, replayed)) == site.alerts("default")
    second.wait(lambda: second.metric("waiting_records") == 0)
    assert second.rows("SELECT key FROM entries WHERE key LIKE 'record/%'") == []


def test_a_record_larger_than_the_other_topics_allow_is_passed_on(new_site):
    site = new_site(partitions=2)
    with site.admin() as admin:
        admin.alter_configs([ConfigResource("TOPIC", site.topic, {"max.message.bytes": "9000000"})])
    site.send("s", RECORDS[:3])
    daemon = site.start()
    daemon.wait_for("periods_total", 3)
    flows = Flows.from_matrix(np.random.default_rng(0).random((450, 450)))
    (large,) = encode_period(3, flows, binary=True, max_bytes=1 << 23)
    with KafkaProducer(bootstrap_servers=site.address, max_request_size=1 << 23) as producer:
        producer.send(site.topic, large, b"s", partition=1).get()
    site.send("s", [b"junk"], partition=1)
    daemon.wait_for("periods_total", 4)
    daemon.wait_for("rejected_records_total", 1)
    assert len(site.read(site.forwarded_topic)) > 3
    (letter,) = site.read(site.dead_letters)
    assert dict(letter.headers)["flowshift-origin"] == f"{site.topic}/1/1".encode()
