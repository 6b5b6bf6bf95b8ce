"""Logs and edge lists as other programs write them: read rightly, or refused with the cause."""

import json

import pytest
from flow_files import read, write

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats import streams

HOSTS = {"source_column": ["id.orig_h"], "target_column": ["id.resp_h"]}
ZEEK = {**HOSTS, "count_column": ["orig_bytes"], "every": "1d"}
FIELDS = ["ts", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "agent", "orig_bytes"]
CONNECTIONS = [
    [1714557600.25, "192.0.2.1", 40000, "2001:db8::7", 443, '"open', 900],
    [1714557601.5, "192.0.2.2", 40001, "2001:db8::7", 443, "a,b,c,d,e,f,g,h", 100],
    [1714557602.0, "192.0.2.2", 40002, "2001:db8::7", 443, "-", "-"],
]
BYTES = {("192.0.2.1", "2001:db8::7"): 900, ("192.0.2.2", "2001:db8::7"): 100}


@pytest.fixture
def pairs(tmp_path):
    def pairs(text, name="input.txt", need_periods=False, **options):
        found = read(write(tmp_path / name, text), need_periods=need_periods, **options)
        return {key[2:]: count for key, count in found.items()}

    return pairs


def zeek(rows=CONNECTIONS, sign="\t", fields=FIELDS):
    lines = [["#unset_field", "-"], ["#path", "conn"], ["#fields", *fields]]
    lines += [["#types", *["string"] * len(fields)], *rows, ["#close", "2024-05-01-11-00-00"]]
    body = "".join(sign.join(map(str, line)) + "\n" for line in lines)
    return f"#separator \\x{ord(sign):02x}\n{body}"


@pytest.mark.parametrize("sign", "\t|;^ ")
def test_zeek_with_any_separator(pairs, sign):
    assert pairs(zeek(sign=sign), "conn.log", **ZEEK) == BYTES


def test_zeek_by_number_as_json_and_joined(pairs, monkeypatch):
    numbers = {f"{role}_column": [n] for role, n in [("source", "2"), ("target", "4")]}
    assert pairs(zeek(), count_column=["7"], period_column=["1"], every="1d", **numbers) == BYTES
    lines = [json.dumps(dict(zip(FIELDS, row, strict=True))) for row in CONNECTIONS[:2]]
    assert pairs("\n".join(lines), "conn.log", **ZEEK) == BYTES
    monkeypatch.setattr(streams, "BLOCK_SIZE", 100)
    assert pairs(zeek() * 3, **ZEEK) == {pair: 3 * n for pair, n in BYTES.items()}
    with pytest.raises(UserError, match="line 13: the fields change here"):
        pairs(zeek() + zeek(fields=FIELDS[::-1]), **ZEEK)


def test_a_log_s_sign_for_no_value_is_no_node(pairs):
    text = zeek([*CONNECTIONS, [1714557603, "192.0.2.1", 1, "-", 1, "x", 5]])
    with pytest.raises(UserError, match="line 9: the target '-' is this file's sign for no value"):
        pairs(text, **ZEEK)
    assert pairs(text, skip_bad_rows=True, **ZEEK) == BYTES


@pytest.mark.parametrize("sign", " \t")
def test_w3c_logs(pairs, sign):
    rows = "2024-05-01 10:00:01 a x 7\n2024-05-01 10:00:02 b x 2\n".replace(" ", sign)
    text = "#Version: 1.0\n#Fields: date time c-ip s-ip sc-bytes\n" + rows
    columns = {"source_column": ["c-ip"], "target_column": ["s-ip"], "count_column": ["sc-bytes"]}
    found = pairs(text, period_column=["date+time"], every="1h", **columns)
    assert found == {("a", "x"): 7, ("b", "x"): 2}


NFDUMP = "ts,sa,da,ibyt\n2024-05-01 10:00:01,a,x,900\n"
SUMMARY = "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n1,900,4,0,0,225\n"


@pytest.mark.parametrize(
    "text",
    [
        NFDUMP + SUMMARY,
        (NFDUMP + SUMMARY).replace("\n", "\r\n"),
        "ts,sa,da,ibyt\nNo matching flows\n" + SUMMARY + NFDUMP + SUMMARY,
        NFDUMP.replace("ts,sa,da,ibyt", "Date first seen   Src IP Addr   Dst IP Addr   Bytes")
        + "Summary: total flows: 1, total bytes: 900, total packets: 4, avg bps: 0\n"
        "Time window: 2024-05-01 10:00:01 - 2024-05-01 10:00:02\n"
        "Total flows processed: 1, passed: 1, Blocks skipped: 0, Bytes read: 232\n"
        "Sys: 0.0018s User: 0.0000s Wall: 0.0005s flows/second: 3787.2 Runtime: 0.0005s\n",
    ],
)
def test_nfdump_s_summary_is_no_data(pairs, text):
    roles = zip(["period", "source", "target", "count"], ["ts", "sa", "da", "ibyt"], strict=True)
    is_named = text.startswith("ts")
    columns = {
        f"{r}_column": [name if is_named else str(n)] for n, (r, name) in enumerate(roles, 1)
    }
    assert pairs(text, every="1m", **columns) == {("a", "x"): 900}


def test_a_row_that_is_skipped_raises_no_question(pairs):
    text = "ts,src,dst,count\n2024-05-01 10:00:01,a,x,1\n2,b,y,\n"
    assert pairs(text, every="1m", skip_bad_rows=True) == {("a", "x"): 1}


@pytest.mark.parametrize(
    "text",
    [
        "#fields are as in the manual\nsource,target,n\na,x,3\nb,y,1\n",
        "# target source weight\nx a 3\ny b 1\n",
        "# a graph\n# source target weight\n# 2 edges\na\tx\t3\nb\ty\t1\n",
        "#\tsource\ttarget\tweight\na\tx\t3\nb\ty\t1\n",
        "#\tsource\ttarget\tweight\n1\ta\tx\t3\n2\tb\ty\t1\n",
        "| from | to | n |\n|:---|---|---:|\n| a | x | 3 |\n| b | y | 1 |\n",
        "src dst n\na x 3\n- - -\nb y 1\n",
        "from,to\na,x\na,x\n# checked, twice\nfrom,to\n-,-\na,x\nb,y\n",
    ],
)
def test_comments_rules_and_headers_are_no_nodes_and_shift_no_column(pairs, text):
    assert pairs(text) == {("a", "x"): 3, ("b", "y"): 1}


def test_nodes_may_look_like_headers_and_comments(pairs):
    named = {"source_column": ["a"], "target_column": ["b"]}
    assert list(pairs("a,b\na,b\na,c\n#x,#y\n", **named)) == [("a", "b"), ("a", "c"), ("#x", "#y")]


@pytest.mark.parametrize(
    "times",
    [
        [1714557600 + 977 * (n * 5 % 8) for n in range(8)],
        [1714557600_000 + n for n in range(8)],
        [1714557600.5] * 8,
        [20240101 + n for n in range(8)],
        [1998 + n for n in range(8)],
        [300 * n for n in range(8)],
    ],
)
def test_times_are_not_taken_for_weights(pairs, times):
    text = "".join(f"1 {n % 2 + 2} {time}\n" for n, time in enumerate(times))
    with pytest.raises(UserError, match=r"column 3 looks like times.*--count-column"):
        pairs(text)
    assert pairs(text, count_column=["none"]) == {("1", "2"): 4, ("1", "3"): 4}
    assert sum(pairs(text, count_column=["3"]).values()) == sum(times)


def test_the_advice_for_a_column_of_times_works(pairs):
    for text, column in (("1 2 1714557600\n", "3"), ("1714557600 1 2\n", "1")):
        with pytest.raises(UserError, match=f"--period-column {column} with --every"):
            pairs(text)
        assert pairs(text, period_column=[column], every="1d") == {("1", "2"): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2024-05-01 10:00:01 1 2\n", "column 2 looks like times"),
        ("1 -> 2\n2 -> 3\n", "column 2 looks like an arrow"),
        ("// made up\ndigraph G {\n1 -> 2\n}\n", "Graphviz"),
        ("c made up\np edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
        ("DL n=3\nformat = edgelist1\ndata:\n1 2 1\n", "UCINET"),
        ("nodedef>name VARCHAR\na\nedgedef>node1,node2\na,a\n", "GDF"),
        ('<?xml version="1.0"?>\n<graph label="a b">\n', "XML"),
        ('[\n{\n"src": "a"\n}\n]\n', "JSON array"),
        ("Date first seen  Src IP Addr  Bytes\n2024-05-01 10:02:00 a 3.4 M\n", "nfdump -o csv"),
    ],
)
def test_what_would_be_misread_is_refused_whatever_the_options(pairs, text, message):
    with pytest.raises(UserError, match=message):
        pairs(text, no_header=True, skip_bad_rows=True)


@pytest.mark.parametrize("options", [{}, {"count_column": ["none"]}, {"period_column": ["none"]}])
def test_no_advice_shifts_a_list_that_ends_in_times(pairs, options):
    text = "6,2,4,1289241911.7\n6,5,2,1289241941.5\n"
    with pytest.raises(UserError, match=r"column 4 looks like times.*--period-column"):
        pairs(text, no_header=True, **options)
    assert pairs(text, period_column=["4"], every="1d") == {("6", "2"): 4, ("6", "5"): 2}
    assert list(pairs("2024-05-01,a,x,3\n", no_header=True, **options)) == [("a", "x")]


def test_large_weights_and_large_ids_are_kept(pairs):
    assert pairs("1 2 1714557600\n2 3 40\n") == {("1", "2"): 1714557600, ("2", "3"): 40}
    assert pairs("1214557600 1714557600\n") == {("1214557600", "1714557600"): 1}


def test_unix_times_of_events_are_not_taken_for_period_numbers(pairs):
    text = "# src dst time\n1 2 1714557601\n1 2 1714557655\n"
    with pytest.raises(UserError, match="--every"):
        pairs(text)
    assert pairs(text, every="1h") == pairs(text, period_column=["none"], count_column=["none"])
