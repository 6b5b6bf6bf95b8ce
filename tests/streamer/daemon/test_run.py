"""One instance, from record to alert."""

import json
import signal
import subprocess
from datetime import date, timedelta

import numpy as np
from kafka import KafkaProducer
from programs import require
from traffic import expected_alerts, matrices, still_open, values

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period


def test_alerts_are_read_back_with_kcat_and_survive_a_restart(site):
    records = values("tokyo/東京")
    site.send("tokyo/東京", records[:30])
    site.send(None, values("default"))
    daemon = site.start(forked=False)
    daemon.wait_for("periods_total", 90)
    assert daemon.ready().get("/healthz").status_code == 200
    assert daemon.stop() == 0

    site.send("tokyo/東京", records[30:])
    daemon.start().wait_for("periods_total", 30)
    assert "with state from the cache" in daemon.log
    assert daemon.metric("lag_records") == 0
    reading = ["-C", "-b", site.address, "-t", site.alerts_topic, "-e", "-f", "%k\t%s\n"]
    lines = subprocess.check_output([require("kcat"), *reading], text=True).splitlines()
    found = [(key, json.loads(value)) for key, value in (line.split("\t") for line in lines)]
    expected = expected_alerts("default", values("default")) + expected_alerts(
        "tokyo/東京", records
    )
    assert {alert["stream"] for alert in expected} == {"default", "tokyo/東京"}
    assert found == [(alert["stream"], alert) for alert in expected]
    link = dict(site.read(site.alerts_topic)[-1].headers)["ce_url"].decode()
    assert link.startswith(daemon.url)
    assert "Traceback" not in daemon.log


def test_bad_records_become_dead_letters_and_the_stream_carries_on(site):
    good = values("s")
    bad = [
        (b"not json", "invalid"),
        (None, "invalid"),
        (b'{"period": 10, "flows": [["a", "x"]]}', "invalid"),
        (b'{"period": 10, "flows": [["a", "x", -1]]}', "invalid"),
        (b'{"period": 10, "flows": [["a", "x", NaN]]}', "invalid"),
        (b'{"period": "2024-01-01", "flows": []}', "invalid"),
        (good[3], "late"),
    ]
    site.send("s", [*good[:40], *(value for value, _ in bad), good[30], *good[40:]])
    site.send(b"\xff", good[:1])
    site.send("only-junk", [b"x" * 1_000_000])
    daemon = site.start()
    daemon.wait_for("rejected_records_total", len(bad) + 2)

    assert daemon.metric("periods_total") == 60
    assert daemon.metric("repeated_records_total") == 1
    assert site.alerts("s") == expected_alerts("s", good)
    assert site.reasons() == [reason for _, reason in bad] + ["invalid", "invalid"]
    letters = site.read(site.dead_letters)
    assert [letter.value for letter in letters[: len(bad)]] == [value or b"" for value, _ in bad]
    assert dict(letters[0].headers)["flowshift-origin"] == f"{site.topic}/0/40".encode()
    assert b"not JSON" in dict(letters[0].headers)["flowshift-error"]
    assert dict(letters[-1].headers)["flowshift-truncated"] == b"true"
    assert daemon.rows("SELECT name FROM streams") == [("s",)]


def test_a_wrong_date_and_half_a_period_wait_across_a_lost_disk(site):
    def dated(day, matrix, **options):
        return encode_period(day, Flows.from_matrix(matrix), **options)

    days = [(date(2020, 1, 1) + timedelta(period), matrix) for period, matrix in matrices("s")]
    whole = [dated(*day)[0] for day in days]
    parts, typo = dated(*days[40], max_bytes=600), dated(date(2022, 2, 9), days[0][1])
    assert len(parts) > 2
    site.send("s", [*whole[:20], *dated(date(2128, 1, 1), days[0][1]), *whole[20:40], *typo])
    site.send("s", parts[:2])
    first = site.start()
    site.drain()
    first.stop(signal.SIGKILL)

    site.send("s", [*parts[2:], *whole[41:]])
    site.start().wait_for("periods_total", 20)
    assert site.alerts("s") == expected_alerts("s", whole) != []
    assert site.reasons() == ["future", "future"]
    assert site.read(site.dead_letters)[1].value == typo[0]


def test_input_may_be_compressed_in_any_way(site):
    codecs, records = ["gzip", "snappy", "lz4", "zstd"], values("s", 4)
    for codec, value in zip(codecs, records, strict=True):
        with KafkaProducer(bootstrap_servers=site.address, compression_type=codec) as producer:
            producer.send(site.topic, value)
    site.start().wait_for("periods_total", 4)


def test_a_record_that_makes_any_step_throw_never_ends_the_daemon(site):
    patch = """
from flowshift.core.detector import Detector
from flowshift.streamer.records import decode
from flowshift.streamer.store.recorder import Recorder
update, record, parse = Detector.update, Recorder.record, decode._parse
Detector.update = lambda d, p, f, **k: 1 / 0 if (d.stream, p) == ("scoring", 5) else update(d, p, f, **k)
Recorder.record = lambda r, d, *a: 1 / 0 if (d.stream, d.periods) == ("saving", 6) else record(r, d, *a)
decode._parse = lambda value: 1 / 0 if value == b"poison" else parse(value)
"""  # noqa: E501
    site.send("good", [b"poison"])
    for stream in ("scoring", "saving", "good"):
        site.send(stream, values(stream, 8))
    daemon = site.start(patch)
    daemon.wait_for("periods_total", 7 + 5 + 8)
    assert site.reasons() == ["failed"] * 2 + ["stopped"] * 3
    assert "ZeroDivisionError" in daemon.get("/api/streams/saving").text
    daemon.stop()
    site.send("saving", values("saving")[5:])
    daemon.start().wait_for("periods_total", 54)
    assert site.alerts("saving") == expected_alerts("saving", values("saving"))


def test_swapped_and_corrected_periods_give_the_alerts_of_a_replay_across_a_lost_disk(site):
    right = values("s", 70)
    partial = json.dumps({"period": 35, "flows": [["0", "0", 30]]}).encode()
    site.send("s", [*right[:35], partial])
    first = site.start()
    first.wait_for("periods_total", 36)
    assert still_open(site.alerts("s"))
    first.stop(signal.SIGKILL)

    site.send("s", [*right[35:40], right[41], right[40], *right[42:]])
    daemon = site.start()
    daemon.wait_for("periods_total", 35)
    alerts = site.alerts("s")
    assert still_open(alerts) == still_open(expected_alerts("s", right))
    assert [json.loads(line) for line in site.command("replay", "--json").stdout.splitlines()] == (
        alerts
    )
    assert (site.reasons(), daemon.metric("rewinds_total")) == ([], 2)
    assert daemon.rows("SELECT period FROM scores") == [(period,) for period in range(70)]
    for alert in alerts:
        assert daemon.get(f"/api/streams/s/events/{alert['id']}").is_success
    segment = daemon.get("/api/streams/s").json()["segment"]
    assert daemon.get(f"/api/streams/s/segments/{segment}/graph").json()["total"] == 144


def test_a_period_too_large_for_the_memory_is_refused_and_holds_up_nothing(site):
    large = encode_period(30, Flows.from_matrix(np.ones((500, 500))), binary=True)
    records = values("s")
    site.send("s", [*records[:30], *large, *records[30:]])
    site.start(stream_memory="64MiB").wait_for("periods_total", 60)
    assert "too_large" in site.reasons() and len(site.reasons()) == len(large)
    assert site.alerts("s") == expected_alerts("s", records)


def test_a_sparse_stream_says_how_far_its_warm_up_is(site):
    site.send("sparse", [b'{"period": %d, "flows": [["a", "x", 1]]}' % n for n in range(3)])
    daemon = site.start()
    daemon.wait_for("periods_total", 3)
    assert daemon.metric("streams", state="warming_up") == 1
    progress = daemon.metric("stream_warm_up_ratio", stream="sparse")
    assert 0 < progress < 1
    assert daemon.get("/api/streams/sparse").json()["warm_up"] == progress


def test_another_replay_speed_gives_the_same_events(site):
    daemon, records = site.start().ready(), values("s", 44)
    site.send("fast", records)
    for count, value in enumerate(records, start=45):
        site.send("slow", [value])
        if count % 21 == 0 or count > 84:  # each of the last periods gets a commit of its own
            daemon.wait_for("periods_total", count)
    for stream in ("fast", "slow"):
        assert site.alerts(stream) == expected_alerts(stream, records) != []


def test_a_primed_stream_is_warm_on_its_first_live_period(site, tmp_path):
    rows = [
        f"s,{period},{source},{target},{count}"
        for period, matrix in matrices("s", 80)
        for source, counts in enumerate(matrix)
        for target, count in enumerate(counts)
    ]
    history = tmp_path / "history.csv"
    history.write_text("\n".join(["stream,period,source,target,count", *rows]))
    records = values("s", 110)
    site.send("s", records[80:81])
    site.send("unprimed", records[:1])
    first = site.start(prime=history)
    first.wait_for("periods_total", 2)
    assert first.rows("SELECT name, warm_up = 1 FROM streams ORDER BY 1") == [
        ("s", 1),
        ("unprimed", 0),
    ]
    first.stop()

    site.send("s", records[81:])
    second = site.start()
    second.wait_for("periods_total", 29)
    everything = expected_alerts("s", records)
    live = [alert for alert in everything if alert["detected_at"] >= 80]
    assert site.alerts("s") == live
    assert 0 < len(live) < len(everything) == len(second.rows("SELECT id FROM events"))
    assert second.rows("SELECT count(*) FROM scores WHERE stream = 's'") == [(110,)]


def test_streams_leave_memory_when_it_is_short(site):
    streams = {f"s{number}": values(f"s{number}", 44, size=40, binary=True) for number in range(10)}
    for period in range(30):
        for stream, records in streams.items():
            site.send(stream, [records[period]], wait=False)
    daemon = site.start(stream_memory="1MiB")
    daemon.wait(lambda: daemon.metric("loaded_streams") > 0)
    assert daemon.metric("loaded_streams") < 10
    assert daemon.metric("loaded_streams_bytes") <= 1 << 20
    daemon.wait_for("periods_total", 300)
    assert daemon.log.count("stream_memory is full") == 1

    for stream, records in streams.items():
        site.send(stream, records[30:])
    daemon.wait_for("periods_total", 10 * 44)
    for stream in ("s0", "s9"):
        assert site.alerts(stream) == expected_alerts(stream, streams[stream]) != []
