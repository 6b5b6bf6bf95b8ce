"""State that is large, lost, damaged or out of date."""

import sqlite3
import struct
import time
from contextlib import closing, suppress

import numpy as np
from daemons import wait_until
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import TopicAlreadyExistsError
from traffic import expected_alerts, values

from flowshift.core import Detector, Flows
from flowshift.streamer.kafka.chunks import CHUNK_BYTES
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.store.reading.reader import read_store

RECORDS = values("s")


def begun(site, *streams):
    """A daemon that took in each stream's first 30 periods, and stopped."""
    for stream in streams:
        site.send(stream, RECORDS[:30])
    daemon = site.start()
    daemon.wait_for("periods_total", 30 * len(streams))
    assert daemon.stop() == 0
    return daemon


def delete_records(site, topic, before=None):
    """What retention does. Kafka allows it only while the topic's policy includes deletion."""

    def set_policy(policy):
        resource = ConfigResource("TOPIC", topic, {"cleanup.policy": policy})
        admin.alter_configs([resource])
        wait_until(lambda: f"'{policy}'" in str(admin.describe_configs([resource])))

    with site.admin() as admin:
        set_policy("delete")
        admin.delete_records({TopicPartition(topic, 0): before or site.ends(topic)[0]})
        if topic != site.topic:
            set_policy("compact")


def wide_periods(pairs):
    random, names = np.random.default_rng(1), [str(number) for number in range(4000)]
    rows, columns = np.divmod(random.choice(4000**2, pairs, replace=False), 4000)
    rates = random.lognormal(3, 1, pairs)
    return [
        Flows.from_arrays(names, names, rows, columns, rates * random.gamma(50, 0.02, pairs))
        for _ in range(3)
    ]


def detector_after(periods):
    detector = Detector(stream="big")
    for period, flows in enumerate(periods):
        detector.update(period, flows)
    return detector


def test_state_of_many_chunks_moves_to_another_instance(site):
    periods = wide_periods(300_000)
    parts = [encode_period(period, flows, binary=True) for period, flows in enumerate(periods)]
    eager = "import flowshift.streamer.pipeline.journal as journal; journal.REACH = 2\n"
    eager += "journal._LONGEST_INTERVAL = 1"
    site.send("big", parts[0] + parts[1])
    first = site.start(eager)
    first.wait_for("periods_total", 2)
    ((size,),) = first.rows("SELECT length(value) FROM entries WHERE key = 'snapshot/2/big'")
    assert size > 4 * CHUNK_BYTES
    second = site.start()
    first.stop()

    site.send("big", parts[2])
    second.wait_for("periods_total", 1)
    with read_store(second.state_dir / "streams.sqlite") as store:
        assert store.stream("big").load_detector().to_bytes() == detector_after(periods).to_bytes()


def test_damaged_missing_and_newer_state_stop_only_their_streams_until_a_reset(site):
    begun(site, "damaged", "missing", "newer", "rotten", "sound")
    site.send("0/period/7/damaged", [struct.pack("<BH", 2, 2) + b"x"], topic=site.state_topic)
    site.send("0/period/7/rotten", [struct.pack("<BH", 2, 1) + b"x"], topic=site.state_topic)
    site.send("0/head//missing", [None], topic=site.state_topic)
    site.send("0/head//newer", [struct.pack("<BH", 3, 1)], topic=site.state_topic)
    daemon = site.start()
    daemon.wait_for("streams", 3, state="stopped")
    errors = dict(daemon.rows("SELECT name, error FROM streams"))
    for stream, cause in {"damaged": "chunk 1", "missing": "missing", "newer": "format 3"}.items():
        assert cause in errors[stream] and "flowshift reset" in errors[stream]
        assert daemon.metric("stream_stopped", stream=stream) == 1

    site.send("missing", RECORDS[30:31])
    site.send("rotten", RECORDS[30:31])  # a value's checksum is checked when it is read
    site.send("sound", RECORDS[30:])
    daemon.wait_for("periods_total", 30)
    assert site.reasons() == ["stopped"] * 2
    assert site.alerts("sound") == expected_alerts("sound", RECORDS)

    refused = site.command("reset", "missing", "misspelt")
    assert refused.returncode == 2 and "no stream 'misspelt'" in refused.stderr
    assert site.command("reset", "missing", "--wait", 120).stdout == "'missing' is reset\n"
    site.send("missing", RECORDS)
    daemon.wait_for("periods_total", 90)
    assert daemon.metric("streams", state="stopped") == 3
    assert site.alerts("missing") == expected_alerts("missing", RECORDS)


def test_an_emptied_state_topic_is_refilled_from_the_cache_or_else_reported(site):
    daemon = begun(site, "s")
    delete_records(site, site.state_topic)
    daemon.start().wait_for("commit_duration_seconds_count", 1)
    assert "saving it again from the cache" in daemon.log
    daemon.stop()
    site.send("s", RECORDS[30:50])
    daemon = site.start()
    daemon.wait_for("periods_total", 20)
    daemon.stop()
    assert site.alerts("s") == expected_alerts("s", RECORDS[:50]) != []

    delete_records(site, site.state_topic)
    site.send("s", RECORDS[50:])
    daemon = site.start()
    daemon.wait_for("rejected_records_total", 10, reason="stopped")
    assert daemon.metric("periods_total") == 0
    assert "has lost the state of partition 0" in daemon.log
    daemon.stop()

    delete_records(site, site.state_topic)
    delete_records(site, site.directory)
    daemon = site.start()
    assert daemon.process.wait(120) == 2
    assert "to start afresh" in daemon.log


def test_a_state_topic_that_would_expire_is_refused(site):
    with site.admin() as admin:
        admin.create_topics([site.state_topic], wait_for_metadata=True)
    daemon = site.start()
    assert daemon.process.wait(120) == 2
    assert "cleanup.policy=delete" in daemon.log


def test_an_expired_offset_costs_nothing_and_expired_input_is_reported(site):
    begun(site, "s")
    with site.admin() as admin:
        admin.delete_groups([site.group])
        assert admin.list_group_offsets(site.group)[site.group] == {}
    site.send("s", RECORDS[30:])
    delete_records(site, site.topic, before=33)
    daemon = site.start()
    daemon.wait_for("periods_total", 27)
    assert daemon.metric("input_gaps_total") == 1
    assert "offset 30 was next, but the partition now runs from 33" in daemon.log
    assert site.alerts("s") == expected_alerts("s", RECORDS[:30] + RECORDS[33:])


def test_a_topic_that_was_made_again_is_read_from_its_start(site):
    daemon = begun(site, "s")
    with site.admin() as admin:
        admin.delete_topics([site.topic])
        wait_until(lambda: not admin.list_group_offsets(site.group)[site.group])
        with suppress(TopicAlreadyExistsError):  # a client's look-up may have made it again
            admin.create_topics([site.topic], wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=site.address) as producer:
        for value in RECORDS[30:]:
            producer.send(site.topic, value, b"s")
    daemon.start().wait_for("periods_total", 30)
    assert site.alerts("s") == expected_alerts("s", RECORDS)


def test_an_offset_that_an_operator_set_is_obeyed(site):
    daemon = begun(site, "s")
    site.send("s", RECORDS[30:])
    with site.admin() as admin:
        skipped = {TopicPartition(site.topic, 0): OffsetAndMetadata(35, "", -1)}
        admin.alter_group_offsets(site.group, skipped)
    daemon.start().wait_for("periods_total", 25)
    assert daemon.rows("SELECT periods FROM streams") == [(55,)]


def test_a_restore_finishes_after_compaction_has_removed_the_last_marker(site):
    begun(site, "s")
    eager = {"segment.ms": "100", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    with site.admin() as admin:
        admin.alter_configs([ConfigResource("TOPIC", site.state_topic, eager)])

    def is_compacted():
        """Each aborted record rolls a segment, and leaves the topic ending in no data."""
        producer.begin_transaction()
        producer.send(site.state_topic, b"junk", b"0/head//s", partition=0).get()
        producer.abort_transaction()
        time.sleep(0.2)
        left = site.read(site.state_topic, "read_uncommitted")
        sent.append(site.ends(site.state_topic)[0] - 2)
        return sent[0] not in [record.offset for record in left]

    sent = []
    with KafkaProducer(bootstrap_servers=site.address, transactional_id=site.group) as producer:
        producer.init_transactions()
        wait_until(is_compacted)
    site.send("s", RECORDS[30:])
    site.start().wait_for("periods_total", 30)
    assert site.alerts("s") == expected_alerts("s", RECORDS)


def test_changed_settings_keep_the_state_or_say_why_not(site):
    daemon = begun(site, "s")
    site.send("s", RECORDS[30:31])
    daemon.start(detector__model="paper").wait_for("streams", 1, state="stopped")
    assert "set the model back" in daemon.log
    daemon.stop()

    site.send("s", RECORDS[31:])
    daemon.start(detector__false_alert_every=5000).wait_for("periods_total", 29)
    assert daemon.rows("SELECT periods, error FROM streams") == [(59, None)]
    assert site.alerts("s")[0]["detected_at"] == 40


def test_a_damaged_cache_is_replaced_and_a_waiting_reset_is_made(site):
    daemon = begun(site, "s", "unwanted")
    (daemon.state_dir / "streams.sqlite").write_bytes(b"not a database" * 1000)
    assert "will be reset" in site.command("reset", "unwanted", "--wait", 0).stdout
    site.send("s", RECORDS[30:])
    daemon.start().wait_for("periods_total", 30)
    daemon.wait(lambda: daemon.rows("SELECT name, periods FROM streams") == [("s", 60)])
    assert daemon.rows("SELECT key FROM entries WHERE key LIKE '%unwanted'") == []

    twin = site.start(state_dir=daemon.state_dir)
    assert twin.process.wait(120) == 2
    assert "another flowshift is using" in twin.log


def test_a_value_that_rotted_in_the_cache_is_fetched_from_kafka(site):
    daemon = begun(site, "s")
    with closing(sqlite3.connect(daemon.state_dir / "streams.sqlite")) as cache, cache:
        cache.execute("UPDATE entries SET value = substr(value, 1, 20) WHERE key = 'head//s'")
    site.send("s", RECORDS[30:])
    daemon.start().wait_for("periods_total", 30)
    assert "streams.sqlite is damaged" in daemon.log
    assert site.alerts("s") == expected_alerts("s", RECORDS)
