"""A stream's new scores, and the entries that they become.

    scores/BLOCK   64 to an entry, as one each would swamp Kafka's compaction with keys
    score/SLOT     one of the newest, so that a live period need not write its whole block again

A single score counts only if its number lies past the saved blocks, and within the stream.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.pipeline.formats import encode
from flowshift.streamer.store.entries import Packed, packed
from flowshift.streamer.store.keys import ROWS_PER_BLOCK, Kind
from flowshift.streamer.store.tables import Store

_SLOTS = 32
_MOST_SINGLES = 8  # in one commit; beyond that the block is smaller

Row = tuple[Any, ...]  # number, instant, period, score, total, segment


class NewScores:
    def __init__(self, store: Store, stream: str, saved: int) -> None:
        """The store has the stream's scores up to the number `saved`."""
        self.rows: list[Row] = []
        self._store, self._stream = store, stream
        self._saved = self._standing = saved

    def since(self, number: int) -> list[Row]:
        saved = self._store.scores(self._stream, number) if number < self._standing else []
        standing = [row for row in saved if row[0] < self._standing]
        return standing + [row for row in self.rows if row[0] >= number]

    def keep_first(self, count: int) -> None:
        self._standing = min(self._standing, count)
        self.rows = [row for row in self.rows if row[0] < count]

    def entries(self) -> Iterator[tuple[Kind, int, Packed | None]]:
        first, rows = self._standing, self.rows
        is_within_slots = first // _SLOTS == (first + len(rows)) // _SLOTS
        if first == self._saved and is_within_slots and len(rows) <= _MOST_SINGLES:
            for row in rows:
                yield "score", row[0] % _SLOTS, packed(encode((row[0], *row[2:])), row)
            return
        block = first // ROWS_PER_BLOCK
        blocks = groupby(self.since(block * ROWS_PER_BLOCK), lambda row: row[0] // ROWS_PER_BLOCK)
        contents = {number: list(each) for number, each in blocks}
        for number, content in contents.items():
            yield "scores", number, packed(to_json(content), content)
        for number in range(block, -(-self._saved // ROWS_PER_BLOCK)):
            if number not in contents:
                yield "scores", number, None
