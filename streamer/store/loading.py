"""Saved detectors, segments and incidents, for a reader with its own connection."""

import sqlite3

from flowshift.core.data.periods import Period, parse_period
from flowshift.core.detector import Detector
from flowshift.core.events import Event, Move
from flowshift.core.segments import Segment
from flowshift.streamer.pipeline.journal import Journal
from flowshift.streamer.store.formats import event_in
from flowshift.streamer.store.storages import CommittedStorage, MemoryStorage


def load_detector(connection: sqlite3.Connection, stream: str) -> Detector | None:
    if not (storage := _storage(connection, stream)):
        return None
    if storage.get("head"):
        journal = Journal(storage, stream, None)
        return journal.detector_before(journal.scored)
    data = storage.get("detector")
    return None if data is None else Detector.from_bytes(data)


def load_journal(connection: sqlite3.Connection, stream: str) -> Journal:
    """It is empty if the stream has none."""
    return Journal(_storage(connection, stream) or MemoryStorage(), stream, None)


def load_incident(
    connection: sqlite3.Connection, stream: str, name: str
) -> tuple[Event, list[Move], Period] | None:
    """An event, all that its incident has moved, and the stream's last period."""
    storage = _storage(connection, stream)
    if not (storage and (saved := storage.get("event", name))):
        return None
    event = event_in(saved)
    query = """SELECT id FROM events WHERE stream = :stream AND kind != 'reverted' AND (
        json_extract(alert, '$.escalates') = :first OR detected_instant =
            (SELECT detected_instant FROM events WHERE stream = :stream AND id = :first))"""
    moves = list(event.moves)
    for (other,) in connection.execute(query, {"stream": stream, "first": event.escalates or name}):
        if told := event_in(storage.get("event", other) or saved).moves:
            moves += [*told, *_at_its_worst(connection, stream, other, told[0])]
    query = "SELECT last_period FROM streams WHERE name = ?"
    return event, moves, parse_period(connection.execute(query, (stream,)).fetchone()[0])


def load_segment(connection: sqlite3.Connection, stream: str, number: int) -> Segment | None:
    """A closed segment. The open one is the detector's."""
    storage = _storage(connection, stream)
    data = storage.get("graph", number) if storage else None
    return None if data is None else Segment.from_bytes(data)


def _at_its_worst(connection: sqlite3.Connection, stream: str, name: str, lead: Move) -> list[Move]:
    """An alert's own figures are often those of a part of a period."""
    query = """SELECT observed, expected FROM tracks WHERE stream = :stream AND id = :id
        AND instant >= (SELECT instant FROM events WHERE stream = :stream AND id = :id)
        AND :way * (observed - expected) > 0 ORDER BY :way * (observed - expected) DESC LIMIT 1"""
    values = {"stream": stream, "id": name, "way": 1 if lead.observed > lead.expected else -1}
    return [lead._replace(observed=a, expected=b) for a, b in connection.execute(query, values)]


def _storage(connection: sqlite3.Connection, stream: str) -> CommittedStorage | None:
    row = connection.execute("SELECT partition FROM streams WHERE name = ?", (stream,)).fetchone()
    return CommittedStorage(connection, row[0], stream) if row else None
