"""Rows are sorted, and cut into pages: a few periods of one stream, which share their names."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from flowshift.core.data.arrays import Ints, Longs
from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, instant
from flowshift.streamer.records.names import join_flows, join_numbered, take_pairs
from flowshift.streamer.records.sums import sum_pairs

# A page is stored and loaded whole. It is longer only if one period is.
PAGE_ROWS = 20_000
PAGE_PERIODS = 100
# For each pair, the names that may be listed before the unused ones are dropped.
_NAMES_IN_PAGE, _NAMES_IN_PERIOD = 0.5, 4


@dataclass(frozen=True)
class Chunk:
    """Flows of any streams and periods: pair k is in `streams[stream_codes[k]]`, and so on."""

    streams: Sequence[str]
    stream_codes: Ints
    periods: Sequence[Period]
    period_codes: Ints
    flows: Flows


class FlowPage(NamedTuple):
    periods: list[Period]
    edges: list[int]  # period k has the pairs from `edges[k]` up to `edges[k + 1]`
    flows: Flows

    @property
    def weight(self) -> int:
        return weight_of(self.flows, len(self.periods)) + 100

    def flows_of(self, place: int) -> Flows:
        """They may list names that only other periods use."""
        return _part(self.flows, slice(*self.edges[place : place + 2]), _NAMES_IN_PERIOD)

    def to_bytes(self) -> bytes:
        flows, counts = self.flows, self.flows.counts.astype(np.float32)
        arrays = (
            flows.rows.astype(np.min_scalar_type(len(flows.sources))),
            flows.columns.astype(np.min_scalar_type(len(flows.targets))),
            counts if (counts == flows.counts).all() else flows.counts,
        )
        names = tuple(flows.sources), tuple(flows.targets)
        return pickle.dumps((self.periods, self.edges, names, arrays), protocol=5)

    @classmethod
    def from_bytes(cls, data: bytes) -> "FlowPage":
        periods, edges, (sources, targets), (rows, columns, counts) = pickle.loads(data)
        arrays = rows.astype(np.int32), columns.astype(np.int32), counts.astype(np.float64)
        return cls(periods, edges, Flows(sources, targets, *arrays))


class _Piece(NamedTuple):
    """The rows of one stream and period."""

    stream: str
    instant: int
    period: Period
    rows: Longs


def weight_of(flows: Flows, periods: int) -> int:
    """Memory, in rows. A name weighs as much as a row, and a period as several."""
    return len(flows.counts) + len(flows.sources) + len(flows.targets) + 8 * periods


def paginate(
    chunks: list[Chunk], wanted: Callable[[Period], bool], pool_pairs: bool
) -> Iterator[tuple[str, list[int], FlowPage]]:
    """Each page with its stream and the instants of its periods. Rows that are zero go."""
    flows = join_flows([chunk.flows for chunk in chunks])
    pieces = (piece for piece in _pieces(chunks, flows) if wanted(piece.period))
    for group in _grouped(pieces):
        streams, instants, periods, rows = zip(*group, strict=True)
        edges = [0, *accumulate(map(len, rows))]
        page = FlowPage(list(periods), edges, _part(flows, np.concatenate(rows), _NAMES_IN_PAGE))
        yield streams[0], list(instants), _pooled(page) if pool_pairs else page


def _part(flows: Flows, pairs: slice | Longs, names_per_pair: float) -> Flows:
    """With the lists of names as they are, unless they are long for so few pairs: the detector
    is quickest if the same lists come again."""
    part = Flows(
        flows.sources, flows.targets, flows.rows[pairs], flows.columns[pairs], flows.counts[pairs]
    )
    is_long = len(part.sources) + len(part.targets) > names_per_pair * len(part.counts) + 100
    return take_pairs(part, slice(None)) if is_long else part


def _pieces(chunks: list[Chunk], flows: Flows) -> Iterator[_Piece]:
    """By stream, and then by time."""
    streams, stream_codes = join_numbered([(c.streams, c.stream_codes) for c in chunks])
    # Equal periods may be spelled with different offsets, and each stream keeps its own.
    spellings, period_codes = join_numbered(
        [([(p, getattr(p, "tzinfo", None)) for p in c.periods], c.period_codes) for c in chunks]
    )
    moments = [instant(period) for period, _ in spellings]
    # numpy sorts narrow integers by radix
    narrow: Any = np.min_scalar_type(len(streams) * len(moments))
    keys = np.unique(moments, return_inverse=True)[1].astype(narrow).take(period_codes)
    if len(streams) > 1:
        keys += stream_codes.astype(narrow) * len(moments)
    if (keys[1:] >= keys[:-1]).all():
        order, is_kept = np.arange(len(keys)), flows.counts > 0
    else:
        order = keys.argsort(kind="stable")
        keys, is_kept = keys.take(order), (flows.counts > 0).take(order)
    starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
    firsts = stream_codes[order[starts]].tolist(), period_codes[order[starts]].tolist()
    edges = [0, *np.add.reduceat(is_kept, starts, dtype=np.int32).cumsum().tolist()]
    order = order if is_kept.all() else order[is_kept]
    for stream, code, (start, end) in zip(*firsts, pairwise(edges), strict=True):
        yield _Piece(streams[stream], moments[code], spellings[code][0], order[start:end])


def _grouped(pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
    group: list[_Piece] = []
    rows = 0
    for piece in pieces:
        rows += len(piece.rows)
        is_full = rows > PAGE_ROWS or len(group) == PAGE_PERIODS
        if group and (is_full or piece.stream != group[0].stream):
            yield group
            group, rows = [], len(piece.rows)
        group.append(piece)
    if group:
        yield group


def _pooled(page: FlowPage) -> FlowPage:
    """With each pair once in each period. A source counts as another in each, so one sum serves."""
    periods, edges, flows = page
    firsts = np.arange(len(edges)) * len(flows.sources)
    senders = firsts[:-1].repeat(np.diff(edges)) + flows.rows
    rows, columns, counts = sum_pairs(senders, flows.columns, flows.counts)
    flows = Flows(flows.sources, flows.targets, rows % max(len(flows.sources), 1), columns, counts)
    return FlowPage(periods, rows.searchsorted(firsts).tolist(), flows)
