"""The tables that the HTTP API and the metrics read, and how their rows follow from entries."""

import sqlite3
from typing import Any

import msgspec

from flowshift.core.data.periods import instant, parse_period
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.pipeline.formats import decode
from flowshift.streamer.store.keys import ROWS_PER_BLOCK, Key, track_place
from flowshift.streamer.store.status import FIELDS, JSON_FIELDS, status_in

KINDS = "status", "scores", "score", "event", "track", "segment"  # of the entries that have rows

# A period column has no type, and holds the period's JSON value: an integer or ISO text.
_SCHEMA = """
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
-- Restored streams whose older scores have yet to be read from their entries.
CREATE TABLE IF NOT EXISTS unread_scores (stream TEXT PRIMARY KEY, partition INTEGER NOT NULL);
"""
# The columns that have been added since format 1. What was saved before then has none of them.
_ADDED_COLUMNS = {
    "streams": (
        *("failure TEXT", "failed_at REAL", "failed_period", "is_live INTEGER", "silence TEXT"),
        *("changes TEXT", "open_alerts TEXT NOT NULL DEFAULT '[]'", "waits TEXT"),
    ),
    "events": ("subject TEXT",),  # of its track
}
_COLUMNS = "name", "partition", *FIELDS
_REPLACE_STATUS = (
    f"REPLACE INTO streams ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
)
_REPLACE_SCORE = "REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)"


def create_tables(connection: sqlite3.Connection) -> None:
    connection.executescript(_SCHEMA)
    for table, added in _ADDED_COLUMNS.items():
        known = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
        for column in added:
            if column.split()[0] not in known:
                connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")


def content_of(kind: str, value: bytes) -> Any:
    """What the recorder made a stored value from."""
    if kind == "score":
        number, period, *figures = decode(value, list[Any], "a score")
        return number, instant(parse_period(period)), period, *figures
    return status_in(value) if kind == "status" else msgspec.json.decode(value)


def delete_rows(connection: sqlite3.Connection, stream: str) -> None:
    connection.execute("DELETE FROM streams WHERE name = ?", (stream,))
    for table in ("scores", "events", "tracks", "segments", "unread_scores"):
        connection.execute(f"DELETE FROM {table} WHERE stream = ?", (stream,))


def add_scores(connection: sqlite3.Connection, stream: str, rows: list[Any]) -> None:
    connection.executemany(_REPLACE_SCORE, [(stream, *row) for row in rows])


def derive(connection: sqlite3.Connection, partition: int, key: Key, content: Any) -> None:
    """Bring the rows in line with an entry, whose content is None if it has been deleted."""
    stream, execute = key.stream, connection.execute
    match key.kind, content:
        case "status", None:
            delete_rows(connection, stream)
        case "status", status:
            texts = {n: to_json(status[n]).decode() for n in JSON_FIELDS if n in status}
            execute(_REPLACE_STATUS, (stream, partition, *map((status | texts).get, FIELDS)))
        case "score", tuple(row):
            execute(_REPLACE_SCORE, (stream, *row))
        case "scores", None:
            _delete_block(connection, stream, int(key.item) * ROWS_PER_BLOCK)
        case "scores", rows:
            # Blocks come oldest first, so the rows from here on that it does not have are undone.
            query = """DELETE FROM scores WHERE stream = ?1 AND instant > coalesce((
                SELECT instant FROM scores WHERE stream = ?1 AND number < ?2
                ORDER BY instant DESC LIMIT 1), -9e99)"""
            execute(query, (stream, int(key.item) * ROWS_PER_BLOCK))
            add_scores(connection, stream, rows)
        case "event", None:
            execute("DELETE FROM events WHERE stream = ? AND id = ?", (stream, key.item))
        case "event", {"alert": alert, "heat_map": heat_map, **more}:
            times = [instant(parse_period(alert[name])) for name in ("period", "detected_at")]
            parts = [part and to_json(part).decode() for part in (alert, heat_map)]
            row = (stream, key.item, alert["kind"], *times, *parts, more.get("subject"))
            execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        case "track", rows:
            name, block = track_place(key.item)
            query = "DELETE FROM tracks WHERE stream = ? AND id = ? AND number BETWEEN ? AND ?"
            first = block * ROWS_PER_BLOCK
            execute(query, (stream, name, first, first + ROWS_PER_BLOCK - 1))
            query = "INSERT INTO tracks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            connection.executemany(query, [(stream, name, *row) for row in rows or ()])
        case "segment", None:
            execute("DELETE FROM segments WHERE stream = ? AND number = ?", (stream, int(key.item)))
        case "segment", {"start": start, "end": end, "periods": periods}:
            row = (stream, int(key.item), start, end, periods)
            execute("REPLACE INTO segments VALUES (?, ?, ?, ?, ?)", row)


def _delete_block(connection: sqlite3.Connection, stream: str, first: int) -> None:
    """Rows are in the order of time, so the search ends where the next block begins."""
    query = """DELETE FROM scores WHERE stream = ?1 AND number >= ?2 AND instant < coalesce((SELECT
        instant FROM scores WHERE stream = ?1 AND number >= ?3 ORDER BY instant LIMIT 1), 9e99)"""
    connection.execute(query, (stream, first, first + ROWS_PER_BLOCK))
