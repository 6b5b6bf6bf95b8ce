import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event
from receivers import alert_of, event, record_of

from flowshift.core.data.periods import instant
from flowshift.core.events import Event, event_id
from flowshift.streamer.alerts.records import Alert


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
    manual = (Path(__file__).parents[3] / "docs/alerts.md").read_text(encoding="utf-8")
    example = json.loads(manual.split("```json")[1].split("```")[0])
    read = Event.from_dict(example)
    assert read.to_dict() == example
    assert read.id == event_id(read.stream, read.kind, instant(read.detected_at))


def test_a_record_read_back_has_the_link_in_its_body():
    alert = alert_of(event(7), history=True)
    assert alert.history
    assert json.loads(alert.body) == event(7).to_dict() | {"url": alert.url}


@pytest.mark.parametrize(
    "changes", [{"id": "a\r\nb: c"}, {"id": 7}, {"summary": None}, {"score": "x"}, {"period": []}]
)
def test_a_wrong_field_makes_a_record_unreadable(changes):
    _, value, headers = record_of(event(7))
    value = json.dumps(json.loads(value) | changes).encode()
    with pytest.raises(ValueError, match=next(iter(changes))):
        Alert.from_record(SimpleNamespace(value=value, headers=headers))
