"""A cache of entries, with the tables kept in step, and what the daemon itself asks of them."""

import logging
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from flowshift.core.errors import StateError
from flowshift.streamer.store import rows
from flowshift.streamer.store.entries import Changes, Entries, unpacked
from flowshift.streamer.store.keys import Key, parse_key
from flowshift.streamer.store.status import FIELDS, JSON_FIELDS, Status

log = logging.getLogger(__name__)

# How long a stream is silent before it may make way: one that has hardly begun, and any other.
YOUNG_SILENCE_SECONDS = 3600
_OLD_SILENCE_SECONDS = 30 * 86_400
_FEW_PERIODS = 32
_BLOCKS_AT_ONCE = 2  # of scores, as a stream is restored

_AFTER_KIND = "substr(key, instr(key, '/') + 1)"
_STREAM_OF_KEY = f"substr({_AFTER_KIND}, instr({_AFTER_KIND}, '/') + 1)"
_BY_STREAM = "entries INDEXED BY entries_by_stream"  # or SQLite scans the partition's keys
_STATUS = f"SELECT {', '.join(FIELDS)} FROM streams WHERE name = ?"


def connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


class Store(Entries):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.connection.execute(
            f"CREATE INDEX IF NOT EXISTS entries_by_stream ON entries (partition, {_STREAM_OF_KEY})"
        )
        rows.create_tables(self.connection)

    def status(self, stream: str) -> Status | None:
        if not (row := self.connection.execute(_STATUS, (stream,)).fetchone()):
            return None
        plain = -len(JSON_FIELDS)
        changes, open_alerts, waits = (text and msgspec.json.decode(text) for text in row[plain:])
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
        self._read_scores_of(stream)
        query = "SELECT instant FROM scores WHERE stream = ? AND instant >= ? ORDER BY instant"
        return [at for (at,) in self.connection.execute(query, (stream, since))]

    def scores(self, stream: str, first: int) -> list[tuple[Any, ...]]:
        """The rows from that number on."""
        if not self.scores_before(stream, first + 1, most=1):
            self._read_scores_of(stream)
        query = """SELECT number, instant, period, score, total, segment FROM scores
            WHERE stream = ? ORDER BY instant DESC"""
        with closing(self.connection.execute(query, (stream,))) as newest_first:
            return list(takewhile(lambda row: row[0] >= first, newest_first))[::-1]

    def scores_before(self, stream: str, number: int, most: int = -1) -> list[tuple[int, int]]:
        """Their numbers and instants."""
        query = "SELECT number, instant FROM scores WHERE stream = ? ORDER BY instant LIMIT ?"
        with closing(self.connection.execute(query, (stream, most))) as oldest_first:
            return list(takewhile(lambda row: row[0] < number, oldest_first))

    def events_until(self, stream: str, at: int) -> list[str]:
        query = "SELECT id FROM events WHERE stream = ? AND detected_instant <= ?"
        return [name for (name,) in self.connection.execute(query, (stream, at))]

    def segment_ends(self, stream: str) -> dict[int, int | str]:
        query = "SELECT number, end FROM segments WHERE stream = ?"
        return dict(self.connection.execute(query, (stream,)))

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
        keys = [key for key in map(parse_key, changes) if key and key.kind in rows.KINDS]
        # When a stream is found on two partitions, the one that gives way deletes its entries,
        # and the rows that it would take along are the other's.
        places = {stream: self._partition_of(stream) for stream in {key.stream for key in keys}}
        for key in _in_order(keys):
            value = changes["/".join(key)]
            if key.kind == "status" and value:
                places[key.stream] = partition
            if places[key.stream] in (partition, None):
                content = getattr(value, "content", None)
                if value and content is None:  # a copy of a stored entry
                    content = rows.content_of(key.kind, unpacked(value))
                rows.derive(self.connection, partition, key, content)

    def rebuild(self, partition: int, streams: Iterable[str]) -> None:
        """Derive the rows of restored streams. Their older scores, which would keep detection
        waiting, are left to `read_older_scores`."""
        for stream in streams:
            rows.delete_rows(self.connection, stream)
            keys = _in_order(filter(None, map(parse_key, self.keys_of(partition, stream))))
            older = [key for key in keys if key.kind == "scores"][:-_BLOCKS_AT_ONCE]
            if older:
                self.connection.execute(
                    "INSERT INTO unread_scores VALUES (?, ?)", (stream, partition)
                )
            periods = in_blocks = 0
            for key in keys[len(older) :]:
                if key.kind not in rows.KINDS or not (content := self._content(partition, key)):
                    continue
                if key.kind == "status":
                    periods = content["periods"]
                elif key.kind == "scores":
                    in_blocks = content[-1][0] + 1
                if key.kind != "score" or in_blocks <= content[0] < periods:
                    rows.derive(self.connection, partition, key, content)

    def read_older_scores(self) -> bool:
        """Of one restored stream. Returns whether there was one."""
        if found := self.connection.execute("SELECT stream FROM unread_scores LIMIT 1").fetchone():
            self._read_scores_of(*found)
            self.commit()
        return bool(found)

    def drop(self, partition: int) -> None:
        super().drop(partition)
        for stream in self.names(partition):
            rows.delete_rows(self.connection, stream)

    def _read_scores_of(self, stream: str) -> None:
        query = "SELECT partition FROM unread_scores WHERE stream = ?"
        for (partition,) in self.connection.execute(query, (stream,)).fetchall():
            for key in _in_order(filter(None, map(parse_key, self.keys_of(partition, stream)))):
                if key.kind == "scores":
                    rows.add_scores(self.connection, stream, self._content(partition, key) or [])
            self.connection.execute("DELETE FROM unread_scores WHERE stream = ?", (stream,))

    def _content(self, partition: int, key: Key) -> Any:
        try:
            value = self.get(partition, "/".join(key))
            return value and rows.content_of(key.kind, value)
        except StateError as error:
            log.warning("Stream %r has lost a %s entry: %s", key.stream, key.kind, error)
            return None

    def _partition_of(self, stream: str) -> int | None:
        query = "SELECT partition FROM streams WHERE name = ?"
        row = self.connection.execute(query, (stream,)).fetchone()
        return int(row[0]) if row else None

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
            f"SELECT {_STREAM_OF_KEY} FROM {_BY_STREAM} WHERE partition = ?"
            f" AND {_STREAM_OF_KEY} > ? AND instr(key, '/') ORDER BY {_STREAM_OF_KEY} LIMIT 1"
        )
        names = [""]
        while row := self.connection.execute(query, (partition, names[-1])).fetchone():
            names += row
        return set(names[1:])


def stream_keys(connection: sqlite3.Connection, partition: int, stream: str) -> list[str]:
    query = f"SELECT key FROM {_BY_STREAM} WHERE partition = ? AND {_STREAM_OF_KEY} = ?"
    return [key for (key,) in connection.execute(query, (partition, stream))]


def _in_order(keys: Iterable[Key]) -> list[Key]:
    """Blocks of scores come first, from the oldest, and single scores last."""
    ranks = {"scores": 0, "status": 1, "score": 3}
    return sorted(keys, key=lambda k: (ranks.get(k.kind, 2), k.kind == "scores" and int(k.item)))
