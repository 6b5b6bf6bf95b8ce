import json
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event
from receivers import delivery_of, event, record_of

from flowshift.core.data.periods import instant
from flowshift.core.events import Block, Event, Node, event_id
from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.records.alert import Alert

ROOT = Path(__file__).parents[3]


def test_the_cloudevents_sdk_reads_an_alert_record():
    change = event(7, stream="東京/a=b")
    key, value, headers = record_of(change)
    read = from_binary_event(KafkaMessage(headers=dict(headers), key=key, value=value))
    assert key.decode() == read.get_subject() == "東京/a=b"
    assert (read.get_id(), read.get_type()) == (change.id, "flowshift.change.v1")
    assert read.get_data() == change.to_dict()
    assert read.get_extension("history") == "false"
    assert read.get_extension("url").endswith(change.id)


def test_the_manual_s_example_is_a_whole_event():
    manual = (ROOT / "docs/alerts.md").read_text(encoding="utf-8")
    example = json.loads(manual.split("```json")[1].split("```")[0])
    read = Event.from_dict(example)
    assert read.to_dict() == example
    assert read.id == event_id(read.stream, read.kind, instant(read.detected_at))


def test_a_record_read_back_has_the_link_in_its_body():
    alert = delivery_of(event(7), history=True)
    assert alert.history
    assert json.loads(alert.body) == event(7).to_dict() | {"url": alert.url}


@pytest.mark.parametrize(
    "changes",
    [
        {"id": "a\r\nb: c"},
        {"id": "a\n"},
        {"id": 7},
        {"summary": None},
        {"score": "x"},
        {"period": []},
    ],
)
def test_a_wrong_field_makes_a_record_unreadable(changes):
    _, value, headers = record_of(event(7))
    value = json.dumps(json.loads(value) | changes).encode()
    with pytest.raises(ValueError, match=next(iter(changes))):
        Delivery.from_record(SimpleNamespace(value=value, headers=headers))


def test_what_a_newer_release_raises_is_delivered_whole():
    _, value, headers = record_of(event(7))
    newer = json.loads(value) | {"kind": "drift", "severity": "dire", "more": 2**70}
    where = {"partition": 0, "offset": 0, "timestamp": 0}
    record = SimpleNamespace(value=json.dumps(newer).encode(), headers=headers, **where)
    delivery = Delivery.from_record(record)
    assert json.loads(delivery.body) == newer | {"url": delivery.url}


def test_the_event_the_alert_and_the_schema_have_the_same_fields():
    def names(shape):
        return {each.name for each in fields(shape)}

    schema = json.loads((ROOT / "streamer/records/alert.schema.json").read_text())
    published = schema["properties"]
    assert (
        set(Alert.model_fields) == set(published) - {"url"} == names(Event) - {"heat_map", "moves"}
    )
    read = Alert.model_json_schema()
    assert set(read["required"]) == set(schema["required"])
    assert read["properties"]["kind"]["enum"] == published["kind"]["enum"]
    assert set(published["blocks"]["items"]["properties"]) == names(Block)
    assert set(published["nodes"]["items"]["properties"]) == names(Node)
