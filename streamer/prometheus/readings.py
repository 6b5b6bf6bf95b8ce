"""From one stream's sums to its periods' flows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from flowshift.core.data.arrays import Flags, Floats, Ints, Longs
from flowshift.core.data.flows import MAX_COUNT, Flows
from flowshift.streamer.prometheus.estimates import last_moments, missing_flows
from flowshift.streamer.prometheus.series import EVER, UNSEEN, Table
from flowshift.streamer.records.names import number_names, take_pairs


class PeriodReading(NamedTuple):
    """One period of one stream."""

    start: int
    stream: str
    flows: Flows  # in the order of their names; a period with none holds one pair, at zero
    is_estimate: bool  # in part, until some target's counters are back


class StreamSums:
    def __init__(
        self,
        pairs: list[tuple[str, str, str]],
        sums: "csc_array[np.float64]",
        edges: Longs,
        known: Flags,
        rows: Table,
    ) -> None:
        """Only `known` and `rows` are the stream's own."""
        own = sorted(np.unique(rows["pair"]).tolist(), key=pairs.__getitem__)
        self._own = np.array(own)
        (self._name, *_), sources, targets = zip(*map(pairs.__getitem__, own), strict=True)
        self._sources, self._targets = _numbered(sources), _numbered(targets)
        self._counts = sums[:, own].tocsr()
        self._edges = edges
        self._known = known
        self._rows = self._by_column(rows)
        self._unseen: Table = np.zeros(0, UNSEEN)

    def _by_column(self, table: Table) -> Table:
        order, table = np.argsort(self._own), table.copy()
        table["pair"] = order[np.searchsorted(self._own, table["pair"], sorter=order)]
        return table

    def estimate(self, restarts: Table, silences: Table, step: float) -> None:
        restarts = self._by_column(restarts)
        lost = last_moments(self._rows, restarts, self._counts, self._edges, step)
        self._unseen = np.concatenate([lost, self._by_column(silences)])

    def reading(self, period: int) -> PeriodReading:
        start, end = self._edges[period : period + 2].tolist()
        counts, sums = np.zeros(len(self._own)), self._counts
        cells = slice(*sums.indptr[period : period + 2])
        counts[sums.indices[cells]] = sums.data[cells]
        unseen = self._unseen[(self._unseen["start"] < end) & (self._unseen["end"] > start)]
        is_estimate = False
        if len(unseen):
            missing = missing_flows(sums, self._known, self._edges, period, unseen)
            is_estimate = bool(missing[unseen["pair"][unseen["end"] == EVER]].any())
            counts += missing
        used = np.flatnonzero(counts)
        if not len(used):
            is_there = (self._rows["first_time"] <= end) & (self._rows["time"] >= start)
            used = np.array([self._rows["pair"][is_there].min(initial=len(counts) - 1)])
        (sources, rows), (targets, columns) = self._sources, self._targets
        flows = take_pairs(Flows(sources, targets, rows, columns, _tidy(counts)), used)
        return PeriodReading(start, self._name, flows, is_estimate)


def _numbered(names: Sequence[str]) -> tuple[list[str], Ints]:
    """In order, so that a period's record does not depend on which other pairs have been seen."""
    distinct = sorted(set(names))
    return distinct, number_names([*distinct, *names])[1][len(distinct) :]


def _tidy(amounts: Floats) -> Floats:
    """Fractions lose their last bits, which depend on the order of adding up."""
    amounts = np.minimum(amounts, MAX_COUNT)
    cut = np.flatnonzero(amounts != np.rint(amounts))
    scale = 10.0 ** np.clip(9 - np.floor(np.log10(amounts[cut])), 0, 22)
    amounts[cut] = np.rint(amounts[cut] * scale) / scale
    return amounts
