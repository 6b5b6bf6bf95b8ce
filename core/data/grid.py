"""Sums over the rows or the columns of a list of pairs: the loops where most time goes."""

import numpy as np

from flowshift.core.data.arrays import Ids, Singles, kernel, reordered, vector_kernel

ROWS, COLUMNS = 0, 1

# Each pair's row and column, and where each run of pairs with one row starts. Any order works,
# but long runs are fast.
Grid = tuple[Ids, Ids, Ids]


@reordered
def plus(total: float, term: np.float32) -> float:
    """For sums that vectorise. A double holds one of singles exactly, or so nearly that the order
    of the terms does not show."""
    return total + float(np.float64(term))


@kernel
def run_starts(rows: Ids) -> Ids:
    """With the end of the last run too."""
    starts = np.empty(len(rows) + 1, np.uint32)
    runs = 0
    for pair in range(len(rows)):
        starts[runs] = pair
        runs += pair == 0 or rows[pair] != rows[pair - 1]
    starts[runs] = len(rows)
    return starts[: runs + 1].copy()


@vector_kernel
def add_totals(grid: Grid, axis: int, values: Singles, totals: Singles) -> None:
    rows, columns, starts = grid
    if axis == COLUMNS:
        for pair in range(len(values)):
            totals[columns[pair]] += values[pair]
        return
    for run in range(len(starts) - 1):
        total = 0.0
        for pair in range(starts[run], starts[run + 1]):
            total = plus(total, values[pair])
        totals[rows[starts[run]]] += total


@vector_kernel
def add_products(grid: Grid, axis: int, values: Singles, across: Singles, totals: Singles) -> None:
    """As `add_totals`, each value multiplied by its node's entry in `across`, on the other axis."""
    rows, columns, starts = grid
    if axis == ROWS and is_all_ones(across):
        add_totals(grid, axis, values, totals)
        return
    for run in range(len(starts) - 1):
        row = rows[starts[run]]
        if axis == COLUMNS:
            factor = across[row]
            for pair in range(starts[run], starts[run + 1]):
                totals[columns[pair]] += values[pair] * factor
        else:
            total = 0.0
            for pair in range(starts[run], starts[run + 1]):
                total = plus(total, values[pair] * across[columns[pair]])
            totals[row] += total


@vector_kernel
def add_two_products(
    grid: Grid, axis: int, first: Singles, second: Singles, across: Singles, totals: Singles
) -> None:
    """As `add_products` for each row of `totals`, in one pass. `across` is from 0 to 1."""
    rows, columns, starts = grid
    for run in range(len(starts) - 1):
        row = rows[starts[run]]
        if axis == ROWS:
            first_total = second_total = 0.0
            for pair in range(starts[run], starts[run + 1]):
                first_total = plus(first_total, first[pair] * across[columns[pair]])
                second_total = plus(second_total, second[pair] * across[columns[pair]])
            totals[0, row] += first_total
            totals[1, row] += second_total
        elif across[row] > 1e-6:
            factor = across[row]
            for pair in range(starts[run], starts[run + 1]):
                totals[0, columns[pair]] += first[pair] * factor
                totals[1, columns[pair]] += second[pair] * factor


@vector_kernel
def node_totals(grid: Grid, axis: int, size: int, first: Singles, second: Singles) -> Singles:
    """The totals of two kinds of value, one above the other."""
    totals = np.zeros((2, size), np.float32)
    if axis == ROWS:
        add_totals(grid, axis, first, totals[0])
        add_totals(grid, axis, second, totals[1])
        return totals
    columns = grid[COLUMNS]
    for pair in range(len(columns)):
        column = columns[pair]
        totals[0, column] += first[pair]
        totals[1, column] += second[pair]
    return totals


@vector_kernel
def products(grid: Grid, by_row: Singles, by_column: Singles) -> Singles:
    """For each pair, its row's value times its column's."""
    rows, columns, starts = grid
    result, is_by_row = np.empty(len(rows), np.float32), is_all_ones(by_column)
    for run in range(len(starts) - 1):
        factor = by_row[rows[starts[run]]]
        for pair in range(starts[run], starts[run + 1]):
            result[pair] = factor if is_by_row else factor * by_column[columns[pair]]
    return result


@vector_kernel
def is_all_ones(factors: Singles) -> bool:
    """As most are. Looking them up for each pair would be the slow part."""
    others = 0
    for node in range(len(factors)):
        others += factors[node] != 1
    return not others


@vector_kernel
def total_of(values: Singles) -> float:
    total = 0.0
    for index in range(len(values)):
        total = plus(total, values[index])
    return total


@vector_kernel
def copy_into(kept: Singles, values: Singles) -> None:
    """Faster than numba's assignment to a slice, and much sooner compiled."""
    for index in range(len(kept)):
        kept[index] = values[index]
