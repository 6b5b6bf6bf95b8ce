"""State as compressed values under text keys, for each partition. Kafka holds the same entries."""

import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path

import zstandard

from flowshift.core.errors import StateError

VERSION = 2  # 2 added columns to `streams`, and the journal's kinds of entry

Changes = Mapping[str, bytes | None]  # None deletes the key

_SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    key TEXT NOT NULL,
    partition INTEGER NOT NULL,
    problem TEXT,  -- why the value could not be restored
    value BLOB NOT NULL,
    PRIMARY KEY (partition, key)
);
-- The commit that a partition's entries reflect. A partition without one is not to be trusted.
CREATE TABLE IF NOT EXISTS stamps (partition INTEGER PRIMARY KEY, stamp TEXT NOT NULL);
"""


class DamagedEntryError(StateError):
    """A value that has changed on this disk."""


class Packed(bytes):
    """A value that is compressed already, as large ones are at once so that they do not pile up."""

    content: object = None  # what it was made from, for the tables


class _Codecs(threading.local):
    """Making one costs more than a small value does, and threads cannot share them."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_CODECS = _Codecs()


def packed(value: bytes, content: object = None) -> Packed:
    """Its checksum guards the value both in Kafka and in the cache."""
    result = Packed(_CODECS.compress(value))
    if content is not None:
        result.content = content
    return result


def pack(changes: Changes) -> Changes:
    return {
        key: value if value is None or isinstance(value, Packed) else packed(value)
        for key, value in changes.items()
    }


def read_entry(connection: sqlite3.Connection, partition: int, key: str) -> bytes | None:
    row = connection.execute(
        "SELECT problem, value FROM entries WHERE partition = ? AND key = ?", (partition, key)
    ).fetchone()
    if row is None:
        return None
    if row[0]:
        raise StateError(row[0])
    return unpacked(row[1])


def unpacked(value: bytes) -> bytes:
    try:
        return _CODECS.decompress(value)
    except zstandard.ZstdError as error:
        raise DamagedEntryError(f"the saved state is damaged ({error})") from error


class Entries:
    """One writer's connection. Nothing is seen by readers, or survives a crash, until `commit`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Opened by the thread that wires the daemon up, then used by one other thread only.
        self.connection = sqlite3.connect(path, check_same_thread=False)
        try:
            self._prepare()
        except (sqlite3.DatabaseError, StateError):
            self.close()
            raise

    def _prepare(self) -> None:
        (version,) = self.connection.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= VERSION:
            raise StateError(f"{self.path} is in format {version}; this release reads {VERSION}")
        self.connection.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            f"PRAGMA journal_size_limit = {64 << 20}; PRAGMA user_version = {VERSION}; {_SCHEMA}"
        )

    def get(self, partition: int, key: str) -> bytes | None:
        return read_entry(self.connection, partition, key)

    def has(self, partition: int, key: str) -> bool:
        query = "SELECT 1 FROM entries WHERE partition = ? AND key = ?"
        return self.connection.execute(query, (partition, key)).fetchone() is not None

    def keys(self, partition: int) -> list[str]:
        query = "SELECT key FROM entries WHERE partition = ?"
        return [key for (key,) in self.connection.execute(query, (partition,))]

    def problems(self, partition: int) -> dict[str, str]:
        query = "SELECT key, problem FROM entries WHERE partition = ? AND problem IS NOT NULL"
        return dict(self.connection.execute(query, (partition,)))

    def packed_size(self, partition: int, key: str) -> int:
        query = "SELECT length(value) FROM entries WHERE partition = ? AND key = ?"
        row = self.connection.execute(query, (partition, key)).fetchone()
        return int(row[0]) if row else 0

    def put(self, partition: int, changes: Changes) -> None:
        """The values must be packed."""
        self.connection.executemany(
            "DELETE FROM entries WHERE partition = ? AND key = ?",
            [(partition, key) for key, value in changes.items() if value is None],
        )
        self.connection.executemany(
            "REPLACE INTO entries VALUES (?, ?, NULL, ?)",
            [(key, partition, value) for key, value in changes.items() if value is not None],
        )

    def put_problem(self, partition: int, key: str, problem: str) -> None:
        query = "REPLACE INTO entries VALUES (?, ?, ?, x'')"
        self.connection.execute(query, (key, partition, problem))

    def apply(self, partition: int, changes: Changes) -> None:
        """Take in the changes of one commit."""
        self.put(partition, changes)

    def drop(self, partition: int) -> None:
        for table in ("stamps", "entries"):
            self.connection.execute(f"DELETE FROM {table} WHERE partition = ?", (partition,))

    def partitions(self) -> set[int]:
        query = "SELECT DISTINCT partition FROM entries"
        return {partition for (partition,) in self.connection.execute(query)}

    def stamp(self, partition: int) -> str | None:
        query = "SELECT stamp FROM stamps WHERE partition = ?"
        row = self.connection.execute(query, (partition,)).fetchone()
        return str(row[0]) if row else None

    def set_stamp(self, partition: int, stamp: str) -> None:
        self.connection.execute("REPLACE INTO stamps VALUES (?, ?)", (partition, stamp))

    def commit(self) -> None:
        self.connection.commit()

    def close(self) -> None:
        self.connection.close()
