"""The leaves of open incidents: which cells each holds, and how far those lie from the normal."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Flags, Floats, Ids, Ints, Singles, kernel
from flowshift.core.model.fit import LARGEST, dispersion, root_noise
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.gauges import Outlook
from flowshift.core.model.leaves import Leaf
from flowshift.core.model.roster import FLOW, PARTNERS, TOTAL, TOTAL_GAUGE
from flowshift.core.model.scale import distance

Marks = NDArray[np.uint64]
MARKS = 64
# How much of a leaf's depth the normal may be off by, and the leaf itself may waver by.
LOOSE, UNSTEADY = 0.15, 0.33


@dataclass
class OpenLeaf:
    """As a `Leaf`, but its nodes are marked in the pair table, which may renumber them."""

    mark: int  # its bit in the nodes' marks
    is_wide: list[bool]  # by axis: whether it holds every node
    measure: int
    sign: int
    bits: float
    knee: float
    variance: float
    normal: float
    depth: float = 0.0  # how far it has lain from the forecast, on the stretched scale


class Reading(NamedTuple):
    observed: float  # in the leaf's own measure
    expected: float
    moved: float  # flow
    distance: float  # from the forecast, the way that the leaf went, on the stretched scale
    variance: float


class OpenLeaves:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._table = forecast, forecast.table
        self._sides = self._table.sources.columns, self._table.targets.columns
        for side in self._sides:
            side.add("marks", np.uint64)

    def of(self, leaf: Leaf, mark: int) -> OpenLeaf:
        for side, nodes in zip(self._sides, leaf.nodes, strict=True):
            side["marks"] &= ~np.uint64(1 << mark)
            if nodes is not None:
                side["marks"][nodes] |= np.uint64(1 << mark)
        # The total's normal keeps its rhythm.
        rhythm = float(self._forecast.due.factors.mean[TOTAL_GAUGE]) if leaf.measure == TOTAL else 1
        terms = leaf.measure, leaf.sign, leaf.bits, leaf.knee, leaf.variance, leaf.normal / rhythm
        return OpenLeaf(mark, [nodes is None for nodes in leaf.nodes], *terms)

    def as_found(self, leaf: OpenLeaf) -> Leaf:
        nodes = [
            None if wide else self.named([leaf], axis) for axis, wide in enumerate(leaf.is_wide)
        ]
        terms = leaf.measure, leaf.sign, leaf.bits, leaf.knee, leaf.variance, leaf.normal
        return Leaf(nodes, *terms)

    def named(self, leaves: Iterable[OpenLeaf], axis: int) -> Flags:
        """The nodes that these leaves single out."""
        named: Flags = self._sides[axis]["marks"] & _bits(leaves) != 0
        return named

    def gauges(self, leaves: Sequence[OpenLeaf]) -> Ints:
        by_side = enumerate(self._forecast.roster.gauges)
        return np.concatenate([gauges[self.named(leaves, axis)] for axis, gauges in by_side])

    def cells(self, leaves: Iterable[OpenLeaf]) -> Flags:
        if not (leaves := [leaf for leaf in leaves if leaf.measure != TOTAL]):
            return self._forecast.nothing
        return _cells(*self._table.grid[:2], *self._marks(leaves))

    def read(self, leaf: OpenLeaf, shares: Singles, seen: Outlook) -> Reading:
        """Against these shares."""
        table, noise, general = (
            self._table,
            self._forecast.noise,
            float(seen.general[TOTAL_GAUGE]),
        )
        if leaf.measure == TOTAL:
            observed, due = (
                general,
                leaf.normal * float(self._forecast.due.factors.mean[TOTAL_GAUGE]),
            )
            moved = abs(observed - due)
        else:
            cells, given = self.cells([leaf]), (general, noise.quantum, noise.terms)
            observed, due, partners, misfit, gaps = _sums(cells, table.counts(), shares, *given)
            moved = leaf.sign * (observed - due)
            if leaf.measure == PARTNERS:
                observed, due = partners, leaf.normal
                moved = (observed - due) * general / max(table.usual_active, 1)
            elif leaf.measure != FLOW:
                observed, due, moved = misfit, leaf.normal, gaps
        far = leaf.sign * distance(due, observed, leaf.knee)
        counting = noise.quantum / (due + leaf.knee) if leaf.measure in (FLOW, TOTAL) else 0
        return Reading(observed, due, max(moved, 0), far, max(leaf.variance, counting))

    def _marks(self, leaves: Sequence[OpenLeaf]) -> tuple[Marks, Marks]:
        """For each row and each column, which of these leaves it is in."""
        rows, columns = (
            side["marks"] & _bits(leaves) | _bits(each for each in leaves if each.is_wide[axis])
            for axis, side in enumerate(self._sides)
        )
        return rows, columns


def return_nats(reading: Reading, depth: float) -> float:
    """The log odds of being back against staying at `depth`."""
    depth = max(depth, 2 * math.sqrt(reading.variance))
    far = min(max(reading.distance, 0.0), depth)
    back, staying = (reading.variance + (share * depth) ** 2 for share in (LOOSE, UNSTEADY))
    return ((far - depth) ** 2 / staying - far**2 / back + math.log(staying / back)) / 2


def _bits(leaves: Iterable[OpenLeaf]) -> np.uint64:
    return np.uint64(sum(1 << leaf.mark for leaf in leaves))


@kernel
def _cells(rows: Ids, columns: Ids, by_row: Marks, by_column: Marks) -> Flags:
    cells = np.empty(len(rows), np.bool_)
    for pair in range(len(rows)):
        cells[pair] = by_row[rows[pair]] & by_column[columns[pair]] != 0
    return cells


@kernel
def _sums(
    cells: Flags,
    counts: Floats,
    shares: Singles,
    general: float,
    quantum: float,
    terms: Singles,
) -> tuple[float, float, float, float, float]:
    """The cells' flow, expected flow, number of active ones, misfit and gaps."""
    seen = due = active = squares = noise = gaps = 0.0
    for pair in range(len(cells)):
        if cells[pair]:
            count, mean = counts[pair], shares[pair] * general
            seen, due, active = seen + count, due + mean, active + (count > 0)
            gaps += abs(count - mean)
            count, small = min(count / quantum, LARGEST), np.float32(min(mean / quantum, LARGEST))
            squares += (math.sqrt(count) - math.sqrt(small)) ** 2
            noise += float(root_noise(small, dispersion(small, terms)))
    return seen, due, active, (squares + 1) / (noise + 1), gaps
