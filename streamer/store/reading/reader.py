"""All of an instance's streams, as of one commit."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from flowshift.streamer.store.reading.events import StreamEvents
from flowshift.streamer.store.reading.streams import ROWS, StreamReader, StreamRow
from flowshift.streamer.store.tables import connect_read_only


class Listed(NamedTuple):
    """The little that it takes to put a stream in order among the others."""

    name: str
    is_stopped: bool
    is_warm: bool
    # None unless an alert is open. While it stays the same, so do the stream's events.
    alerts_version: str | None


class StoreReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def stream(self, name: str) -> StreamReader:
        """Raises NotFoundError."""
        return StreamReader(self._connection, name)

    def listed(self) -> list[Listed]:
        query = """SELECT name, error IS NOT NULL, warm_up >= 1,
            nullif(open_alerts, '[]') || quote(updated_at) FROM streams"""
        return [Listed(*row) for row in self._connection.execute(query)]

    def needing_attention_first(self, most: int, alerted_since: float) -> list[StreamRow]:
        """The stopped, then those with an open or a recent alert, then the rest; each by name."""
        order = "error IS NULL, open_alerts = '[]' AND coalesce(alerted_at, 0) < ?, name"
        rows = self._connection.execute(f"{ROWS} ORDER BY {order} LIMIT ?", (alerted_since, most))
        return [StreamRow(*row) for row in rows]

    def events(self, stream: str) -> StreamEvents:
        """Without asking whether there is such a stream."""
        return StreamEvents(self._connection, stream)

    def closed_segment_count(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM segments").fetchone()[0])


@contextmanager
def read_store(path: Path) -> Iterator[StoreReader]:
    """On a read-only connection of its own, which holds up no writer."""
    with closing(connect_read_only(path)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN")
        yield StoreReader(connection)
