import time
from contextlib import closing
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from flowshift.streamer.kafka.metrics import REJECTION_REASONS
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.metrics import Metrics

AWKWARD = 'a"} 1\nup{b="\\ 東京'


def scrape(tmp_path, statuses, cap):
    with closing(Store(tmp_path / "store.sqlite")) as store:
        recorder = Recorder(store)
        for stream, fields in statuses.items():
            vars(recorder.status(stream)).update(fields)
        recorder.commit()
        text = generate_latest(Metrics(store.path, cap).registry).decode()
    return {family.name: family.samples for family in text_string_to_metric_families(text)}


def test_the_cap_keeps_the_streams_that_need_attention(tmp_path):
    statuses = {f"s{number}": {} for number in range(5)}
    statuses |= {"y": {"error": "damaged"}, "z": {"alerted_at": time.time()}, AWKWARD: {}}
    found = scrape(tmp_path, statuses, cap=3)
    assert [each.labels["stream"] for each in found["flowshift_stream_stopped"]] == [
        "y",
        "z",
        AWKWARD,
    ]
    assert found["flowshift_unlisted_streams"][0].value == 5
    assert sum(each.value for each in found["flowshift_streams"]) == 8


def test_only_dated_periods_have_a_time(tmp_path):
    dated = {"last_period": "1970-01-02", "last_instant": 86_400_000_000}
    found = scrape(tmp_path, {"dated": dated, "numbered": {"last_period": 7, "last_instant": 7}}, 9)
    (sample,) = found["flowshift_stream_last_period_timestamp_seconds"]
    assert (sample.labels, sample.value) == ({"stream": "dated"}, 86_400)


def test_the_manual_lists_every_metric_and_reason(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text()
    names = [name for name in scrape(tmp_path, {}, 1) if name.startswith("flowshift")]
    assert [name for name in (*names, *REJECTION_REASONS) if f"`{name}" not in manual] == []
