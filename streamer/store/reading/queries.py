"""What the readers of one stream share."""

import sqlite3
from typing import Any

Stretch = tuple[int, int]  # instants, both included
ALWAYS: Stretch = (-(2**63), 2**63 - 1)
EVERYTHING = slice(0, None)

IN_STRETCH = "stream = :stream AND instant BETWEEN :low AND :high"


class NotFoundError(Exception):
    pass


class StreamQueries:
    """Every query has `:stream`, and a stretch's `:low` and `:high`."""

    def __init__(self, connection: sqlite3.Connection, stream: str) -> None:
        self._connection, self._stream = connection, stream

    def _rows(self, query: str, stretch: Stretch = ALWAYS, **values: Any) -> list[sqlite3.Row]:
        bound = {"stream": self._stream, "low": stretch[0], "high": stretch[1], **values}
        return self._connection.execute(query, bound).fetchall()

    def _count(self, table: str, stretch: Stretch) -> int:
        return int(self._rows(f"SELECT count(*) FROM {table} WHERE {IN_STRETCH}", stretch)[0][0])

    def _part(self, query: str, part: slice, stretch: Stretch) -> list[sqlite3.Row]:
        limit = -1 if part.stop is None else part.stop - part.start
        return self._rows(f"{query} LIMIT :limit OFFSET :at", stretch, limit=limit, at=part.start)
