"""What confluent-kafka's serializers write, read as raw events and as periods."""

import json
import random
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from rawbench import NOON, RawBench, Record, totals
from registries import Writers, avro_record, logical

from flowshift.core.data.periods import format_period
from flowshift.core.errors import FlowError
from flowshift.streamer.kafka.stage import NotYetError
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.schemas.periods import PeriodValues
from flowshift.streamer.schemas.settings import RegistrySettings

PERIOD = "2024-06-01T12:00:00+00:00"
LAST_MOMENT = datetime(2024, 6, 1, 12, 4, 59, 999_000, UTC)
PROTO3 = 'syntax = "proto3";'
EVENT = {"time": NOON, "source": "a", "target": "x"}
AVRO_EVENT = avro_record("Event", time="long", source="string", target="string")
PROTO_EVENT = f"{PROTO3} message Event {{ int64 time = 1; string source = 2; string target = 3; }}"


@pytest.fixture
def writers(registry):
    return Writers(registry.url)


@pytest.fixture
def bench_of(registry):
    def run(*records, **options):
        bench = RawBench(schemas=RegistrySettings(url=registry.url), **options)
        for value, headers in records:
            bench.append("raw", 0, value, headers=headers)
        return bench.run(600, step=30)

    return run


def errors(bench):
    return [letter["flowshift-error"].decode() for letter in bench.dead_letters()]


@pytest.mark.parametrize("in_header", [False, True])
def test_all_formats_share_a_topic_and_each_schema_is_fetched_once(registry, bench_of, in_header):
    writers = Writers(registry.url, in_header)
    ways = writers.avro(AVRO_EVENT), writers.protobuf(PROTO_EVENT, "Event"), writers.json()
    records = [write(EVENT) for write in ways] * 5
    assert all(bool(headers) == in_header for _, headers in records)
    registry.requests.clear()
    plain = b'{"time": %d, "source": "a", "target": "x"}' % NOON, [("trace", None)]
    assert bench_of(*records, plain).periods() == {PERIOD: {("a", "x"): 16}}
    assert len(registry.requests) == 3


@pytest.mark.parametrize(
    ("kind", "time"),
    [
        (logical("long", "timestamp-millis"), LAST_MOMENT),
        (["null", logical("long", "timestamp-micros")], LAST_MOMENT),
        (logical("long", "timestamp-nanos"), (NOON + 300) * 10**9 - 1),
        (logical("long", "local-timestamp-millis"), datetime(2024, 6, 1, 21, 4)),
        (logical("long", "local-timestamp-nanos"), (NOON + 9 * 3600) * 10**9),
        ("string", "2024-06-01T12:00:00Z"),
        ("double", NOON + 0.5),
    ],
)
def test_avro_times(writers, bench_of, kind, time):
    write = writers.avro(avro_record("Event", time=kind, source="string", target="string"))
    bench = bench_of(write(EVENT | {"time": time}), timezone="Asia/Tokyo")
    assert list(bench.periods()) == ["2024-06-01T21:00:00+09:00"]


def test_avro_types_references_and_maps(writers, bench_of):
    end = avro_record("net.End", ip="bytes", id=logical("string", "uuid"))
    schema = avro_record(
        "Event",
        time="long",
        sender="net.End",
        to=["null", "net.End"],
        tags={"type": "map", "values": {"type": "enum", "name": "Site", "symbols": ["eu", "us"]}},
        price=logical("bytes", "decimal", precision=9, scale=2),
        expires=logical("long", "timestamp-millis"),
    )
    write = writers.avro(schema, **{"net.End": end})
    host = {"ip": bytes([192, 0, 2, 1]), "id": UUID(int=7)}
    event = {"time": NOON, "sender": host, "to": host, "tags": {"k8s.site": "eu"}}
    event |= {"price": Decimal("12.50"), "expires": 2**63 - 1}
    fields = {"source": "sender.ip", "target": "to.id", "stream": "tags.k8s.site"}
    bench = bench_of(write(event), write(event | {"to": None}), weight="price", **fields)
    assert bench.periods("eu") == {PERIOD: {("192.0.2.1", str(UUID(int=7))): 12.5}}
    assert errors(bench) == ["the event has no field 'to.id', which raw.target names"]


def test_schemas_that_evolve(writers, bench_of):
    renamed = avro_record("Event", hops="int", target=["null", "string"], time="double", by="int")
    renamed["fields"][:0] = [{"name": f"more{n}", "type": "int", "default": n} for n in range(9)]
    renamed["fields"][-1]["aliases"] = ["source"]
    longer = f"{PROTO3} message Event {{ bool new = 1; string target = 4; uint32 source = 5;"
    longer += "fixed64 time = 6; }"
    bench = bench_of(
        writers.avro(AVRO_EVENT)(EVENT),
        writers.avro(renamed)(EVENT | {"hops": 3, "by": 7}),
        writers.avro({"type": "array", "items": AVRO_EVENT})([EVENT, EVENT]),
        writers.protobuf(PROTO_EVENT, "Event")(EVENT),
        writers.protobuf(longer, "Event")(EVENT | {"source": 7}),
        writers.avro(avro_record("Event", time="long", source="string"))(EVENT),
    )
    assert bench.periods() == {PERIOD: {("a", "x"): 4, ("7", "x"): 2}}
    assert errors(bench) == ["the event has no field 'target', which raw.target names"]


ENDS = f"{PROTO3} package net; message End {{ bytes ip = 1; enum Zone {{ EU = 0; US = 1; }} "
ENDS += "Zone zone = 2; }"
CALLS = f"""{PROTO3} package app;
import "net/end.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto"; import "google/protobuf/duration.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";
import "google/type/money.proto";
message Other {{ string started_at = 1; }}
message Log {{
  map<string, string> notes = 1;
  message Other {{}}
  message Call {{
    google.protobuf.Timestamp started_at = 1;
    net.End sender = 2;
    map<string, string> labels = 3;
    confluent.type.Decimal price = 4 [(confluent.field_meta) = {{ doc: "net" }}];
    google.protobuf.Duration took = 5;
    google.protobuf.UInt32Value size = 6;
    google.type.Money fee = 7;
    uint32 retries = 8;
    optional uint32 hops = 9;
  }}
}}"""
CALL = {
    "started_at": "2024-06-01T12:04:59.999999999Z",
    "sender": {"ip": b64encode(bytes([10, 0, 0, 1])).decode()},
    "labels": {"app.name": "pay"},
    "price": {"value": b64encode((1250).to_bytes(2)).decode(), "scale": 2},
    "took": "0.25s",
    "size": 9,
    "fee": {"units": 3, "nanos": 500_000_000},
    "hops": 0,
}


@pytest.mark.parametrize("as_text", [False, True])
def test_protobuf_types_references_and_nested_messages(writers, bench_of, as_text):
    write = writers.protobuf(CALLS, "app.Log.Call", {"net/end.proto": ENDS}, as_text)
    value, _ = write(CALL)
    assert value[5:8] == bytes([4, 2, 4])  # two indexes: 1, and 2 if the map's entry counts
    amounts = {"price": 12.5, "took": 0.25, "size": 9, "fee": 3.5, "retries": 0, "hops": 0}
    fields = {"time": "startedAt", "source": "sender.ip", "target": "labels.app.name"}
    lacking = [write({key: CALL[key] for key in CALL if key != name}) for name in ("hops", "size")]
    measures = {name: name for name in amounts}
    bench = bench_of((value, []), *lacking, stream="sender.zone", measures=measures, **fields)
    for name, amount in amounts.items():
        assert bench.periods(f"EU:{name}") == {PERIOD: {("10.0.0.1", "pay"): amount}}
    assert [error.split("'")[1] for error in errors(bench)] == ["hops", "size"]


def test_an_index_that_leaves_out_the_entry_of_a_map(writers, bench_of):
    text = PROTO_EVENT.replace("message", "message Log { map<int32, int32> m = 1; message") + "}"
    value, _ = writers.protobuf(text, "Log.Event", as_text=True)(EVENT)
    assert value[5:8] == bytes([4, 0, 2])
    bench = bench_of(*((value[:7] + index + value[8:], []) for index in (b"\0", b"\2", b"\4")))
    assert bench.volumes() == [2]
    assert errors(bench) == ["the record's Protobuf schema has no message at [0, 2]"]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"schema": '{"type": "nothing"}'}, "UnknownType"),
        ({"schema": '"int"'}, "is no record"),
        ({"schema": "message {", "schemaType": "PROTOBUF"}, "Expected message name"),
        ({"schema": "<a/>", "schemaType": "XSD"}, "'XSD', is not Avro"),
        ({"schema": "{}", "references": [{"name": "a", "subject": "b", "version": 1}]}, "has no"),
    ],
)
def test_a_schema_that_is_no_use_gives_dead_letters(registry, bench_of, schema, message):
    registry.register("subject", schema)
    first, second = errors(bench_of(*2 * [(b"\0\0\0\0\1\0", [])]))
    assert message in first == second


def test_damaged_records_are_all_accounted_for(writers, bench_of):
    chance, records = random.Random(0), []
    for write in writers.avro(AVRO_EVENT), writers.protobuf(PROTO_EVENT, "Event"), writers.json():
        good, _ = write(EVENT)
        for at in chance.choices(range(5, len(good)), k=1000):
            rest = good[at + chance.choice([0, 1, 1, 99]) :]
            records.append((good[:at] + chance.randbytes(chance.randrange(3)) + rest, []))
    records += [(b"\0", []), (b"\1abc", []), (b"\0\xff\xff\xff\xff", [])]
    bench = bench_of(*records)
    assert bench.count("invalid") > 1500
    assert bench.count("used") > 100
    assert len(errors(bench)) + bench.count("used") >= len(records) - 50  # strays are summed


def test_records_that_would_exhaust_a_reader_are_refused(registry, writers, bench_of):
    registry.register("list", {"schema": json.dumps(avro_record("Link", next=["null", "Link"]))})
    digits = logical("bytes", "decimal", precision=9)
    write = writers.avro(avro_record("Event", time="long", source=digits, target="string"))
    endless = b"\0\0\0\0\1" + b"\2" * 900_000, []
    deep, long = errors(bench_of(endless, write(EVENT | {"source": b"\x7f" * 5000})))
    assert "RecursionError" in deep
    assert "wrong shape" in long


def test_without_a_registry_the_dead_letter_names_the_setting(writers):
    bench = RawBench()
    bench.append("raw", 0, writers.avro(AVRO_EVENT)(EVENT)[0])
    assert "schema_registry.url" in errors(bench.run(10))[0]


def plain_record(values, value, headers):
    while True:
        try:
            return values.plain(Record("periods", 0, 0, 0, None, value, headers))
        except NotYetError as wait:
            assert not wait.obstacle


def period_of(registry, *records):
    values, assembler = PeriodValues(RegistrySettings(url=registry.url)), Assembler()
    for record in records:
        plain = plain_record(values, *record)
        assert values.plain(plain) is plain
        whole = assembler.add(plain.value)
    return format_period(whole.period), totals(whole.flows)


FLOWS = [{"source": "a", "target": "x", "count": 3}, {"source": "b", "target": "y", "count": 1}]
TOTALS = {("a", "x"): 3, ("b", "y"): 1}


@pytest.mark.parametrize(
    ("kind", "period", "name"),
    [
        ("string", "2024-06-01", "2024-06-01"),
        ("long", 0, 0),
        (logical("int", "date"), date(2024, 6, 1), "2024-06-01"),
        (logical("long", "timestamp-millis"), NOON * 1000, PERIOD),
        (logical("long", "timestamp-nanos"), NOON * 10**9, PERIOD),
    ],
)
def test_periods_in_avro(registry, writers, kind, period, name):
    count = logical("bytes", "decimal", precision=5)
    flow = avro_record("Flow", count=count, target="string", source="string")
    write = writers.avro(avro_record("Period", period=kind, flows={"type": "array", "items": flow}))
    flows = [each | {"count": Decimal(each["count"])} for each in FLOWS]
    assert period_of(registry, write({"period": period, "flows": flows})) == (name, TOTALS)


def test_periods_as_a_matrix_and_by_json_schema(registry):
    writers, names = Writers(registry.url, in_header=True), {"type": "array", "items": "string"}
    rows = {"type": "array", "items": {"type": "array", "items": "int"}}
    schema = avro_record("Period", period="int", sources=names, targets=names, matrix=rows)
    period = {"period": 7, "sources": ["a", "b"], "targets": ["x", "y"], "matrix": [[3, 0], [0, 1]]}
    for write in writers.avro(schema), writers.json():
        assert period_of(registry, write(period)) == (7, TOTALS)


def test_periods_in_protobuf_whole_in_parts_and_wrong(registry, writers):
    text = f"""{PROTO3} import "google/protobuf/timestamp.proto";
    message Flow {{ string source = 1; string target = 2; double count = 3; }}
    message Period {{
      google.protobuf.Timestamp period = 1;
      repeated Flow flows = 2; int32 part = 3; int32 parts = 4;
    }}"""
    write = writers.protobuf(text, "Period")
    parts = [{"period": PERIOD, "flows": [FLOWS[n]], "part": n + 1, "parts": 2} for n in (0, 1)]
    assert period_of(registry, write({"period": PERIOD, "flows": FLOWS})) == (PERIOD, TOTALS)
    assert period_of(registry, *map(write, parts)) == (PERIOD, TOTALS)
    with pytest.raises(FlowError, match=r"\$\.period"):
        period_of(registry, write({"flows": FLOWS}))


def test_a_record_that_is_no_period_is_refused_before_it_is_changed(registry, writers):
    values = PeriodValues(RegistrySettings(url=registry.url))
    with pytest.raises(FlowError, match="period"):
        plain_record(values, *writers.avro(AVRO_EVENT)(EVENT))
