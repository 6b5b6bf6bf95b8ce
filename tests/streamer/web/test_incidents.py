"""Events as the API puts them together into incidents."""

from contextlib import closing
from itertools import islice
from unittest.mock import patch

import httpx
import numpy as np
import pytest
from webbench import (
    events_of,
    failing_model,
    first_change,
    first_release_cache,
    growing_run,
    matrices,
    mesh_run,
    record,
    run,
    serving,
)

from flowshift.streamer.store.reading.queries import EVERYTHING
from flowshift.streamer.store.reading.reader import read_store
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web import incidents
from flowshift.streamer.web.overview import Overview


def get(url, path, **parameters):
    return httpx.get(f"{url}/api{path}", params=parameters).raise_for_status().json()


def test_what_is_open_is_listed_worst_first_with_how_long(meshes):
    zeros, dark = get(meshes.url, "/incidents")["items"]
    assert (zeros["stream"], zeros["severity"], zeros["duration"]) == ("zeros", "critical", 900)
    assert (dark["stream"], dark["severity"], dark["duration"]) == ("a dark node", "warning", 4200)
    assert zeros["latest"]["observed"] == dark["latest"]["observed"] == 0
    assert zeros["share"] == 1 and 0.04 < dark["share"] < 0.1
    states = [(each["name"], each["state"]) for each in get(meshes.url, "/streams")["items"]]
    assert states == [("zeros", "changed"), ("a dark node", "changed"), ("history", "steady")]


def test_a_history_is_sorted_by_time_or_size_and_cut_to_a_stretch(meshes):
    def listed(**parameters):
        page = get(meshes.url, "/streams/history/incidents", **parameters)
        return [(each["period"][11:16], each["duration"] / 300) for each in page["items"]]

    first, second, third = ("13:00", 6), ("16:20", 4), ("19:40", 10)
    assert listed() == [third, second, first]
    assert listed(order="size") == [second, third, first]
    assert listed(start="2024-03-01T13:10Z", end="2024-03-01T16:20Z") == [second, first]


def test_a_size_is_the_flow_that_moved(meshes):
    totals = [result.total for result in meshes.results["history"]]
    fall, rise, _ = get(meshes.url, "/streams/history/incidents")["items"]
    assert fall["size"] == pytest.approx(totals[139] - totals[140], rel=0.05)
    assert rise["size"] == pytest.approx(totals[100] - totals[99], rel=0.05)


def test_every_event_leads_to_one_incident_that_holds_them_all(tmp_path):
    events = events_of(record(tmp_path / "store", growing_run("s")))
    first, grown = (event for event in events if event.kind == "change")
    with serving(tmp_path / "store") as url:
        (listed,) = get(url, "/streams/s/incidents")["items"]
        assert {get(url, f"/streams/s/events/{e.id}")["incident"] for e in events} == {first.id}
        detail = get(url, f"/streams/s/incidents/{events[-1].id}")
    assert (listed["id"], listed["alert"], listed["summary"]) == (first.id, grown.id, grown.summary)
    assert sorted(each["id"] for each in detail["events"]) == sorted(event.id for event in events)


@pytest.mark.parametrize("most", [1500, 4])
def test_a_track_is_the_culprits_flow_up_to_the_last_period(tmp_path, monkeypatch, most):
    monkeypatch.setattr(incidents, "MAX_SAMPLES", most)
    tables = list(matrices(40, 6))
    change = first_change(record(tmp_path / "store", run("s", tables)))
    with serving(tmp_path / "store") as url:
        track = get(url, f"/streams/s/incidents/{change.id}")["tracks"][0]
    observed = [sample["observed"] for sample in track["samples"]]
    true = [table[:5, -5:].sum() for table in tables]
    assert observed[-1] == true[-1] and len(observed) <= most + 1
    assert observed[-2] == pytest.approx(np.mean(true[-1 - track["pooled"] : -1]))
    assert all(each["low"] < 250 < each["high"] < 1000 for each in track["samples"])


def test_an_incident_is_open_until_it_has_become_the_normal(tmp_path):
    path, steps = tmp_path / "store", run("s", matrices(40, 20))
    record(path, islice(steps, 54))
    with serving(path) as url:
        assert get(url, "/streams/s")["state"] == "changed"
        record(path, steps)
        assert get(url, "/streams/s")["state"] == "steady"
        assert get(url, "/incidents")["total"] == 0
        assert [each["state"] for each in get(url, "/streams/s/incidents")["items"]] == ["settled"]


def test_an_incident_that_is_withdrawn_has_not_gone_back(tmp_path):
    with failing_model("s", 63):
        record(tmp_path / "store", mesh_run("s", 65, (np.s_[60:], np.s_[:2, 2:4], 4)))
    with serving(tmp_path / "store") as url:
        assert [each["state"] for each in get(url, "/streams/s/incidents")["items"]] == [
            "withdrawn"
        ]


def test_numbered_periods_are_counted(tmp_path):
    record(tmp_path / "store", run("s", matrices(40, 3), periods=range(0, 430, 10)))
    with serving(tmp_path / "store") as url:
        assert [each["duration"] for each in get(url, "/incidents")["items"]] == [3]


def test_the_first_releases_alerts_are_incidents_without_tracks(tmp_path):
    record(first_release_cache(tmp_path / "store"), [])
    with serving(tmp_path / "store") as url:
        listed = get(url, "/streams/changed/incidents")["items"]
        assert listed and all(each["size"] > 0 for each in listed)
        assert get(url, f"/streams/changed/incidents/{listed[0]['id']}")["tracks"] == []


def test_the_overview_follows_a_stream_and_reads_its_alerts_once_in_a_period(tmp_path):
    overview, seen = Overview(), set()
    record(tmp_path / "store", run("other", matrices(40, 2)))
    with closing(Store(tmp_path / "store")) as store:
        recorder = Recorder(store)
        for detector, result in growing_run("s"):
            recorder.record(detector, result)
            recorder.commit()
            with read_store(store.path) as reader:
                listed = overview.incidents(reader, EVERYTHING, 0)
                assert listed == Overview().incidents(reader, EVERYTHING, 0)
                assert overview.incidents(reader, slice(0, 1), 0).items == listed.items[:1]
                streams = Overview().streams(reader, EVERYTHING)
                with patch.object(reader, "events", side_effect=AssertionError):
                    assert overview.streams(reader, EVERYTHING) == streams
            seen.add(tuple(each.summary for each in listed.items if each.stream == "s"))
    assert len(seen) >= 3  # nothing, the alert, and its escalation
