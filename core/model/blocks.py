"""The evidence for a block or a pair that has moved, beyond what its nodes do by themselves."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Floats, Ids, Singles, f32, vector_kernel
from flowshift.core.data.grid import Grid, copy_into, plus, run_starts
from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import PairTable
from flowshift.core.model.fit import BySide, Fit
from flowshift.core.tree.splits import best_cross

FADE = 0.75  # of a period's evidence, for each period of age
STRAYED = 1.6  # the most that built-up evidence is divided by, for a forecast that is off all round
NEGLIGIBLE = 0.02  # weighted counts, over the periods that have built up
CUT_OFF = 0.2  # of its forecast, under which a pair has as good as stopped
TAIL_DEGREES = 12  # of the Student's t that a single pair is judged by

Counts = tuple[Singles, Singles, Singles, Singles]  # observed and expected: now, and built up


class Crosses(NamedTuple):
    nats: Floats  # by kind, net of naming the nodes
    sides: tuple[BySide, BySide]  # of the sudden and the built cross
    pairs: tuple[int, int]  # that strayed most, and that fell most
    built: Singles  # the excess and the expected counts, with this period
    direction: Singles
    lean: float  # how far the period agreed with those before it: a sign of drift


class Built(NamedTuple):
    """What one period needs of `Blocks`."""

    excess: Singles
    expected: Singles
    direction: Singles


class Blocks(Saved):
    saved = ("periods",)

    def __init__(self, table: PairTable) -> None:
        self._table = table
        table.pairs.add("built_excess", np.float32)
        table.pairs.add("built_expected", np.float32)
        table.sources.columns.add("direction", np.float32)  # where the search starts
        self.periods = 0  # that have built up

    @property
    def built(self) -> Built:
        pairs, direction = self._table.pairs, self._table.sources.columns["direction"]
        return Built(pairs["built_excess"], pairs["built_expected"], direction)

    def forget(self) -> None:
        self.periods = 0
        self._table.pairs["built_excess"][:] = self._table.pairs["built_expected"][:] = 0


@vector_kernel
def search(so_far: Built, periods: int, grid: Grid, fit: Fit, width: int, square: float) -> Crosses:
    excess, due, direction = so_far
    observed, expected, trust, strays = fit.observed, fit.expected, fit.trust, fit.strays
    built = np.empty((2, len(observed)), np.float32)
    fade = f32(FADE)
    # Stretched, the faded sums have a variance equal to their mean, as counts do.
    stretch = (1 + fade) / (1 + fade ** (min(periods, 200) + 1))
    agreement = now = before = total = squares = 0.0
    strayed = due_to_stray = 100.0
    for pair in range(len(observed)):
        latest, weight = observed[pair] - expected[pair], f32(1) / (expected[pair] + f32(1))
        earlier = trust[pair] * excess[pair]
        agreement = plus(agreement, weight * latest * earlier)
        now = plus(now, weight * latest * latest)
        before = plus(before, weight * earlier * earlier)
        total = plus(total, expected[pair])
        squares = plus(squares, expected[pair] * expected[pair])
        # Fading would end in subnormal numbers, which are very slow.
        gap, mean = fade * earlier + latest, fade * trust[pair] * due[pair] + expected[pair]
        built[0, pair] = gap if abs(gap) > f32(1e-12) else f32(0)
        built[1, pair] = mean if mean > f32(1e-12) else f32(0)
        weight = f32(stretch) / (f32(stretch) * mean + f32(1))
        strayed = plus(strayed, weight * f32(stretch) * gap * gap)
        due_to_stray = plus(due_to_stray, weight * mean)
    # Where pairs have strayed further all round than they should, the forecast is at fault.
    stretch /= min(max(strayed / due_to_stray, 1.0), STRAYED)
    all_observed, all_expected = np.empty_like(observed), np.empty_like(observed)
    for pair in range(len(observed)):
        all_expected[pair] = f32(stretch) * built[1, pair]
        all_observed[pair] = max(all_expected[pair] + f32(stretch) * built[0, pair], f32(0))

    curve = min(square * squares / (total + 1e-9), 0.95)
    counts = observed, expected, all_observed, all_expected
    few, (seen, due, all_seen, all_due), rows, columns = _live(grid, counts, len(direction), width)
    start = _taken(direction, rows)
    once, twice = int(np.int64(1)), int(np.int64(2))  # numba would compile for each literal
    slow = best_cross(few, all_seen, all_due, 0.0, curve, start, len(columns), once)
    sudden = best_cross(few, seen, due, 0.0, curve, start * f32(0.5), len(columns), twice)
    height = len(direction)
    sides = (
        (_placed(sudden[2], rows, height), _placed(sudden[3], columns, width)),
        (_placed(slow[2], rows, height), _placed(slow[3], columns, width)),
    )
    pair, fallen = _farthest(strays)
    tail = (TAIL_DEGREES + 1) / 2 * math.log1p(float(strays[pair]) ** 2 / TAIL_DEGREES)
    # Pairs that burst are common, and pairs that stop are not, so each has a record of its own.
    mean, seen_there = float(expected[fallen]), float(fit.weight[fallen] * fit.counts[fallen])
    cut = (math.sqrt(mean) - math.sqrt(seen_there)) ** 2 * (seen_there < CUT_OFF * mean)
    naming = math.log(len(strays))
    # What one whole node would explain is left to its gauge, which knows that node's noise.
    nats = np.array([sudden[0] - sudden[1], slow[0] - slow[1], tail - naming, cut - naming])
    lean = agreement / math.sqrt((now + 100.0) * (before + 100.0))
    return Crosses(nats, sides, (pair, fallen), built, _placed(start, rows, height), lean)


@vector_kernel
def learn(so_far: Built, crosses: Crosses) -> None:
    for kept, found in (
        (so_far.excess, crosses.built[0]),
        (so_far.expected, crosses.built[1]),
        (so_far.direction, crosses.direction),
    ):
        copy_into(kept, found)


@vector_kernel
def _live(grid: Grid, counts: Counts, height: int, width: int) -> tuple[Grid, Counts, Ids, Ids]:
    """Without the pairs that are only remembered, if most are. Then the rows and columns kept."""
    live, count = np.empty(len(counts[0]), np.uint32), 0
    for pair in range(len(live)):
        count += counts[2][pair] + counts[3][pair] > NEGLIGIBLE
    if not 0 < 2 * count < len(live):
        return grid, counts, np.arange(height).astype(np.uint32), np.arange(width).astype(np.uint32)
    count = 0
    for pair in range(len(live)):
        live[count] = pair
        count += counts[2][pair] + counts[3][pair] > NEGLIGIBLE
    live = live[:count]
    rows, row_nodes = _renumbered(_taken(grid[0], live), height)
    columns, column_nodes = _renumbered(_taken(grid[1], live), width)
    seen, due, all_seen, all_due = counts
    few = _taken(seen, live), _taken(due, live), _taken(all_seen, live), _taken(all_due, live)
    return (rows, columns, run_starts(rows)), few, row_nodes, column_nodes


@vector_kernel
def _taken(values: NDArray[Any], places: Ids) -> NDArray[Any]:
    taken = np.empty(len(places), values.dtype)
    for number in range(len(places)):
        taken[number] = values[places[number]]
    return taken


@vector_kernel
def _placed(values: Singles, places: Ids, size: int) -> Singles:
    placed = np.zeros(size, np.float32)
    for number in range(len(places)):
        placed[places[number]] = values[number]
    return placed


@vector_kernel
def _renumbered(ends: Ids, size: int) -> tuple[Ids, Ids]:
    """The ends numbered from 0 without gaps, and what each number was."""
    numbers, nodes, count = np.zeros(size, np.uint32), np.empty(len(ends), np.uint32), 0
    for pair in range(len(ends)):
        if not numbers[ends[pair]]:
            nodes[count] = ends[pair]
            count += 1
            numbers[ends[pair]] = count
        ends[pair] = numbers[ends[pair]] - 1
    return ends, nodes[:count]


@vector_kernel
def _farthest(strays: Singles) -> tuple[int, int]:
    """The pair that is farthest either way, and the one that is lowest if any is under zero."""
    # Floats of one sign sort as their bits do, and a maximum of integers vectorises.
    as_bits, largest, lowest = strays.view(np.uint32), np.uint32(0), np.uint32(0)
    for pair in range(len(as_bits)):
        largest = max(largest, np.uint32(as_bits[pair] & 0x7FFFFFFF))
        lowest = max(lowest, as_bits[pair])
    found = fallen = np.uint32(0)
    for pair in range(len(as_bits)):
        found = max(found, np.uint32(pair * (as_bits[pair] & 0x7FFFFFFF == largest)))
        fallen = max(fallen, np.uint32(pair * (as_bits[pair] == lowest)))
    return int(found), int(fallen)
