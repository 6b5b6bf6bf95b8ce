"""Turns results into changes to a partition's entries, and lets old history go."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import orjson

from flowshift.core.errors import StateError
from flowshift.core.events import Result
from flowshift.core.periods import format_period, instant, parse_period
from flowshift.streamer.pipeline import failure_reason
from flowshift.streamer.store.entries import Changes, Packed, pack, packed, unpacked
from flowshift.streamer.store.keys import key_of, parse_key
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.tables import SCORES_PER_BLOCK, Status, Store

if TYPE_CHECKING:
    from flowshift.core.detector import Detector


class Recorder:
    """Holds changes until `take` or `commit`. Without a retention, everything is kept."""

    def __init__(self, store: Store, retention: Retention | None = None, partition: int = 0):
        self.nbytes = 0  # roughly, of the large values that are waiting
        self._store = store
        self._retention = retention
        self._partition = partition
        self._changes: dict[str, bytes | None] = {}
        self._statuses: dict[str, Status] = {}
        self._scores: defaultdict[tuple[str, int], list[Any]] = defaultdict(list)

    def status(self, stream: str) -> Status:
        """The stream's status, to be changed in place and saved with the next changes."""
        if stream not in self._statuses:
            self._statuses[stream] = self._store.status(stream) or Status()
        return self._statuses[stream]

    def record(self, detector: "Detector", result: Result, is_news: bool = True) -> None:
        """Call after each update. `is_news` is false for history, which must page nobody."""
        stream, status = detector.stream, self.status(detector.stream)
        if result.segment != status.segment:
            self._note_open_segment(detector, status)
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
            _note_changes(status, raised, detector.open_alerts)

        number = status.periods - 1
        row = number, status.last_instant, status.last_period, status.score, status.total
        self._scores[stream, number // SCORES_PER_BLOCK].append((*row, status.segment))
        for event in result.events:
            heat_map = event.heat_map and event.heat_map.to_dict()
            data = {"alert": event.to_dict(), "heat_map": heat_map}
            self._changes[key_of("event", stream, event.id)] = _json(data)
        for segment in result.closed:
            span = {"start": format_period(segment.start), "end": format_period(segment.end)}
            outline = _json({**span, "periods": segment.periods})
            self._changes[key_of("segment", stream, segment.number)] = outline
            self.put(key_of("graph", stream, segment.number), packed(segment.to_bytes()))

    def save(self, detector: "Detector") -> None:
        self.status(detector.stream).season = detector.season  # too costly for every period
        self.put(key_of("detector", detector.stream), packed(detector.to_bytes()))

    def put(self, key: str, value: bytes | None) -> None:
        self.nbytes += len(value or b"") - len(self._changes.get(key) or b"")
        self._changes[key] = value

    def adopt(self, stream: str, source: Store) -> None:
        """Copy all that a store without partitions has of a stream."""
        self._changes.update({key: source.get(0, key) for key in source.keys_of(0, stream)})
        self._statuses[stream] = source.status(stream) or Status()

    def forget(self, stream: str) -> None:
        """Delete all that is kept of a stream. Commit before recording it again."""
        self._statuses.pop(stream, None)
        for block in [block for block in self._scores if block[0] == stream]:
            del self._scores[block]
        unsaved = [key for key in self._changes if (k := parse_key(key)) and k.stream == stream]
        self._changes.update(dict.fromkeys(unsaved + self._store.keys_of(self._partition, stream)))

    def take(self) -> Changes:
        """The changes since the last call, which the store must apply before the next."""
        for (stream, block), rows in self._scores.items():
            key, earlier = key_of("scores", stream, block), []
            if rows[0][0] % SCORES_PER_BLOCK and (saved := self._saved(key)):
                earlier = orjson.loads(saved)
            self._changes[key] = _json(earlier + rows)
        for stream, status in self._statuses.items():
            self._changes[key_of("status", stream)] = _json(status)
            if self._retention:
                self._expire(stream, status, self._retention)
        changes, self._changes, self.nbytes = self._changes, {}, 0
        self._statuses.clear()
        self._scores.clear()
        return changes

    def commit(self) -> None:
        """Write straight to the store, when there is no Kafka transaction to wait for."""
        self._store.apply(self._partition, pack(self.take()))
        self._store.commit()

    def pending(self, key: str) -> bytes | None:
        """A value that is not committed yet."""
        value = self._changes.get(key)
        return unpacked(value) if isinstance(value, Packed) else value

    def _saved(self, key: str) -> bytes | None:
        if key in self._changes:
            return self.pending(key)
        with suppress(StateError):  # reported when it was restored; scores are only history
            return self._store.get(self._partition, key)
        return None

    def _note_open_segment(self, detector: "Detector", status: Status) -> None:
        if segment := detector.segment:
            if status.segment is not None and segment.number < status.segment:
                self._delete_segment(detector.stream, segment.number)  # it has resumed
            status.segment_start = format_period(segment.start)

    def _delete_segment(self, stream: str, number: int) -> None:
        self._changes[key_of("segment", stream, number)] = None
        self._changes[key_of("graph", stream, number)] = None

    def _expire(self, stream: str, status: Status, retention: Retention) -> None:
        """Looks only at what is committed, so history runs over by one commit at most."""
        execute = self._store.connection.execute
        closed = execute("SELECT number, end FROM segments WHERE stream = ?", (stream,)).fetchall()
        if len(closed) > retention.segments:
            # Not by number: the usual segment keeps its own through any number of incidents.
            closed.sort(key=lambda row: instant(parse_period(row[1])))
            for number, _ in closed[: -retention.segments]:
                if key_of("segment", stream, number) not in self._changes:  # or it has resumed
                    self._delete_segment(stream, number)

        first_kept = (status.periods - retention.periods) // SCORES_PER_BLOCK * SCORES_PER_BLOCK
        expired, last_instant = set(), None
        query = "SELECT number, instant FROM scores WHERE stream = ? ORDER BY instant"
        for number, at in execute(query, (stream,)) if first_kept > 0 else ():
            if number >= first_kept:
                break
            expired.add(key_of("scores", stream, number // SCORES_PER_BLOCK))
            last_instant = at
        if expired:
            query = "SELECT id FROM events WHERE stream = ? AND detected_instant <= ?"
            found = execute(query, (stream, last_instant))
            expired.update(key_of("event", stream, event) for (event,) in found)
            self._changes.update(dict.fromkeys(expired))


def _note_changes(
    status: Status, raised: dict[str, tuple[float, bool]], open_alerts: list[str]
) -> None:
    """The end of one change lets the stream's times fall back to the latest that is still open."""
    kept = {name: when for name, when in status.changes.items() if name in open_alerts}
    status.changes = kept | raised
    status.changed_at = max((at for at, _ in status.changes.values()), default=None)
    status.alerted_at = max((at for at, news in status.changes.values() if news), default=None)


def _json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
