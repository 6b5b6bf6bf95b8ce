"""The tables that the HTTP API and the metrics read. All are derived from the entries."""

import logging
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from itertools import takewhile
from pathlib import Path
from typing import Any

import orjson

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.errors import StateError
from flowshift.streamer.store.entries import Changes, Entries
from flowshift.streamer.store.keys import Key, parse_key

log = logging.getLogger(__name__)

# Scores are saved this many to an entry: one each would swamp Kafka's compaction with keys.
SCORES_PER_BLOCK = 64
# How long a stream is silent before it may make way: one that has hardly begun, and any other.
YOUNG_SILENCE_SECONDS = 3600
_OLD_SILENCE_SECONDS = 30 * 86_400
_FEW_PERIODS = 32

_AFTER_KIND = "substr(key, instr(key, '/') + 1)"
_STREAM_OF_KEY = f"substr({_AFTER_KIND}, instr({_AFTER_KIND}, '/') + 1)"

# A period column has no type, and holds the period's JSON value: an integer or ISO text.
_SCHEMA = f"""
CREATE INDEX IF NOT EXISTS entries_by_stream ON entries (partition, {_STREAM_OF_KEY});
CREATE TABLE IF NOT EXISTS streams (
    name TEXT PRIMARY KEY, partition INTEGER NOT NULL, periods INTEGER NOT NULL,
    last_period, last_instant INTEGER, warm_up REAL NOT NULL, segment INTEGER, segment_start,
    season TEXT, period_step INTEGER, score REAL, total REAL, updated_at REAL, changed_at REAL,
    alerted_at REAL, error TEXT
);
CREATE TABLE IF NOT EXISTS scores (
    stream TEXT NOT NULL, number INTEGER NOT NULL, instant INTEGER NOT NULL, period NOT NULL,
    score REAL, total REAL, segment INTEGER NOT NULL,
    PRIMARY KEY (stream, instant)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS events (
    stream TEXT NOT NULL, id TEXT NOT NULL, kind TEXT NOT NULL, instant INTEGER NOT NULL,
    detected_instant INTEGER NOT NULL, alert TEXT NOT NULL, heat_map TEXT,
    PRIMARY KEY (stream, id)
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (stream, detected_instant);
CREATE TABLE IF NOT EXISTS tracks (
    stream TEXT NOT NULL, id TEXT NOT NULL, number INTEGER NOT NULL, instant INTEGER NOT NULL,
    period NOT NULL, observed REAL, expected REAL, low REAL, high REAL,
    PRIMARY KEY (stream, id, number)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS segments (
    stream TEXT NOT NULL, number INTEGER NOT NULL, start NOT NULL, end NOT NULL,
    periods INTEGER NOT NULL,
    PRIMARY KEY (stream, number)
) WITHOUT ROWID;
"""
# The columns that have been added since format 1. What was saved before then has none of them.
_ADDED_COLUMNS = {
    "streams": (
        *("failure TEXT", "failed_at REAL", "failed_period", "is_live INTEGER", "silence TEXT"),
        *("changes TEXT", "open_alerts TEXT NOT NULL DEFAULT '[]'", "waits TEXT"),
    ),
    "events": ("subject TEXT",),  # of its track
}


@dataclass
class Status:
    """A row of `streams`, after the name and the partition."""

    periods: int = 0
    last_period: int | str | None = None
    last_instant: int | None = None
    warm_up: float = 0.0
    segment: int | None = None
    segment_start: int | str | None = None
    season: str | None = None
    period_step: int | None = None
    score: float | None = None
    total: float | None = None
    updated_at: float | None = None  # the clock, when the last period was taken in
    changed_at: float | None = None  # the clock at the last change that was not reverted
    alerted_at: float | None = None  # the same, of those that were not history
    error: str | None = None  # why the stream is stopped
    failure: str | None = None  # why its model last failed
    failed_at: float | None = None
    failed_period: int | str | None = None
    is_live: bool | None = None  # its last period was not history
    silence: str | None = None  # the id of the `silent` alert that its next period will end
    # By id, the changes that may yet be reverted: the clock, and whether it was news.
    changes: dict[str, tuple[float, bool]] = field(default_factory=dict)
    open_alerts: list[str] = field(default_factory=list)  # of any kind
    waits: list[int] = field(default_factory=list)  # seconds between its latest arrivals

    @property
    def step_seconds(self) -> float | None:
        """Numbered periods have no length."""
        is_dated = isinstance(self.last_period, str)
        return self.period_step / 1e6 if is_dated and self.period_step else None


_AS_JSON = "changes", "open_alerts", "waits"  # the last fields
_STATUS_FIELDS = [each.name for each in fields(Status) if each.name not in _AS_JSON]
_STATUS_COLUMNS = ", ".join([*_STATUS_FIELDS, *_AS_JSON])


def connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


class Store(Entries):
    """Entries, with the tables kept in step."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.connection.executescript(_SCHEMA)
        for table, added in _ADDED_COLUMNS.items():
            known = {row[1] for row in self.connection.execute(f"PRAGMA table_info({table})")}
            for column in added:
                if column.split()[0] not in known:
                    self.connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")

    def status(self, stream: str) -> Status | None:
        query = f"SELECT {_STATUS_COLUMNS} FROM streams WHERE name = ?"
        if not (row := self.connection.execute(query, (stream,)).fetchone()):
            return None
        plain = len(_STATUS_FIELDS)
        changes, open_alerts, waits = (orjson.loads(text or "null") for text in row[plain:])
        status = Status(*row[:plain])
        status.open_alerts, status.waits = open_alerts, waits or []
        if changes is not None:
            status.changes = {name: (at, news) for name, (at, news) in changes.items()}
        elif status.changed_at:  # saved in format 1, when only the last change could be open
            query = (
                "SELECT id FROM events WHERE stream = ? AND kind = 'change'"
                " ORDER BY detected_instant DESC LIMIT 1"
            )
            raised = status.changed_at, status.alerted_at is not None
            status.changes = {name: raised for (name,) in self.connection.execute(query, (stream,))}
        return status

    def names(self, partition: int) -> list[str]:
        query = "SELECT name FROM streams WHERE partition = ?"
        return [name for (name,) in self.connection.execute(query, (partition,))]

    def alerting(self, partition: int) -> list[str]:
        query = "SELECT name FROM streams WHERE partition = ? AND open_alerts != '[]'"
        return [name for (name,) in self.connection.execute(query, (partition,))]

    def waiting_since(self, partition: int, before: float) -> dict[str, float]:
        """The streams that may yet begin or cease to count as silent, by their last update."""
        query = (
            "SELECT name, updated_at FROM streams WHERE partition = ? AND updated_at < ?"
            " AND is_live AND warm_up >= 1 AND error IS NULL"
            " AND coalesce(instr(open_alerts, silence), 1)"
        )
        return dict(self.connection.execute(query, (partition, before)))

    def instants(self, stream: str, since: int) -> list[int]:
        query = "SELECT instant FROM scores WHERE stream = ? AND instant >= ? ORDER BY instant"
        return [at for (at,) in self.connection.execute(query, (stream, since))]

    def abandoned(self, now: float, most: int) -> list[tuple[str, int]]:
        """Streams that seem to have ended, with their partitions. The shortest come first."""
        step = "coalesce(CASE typeof(last_period) WHEN 'text' THEN period_step / 1e6 END, 0)"
        query = (
            "SELECT name, partition FROM streams WHERE error IS NULL"
            f" AND :now - coalesce(updated_at, 0) > max(10 * {step},"
            " CASE WHEN warm_up < 1 AND periods <= :few THEN :young ELSE :old END)"
            " ORDER BY periods, updated_at LIMIT :most"
        )
        silences = {"young": YOUNG_SILENCE_SECONDS, "old": _OLD_SILENCE_SECONDS}
        values = {"now": now, "few": _FEW_PERIODS, "most": most, **silences}
        return self.connection.execute(query, values).fetchall()

    def apply(self, partition: int, changes: Changes) -> None:
        super().apply(partition, changes)
        for key in _oldest_scores_first(filter(None, map(parse_key, changes))):
            # When a stream is found on two partitions, the one that gives way deletes its
            # entries, and the rows that it would take along are the other's.
            if key.kind == "status" or self._partition_of(key.stream) in (partition, None):
                self._derive(partition, key)

    def rebuild(self, partition: int, keys: Iterable[Key]) -> None:
        """Derive the rows of restored entries."""
        keys = _oldest_scores_first(keys)
        for stream in {key.stream for key in keys}:
            self._delete_rows(stream)
        for key in keys:
            try:
                self._derive(partition, key)
            except StateError as error:
                log.warning("Stream %r has lost a %s entry: %s", key.stream, key.kind, error)

    def drop(self, partition: int) -> None:
        super().drop(partition)
        for stream in self.names(partition):
            self._delete_rows(stream)

    def _partition_of(self, stream: str) -> int | None:
        query = "SELECT partition FROM streams WHERE name = ?"
        row = self.connection.execute(query, (stream,)).fetchone()
        return int(row[0]) if row else None

    def _delete_rows(self, stream: str) -> None:
        self.connection.execute("DELETE FROM streams WHERE name = ?", (stream,))
        for table in ("scores", "events", "tracks", "segments"):
            self.connection.execute(f"DELETE FROM {table} WHERE stream = ?", (stream,))

    def _derive(self, partition: int, key: Key) -> None:
        if key.kind not in ("status", "scores", "event", "track", "segment"):
            return
        stream, execute = key.stream, self.connection.execute
        value = self.get(partition, "/".join(key))
        data = None if value is None else orjson.loads(value)
        match key.kind, data:
            case "status", None:
                if self._partition_of(stream) == partition:
                    self._delete_rows(stream)
            case "status", dict(status):
                status.setdefault("open_alerts", [])
                lists = (
                    orjson.dumps(status[n]).decode() if n in status else None for n in _AS_JSON
                )
                row = (stream, partition, *map(status.get, _STATUS_FIELDS), *lists)
                columns, places = f"name, partition, {_STATUS_COLUMNS}", ", ".join("?" * len(row))
                execute(f"REPLACE INTO streams ({columns}) VALUES ({places})", row)
            case "scores", None:
                query = f"DELETE FROM scores WHERE stream = ? AND number / {SCORES_PER_BLOCK} = ?"
                execute(query, (stream, int(key.item)))
            case "scores", list(rows):
                self._derive_scores(stream, int(key.item), rows)
            case "event", None:
                execute("DELETE FROM events WHERE stream = ? AND id = ?", (stream, key.item))
            case "event", {"alert": alert, "heat_map": heat_map, **more}:
                times = [instant(parse_period(alert[name])) for name in ("period", "detected_at")]
                texts = [part and orjson.dumps(part).decode() for part in (alert, heat_map)]
                row = (stream, key.item, alert["kind"], *times, *texts, more.get("subject"))
                execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            case "track", rows:
                name, block = track_place(key.item)
                query = "DELETE FROM tracks WHERE stream = ? AND id = ? AND number BETWEEN ? AND ?"
                first = block * SCORES_PER_BLOCK
                execute(query, (stream, name, first, first + SCORES_PER_BLOCK - 1))
                query = "INSERT INTO tracks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
                self.connection.executemany(query, [(stream, name, *row) for row in rows or ()])
            case "segment", None:
                query = "DELETE FROM segments WHERE stream = ? AND number = ?"
                execute(query, (stream, int(key.item)))
            case "segment", {"start": start, "end": end, "periods": periods}:
                row = (stream, int(key.item), start, end, periods)
                execute("REPLACE INTO segments VALUES (?, ?, ?, ?, ?)", row)

    def _derive_scores(self, stream: str, block: int, rows: list[list[Any]]) -> None:
        """Blocks come oldest first, so rows from this one on that it does not have are undone."""
        query = "SELECT * FROM scores WHERE stream = ? ORDER BY instant DESC"
        newest_first = self.connection.execute(query, (stream,))
        known = list(takewhile(lambda row: row[1] // SCORES_PER_BLOCK >= block, newest_first))[::-1]
        newest_first.close()
        pairs = zip(known, rows, strict=False)
        same = sum(1 for _ in takewhile(lambda both: list(both[0][1:]) == both[1], pairs))
        if same < len(known):
            query = "DELETE FROM scores WHERE stream = ? AND instant >= ?"
            self.connection.execute(query, (stream, known[same][2]))
        self.connection.executemany(
            "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(stream, *row) for row in rows[same:]],
        )

    def keys_of(self, partition: int, stream: str) -> list[str]:
        return stream_keys(self.connection, partition, stream)

    def keys_of_kind(self, partition: int, kind: str) -> list[Key]:
        query = "SELECT key FROM entries WHERE partition = ? AND key > ? || '/' AND key < ? || '0'"
        found = self.connection.execute(query, (partition, kind, kind))
        return [key for (text,) in found if (key := parse_key(text))]

    def streams_in(self, partition: int) -> set[str]:
        """All that have an entry there."""
        # From name to name through the index, as a stream has hundreds of entries.
        query = (
            f"SELECT {_STREAM_OF_KEY} FROM entries WHERE partition = ? AND {_STREAM_OF_KEY} > ?"
            f" AND instr(key, '/') ORDER BY {_STREAM_OF_KEY} LIMIT 1"
        )
        names = [""]
        while row := self.connection.execute(query, (partition, names[-1])).fetchone():
            names += row
        return set(names[1:])


def stream_keys(connection: sqlite3.Connection, partition: int, stream: str) -> list[str]:
    query = f"SELECT key FROM entries WHERE partition = ? AND {_STREAM_OF_KEY} = ?"
    return [key for (key,) in connection.execute(query, (partition, stream))]


def track_place(item: str) -> tuple[str, int]:
    """The alert's id, and the block: a track is cut where the scores are."""
    name, _, block = item.partition(".")
    return name, int(block)


def _oldest_scores_first(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: int(key.item) if key.kind == "scores" else 0)
