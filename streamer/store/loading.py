"""Saved detectors and segments, for a reader with its own connection."""

import sqlite3

from flowshift.core.detector import Detector
from flowshift.core.segments import Segment
from flowshift.streamer.store.entries import read_entry
from flowshift.streamer.store.keys import key_of


def load_detector(connection: sqlite3.Connection, stream: str) -> Detector | None:
    data = _read(connection, stream, key_of("detector", stream))
    return None if data is None else Detector.from_bytes(data)


def load_segment(connection: sqlite3.Connection, stream: str, number: int) -> Segment | None:
    """A closed segment. The open one is the detector's."""
    data = _read(connection, stream, key_of("graph", stream, number))
    return None if data is None else Segment.from_bytes(data)


def _read(connection: sqlite3.Connection, stream: str, key: str) -> bytes | None:
    row = connection.execute("SELECT partition FROM streams WHERE name = ?", (stream,)).fetchone()
    return read_entry(connection, row[0], key) if row else None
