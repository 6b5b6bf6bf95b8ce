"""Shares increases out among periods. The sums have a row for each period, a column for a pair."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.streamer.prometheus.increases import Increases
from flowshift.streamer.prometheus.samples import MINUTE
from flowshift.streamer.prometheus.series import Table

Sums: TypeAlias = "csr_array[np.float64]"

_LONG, _LONG_PERIODS = 30 * MINUTE, 8
_WITNESSES = 3


def is_long(increases: Increases, period_length: int) -> Flags:
    return increases.ends - increases.starts > max(_LONG, _LONG_PERIODS * period_length)


def spread(increases: Increases, edges: Longs, pair_count: int) -> Sums:
    """Each in proportion to time."""
    pairs, starts, ends, amounts = increases
    last_period = len(edges) - 2
    firsts = np.maximum(np.searchsorted(edges, starts, side="right") - 1, 0)
    is_inside = (starts >= edges[0]) & (ends <= edges[np.minimum(firsts, last_period) + 1])

    cut = np.flatnonzero(~is_inside)
    lasts = np.minimum(np.searchsorted(edges, ends[cut]) - 1, last_period)
    pieces = np.maximum(lasts - firsts[cut] + 1, 0)
    owners = cut.repeat(pieces)
    periods = firsts[owners] + np.arange(len(owners)) - (pieces.cumsum() - pieces).repeat(pieces)
    start, span, amount = starts[owners], ends[owners] - starts[owners], amounts[owners]

    def reached(moments: Longs) -> Floats:
        return _part(amount, np.clip((moments - start) / span, 0, 1))

    # Neighbours mostly share a pair and a period. Adding them up first spares a large sort.
    cells = (firsts * pair_count + pairs)[is_inside]
    runs = np.flatnonzero(np.diff(cells, prepend=-1))
    counts = (
        np.add.reduceat(amounts[is_inside], runs),
        reached(edges[periods + 1]) - reached(edges[periods]),
    )
    cells = np.concatenate([cells[runs], periods * pair_count + pairs[owners]])
    shape = last_period + 1, pair_count
    return csr_array((np.concatenate(counts), np.divmod(cells, max(pair_count, 1))), shape)


def spread_by_rhythm(increases: Increases, others: Sums, edges: Longs, table: Table) -> Sums:
    """For gaps so long that the day's rhythm shows: each follows its stream's `others`."""
    streams = np.zeros(others.shape[1], np.int64)
    streams[table["pair"]] = table["stream"]
    gaps = np.column_stack([streams[increases.pairs], increases.starts, increases.ends])
    pieces = []
    for stream, start, end in np.unique(gaps, axis=0).tolist():
        first, stop = np.searchsorted(edges, [start + 1, end])
        cuts = np.concatenate([[start], edges[first:stop], [end]])
        weights = np.diff(cuts) * _rhythm(others[first : stop - 2][:, streams == stream].toarray())
        gap = increases.take((gaps == (stream, start, end)).all(axis=1))
        shares = np.concatenate([[0], weights.cumsum()])[:, None]
        amounts = np.diff(_part(gap.amounts, shares / shares[-1]), axis=0).ravel()
        times = (each.repeat(len(gap.pairs)) for each in (cuts[:-1], cuts[1:]))
        pieces.append((np.tile(gap.pairs, len(weights)), *times, amounts))
    return spread(
        Increases(*map(np.concatenate, zip(*pieces, strict=True))), edges, others.shape[1]
    )


def _rhythm(counts: Floats) -> Floats:
    """Given a gap's periods but for the first and the last two, which may not be whole."""
    steady = counts[:, 2 * np.count_nonzero(counts, axis=0) > len(counts)]
    if steady.shape[1] < _WITNESSES:
        return np.ones(len(counts) + 3)
    level = np.median(steady / steady.mean(axis=0), axis=1)
    # A running median passes over a blackout, or a job.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(level, (4, 5), "edge"), 7)
    smooth: Floats = np.median(windows, axis=1)
    return np.where(smooth > 0, smooth, 1)


def _part(amounts: Floats, shares: Floats) -> Floats:
    """Whole amounts have whole parts, which add up exactly."""
    return np.where(amounts == np.rint(amounts), np.rint(amounts * shares), amounts * shares)
