import json
import random
import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace
from unittest.mock import PropertyMock, patch

import numpy as np
import pytest
from receivers import event
from traffic import matrices
from webbench import first_release_cache

from flowshift.core import Detector, DetectorSettings, Flows, StateError
from flowshift.core.events import Result
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.storage import MemoryStorage
from flowshift.streamer.store import recorder as module
from flowshift.streamer.store.reading.queries import EVERYTHING, NotFoundError
from flowshift.streamer.store.reading.reader import read_store
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.status import Status
from flowshift.streamer.store.tables import Store, connect_read_only
from flowshift.streamer.web.stream_view import viewing

TABLES = ("streams", "scores", "events", "segments")


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store?#.sqlite")) as store:
        yield store


def fill(store, stream, periods, retention=None, seed=0):
    """Commits at random moments."""
    chance, results = random.Random(seed), []
    recorder, detector = Recorder(store, retention), Detector(stream=stream)
    for period, matrix in periods:
        results.append(detector.update(period, matrix))
        recorder.record(detector, results[-1])
        if chance.random() < 0.2:
            recorder.commit()
    recorder.save(detector)
    recorder.commit()
    return detector, results


def rows(store, query):
    return store.connection.execute(query).fetchall()


def restore(store):
    store.rebuild(0, store.streams_in(0))
    while store.read_older_scores():
        pass


def everything(store):
    return [rows(store, f"SELECT * FROM {table} ORDER BY 1, 2") for table in TABLES]


@pytest.mark.parametrize("seed", range(3))
def test_a_reader_sees_all_that_was_recorded(store, seed):
    detector, results = fill(store, "a/b", matrices("a", 150), seed=seed)
    events = [event for result in results for event in result.events]
    assert rows(store, "SELECT period, score FROM scores") == [(r.period, r.score) for r in results]
    saved = [json.loads(alert)["id"] for (alert,) in rows(store, "SELECT alert FROM events")]
    assert sorted(saved) == sorted(event.id for event in events) != []
    assert store.status("a/b").segment_start == detector.segment.start
    with read_store(store.path) as reader:
        stream = reader.stream("a/b")
        assert stream.load_detector().to_bytes() == detector.to_bytes()
        assert min(stream.load_segment(each).start for each in stream.segments()) == 0
        with pytest.raises(NotFoundError):
            reader.stream("b")


def test_a_resumed_segment_is_no_longer_listed_as_closed(store):
    counts = np.random.default_rng(0).poisson(30, (50, 12, 12))
    counts[40:42, :4, :4] *= 5
    _, results = fill(store, "s", enumerate(counts))
    assert "reverted" in [event.kind for result in results for event in result.events]
    with viewing(store.path, "s") as view:
        listed = view.segments(slice(0, None)).items
    assert [(each.number, each.start, each.end) for each in listed] == [(1, 0, 49), (2, 40, 41)]
    status = store.status("s")
    assert (status.segment, status.segment_start, status.changed_at) == (1, 0, None)


@pytest.mark.parametrize("seed", range(4))
def test_history_that_was_rewound_is_that_of_the_right_periods(store, seed):
    chance, recorder = random.Random(seed), Recorder(store)
    right = [(2 * period, Flows.from_matrix(matrix)) for period, matrix in matrices("s", 135, 6)]
    pipeline = LivePipeline(MemoryStorage(), "s", DetectorSettings(), MemoryLimit(0))
    records = [(at + chance.uniform(0, 20) * (at > 8 and at % 7 == 0), at, f) for at, f in right]
    records += [(at - 0.5, at, right[45][1]) for at in (60, 128, 130, 140, 260)]
    for _, period, flows in sorted(records, key=lambda record: record[0]):
        for result in pipeline.push(period, flows, 0):
            if isinstance(result, Result):
                recorder.record(pipeline.detector, result)
        if chance.random() < 0.5:
            recorder.commit()
    recorder.commit()
    fill(store, "t", right)

    def history(stream):
        with viewing(store.path, stream) as view:
            return view.scores(EVERYTHING), view.segments(EVERYTHING)

    assert history("s") == history("t")
    before = everything(store)
    restore(store)
    assert everything(store) == before


def tell(store, stream, events, still_open, is_news=True):
    """Records one made-up period, and gives the times in the status that results."""
    recorder, periods = Recorder(store), (store.status(stream) or Status()).periods + 1
    detector = SimpleNamespace(stream=stream, periods=periods, period_step=1, segment=None)
    result = Result(periods, 0, events, 1, 0, 1, open_alerts=[each.id for each in still_open])
    recorder.record(detector, result, is_news)
    recorder.commit()
    return store.status(stream).changed_at, store.status(stream).alerted_at


def end_of(alert):
    return event(99, "reverted", resolves=alert.id)


def test_the_times_are_those_of_the_latest_change_that_is_open(store, monkeypatch):
    monkeypatch.setattr(module, "time", SimpleNamespace(time=count(1).__next__))
    a, volume, b, c, past = event(1), event(1, "volume"), event(2), event(3), event(4)
    assert tell(store, "s", [a, volume], [a, volume]) == (1, 1)
    assert tell(store, "s", [b], [a, volume, b]) == (2, 2)
    assert tell(store, "s", [c], [a, volume, b, c]) == (3, 3)
    assert tell(store, "s", [past], [a, volume, b, c, past], is_news=False) == (4, 3)
    assert tell(store, "s", [end_of(volume), end_of(b)], [a, c, past]) == (4, 3)
    assert tell(store, "s", [end_of(past), end_of(c)], [a]) == (1, 1)
    assert tell(store, "s", [end_of(a)], []) == (None, None)


def test_the_season_is_looked_up_only_when_the_detector_is_saved(store):
    with patch.object(Detector, "season", PropertyMock(return_value="weekly")) as season:
        fill(store, "s", matrices("s", 20))
    assert (season.call_count, store.status("s").season) == (1, "weekly")


@pytest.mark.parametrize("from_kafka", [False, True])
def test_what_the_first_release_stored_opens_whole(tmp_path, from_kafka):
    with closing(connect_read_only(first_release_cache(tmp_path / "cache"))) as connection:
        streams, scores, events, segments = everything(SimpleNamespace(connection=connection))
    with closing(Store(tmp_path / "cache")) as store:
        if from_kafka:  # the state topic holds the same entries
            restore(store)
        assert everything(store) == [
            [(*row, *[None] * 6, "[]", None) for row in streams],
            scores,
            [(*row, None) for row in events],
            segments,
        ]
        assert store.stamp(0) == "a stamp"

        raised = store.status("changed").changed_at
        ((name,),) = rows(
            store, "SELECT id FROM events WHERE stream = 'changed' AND kind = 'change'"
        )
        change = SimpleNamespace(id=name)
        assert tell(store, "changed", [end_of(event(1, "volume"))], [change]) == (raised, raised)
        assert tell(store, "changed", [end_of(change)], []) == (None, None)


def test_retention_keeps_the_segment_that_incidents_keep_interrupting(store):
    counts = np.random.default_rng(0).poisson(30, (165, 12, 12))
    for number, start in enumerate(range(40, 165, 30)):
        counts[start : start + (2 if start < 160 else 5), 2 * number : 2 * number + 2, :4] *= 10
    fill(store, "s", enumerate(counts), Retention(segments=2))
    kept = [number for (number,) in rows(store, "SELECT number FROM segments")]
    assert 1 in kept and 2 not in kept


def test_retention_bounds_scores_events_segments_and_entries(store):
    def blatant(periods):
        chance = np.random.default_rng(0)
        for period in range(periods):
            rates = np.full((8, 8), 30.0)
            rates[period // 40 % 8, :4] *= 8
            yield period, chance.poisson(rates)

    _, results = fill(store, "s", blatant(1000), Retention(periods=100, segments=2))
    ((first, count),) = rows(store, "SELECT min(period), count(*) FROM scores")
    assert 100 <= count == 1000 - first < 164
    kept = {event.id for result in results[first:] for event in result.events}
    assert {name for (name,) in rows(store, "SELECT id FROM events")} == kept != set()
    assert len(rows(store, "SELECT * FROM segments")) == 2 < results[-1].segment - 1
    assert rows(store, "SELECT min(number) FROM tracks") == [(first,)]
    singles, tracks = (len(store.keys_of_kind(0, kind)) for kind in ("score", "track"))
    assert singles <= 32
    assert len(store.keys(0)) - singles - tracks <= len(kept) + 2 * 2 + 3 + 2


def test_the_tables_can_be_rebuilt_from_the_entries(store):
    fill(store, "a", matrices("a", 700))
    fill(store, "b", matrices("b", 50))
    before = everything(store)
    store.connection.executescript("".join(f"DELETE FROM {table};" for table in TABLES))
    restore(store)
    assert everything(store) == before


@pytest.mark.parametrize("seed", range(6))
def test_scores_outlast_restores_and_rewinds_at_any_moment(store, seed):
    chance, recorder, right = random.Random(seed), Recorder(store), []
    detector = SimpleNamespace(stream="s", period_step=1, segment=None)
    for _ in range(700):
        if chance.random() < 0.01:
            del right[-chance.choice([1, 3, 40, 150]) :]
        right.append((len(right), chance.random()))
        detector.periods = len(right)
        recorder.record(detector, Result(*right[-1], [], 1, 0, 1))
        if chance.random() < 0.3 + seed / 8:
            recorder.commit()
            if chance.random() < 0.1:
                store.rebuild(0, ["s"])
            found = rows(store, "SELECT period, score FROM scores")
            assert found == right[-len(found) :] and len(found) >= min(len(right), 64)
    recorder.commit()
    restore(store)
    assert rows(store, "SELECT period, score FROM scores") == right


def test_a_live_period_writes_its_own_score_and_not_the_earlier_ones(store):
    detector, _ = fill(store, "s", matrices("s", 50))
    recorder = Recorder(store)
    recorder.record(detector, detector.update(50, np.full((12, 12), 30)))
    sizes = {key: len(value) for key, value in recorder.take().items() if key.startswith("score")}
    assert list(sizes) == ["score/18/s"] and sizes["score/18/s"] < 64


def test_finding_a_stream_takes_no_longer_among_many(store):
    def steps():
        counted = []
        store.connection.set_progress_handler(lambda: counted.append(1), 10)
        assert store.keys_of(0, "s") == ["head//s"] and store.streams_in(0) == {"s", "other"}
        return len(counted)

    store.put(0, dict.fromkeys(["#commit", "head//s", "head//other"], b""))
    among_few = steps()
    store.put(0, {f"period/{number}/other": b"" for number in range(5000)})
    assert steps() < 3 * among_few


def test_forgetting_a_stream_leaves_those_with_like_names(store):
    for stream in ("/a", "b/a", "%"):
        fill(store, stream, matrices(stream))
    before, keys = everything(store), store.keys(0)
    fill(store, "a", matrices("a"))
    recorder = Recorder(store)
    recorder.forget("a")
    recorder.commit()
    assert (everything(store), store.keys(0)) == (before, keys)


def test_a_damaged_value_and_a_newer_file_are_errors(store):
    fill(store, "s", matrices("s", 5))
    store.connection.execute("UPDATE entries SET value = substr(value, 1, 60)")
    store.commit()
    with pytest.raises(StateError, match="damaged"):
        store.get(0, "detector//s")
    with closing(sqlite3.connect(store.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(StateError, match="format 99"):
        Store(store.path)
