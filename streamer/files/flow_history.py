"""Flows in any order go in, whole periods in order come out.

Rows gather in memory, and are cut into a piece for each stream and period. SQLite sorts the pieces,
and keeps all but the last rows on disk, so memory follows the largest period and not the input.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Self, cast

import numpy as np

from flowshift.core.data.arrays import Ints, Longs
from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, instant
from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.records.names import check_size, join_flows, join_numbered, take_pairs
from flowshift.streamer.records.sums import sum_pairs

HELD_ROWS = 2_000_000  # a name weighs as much as a row, and a period as several

StreamPeriod = tuple[str, Period, Flows]
_Piece = tuple[Period, Flows, Longs]  # the last picks its rows from the flows


@dataclass(frozen=True)
class Chunk:
    """Flows of any streams and periods: pair k is in `streams[stream_codes[k]]`, and so on."""

    streams: Sequence[str]
    stream_codes: Ints
    periods: Sequence[Period]
    period_codes: Ints
    flows: Flows


class FlowHistory:
    """Call `add` for every chunk, then `finish`, then iterate as often as needed."""

    def __init__(self, wanted: Callable[[Period], bool], pool_pairs: bool) -> None:
        self.notes: list[str] = []
        self.has_periods = True
        self.rows = 0
        self._wanted, self._pool_pairs = wanted, pool_pairs
        self._is_timed: dict[str, bool] = {}  # whether a stream has a period that is no date
        self._chunks: list[Chunk] = []
        self._weight = 0
        self._held: list[_Piece] = []
        self._index = sqlite3.connect("", check_same_thread=False)  # a file that goes with it
        self._index.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE pieces (stream, instant, piece)"
        )

    @property
    def streams(self) -> list[str]:
        return sorted(self._is_timed)

    def add(self, chunk: Chunk) -> None:
        flows = chunk.flows
        self.rows += len(flows.counts)
        self._chunks.append(chunk)
        self._weight += len(flows.counts) + len(flows.sources) + len(flows.targets)
        self._weight += 8 * len(chunk.periods)
        if self._weight > HELD_ROWS:
            self._file(_packed)

    def finish(self) -> None:
        if self._chunks:
            self._file(self._hold)
        self._index.executescript(
            "CREATE INDEX by_stream ON pieces (stream, instant);"
            "CREATE INDEX by_time ON pieces (instant, stream)"
        )

    def __len__(self) -> int:
        query = "SELECT count(*) FROM (SELECT DISTINCT stream, instant FROM pieces)"
        return int(self._index.execute(query).fetchone()[0])

    def __iter__(self) -> Iterator[StreamPeriod]:
        """In time order, with the streams interleaved."""
        return self._periods("instant, stream")

    def by_stream(self) -> Iterator[StreamPeriod]:
        return self._periods("stream, instant")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._index.close()

    def _file(self, keep: Callable[[_Piece], bytes | int]) -> None:
        def rows() -> Iterator[tuple[str, int, bytes | int]]:
            for stream, moment, piece in _cut(self._chunks):
                if self._wanted(piece[0]):
                    self._is_timed[stream] = self._is_timed.get(stream) or _has_time(piece[0])
                    yield stream, moment, keep(piece)

        self._index.executemany("INSERT INTO pieces VALUES (?, ?, ?)", rows())
        self._chunks, self._weight = [], 0
        if len(self._is_timed) > MAX_STREAMS:
            raise UserError(f"the input has more streams than the limit of {MAX_STREAMS:,}")

    def _hold(self, piece: _Piece) -> int:
        self._held.append(piece)
        return len(self._held) - 1

    def _load(self, kept: bytes | int) -> tuple[Period, Flows]:
        if isinstance(kept, int):
            period, flows, rows = self._held[kept]
            return period, take_pairs(flows, rows)
        return cast("tuple[Period, Flows]", pickle.loads(kept))

    def _periods(self, order: str) -> Iterator[StreamPeriod]:
        rows = self._index.execute(f"SELECT * FROM pieces ORDER BY {order}, rowid")
        for (stream, _), group in groupby(rows, itemgetter(0, 1)):
            pieces = (self._load(row[2]) for row in group)
            period, first = next(pieces)
            if isinstance(period, datetime) and not self._is_timed[stream]:
                period = period.date()
            elif type(period) is date and self._is_timed[stream]:  # Excel leaves midnight unsaid
                period = datetime.combine(period, time())
            try:
                yield stream, period, self._sum(chain([first], (flows for _, flows in pieces)))
            except FlowError as error:
                raise UserError(f"stream {stream!r}, period {period}: {error}") from None

    def _sum(self, pieces: Iterable[Flows]) -> Flows:
        """Pieces are pooled whenever they outgrow the sum so far."""
        held: list[Flows] = []
        room = HELD_ROWS
        for piece in pieces:
            held.append(piece)
            if (room := room - len(piece.counts)) < 0:
                held = [_checked(_pooled(held))]
                room = len(held[0].counts) + HELD_ROWS
        return _checked(_pooled(held) if self._pool_pairs or held[1:] else held[0])


def _cut(chunks: list[Chunk]) -> Iterator[tuple[str, int, _Piece]]:
    """The stream, the instant and the rows of each period, less those that are zero."""
    streams, stream_codes = join_numbered([(c.streams, c.stream_codes) for c in chunks])
    # Equal periods may be spelled with different offsets, and each stream keeps its own.
    spellings, period_codes = join_numbered(
        [([(p, getattr(p, "tzinfo", None)) for p in c.periods], c.period_codes) for c in chunks]
    )
    moments = [instant(period) for period, _ in spellings]
    keys = np.unique(moments, return_inverse=True)[1].take(period_codes)
    if len(streams) > 1:
        keys += stream_codes * np.int64(len(moments))
    keys = keys.astype(np.min_scalar_type(keys.max()))  # numpy sorts narrow integers by radix
    order = np.arange(len(keys)) if (keys[1:] >= keys[:-1]).all() else keys.argsort(kind="stable")
    flows, keys = join_flows([chunk.flows for chunk in chunks]), keys.take(order)
    starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
    firsts = stream_codes[order[starts]].tolist(), period_codes[order[starts]].tolist()
    is_kept = (flows.counts > 0).take(order)
    edges = [0, *np.add.reduceat(is_kept, starts, dtype=np.int32).cumsum().tolist()]
    order = order if is_kept.all() else order[is_kept]
    for stream, code, (start, end) in zip(*firsts, pairwise(edges), strict=True):
        yield streams[stream], moments[code], (spellings[code][0], flows, order[start:end])


def _packed(piece: _Piece) -> bytes:
    return pickle.dumps((piece[0], _pooled([take_pairs(*piece[1:])])), protocol=5)


def _pooled(pieces: list[Flows]) -> Flows:
    """Their sum, with each pair once."""
    flows = join_flows(pieces) if pieces[1:] else pieces[0]
    return Flows(flows.sources, flows.targets, *sum_pairs(flows.rows, flows.columns, flows.counts))


def _checked(flows: Flows) -> Flows:
    check_size(len(flows.sources), len(flows.targets), len(flows.counts))
    return flows


def _has_time(period: Period) -> bool:
    return isinstance(period, datetime) and (period.tzinfo is not None or period.time() != time())
