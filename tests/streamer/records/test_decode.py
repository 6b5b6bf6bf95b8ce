import json
import struct
import tracemalloc
from datetime import date
from importlib.resources import files

import msgspec
import pytest
from flow_files import pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from record_fuzz import fuzz, oversized_records

from flowshift.core.data.flows import Flows
from flowshift.core.errors import FlowError
from flowshift.streamer.records import limits
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.records.decode import decode_record
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.records.names import stream_name

SCHEMA = json.loads((files("flowshift.streamer.records") / "input.schema.json").read_text())
LISTED = {"period": "2024-01-01", "flows": [["a", "x", 3], ["b", "y", 1]]}
MATRIX = {"period": "2024-01-01", "sources": ["a", "b"], "targets": ["x", "y"]}
MATRIX["matrix"] = [[3, 0], [0, 1]]
BINARY = {
    "version": 1,
    "period": "2024-01-01",
    "sources": ["a", "b"],
    "targets": ["y", "x"],
    "rows": ["u1", bytes([0, 1])],
    "columns": ["u2", struct.pack("<2H", 1, 0)],
    "counts": ["f4", struct.pack("<2f", 3, 1)],
}


@pytest.mark.parametrize(
    "value",
    [
        json.dumps(LISTED).encode(),
        json.dumps(LISTED | {"matrix": None, "note": {"by": ["me"]}}).encode("utf-8-sig"),
        json.dumps(MATRIX, indent=2).encode(),
        msgspec.msgpack.encode(BINARY),
    ],
)
def test_each_form_gives_the_same_period(value):
    record = decode_record(value)
    assert record.period == date(2024, 1, 1)
    assert pairs_of(record.flows) == {("a", "x"): 3, ("b", "y"): 1}


def test_names_are_text_and_each_is_listed_once():
    flows = [[1, "\u00fc", 1], ["1", "u\u0308", 2], ["01", "\u00fc", 4]]
    record = decode_record(json.dumps({"period": 1, "flows": flows}).encode())
    assert (record.flows.sources, record.flows.targets) == (["1", "01"], ["ü"])
    assert pairs_of(record.flows) == {("1", "ü"): 3, ("01", "ü"): 4}


@pytest.mark.parametrize(
    "fields",
    [
        LISTED,
        MATRIX,
        LISTED | {"period": 7, "flows": [], "part": 1, "parts": limits.MAX_PARTS},
        LISTED | {"flows": [["a" * limits.MAX_NAME_LENGTH, 7, 1e30]]},
        MATRIX | {"targets": [], "matrix": [[], []]},
    ],
)
def test_schema_and_decoder_accept(fields):
    Draft202012Validator.check_schema(SCHEMA)
    Draft202012Validator(SCHEMA).validate(fields)
    assert decode_record(json.dumps(fields).encode()).parts == fields.get("parts", 1)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ([], "Expected `object`"),
        ({"flows": []}, "missing required field `period`"),
        ({"period": 1}, "needs `flows`"),
        (LISTED | MATRIX, "both"),
        (LISTED | {"period": True}, r"\$.period"),
        (LISTED | {"flows": [["a", "x"]]}, r"\$.flows\[0\]"),
        (LISTED | {"flows": [["a", "x", 1, 2]]}, "at most length 3"),
        (LISTED | {"flows": [["a", "x", "3"]]}, r"\$.flows\[0\]\[2\]"),
        (LISTED | {"flows": [["a", None, 3]]}, r"\$.flows\[0\]\[1\]"),
        (LISTED | {"flows": [["a", "x", -1]]}, "from 'a' to 'x' is -1"),
        (LISTED | {"flows": [["a", "x", 1e31]]}, "from 0 to"),
        (LISTED | {"flows": [["", "x", 1]]}, "empty name"),
        (LISTED | {"flows": [["a" * (limits.MAX_NAME_LENGTH + 1), "x", 1]]}, "over the limit"),
        (LISTED | {"part": 1}, "together"),
        (LISTED | {"part": 1, "parts": limits.MAX_PARTS + 1}, r"\$.parts"),
        (MATRIX | {"matrix": [[3, None], [0, 1]]}, "rows of numbers"),
        (MATRIX | {"matrix": [[3, -1], [0, 1]]}, "from 'a' to 'y' is -1"),
    ],
)
def test_schema_and_decoder_refuse(fields, reason):
    assert not Draft202012Validator(SCHEMA).is_valid(fields)
    with pytest.raises(FlowError, match=reason):
        decode_record(json.dumps(fields).encode())


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "empty"),
        (b"hello", "not JSON"),
        (b'{"period": 1, "flows": [["a", "x", NaN]]}', "not JSON"),
        (b'{"period": 1, "flows": [["\xff", "x", 1]]}', "not JSON"),
        (json.dumps(LISTED | {"period": "May"}).encode(), "period 'May' is not"),
        (json.dumps(LISTED | {"part": 3, "parts": 2}).encode(), "no part 3 of 2"),
        (json.dumps(MATRIX | {"matrix": [[3], [0, 1, 2]]}).encode(), "each of the 2 targets"),
        (msgspec.msgpack.encode(BINARY)[:-1], "not MessagePack"),
        (msgspec.msgpack.encode(BINARY | {"version": 2}), r"\$.version"),
        (msgspec.msgpack.encode(BINARY | {"rows": ["u1", b"\0\2"]}), "one of the 2 sources"),
        (msgspec.msgpack.encode(BINARY | {"rows": ["u1", b"\0"]}), "one length"),
        (msgspec.msgpack.encode(BINARY | {"rows": ["u4", b"\0"]}), "whole number of u4"),
        (msgspec.msgpack.encode(BINARY | {"counts": ["f4", b"\xff" * 8]}), "is nan"),
    ],
)
def test_other_refusals_give_their_reason(value, reason):
    with pytest.raises(FlowError, match=reason):
        decode_record(value)


def test_the_key_names_the_stream():
    assert [stream_name(key) for key in (None, b"", "ü".encode())] == ["default", "default", "ü"]
    for key in (b"\xff", b"k" * 1025):
        with pytest.raises(FlowError):
            stream_name(key)


NAMES = st.text('ab01 "\\\nü名', min_size=1, max_size=3)
COUNTS = st.one_of(st.integers(0, 2**60).map(float), st.floats(0, 1e30))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.dictionaries(st.tuples(NAMES, NAMES), COUNTS), st.booleans(), st.integers(200, 600))
def test_what_is_encoded_comes_back_exactly(pairs, binary, max_bytes):
    flows = Flows.from_triples((*pair, count) for pair, count in pairs.items())
    values = encode_period("2024-01-01T10:00+02:00", flows, binary=binary, max_bytes=max_bytes)
    *waiting, record = map(Assembler().add, values)
    assert max(map(len, values)) <= max_bytes and not any(waiting)
    assert record.period.isoformat() == "2024-01-01T10:00:00+02:00"
    assert pairs_of(record.flows) == {pair: count for pair, count in pairs.items() if count}


def test_the_encoder_refuses_what_could_not_arrive():
    with pytest.raises(FlowError, match="empty name"):
        encode_period(1, Flows.from_triples([("", "x", 1)]))
    with pytest.raises(FlowError, match="does not fit"):
        encode_period(1, Flows.from_triples([("a" * 99, "x", 1)] * 3), max_bytes=99)


def test_damaged_records_are_refused_or_usable():
    assert 1000 < fuzz(5000) < 4900


def test_oversized_records_are_refused_in_little_memory():
    for name, value in oversized_records():
        tracemalloc.start()
        with pytest.raises(FlowError):
            decode_record(value)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 * limits.MAX_RECORD_BYTES, name
