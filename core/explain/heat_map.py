"""Lay a change out as a small grid, with the nodes of each block side by side."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Longs
from flowshift.core.data.pair_table import PairTable
from flowshift.core.events import HeatMap, Outline
from flowshift.core.explain.moves import MAX_BLOCKS, Side, sides
from flowshift.core.stream.verdict import Change

MAX_BANDS = 48


class _Bands(NamedTuple):
    of_node: Longs
    labels: list[str]
    sizes: list[int]
    blocks: list[int]  # a bit for each block that the band is in, the first block's highest


def heat_map_of(change: Change, table: PairTable) -> HeatMap:
    source_side, target_side = sides(table)
    rows, columns = _bands(change, source_side, 0), _bands(change, target_side, 1)
    height, width = len(rows.labels), len(columns.labels)
    cells = rows.of_node[source_side.ends] * width + columns.of_node[target_side.ends]

    def pooled(counts: Floats) -> list[list[float]]:
        grid = np.bincount(cells, counts, height * width).reshape(height, width)
        scale = 10.0 ** np.maximum(3 - np.floor(np.log10(np.maximum(grid, 1e-15))), 0)
        to_four_figures: list[list[float]] = ((grid * scale).round() / scale).tolist()
        return to_four_figures

    outlines = [
        Outline(block, *across, *along)
        for block in range(min(len(change.moved), MAX_BLOCKS))
        for across in _runs(rows, block)
        for along in _runs(columns, block)
    ]
    expected, observed = pooled(change.expected), pooled(change.observed)
    return HeatMap(
        rows.labels, columns.labels, rows.sizes, columns.sizes, expected, observed, outlines
    )


def _bit(block: int) -> int:
    return 1 << (MAX_BLOCKS - 1 - block)


def _bands(change: Change, side: Side, axis: int) -> _Bands:
    size = len(side.names)
    membership = np.zeros(size, np.int64)
    for block, leaf in enumerate(change.moved[:MAX_BLOCKS]):
        membership[leaf.nodes[axis]] |= _bit(block)
    flow = np.bincount(side.ends, change.observed + change.expected, size)
    weight = np.bincount(side.ends, change.evidence**2, size)
    shown = np.flatnonzero(flow > 1e-4 * flow.mean()) if flow.any() else np.arange(size)
    order = shown[np.lexsort((-weight[shown], -membership[shown]))]
    groups = np.split(order, np.flatnonzero(np.diff(membership[order])) + 1)
    # Small groups keep a band for each node; the large ones share what is left.
    share, spare = {}, MAX_BANDS
    for rank, number in enumerate(sorted(range(len(groups)), key=lambda k: len(groups[k]))):
        share[number] = min(len(groups[number]), max(1, spare // (len(groups) - rank)))
        spare -= share[number]
    bands = [band for k, group in enumerate(groups) for band in _pool(group, share[k])]
    of_node = np.full(size, len(bands) - 1)
    for number, band in enumerate(bands):
        of_node[band] = number
    leaders = [int(band[0]) for band in bands]
    labels = [side.names[node] for node in leaders]
    return _Bands(of_node, labels, [len(band) for band in bands], membership[leaders].tolist())


def _pool(nodes: Longs, bands: int) -> list[Longs]:
    """The most telling half of the bands get a node each, and the others share the rest."""
    alone = bands // 2
    return [*nodes[:alone].reshape(-1, 1), *np.array_split(nodes[alone:], bands - alone)]


def _runs(bands: _Bands, block: int) -> list[tuple[int, int]]:
    runs, start = [], 0
    for inside, run in groupby(bands.blocks, lambda blocks: blocks & _bit(block)):
        end = start + len(list(run))
        if inside:
            runs.append((start, end))
        start = end
    return runs
