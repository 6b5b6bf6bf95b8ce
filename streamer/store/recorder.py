"""Turns results into changes to a partition's entries."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from flowshift.core.data.periods import format_period, instant
from flowshift.core.errors import StateError
from flowshift.core.events import Event, Result
from flowshift.core.segments import Segment
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.pipeline.formats import decode, encode, event_content, event_in
from flowshift.streamer.pipeline.observers import DetectorView
from flowshift.streamer.pipeline.outcomes import failure_reason
from flowshift.streamer.records.limits import REACH
from flowshift.streamer.store.entries import Changes, Packed, pack, packed, unpacked
from flowshift.streamer.store.keys import ROWS_PER_BLOCK, Kind, items_in, key_of, track_place
from flowshift.streamer.store.retention import expired_keys
from flowshift.streamer.store.scores import NewScores
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.status import Status, status_entry
from flowshift.streamer.store.tables import Store


class Recorder:
    """Holds changes until `take` or `commit`. Without a retention, everything is kept."""

    def __init__(self, store: Store, retention: Retention | None = None, partition: int = 0):
        self.nbytes = 0  # roughly, of the large values that are waiting
        self.store = store
        self._retention = retention
        self._partition = partition
        self._changes: dict[str, bytes | None] = {}
        self._statuses: dict[str, Status] = {}
        self._seen: dict[str, Status | None] = {}  # as the store has them
        self._scores: dict[str, NewScores] = {}
        self._tracks: defaultdict[str, dict[str, list[Any]]] = defaultdict(dict)
        self._changed: defaultdict[str, set[str]] = defaultdict(set)  # each stream's keys

    def status(self, stream: str) -> Status:
        """The stream's status, to be changed in place and saved with the next changes."""
        if stream not in self._statuses:
            self._statuses[stream] = self.peek(stream) or Status()
        return self._statuses[stream]

    def peek(self, stream: str) -> Status | None:
        if stream not in self._seen:
            self._seen[stream] = self.store.status(stream)
        return self._statuses.get(stream) or self._seen[stream]

    def has_changed(self, stream: str) -> bool:
        return stream in self._statuses or stream in self._changed

    def record(self, detector: DetectorView, result: Result, is_news: bool = True) -> None:
        """Call after each update. `is_news` is false for history, which must page nobody.

        A detector that has gone back takes the scores and segments since then with it.
        """
        stream, status = detector.stream, self.status(detector.stream)
        if stream not in self._scores:
            saved = max(status.periods, detector.periods - 1)
            self._scores[stream] = NewScores(self.store, stream, saved)
        is_rewound = detector.periods <= status.periods
        if is_rewound:
            self._undo(stream, detector.periods - 1)
        if (is_rewound or result.segment != status.segment) and (segment := detector.segment):
            status.segment_start = format_period(segment.start)
        status.periods, status.segment = detector.periods, result.segment
        status.last_period = format_period(result.period)
        status.last_instant = instant(result.period)
        status.score, status.total = float(result.score), float(result.total)
        status.warm_up, status.period_step = float(result.warm_up), detector.period_step
        status.updated_at = now = time.time()
        if result.failure:
            status.failure = failure_reason(result)
            status.failed_at, status.failed_period = now, status.last_period
        raised = {event.id: (now, is_news) for event in result.events if event.kind == "change"}
        if raised or any(event.resolves in status.changes for event in result.events):
            _note_changes(status, raised, result.open_alerts)
        status.open_alerts = [*result.open_alerts]

        number = status.periods - 1
        row = number, status.last_instant, status.last_period, status.score, status.total
        self._scores[stream].rows.append((*row, status.segment))
        for event in result.events:
            self.keep(event)
        for name, samples in result.samples.items():
            for at, (period, *amounts) in enumerate(samples, status.periods - len(samples)):
                rows = self._track(stream, f"{name}.{at // ROWS_PER_BLOCK}")
                rows[:] = [each for each in rows if each[0] < at]
                rows.append((at, instant(period), format_period(period), *amounts))
        for segment in result.closed:
            self._close_segment(stream, segment, status.periods)

    def keep(self, event: Event) -> None:
        self.put("event", event.stream, event.id, _json(event_content(event)))

    def event(self, stream: str, name: str) -> Event | None:
        saved = self._saved("event", stream, name)
        return event_in(saved) if saved else None

    def save(self, detector: DetectorView) -> None:
        """Keep a detector that has no journal."""
        self.note_season(detector)
        self.put("detector", detector.stream, "", packed(detector.to_bytes()))

    def note_season(self, detector: DetectorView) -> None:
        self.status(detector.stream).season = detector.season  # too costly for every period

    def put(self, kind: Kind, stream: str, item: object, value: bytes | None) -> None:
        self._put(stream, key_of(kind, stream, item), value)

    def read(self, key: str, committed: Callable[[str], bytes | None]) -> bytes | None:
        """The value as it will be committed."""
        if key not in self._changes:
            return committed(key)
        value = self._changes[key]
        return unpacked(value) if isinstance(value, Packed) else value

    def keys_of(self, stream: str) -> list[str]:
        keys = self._changed.get(stream, set()).union(self.store.keys_of(self._partition, stream))
        return [key for key in keys if self._changes.get(key, b"") is not None]

    def adopt(self, stream: str, source: Store) -> None:
        """Copy all that a store without partitions has of a stream."""
        for key in source.keys_of(0, stream):
            if not key.startswith("score/"):
                self._put(stream, key, source.get(0, key))
        self._statuses[stream] = status = source.status(stream) or Status()
        # The newest rows are wanted before the next commit has put them in the table.
        first = max(status.periods - 1, 0) // ROWS_PER_BLOCK * ROWS_PER_BLOCK
        self._scores[stream] = NewScores(self.store, stream, first)
        self._scores[stream].rows = source.scores(stream, first)

    def forget(self, stream: str) -> None:
        """Delete all that is kept of a stream. Commit before recording it again."""
        for held in (self._statuses, self._seen, self._scores, self._tracks):
            held.pop(stream, None)
        for key in self.keys_of(stream):
            self._put(stream, key, None)

    def take(self) -> Changes:
        """The changes since the last call, which the store must apply before the next."""
        for stream, scores in self._scores.items():
            for kind, number, value in scores.entries():
                self.put(kind, stream, number, value)
        for stream, tracks in self._tracks.items():
            for item, rows in tracks.items():
                self.put("track", stream, item, _json(rows) if rows else None)
        for stream, status in self._statuses.items():
            self._changes[key_of("status", stream)] = packed(status_entry(status), vars(status))
            if self._retention:
                place = self.store, self._partition, stream
                expired = expired_keys(*place, status, self._retention, self._changes)
                self._changes.update(dict.fromkeys(expired))
        changes, self._changes, self.nbytes = self._changes, {}, 0
        for held in (self._statuses, self._seen, self._scores, self._tracks, self._changed):
            held.clear()
        return changes

    def commit(self) -> None:
        """Write straight to the store, when there is no Kafka transaction to wait for."""
        self.store.apply(self._partition, pack(self.take()))
        self.store.commit()

    def _put(self, stream: str, key: str, value: bytes | None) -> None:
        self.nbytes += len(value or b"") - len(self._changes.get(key) or b"")
        self._changes[key] = value
        self._changed[stream].add(key)
        if value is None and not self.store.has(self._partition, key):
            del self._changes[key]  # Kafka need never hear of it
            self._changed[stream].remove(key)

    def _track(self, stream: str, item: str) -> list[Any]:
        """A block of it, to be changed in place."""
        tracks = self._tracks[stream]
        if item not in tracks:
            tracks[item] = msgspec.json.decode(self._saved("track", stream, item) or b"[]")
        return tracks[item]

    def _undo(self, stream: str, kept: int) -> None:
        """Drop the figures after the first `kept` periods, and the segments that opened since."""
        segments = {row[0]: row[-1] for row in self._scores[stream].since(max(kept - 1, 0))}
        still_open = segments.pop(kept - 1, 1)
        self._scores[stream].keep_first(kept)
        for item in {*items_in(self.keys_of(stream), "track"), *self._tracks[stream]}:
            if track_place(item)[1] >= kept // ROWS_PER_BLOCK:
                rows = self._track(stream, item)
                rows[:] = [row for row in rows if row[0] < kept]
        for item, (at, number) in sorted(self._replaced(stream).items(), key=itemgetter(1))[::-1]:
            if at > kept and (saved := self._saved("replaced", stream, item)):
                outline, graph = decode(saved, tuple[bytes, bytes], "an earlier segment")
                self.put("segment", stream, number, outline)
                self.put("graph", stream, number, graph)
                self.put("replaced", stream, item, None)
        for number in set(segments.values()):
            if number > still_open:  # one with a lower number has only resumed
                self.put("segment", stream, number, None)
                self.put("graph", stream, number, None)

    def _close_segment(self, stream: str, segment: Segment, periods: int) -> None:
        """One that had resumed is closed for the second time, and a rewind may want the first."""
        outline, graph = (
            self._saved(kind, stream, segment.number) for kind in ("segment", "graph")
        )
        for item, (at, _) in self._replaced(stream).items():
            if at < periods - REACH:
                self.put("replaced", stream, item, None)
        if outline and graph:
            earlier = packed(encode((outline, graph)))
            self.put("replaced", stream, f"{periods}.{segment.number}", earlier)
        span = {"start": format_period(segment.start), "end": format_period(segment.end)}
        self.put("segment", stream, segment.number, _json({**span, "periods": segment.periods}))
        self.put("graph", stream, segment.number, packed(segment.to_bytes()))

    def _replaced(self, stream: str) -> dict[str, tuple[int, int]]:
        """For each such entry, the periods that the stream then had, and the segment's number."""
        items = (item.partition(".") for item in items_in(self.keys_of(stream), "replaced"))
        return {f"{at}.{number}": (int(at), int(number)) for at, _, number in items}

    def _saved(self, kind: Kind, stream: str, item: object) -> bytes | None:
        with suppress(StateError):  # reported when it was restored, and it is only history
            return self.read(key_of(kind, stream, item), partial(self.store.get, self._partition))
        return None


def _note_changes(
    status: Status, raised: dict[str, tuple[float, bool]], open_alerts: Sequence[str]
) -> None:
    """The end of one change lets the stream's times fall back to the latest that is still open."""
    kept = {name: when for name, when in status.changes.items() if name in open_alerts}
    status.changes = kept | raised
    status.changed_at = max((at for at, _ in status.changes.values()), default=None)
    status.alerted_at = max((at for at, news in status.changes.values() if news), default=None)


def _json(content: object) -> Packed:
    return packed(to_json(content), content)
