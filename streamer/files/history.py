"""Flows in any order go in, whole periods in order come out.

Rows gather in memory. Whenever there are too many, they are cut into periods and the pieces go to
a temporary SQLite file, so memory follows the largest period and not the input.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import chain, groupby, pairwise
from typing import Any, Self

import msgspec
import numpy as np

from flowshift.core.arrays import Ints
from flowshift.core.errors import FlowError
from flowshift.core.flows import Flows
from flowshift.core.periods import Period, format_period, instant, parse_period
from flowshift.streamer.errors import UserError
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.records.names import check_size, join_flows, join_numbered, take_pairs

HELD_ROWS = 2_000_000  # a name weighs as much as a row, and a period as several

StreamPeriod = tuple[str, Period, Flows]


@dataclass(frozen=True)
class Chunk:
    """Flows of any streams and periods: pair k is in `streams[stream_codes[k]]`, and so on."""

    streams: Sequence[str]
    stream_codes: Ints
    periods: Sequence[Period]
    period_codes: Ints
    flows: Flows


class History:
    """Call `add` for every chunk, then `finish`, then iterate as often as needed."""

    def __init__(self, wanted: Callable[[Period], bool], pool_pairs: bool) -> None:
        self.notes: list[str] = []
        self.has_periods = True
        self.rows = 0
        self._wanted = wanted
        self._pool_pairs = pool_pairs
        self._streams: set[str] = set()
        self._timed: set[str] = set()  # streams with a period that is more than a date
        self._chunks: list[Chunk] = []
        self._weight = 0
        self._held: _Sorted | None = None
        self._spilled: sqlite3.Connection | None = None

    @property
    def streams(self) -> list[str]:
        return sorted(self._streams)

    def add(self, chunk: Chunk) -> None:
        flows = chunk.flows
        self.rows += len(flows.counts)
        self._chunks.append(chunk)
        self._weight += len(flows.counts) + len(flows.sources) + len(flows.targets)
        self._weight += 8 * len(chunk.periods)
        if self._weight > HELD_ROWS:
            self._spill()

    def finish(self) -> None:
        if self._spilled:
            self._spill()
        elif self._chunks:
            self._held = self._sort()

    def __len__(self) -> int:
        if self._spilled:
            query = "SELECT count(*) FROM (SELECT DISTINCT stream, instant FROM pieces)"
            return int(self._spilled.execute(query).fetchone()[0])
        return len(self._held.spans) if self._held else 0

    def __iter__(self) -> Iterator[StreamPeriod]:
        """In time order, with the streams interleaved."""
        return self._periods(by_time=True)

    def by_stream(self) -> Iterator[StreamPeriod]:
        return self._periods(by_time=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._spilled:
            self._spilled.close()

    def _sort(self) -> "_Sorted":
        held = _Sorted(self._chunks, self._wanted)
        self._chunks, self._weight = [], 0
        self._streams.update(stream for stream, _, _ in held.spans)
        self._timed.update(stream for stream, period, _ in held.spans if _has_time(period))
        if len(self._streams) > MAX_STREAMS:
            raise UserError(f"the input has more streams than the limit of {MAX_STREAMS:,}")
        return held

    def _spill(self) -> None:
        if not self._spilled:
            self._spilled = sqlite3.connect("", check_same_thread=False)  # a file that goes with it
            self._spilled.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE pieces (stream, instant, period, flows);"
                "CREATE INDEX by_stream ON pieces (stream, instant);"
                "CREATE INDEX by_time ON pieces (instant, stream)"
            )
        if self._chunks:
            pieces = (
                (stream, instant(period), format_period(period), _pack(_pooled(flows)))
                for stream, period, flows in self._sort().periods(by_time=False)
            )
            with self._spilled:
                self._spilled.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?)", pieces)

    def _periods(self, by_time: bool) -> Iterator[StreamPeriod]:
        for stream, period, pieces in self._pieces(by_time):
            if isinstance(period, datetime) and stream not in self._timed:
                period = period.date()
            elif type(period) is date and stream in self._timed:  # Excel leaves midnight unsaid
                period = datetime.combine(period, time())
            try:
                yield stream, period, self._sum(pieces)
            except FlowError as error:
                raise UserError(f"stream {stream!r}, period {period}: {error}") from None

    def _pieces(self, by_time: bool) -> Iterator[tuple[str, Period, Iterable[Flows]]]:
        if self._held:
            for stream, period, flows in self._held.periods(by_time):
                yield stream, period, [flows]
        elif self._spilled:
            order = "instant, stream" if by_time else "stream, instant"
            rows = self._spilled.execute(f"SELECT * FROM pieces ORDER BY {order}, rowid")
            for _, group in groupby(rows, lambda row: row[:2]):
                stream, _, period, first = next(group)
                blobs = chain([first], (row[3] for row in group))  # noqa: B031
                yield stream, parse_period(period), map(_unpack, blobs)

    def _sum(self, pieces: Iterable[Flows]) -> Flows:
        held: list[Flows] = []
        pairs, limit = 0, HELD_ROWS
        for piece in pieces:
            held.append(piece)
            pairs += len(piece.counts)
            if pairs > limit:
                held = [_pooled(join_flows(held))]
                pairs = len(held[0].counts)
                limit = 2 * pairs + HELD_ROWS
                _check(held[0])
        flows = join_flows(held) if len(held) > 1 else held[0]
        if self._pool_pairs or len(held) > 1:
            flows = _pooled(flows)
        _check(flows)
        return flows


class _Sorted:
    """Rows that fit in memory, with the places of each stream's periods among them."""

    def __init__(self, chunks: list[Chunk], wanted: Callable[[Period], bool]) -> None:
        self._flows = join_flows([chunk.flows for chunk in chunks])
        streams, stream_codes = join_numbered([(c.streams, c.stream_codes) for c in chunks])
        # Equal periods may be spelled with different offsets, and each stream keeps its own.
        spellings, period_codes = join_numbered(
            [([(p, str(p)) for p in c.periods], c.period_codes) for c in chunks]
        )
        moments = np.array([instant(period) for period, _ in spellings], np.int64)
        distinct, ranks = np.unique(moments, return_inverse=True)
        keys = stream_codes.astype(np.int64) * len(distinct) + ranks.take(period_codes)
        if (keys[1:] >= keys[:-1]).all():
            order = np.arange(len(keys))
        else:  # numpy sorts narrow integers by radix
            order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
            keys = keys[order]
        edges = [0, *((keys[1:] != keys[:-1]).nonzero()[0] + 1).tolist(), len(keys)]
        groups = (order[start:end] for start, end in pairwise(edges))
        spans = (
            (streams[stream_codes[rows[0]]], spellings[period_codes[rows[0]]][0], rows)
            for rows in groups
        )
        self.spans = [span for span in spans if wanted(span[1])]

    def periods(self, by_time: bool) -> Iterator[StreamPeriod]:
        def order(span: tuple[str, Period, Any]) -> tuple[Any, ...]:
            return (instant(span[1]), span[0]) if by_time else (span[0], instant(span[1]))

        for stream, period, rows in sorted(self.spans, key=order):
            yield stream, period, take_pairs(self._flows, rows[self._flows.counts[rows] > 0])


def _check(flows: Flows) -> None:
    check_size(len(flows.sources), len(flows.targets), len(flows.counts))


def _has_time(period: Period) -> bool:
    return isinstance(period, datetime) and (period.tzinfo is not None or period.time() != time())


def _pooled(flows: Flows) -> Flows:
    """The same flows with each pair once."""
    width = max(len(flows.targets), 1)
    pairs, inverse = np.unique(flows.rows * np.int64(width) + flows.columns, return_inverse=True)
    rows, columns = (numbers.astype(np.int32) for numbers in np.divmod(pairs, width))
    counts = np.bincount(inverse, flows.counts, len(pairs)).astype(np.float64)
    return Flows(flows.sources, flows.targets, rows, columns, counts)


def _pack(flows: Flows) -> bytes:
    arrays = flows.rows.data, flows.columns.data, flows.counts.data
    return msgspec.msgpack.encode((flows.sources, flows.targets, *arrays))


def _unpack(data: bytes) -> Flows:
    sources, targets, rows, columns, counts = msgspec.msgpack.decode(data)
    numbers = np.frombuffer(rows, np.int32).copy(), np.frombuffer(columns, np.int32).copy()
    return Flows(sources, targets, *numbers, np.frombuffer(counts, np.float64).copy())
