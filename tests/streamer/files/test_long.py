import gzip
import io
import json
import random
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flow_files import read, write
from openpyxl import Workbook

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats import streams
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import read_flows

HEADER = "period,source,target,count\n"
BODY = "2024-01-02,01,Zürich,3\n2024-01-02,1,NA,1200.5\n2024-01-13,null,b c,12345\n"
CLEAN = HEADER + BODY
ROWS = [line.split(",") for line in BODY.splitlines()]
EXPECTED = {("default", *row[:3]): float(row[3]) for row in ROWS}


def with_dates(second, thirteenth):
    return CLEAN.replace("2024-01-02", second).replace("2024-01-13", thirteenth)


def semicolons(fraction, thousands):
    return CLEAN.replace(",", ";").replace("1200.5", fraction).replace("12345", thousands)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace("b c", ' "b c"'),
    "aligned with spaces": CLEAN.replace("b c", '"b c"').replace(",", "   "),
    "header case": HEADER.upper() + BODY,
    "other names": "Date,Origin,Destination,Weight\n" + BODY,
    "commented header": "# " + CLEAN,
    "no header": BODY,
    "titles": "Trips\nExported,2025-06-01\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "comment": CLEAN + "# checked\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "more columns": HEADER.replace("\n", ",note\n") + BODY.replace("\n", ',"a\nb"\n'),
    "total row": CLEAN + "Total,,,13548.5\n",
    "subtotal row": CLEAN + "2024-01-13,Total,,12345\n",
    "joined files": CLEAN.replace("2024-01-13", "\ufeff" + HEADER + "2024-01-13"),
    "repeated pair": CLEAN.replace("12345", "12000\n2024-01-13,null,b c,345"),
    "dash for zero": CLEAN + "2024-01-13,x,y,-\n",
    "unsorted": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("12345", '"12,345"'),
    "decimal comma": semicolons("1200,5", "12345"),
    "thousands points": semicolons("1.200,5", "12.345"),
    "thousands spaces": semicolons("1\u00a0200,5", "12 345"),
    "exponent": CLEAN.replace("12345", "1.2345E+04"),
    "day first": with_dates("02/01/2024", "13/01/2024"),
    "month first": with_dates("1/2/2024", "1/13/2024"),
    "dots": with_dates("02.01.2024", "13.01.2024"),
    "year first": with_dates("2024/1/2", "2024/01/13"),
    "month names": with_dates("2 Jan 2024", '"Sat, January 13th, 2024"'),
    "no dashes": with_dates("20240102", "20240113"),
    "japanese": with_dates("2024年1月2日", "2024年1月13日"),
    "midnight": with_dates("2024-01-02 00:00:00", "1/13/2024 12:00 AM"),
}


@pytest.fixture
def file(tmp_path):
    return lambda text, name="flows.csv", **more: write(tmp_path / name, text, **more)


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_read_as_the_clean_file(file, form):
    assert read(file(SAME[form])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("d,a,b,km,trips\n" + BODY.replace(",3", ",9,3").replace(",12", ",9,12"), "d a b trips"),
        ("x\n" + BODY, "1 2 3 4"),
        ("d,a,b,trips\n" + BODY, "1 2 3 4"),
    ],
)
def test_columns_are_chosen_by_name_or_number(file, text, options):
    roles = "period_column", "source_column", "target_column", "count_column"
    chosen = {role: [choice] for role, choice in zip(roles, options.split(), strict=True)}
    assert read(file(text), **chosen) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message", "options", "pair"),
    [
        ("01/02/2024,a,x,1", "line 2.*--date-order", {"date_order": "dmy"}, ("2024-02-01", 1)),
        ("13/02/24,a,x,1", "line 2.*--date-order", {"date_order": "dmy"}, ("2024-02-13", 1)),
        ("2024|05,a,x,1", "line 2.*--date-format", {"date_format": "%Y|%m"}, ("2024-05-01", 1)),
        ("7;a;x;1.234", "line 2.*--decimal", {"decimal": "comma"}, ("7", 1234)),
        ("7;a;x;1,234", "line 2.*--decimal", {"decimal": "comma"}, ("7", 1.234)),
        ("7\ta\tx\t1.234", "line 2.*--decimal", {"decimal": "point"}, ("7", 1.234)),
        ("7,a,x,1\n7,a,Total,1", "line 3.*--totals", {"totals": ["Total"]}, ("7", 1)),
        ("7,a,x,1\n7,a,y,n/a", "line 3.*--skip-bad-rows", {"skip_bad_rows": True}, ("7", 1)),
        ("7,a,x,1\n7,a,y,1,200", "line 3.*5 cells", {"skip_bad_rows": True}, ("7", 1)),
    ],
)
def test_the_message_names_the_line_and_the_option_that_settles_it(
    file, text, message, options, pair
):
    separator = next(sign for sign in ";\t," if sign in text)
    path = file(HEADER.replace(",", separator) + text + "\n")
    with pytest.raises(UserError, match=f"flows.csv, {message}"):
        read(path)
    assert read(path, **options) == {("default", pair[0], "a", "x"): pair[1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n2024-01-14,a,x,-1\n", "line 6: the count '-1' is not between"),
        (CLEAN + "2024-01-14,a,x,NaN\n", "line 5: the count 'NaN' is not a number"),
        (CLEAN + "2024-01-14,a,x,\n", "line 5: the count is missing"),
        (CLEAN + "2024-01-14,a\n", "line 5: the target is missing"),
        (CLEAN + "2024-02-30,a,x,1\n", "line 5: the period '2024-02-30' is not a date"),
        (CLEAN + "14,a,x,1\n", "line 5: the period '14' does not go with"),
        (CLEAN + f"2024-01-14,{'a' * 1025},x,1\n", "line 5: the source 'a+' is over the limit"),
        (HEADER + '7,"a\nb",x,1\n7,a,x,?\n', "line 4: the count"),
        (HEADER[:-1] + ',note\n7,a,x,1,"5 inch\n7,b,x,1,ok\n', "line 2: a quote opens"),
        (with_dates("13/01/2024", "01/14/2024"), "line 4: .* is not a date in the order dmy"),
        ("period,source,target,trips\n" + BODY, "numbers in 'trips'.*--count-column"),
        ("date,time,source,target\n7,8,a,x\n", "could be 'date' .* or 'time'.*--period-column"),
        ("when,source,target,count\n" + BODY, "'when' has dates.*--period-column"),
        ("source,target,count\na,x,1\n", "no column period.*--period-column"),
        ("period,a,b,count\n" + BODY, "no column source.*--source-column"),
        ("1,2,3,4\n5,6,7,8\n", "--no-header"),
        ("yr,month,source,target,count\n24,1,a,x,1\n", "part of the period.*--period-column"),
        (HEADER + "2024.1,a,x,1\n", "line 2: the period '2024.1' is not a date"),
        pytest.param("," * 100_000, "line 1: .*100,000 columns", id="endless columns"),
        (HEADER, "found no flows"),
        ("", "is empty"),
    ],
)
def test_faults_are_named(file, text, message):
    with pytest.raises(UserError, match=message):
        read(file(text))


def test_a_node_called_total_can_be_kept(file):
    path = file(HEADER + "7,Total,x,2\n")
    assert read(path, totals=["none"]) == {("default", "7", "Total", "x"): 2}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_their_name(file, encoding):
    path = file(CLEAN, encoding=encoding)
    with pytest.raises(UserError, match=r"line \d.*--encoding"):
        read(path)
    assert read(path, encoding=encoding) == EXPECTED


@pytest.mark.parametrize("sign", [",", " "])
@pytest.mark.parametrize("odd", ["  ", "   ", '9, "a",x,0', "9,a,x,0,,", "# a b c"])
def test_no_row_is_lost_or_doubled_when_an_odd_one_comes_late(file, monkeypatch, odd, sign):
    monkeypatch.setattr(streams, "BLOCK_SIZE", 256)
    lines = [f"{n},a,x,{n}\n" + "\n" * (n % 3) for n in range(1, 400)]
    text = HEADER + "".join(lines[:300]) + odd + "\n" + "".join(lines[300:])
    assert read(file(text.replace(",", sign))) == {
        ("default", str(n), "a", "x"): n for n in range(1, 400)
    }
    line = text.partition("\n250,")[0].count("\n") + 2
    with pytest.raises(UserError, match=f"line {line}: the count"):
        read(file(text.replace("x,250\n", "x,?\n").replace(",", sign)))


def test_a_later_file_settles_the_order_of_day_and_month(file, tmp_path):
    file(HEADER + "01/02/2024,a,x,1\n", "a.csv")
    file(HEADER + "01/13/2024,a,x,2\n", "b.csv")
    assert [key[1] for key in read(tmp_path)] == ["2024-01-02", "2024-01-13"]


def test_gzip_json_lines_and_standard_input(file, tmp_path, monkeypatch):
    (tmp_path / "f.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    assert read(tmp_path / "f.CSV.GZ") == EXPECTED
    objects = [{"count": float(n), "period": p, "Source": s, "target": t} for p, s, t, n in ROWS]
    objects[1]["Source"] = 1
    lines = "\ufeff" + "\r\n \r\n".join(map(json.dumps, objects))
    assert read(file(lines, "f.jsonl")) == EXPECTED
    for text in (CLEAN, lines):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert read("-") == EXPECTED
    with pytest.raises(UserError, match=r"f\.jsonl, line 6: .*not a JSON object"):
        read(file(lines + '\n{"period": 1,', "f.jsonl"))


def test_a_stream_key_may_first_appear_far_down(file):
    line = '{"period": 1, "source": "a", "target": "x", "count": 1%s}\n'
    found = read(file(line % "" * 200 + line % ', "stream": "b"', "f.jsonl"))
    assert found == {("default", "1", "a", "x"): 200, ("b", "1", "a", "x"): 1}


@pytest.mark.parametrize(
    ("period_type", "count_type"),
    [
        (pa.date32(), pa.float32()),
        (pa.timestamp("ns"), pa.decimal128(10, 1)),
        (pa.large_string(), pa.string()),
    ],
)
def test_parquet_types(tmp_path, period_type, count_type):
    periods, sources, targets, counts = zip(*ROWS, strict=True)
    columns = {
        "period": pa.array(map(date.fromisoformat, periods)).cast(period_type),
        "source": pa.array(sources).dictionary_encode(),
        "target": pa.array([target.encode() for target in targets]),
        "count": pa.array(map(Decimal, counts)).cast(count_type),
    }
    pq.write_table(pa.table(columns), tmp_path / "f.parquet")
    assert read(tmp_path / "f.parquet") == EXPECTED
    columns["source"] = pa.array(["a", None, "b"])
    pq.write_table(pa.table(columns), tmp_path / "f.parquet")
    with pytest.raises(UserError, match="row 2: the source is missing"):
        read(tmp_path / "f.parquet")


def test_workbook(tmp_path):
    book = Workbook()
    book.active.append(["Trips"])
    book.active.append(HEADER.strip().split(","))
    for period, source, target, count in ROWS:
        source = 1 if source == "1" else source
        book.active.append([date.fromisoformat(period), source, target, float(count)])
    book.create_sheet("Notes").append(["by hand"])
    book.save(tmp_path / "f.xlsx")
    assert read(tmp_path / "f.xlsx") == EXPECTED
    book.copy_worksheet(book.active)
    book.save(tmp_path / "f.xlsx")
    with pytest.raises(UserError, match=r"--sheet: 'Sheet', 'Notes', 'Sheet Copy'"):
        read(tmp_path / "f.xlsx")
    assert read(tmp_path / "f.xlsx", sheet="sheet") == EXPECTED


@pytest.mark.parametrize(
    ("name", "stream", "period"),
    [
        ("2025-06-01/trips_2024_03_01.csv", "default", "2024-03-01"),
        ("2024/03/01.csv", "default", "2024-03-01"),
        ("netflow.202403011505.txt", "default", "2024-03-01 15:05:00"),
        ("March 2024.csv", "default", "2024-03-01"),
        ("stream=east/date=2024-03-01/part-0.csv", "east", "2024-03-01"),
        ("year=2024/month=3/1a2b3c4d-2019-4abc-8def-0123456789ab.csv", "default", "2024-03-01"),
    ],
)
def test_a_path_may_hold_the_period_and_the_stream(file, tmp_path, name, stream, period):
    path = file("source,target,count\na,x,1\n", name)
    for clutter in ("_SUCCESS", ".hidden.csv", "README.md"):
        file("?", clutter)
    assert read(tmp_path, path) == {(stream, period, "a", "x"): 1}


@pytest.mark.parametrize(
    "spell",
    [
        datetime.isoformat,
        lambda time: time.strftime("%Y-%m-%d %H:%M:%S"),
        lambda time: time.strftime("%d %b %Y %I:%M:%S %p UTC"),
        lambda time: int(time.timestamp()),
        lambda time: time.timestamp() + 0.25,
        lambda time: int(time.timestamp()) * 10**9,
    ],
)
@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
def test_events_are_pooled_by_every(file, spell, name):
    times = [datetime(2024, 5, 1, *clock, tzinfo=UTC) for clock in [(14, 0), (13, 59, 59), (13, 1)]]
    text = "ts,src,dst\n" + "".join(f"{spell(time)},a,x\n" for time in times)
    if name == "f.jsonl":
        text = "\n".join(json.dumps({"ts": spell(time), "src": "a", "dst": "x"}) for time in times)
    assert read(file(text, name), every="1h") == {
        ("default", "2024-05-01 13:00:00+00:00", "a", "x"): 2,
        ("default", "2024-05-01 14:00:00+00:00", "a", "x"): 1,
    }


def test_every_follows_the_zone(file):
    path = file("day,clock,src,dst\n2024-05-01,22:30Z,a,x\n2024-05-01,22:30,a,x\n")
    found = read(path, period_column=["day+clock"], every="1d", timezone="Europe/Berlin")
    assert [key[1] for key in found] == ["2024-05-01", "2024-05-02"]


def test_events_are_not_taken_for_periods(file):
    with pytest.raises(UserError, match="--every"):
        read(file("time,src,dst\n2024-05-01T13:01:07,a,x\n"))
    seconds = random.Random(0).sample(range(3600), 100)
    lines = [f"2024-05-01T13:{s // 60:02}:{s % 60:02},a,x,1500\n" for s in seconds]
    with pytest.raises(UserError, match="--every"):
        read(file(HEADER + "".join(lines)))


@pytest.mark.parametrize(
    ("text", "pattern"),
    [("202405011300", "%Y%m%d%H%M"), ("45413", "excel")],
)
def test_numbers_that_are_not_unix_times_need_a_format(file, text, pattern):
    path = file(f"{HEADER}{text},a,x,1\n")
    with pytest.raises(UserError, match=r"line 2.*--date-format"):
        read(path, every="1d")
    assert read(path, every="1d", date_format=pattern) == {("default", "2024-05-01", "a", "x"): 1}


@pytest.mark.parametrize(
    "text",
    ["source,target,weight\n1,2,1\n2,3,1\n", "# From\tTo\n% x\n1\t2\n2\t3\n", "1 2 1\n2  3 1"],
)
def test_edge_lists_have_no_periods(file, text):
    path = file(text, "graph_2020.txt")
    assert list(read(path, need_periods=False)) == [
        ("default", "0", *ends) for ends in ("12", "23")
    ]
    with read_flows([path], need_periods=False) as history:
        assert not history.has_periods


def test_choosing_a_stream_and_a_window(file):
    path = file("stream," + HEADER + "".join(f"{s},{n},a,x,1\n" for s in "pq" for n in range(9)))
    assert [key[:2] for key in read(path, stream="q", since=3, until=5)] == [("q", "3"), ("q", "4")]
    assert {key[0] for key in read(file(CLEAN, "g.csv"), stream="named")} == {"named"}
    with pytest.raises(UserError, match="no flows of the stream 'r'"):
        read(path, stream="r")
    with pytest.raises(UserError, match="which are numbers"):
        read(path, since=date(2024, 1, 1))


def test_numbers_that_may_be_dates(file):
    with read_flows([file(HEADER + "45292,a,x,1\n")]) as history:
        assert "--date-format excel" in history.notes[0]
    found = read(file(HEADER + "20240131,a,x,1\n20240132,a,x,1\n"), date_format="number")
    assert [key[1] for key in found] == ["20240131", "20240132"]


def test_skipped_rows_are_counted(file):
    path = file(CLEAN + "?,a,x,?\n2024-01-14,,x,1\n")
    with read_flows([path], FileOptions(skip_bad_rows=True)) as history:
        assert history.notes[0].startswith(f"skipped 2 bad rows, the first at {path}, line 5")


def test_files_that_cannot_be_read(tmp_path):
    cut = gzip.compress((HEADER + BODY * 5000).encode())[:-20]
    files = {"a.csv.gz": cut, "b.parquet": b"PAR1....", "c.xlsx": b"PK\x03\x04..", "d.csv": cut}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for name in [*files, "missing.csv"]:
        with pytest.raises(UserError, match=name):
            read(tmp_path / name)
