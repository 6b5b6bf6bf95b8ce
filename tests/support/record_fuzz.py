"""Damaged and oversized records, for the tests and for the long run in benchmarks/."""

import random
import warnings

import msgspec
import numpy as np

from flowshift.core.data.flows import MAX_COUNT, Flows
from flowshift.core.data.periods import instant
from flowshift.core.errors import FlowError
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.records.limits import MAX_RECORD_BYTES

SPLINTERS = [
    *b'[ ] { } " , : - . \\ e999 null true NaN \\ud800 \\u0000 "part":2 "parts":2'.split(),
    *(b"", b"9" * 40, b"\xff", b"\xc1", b"\xed\xa0\x80", b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff"),
    *(b"\xdf\xff\xff\xff\xff", b"\xd6\xff\0\0\0\0", b"\xa2f4", b"\xa2u8", b"\xcf" + b"\xff" * 8),
]
ODD_VALUES = [None, True, -1, 0, 2, 2**63, 1e308, "", "x" * 2000, [], [[]], {}, [["a", "b"]], [1]]
ODD_VALUES += ["0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "2024-13", ["f4", b"\xff" * 8]]


def seed_records():
    flows = Flows.from_triples([("a", "x", 3), ("b", "Zürich", 0.5), ("c", "x", 70_000)] * 4)
    records = [b'{"period":"2024-01-01","sources":["a",1],"targets":["x"],"matrix":[[3],[0]]}']
    for binary in (False, True):
        records += encode_period(7, flows, binary=binary)
        records += encode_period("2024-01-01T10:00+02:00", flows, binary=binary, max_bytes=170)
    return records


def damage(record, seeds, chance):
    if chance.random() < 0.3:  # well formed, with one field wrong
        codec = msgspec.json if record[:1] == b"{" else msgspec.msgpack
        fields = codec.decode(record)
        fields[chance.choice([*fields, "part", "parts", "matrix"])] = chance.choice(ODD_VALUES)
        return codec.encode(fields)
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(record) + 1)
        other = chance.choice(seeds)[chance.randrange(60) :][: chance.randrange(30)]
        insert = chance.choice([chance.choice(SPLINTERS), chance.randbytes(1), other])
        record = record[:at] + insert + record[at + chance.choice([0, 1, 1, 5, 500]) :]
    return record


def fuzz(rounds, seed=0):
    """Returns how many records were refused. Any outcome but flows or a FlowError raises."""
    chance, seeds, assembler, refused = random.Random(seed), seed_records(), Assembler(), 0
    with warnings.catch_warnings(action="error"):
        for _ in range(rounds):
            try:
                record = assembler.add(damage(chance.choice(seeds), seeds, chance))
            except FlowError as error:
                assert 0 < len(str(error).encode()) < 1500
                refused += 1
            else:
                if record:
                    check_usable(record)
            assembler.take_abandoned()
    return refused


def check_usable(record):
    flows = record.flows
    assert abs(instant(record.period)) < 2**63
    assert ((flows.counts >= 0) & (flows.counts <= MAX_COUNT)).all()
    for names, numbers in ((flows.sources, flows.rows), (flows.targets, flows.columns)):
        assert len(set(names)) == len(names) and all(name.encode() for name in names)
        assert numbers.shape == flows.counts.shape and np.isin(numbers, range(len(names))).all()


def oversized_records():
    """(name, value) of records that must be refused, most of them nearly as large as may be."""
    room = MAX_RECORD_BYTES - 100
    start = b'{"period":1,'
    yield "too many bytes", start + b'"flows":[' + b'["a","x",1],' * (room // 11) + b"]}"
    yield "nested flows", start + b'"flows":' + b"[" * room
    yield "nested extra field", start + b'"extra":' + b"[" * room
    yield "nested binary", b"\x81\xa5extra" + b"\x91" * room
    yield "long name", start + b'"flows":[["' + b"a" * room + b'","x",1]]}'
    yield "long period", b'{"flows":[],"period":"' + b"1" * room + b'"}'
    yield "long number", start + b'"flows":[["a","x",' + b"9" * room + b"]]}"
    yield "long numeric name", start + b'"flows":[[' + b"9" * room + b',"x",1]]}'
    yield "too many nodes", start + b'"sources":[' + b"1," * (room // 2) + b"1]}"
    yield (
        "empty rows",
        start + b'"sources":[],"targets":[],"matrix":[' + b"[]," * (room // 3) + b"[]]}",
    )
    yield (
        "one long row",
        (start + b'"sources":[1],"targets":[1],"matrix":[[' + b"0," * (room // 2) + b"0]]}"),
    )
    yield "claimed length", b"\x81\xa7sources\xdd\xff\xff\xff\xff\xa1a"
    ones = ["u1", bytes(room // 3 - 100)]
    fields = {"version": 1, "period": 1, "sources": [], "targets": []}
    arrays = dict.fromkeys(["rows", "columns", "counts"], ones)
    yield "pairs without nodes", msgspec.msgpack.encode(fields | arrays)
