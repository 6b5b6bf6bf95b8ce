"""`[raw]` applied to files gives what the daemon's stages give."""

import csv
import gzip
import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rawbench import NOON, RawBench, totals

from flowshift.core.data.periods import format_period
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.raw import from_files
from flowshift.streamer.raw.settings import RawSettings

RAW = RawSettings(
    topic="raw",
    every="5m",
    timezone="Asia/Tokyo",
    time="ns",
    stream="router",
    measures={"bytes": "bytes", "flows": 1},
    sampling_rate="rate",
    exporter=["router"],
    ipv4_prefix=16,
    networks={"10.0.0.0/8": 32},
    skip={"source": [""], "port": [53]},
)
PLAIN = RawSettings(topic="raw", every="5m")


def events():
    chance = random.Random(1)
    for second in range(0, 1500, 2):
        yield {
            "ns": (NOON + second) * 10**9 + 999_999_999,
            "router": chance.choice("ab"),
            "source": chance.choice(["10.0.0.1", "10.0.0.2", ""]),
            "target": f"198.{chance.randrange(3)}.0.{chance.randrange(9)}",
            "port": chance.choice([53, 443, 443]),
            "bytes": chance.randrange(40, 1500),
            "rate": 0 if 500 < second < 800 else 1000,
        }


def write(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows(rows)
    else:
        text = "".join(json.dumps(row) + "\r\n" for row in rows).encode("utf-8-sig")
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def read(path, raw=RAW, **options):
    found = {}
    with from_files.read_flows_or_events([path], FileOptions(**options), raw) as history:
        for stream, period, flows in history:
            found.setdefault(stream, {})[format_period(period)] = totals(flows)
        return found, " ".join(history.notes)


@pytest.fixture(scope="module")
def live():
    bench, rows = RawBench(settings=RAW), list(events())
    rows.insert(300, rows[0] | {"ns": 10**18, "source": "stray", "port": 1})
    bench.send(10**9, "stray", router="a", bytes=1, ns=10**18)
    for number, event in enumerate(events()):
        bench.append("raw", number % 3, json.dumps(event).encode())
        bench.run(2, step=2)
    bench.run(200)
    return rows, {f"{r}:{m}": bench.periods(f"{r}:{m}") for r in "ab" for m in RAW.measures}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz", "a.log", "a.csv", "a.parquet"])
def test_a_file_gives_the_periods_of_the_daemon(live, name, tmp_path, monkeypatch):
    monkeypatch.setattr(from_files, "_BATCH_LINES", 37)
    rows, periods = live
    found, notes = read(write(tmp_path / name, rows))
    assert found == periods
    assert [len(each) for each in found.values()] == [5] * 4
    assert "lie alone" in notes


def test_flags_override_the_settings_and_choose_a_part(live, tmp_path):
    rows, periods = live
    path = write(tmp_path / "a.jsonl", rows)
    assert read(path, stream="b:flows")[0] == {"b:flows": periods["b:flows"]}
    assert read(path, count_column=["bytes"])[0] == {r: periods[f"{r}:bytes"] for r in "ab"}
    options = {"stream_column": ["none"], "every": "1h", "stream": "all:flows"}
    [(stream, hours)] = read(path, **options)[0].items()
    assert (stream, list(hours)) == ("all:flows", ["2024-06-01T21:00:00+09:00"])
    with pytest.raises(UserError, match=r"found no flows.* a:bytes, a:flows"):
        read(path, stream="a")


def test_a_bad_event_stops_the_reading_with_its_line(tmp_path):
    good = {"time": NOON, "source": "a", "target": "x"}
    path = write(tmp_path / "a.jsonl", [good, good | {"time": "2999-01-01"}, good, {"source": []}])
    with pytest.raises(UserError, match="line 2: the event is dated 2999"):
        read(path, PLAIN)
    found, notes = read(path, PLAIN, skip_bad_rows=True)
    assert found == {"default": {"2024-06-01T12:00:00+00:00": {("a", "x"): 2}}}
    assert "skipped 2 bad rows" in notes


def test_a_table_s_doubtful_cells_are_refused_and_a_missing_rate_is_noted(tmp_path):
    raw, path = PLAIN.model_copy(update={"weight": "n", "sampling_rate": "r"}), tmp_path / "a.csv"
    good = f"time;source;target;n\n{NOON};a;x;1.5\n"
    for row, message in ("a;x;1.234", "thousands"), ("a;x;1;2", "too many"), (";x;1", "no field"):
        path.write_text(f"{good}{NOON};{row}\n")
        with pytest.raises(UserError, match=f"line 3: .*{message}"):
            read(path, raw)
    path.write_text(f"{good}\n{good}")
    found, notes = read(path, raw)
    assert list(found["default"].values()) == [{("a", "x"): 3}]
    assert "no column 'r'" in notes


def test_a_flow_file_is_read_as_ever_and_a_count_is_never_passed_over(tmp_path):
    row = {"source": "a", "target": "x", "count": 3}
    found, notes = read(write(tmp_path / "a.csv", [{"period": "2024-01-01", **row}]), PLAIN)
    assert found == {"default": {"2024-01-01": {("a", "x"): 3}}}
    assert "[raw] is not applied" in notes
    for name in "b.csv", "b.jsonl":
        with pytest.raises(UserError, match="--count-column"):
            read(write(tmp_path / name, 2 * [{"time": NOON, **row}]), PLAIN)


def test_local_times_in_the_repeated_hour_go_by_their_order(tmp_path):
    times = [f"2024-10-27 02:{minute:02}:00" for minute in range(0, 60, 5)] * 2
    path = write(tmp_path / "a.jsonl", [{"time": at, "source": 1, "target": 2} for at in times])
    found, _ = read(path, PLAIN, every="1h", timezone="Europe/Berlin")
    assert list(found["default"].values()) == 2 * [{("1", "2"): 12}]


@pytest.mark.parametrize(
    ("text", "total"),
    [
        (2 * f'{{"time": {NOON}, "source": "a", "target": "x", "n": 3}}\n', 600),
        ("period,source,target,count\n2024-01-01,a,x,3\n", 3),
    ],
)
def test_replay_from_a_pipe(text, total, tmp_path):
    settings = '[raw]\ntopic = "raw"\nevery = "5m"\nweight = "n"\nsampling_rate = 100'
    (tmp_path / "raw.toml").write_text(settings)
    command = [sys.executable, "-m", "flowshift.streamer", "replay", "-", "--config", "raw.toml"]
    subprocess.run([*command, "--scores", "s.csv"], input=text, text=True, cwd=tmp_path, check=True)
    [row] = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    assert float(row["total"]) == total
