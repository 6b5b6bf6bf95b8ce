"""Which nodes have gauges of their own, and what each gauge reads."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Flags, Floats, Ints, Longs, Singles, kernel, vector_kernel
from flowshift.core.data.grid import Grid, products
from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import PairTable

Sorts = NDArray[np.int8]
Part = TypeVar("Part", bound=tuple[Floats, ...])

# What a gauge reads. A node's sort is its measure plus its axis.
FLOW, PARTNERS = 0, 2
TOTAL, MISFIT, PAIRS = 4, 5, 6
VACANT = 7
# The first gauges are the whole stream's. Each seat has the next two: its flow, then its partners.
TOTAL_GAUGE, PAIRS_GAUGE, MISFIT_GAUGE, FIRST_NODE_GAUGE = 0, 1, 2, 3

FEWEST_SEATS, MOST_SEATS = 256, 2048
MERIT_MEMORY = 20_000  # periods
_NO_GAUGES = np.zeros(0, np.int64)


class Seats(NamedTuple):
    sorts: Sorts
    by_row: Ints  # the gauge of each row's flow; 0 without a seat
    by_column: Ints


def with_fresh_gauges(part: Part, blank: Part, size: int, gauges: Longs) -> Part:
    """A part's arrays have the gauges as their last axis. `blank` has one that is new."""
    return type(part)(*(renewed(a, size, gauges, b) for a, b in zip(part, blank, strict=True)))


def renewed(array: NDArray[Any], size: int, gauges: Longs, blank: Any) -> NDArray[Any]:
    """With room for `size` gauges, of which those given start afresh."""
    if size > array.shape[-1]:
        more = np.full((*array.shape[:-1], size - array.shape[-1]), blank, array.dtype)
        array = np.concatenate([array, more], axis=-1)
    array[..., gauges] = blank
    return array


class Roster(Saved):
    """A node gets a seat when it first sends or receives. Once seats run short, only each period's
    largest newcomers do, and the nodes that have carried least give theirs up."""

    saved = ("sorts", "names", "merit", "usual_active")

    def __init__(self, table: PairTable) -> None:
        self._table = table
        self._sides = table.sources, table.targets
        for side in self._sides:
            side.columns.add("gauge", np.int32)  # of its flow; 0 without a seat
        self.sorts: Sorts = np.array([TOTAL, PAIRS, MISFIT], np.int8)
        self.names: list[str] = []  # by seat, which outlasts the pair table's memory of its node
        self.merit: Floats = np.zeros(FIRST_NODE_GAUGE)
        self.usual_active = 0.0

    @property
    def gauges(self) -> tuple[Ints, Ints]:
        """Of each row's and each column's flow."""
        return self._sides[0].columns["gauge"], self._sides[1].columns["gauge"]

    @property
    def seats(self) -> Seats:
        return Seats(self.sorts, *self.gauges)

    def enter(self) -> tuple[Floats, Longs]:
        """Seat the period's newcomers. Returns every gauge's reading, and the new gauges."""
        table = self._table
        given = self.sorts, *self.gauges, table.grid, table.counts()
        readings, active, unseated = _take_stock(*given, self.merit)
        self.usual_active += (active - self.usual_active) / min(table.periods, 1000)
        if unseated is None:
            return readings, _NO_GAUGES
        rows, columns, nodes, sizes = unseated
        seats = int(min(max(FEWEST_SEATS, 2 * self.usual_active), MOST_SEATS))
        taken = int(np.count_nonzero(self.sorts < PARTNERS))
        if taken >= seats:
            self._unseat(taken - 3 * seats // 4)
            taken = 3 * seats // 4
        most = min(max(3 * seats // 4 - taken, seats // 128), seats - taken)
        chosen = nodes[np.argsort(-sizes, kind="stable")[:most]].tolist()
        height = rows.shape[1]
        fresh = self._seat([(0, k) if k < height else (1, k - height) for k in chosen])
        gauges = np.array([gauge + measure for gauge in fresh for measure in (0, 1)], np.int64)
        return _read(self.seats, rows, columns), gauges

    def rename(self, axis: int, changes: dict[str, str]) -> None:
        seats = {f"{axis}{old}": f"{axis}{new}" for old, new in changes.items()}
        self.names = [seats.get(name, name) for name in self.names]

    def _seat(self, nodes: list[tuple[int, int]]) -> list[int]:
        """Each is an axis and a node. Returns the gauges that are new, and not known by name."""
        seats, fresh = {name: seat for seat, name in enumerate(self.names)}, []
        vacant = np.flatnonzero(self.sorts[FIRST_NODE_GAUGE::2] == VACANT)[::-1].tolist()
        for axis, node in nodes:
            side = self._sides[axis]
            name = f"{axis}{side.names[node]}"
            if name not in seats:
                vacant = vacant or self._add_seats()
                seat = seats[name] = vacant.pop()
                fresh.append(gauge := FIRST_NODE_GAUGE + 2 * seat)
                self.names[seat], self.merit[gauge] = name, 0
                self.sorts[gauge : gauge + 2] = FLOW + axis, PARTNERS + axis
            side.columns["gauge"][node] = FIRST_NODE_GAUGE + 2 * seats[name]
        return fresh

    def _add_seats(self) -> list[int]:
        """Returns them, the last first."""
        first, more = len(self.names), 4 + len(self.names) // 8
        self.names += [""] * more
        self.sorts = np.append(self.sorts, np.full(2 * more, VACANT, np.int8))
        self.merit = np.append(self.merit, np.zeros(2 * more))
        return list(reversed(range(first, first + more)))

    def _unseat(self, count: int) -> None:
        seated = np.flatnonzero(self.sorts < PARTNERS)
        leaving = seated[np.argsort(self.merit[seated], kind="stable")[:count]]
        self.sorts[leaving] = self.sorts[leaving + 1] = VACANT
        for gauge in leaving.tolist():
            self.names[(gauge - FIRST_NODE_GAUGE) // 2] = ""
        for gauges in self.gauges:
            gauges[self.sorts[gauges] == VACANT] = 0


@vector_kernel
def _node_sums(seats: Seats, grid: Grid, counts: Floats) -> tuple[Floats, Floats]:
    """Each row's and each column's flow, and below it the number of its partners."""
    rows, columns, starts = grid
    by_row, by_column = np.zeros((2, len(seats.by_row))), np.zeros((2, len(seats.by_column)))
    for run in range(len(starts) - 1):
        flow = partners = 0.0
        for pair in range(starts[run], starts[run + 1]):
            count = counts[pair]
            flow, partners = flow + count, partners + (count > 0)
            by_column[0, columns[pair]] += count
            by_column[1, columns[pair]] += count > 0
        by_row[0, rows[starts[run]]] += flow
        by_row[1, rows[starts[run]]] += partners
    return by_row, by_column


@kernel
def read(seats: Seats, grid: Grid, counts: Floats) -> Floats:
    """Every gauge's reading but the misfit."""
    return _read(seats, *_node_sums(seats, grid, counts))


@kernel
def shares_in(
    seats: Seats, grid: Grid, shares: Singles, cells: Flags, size: float, pairs: float
) -> Floats:
    """What is due to each gauge from `cells`, in shares of the flow and of the active pairs."""
    rows, columns, _ = grid
    by_row, by_column = np.zeros((2, len(seats.by_row))), np.zeros((2, len(seats.by_column)))
    for pair in range(len(shares)):
        if cells[pair]:
            due = shares[pair] * size
            chance = due / (due + 1) / pairs
            by_row[0, rows[pair]] += shares[pair]
            by_row[1, rows[pair]] += chance
            by_column[0, columns[pair]] += shares[pair]
            by_column[1, columns[pair]] += chance
    return _read(seats, by_row, by_column)


@kernel
def cells_under(seats: Seats, grid: Grid, gauges: Longs) -> Flags:
    """The pairs of these gauges' nodes."""
    is_other = np.ones(len(seats.sorts))
    for gauge in gauges:
        is_other[gauge] = 0
    cells: Flags = products(grid, *by_node(seats, is_other)) == 0
    return cells


@kernel
def by_node(seats: Seats, values: Floats) -> tuple[Singles, Singles]:
    """For each row and each column, the value of its flow's gauge, or 1 if it has none."""
    _, by_row, by_column = seats
    rows, columns = np.ones(len(by_row), np.float32), np.ones(len(by_column), np.float32)
    for gauges, found in ((by_row, rows), (by_column, columns)):
        for node in range(len(gauges)):
            if gauges[node]:
                found[node] = values[gauges[node]]
    return rows, columns


@kernel
def _read(seats: Seats, rows: Floats, columns: Floats) -> Floats:
    sorts, by_row, by_column = seats
    readings = np.zeros(len(sorts))
    for gauges, sums in ((by_row, rows), (by_column, columns)):
        for node in range(len(gauges)):
            gauge = gauges[node]
            if gauge:
                readings[gauge], readings[gauge + 1] = sums[0, node], sums[1, node]
    for node in range(rows.shape[1]):
        readings[TOTAL_GAUGE] += rows[0, node]
        readings[PAIRS_GAUGE] += rows[1, node]
    return readings


@kernel
def _take_stock(
    sorts: Sorts, by_row: Ints, by_column: Ints, grid: Grid, counts: Floats, merit: Floats
) -> tuple[Floats, int, tuple[Floats, Floats, Longs, Floats] | None]:
    """Add each node's shares of the flow and of the pairs to its merit.

    Returns the readings and how many nodes are active. If some have no seat, also the nodes' sums,
    and those nodes, columns numbered after rows, with their shares.
    """
    seats = Seats(sorts, by_row, by_column)
    rows, columns = _node_sums(seats, grid, counts)
    total = pairs = 1e-300
    for node in range(rows.shape[1]):
        total, pairs = total + rows[0, node], pairs + rows[1, node]
    for gauge in range(len(merit)):
        merit[gauge] *= 1 - 1 / MERIT_MEMORY
    nodes = np.empty(len(by_row) + len(by_column), np.int64)
    shares = np.empty(len(nodes))
    active = count = first = 0
    for gauges, sums in ((by_row, rows), (by_column, columns)):
        for node in range(len(gauges)):
            if sums[0, node] > 0:
                active += 1
                share = sums[0, node] / total + (sums[1, node] - 1) / pairs
                if gauges[node]:
                    merit[gauges[node]] += share
                else:
                    nodes[count], shares[count] = first + node, share
                    count += 1
        first = len(by_row)
    unseated = (rows, columns, nodes[:count], shares[:count]) if count else None
    return _read(seats, rows, columns), active, unseated
