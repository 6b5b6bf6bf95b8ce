"""The TREE paper's four data sets, rebuilt from its prose: its figures of them are lost.

Each has 30 periods of 20 x 20 Poisson counts, and its blocks change in periods 11 and 21.
"""

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.data.flows import Flows
from flowshift.streamer.simulation.stream import KnownChange, Simulation

SIDE = 20
SEGMENT_PERIODS = 10


def _nested(row: int, upper: int, lower: int, left: int, right: int) -> Floats:
    """Each half is cut in its own place, and so is one block of each half."""
    rates = np.empty((SIDE, SIDE))
    rates[:row, :upper], rates[:row, upper:] = 12, 3
    rates[row:, :lower], rates[row:, lower:] = 1, 8
    rates[:left, :upper], rates[right:, lower:] = 6, 16
    return rates


def _pinwheel(top: int, bottom: int, left: int, right: int) -> Floats:
    """Four blocks wind round a fifth, so that no cut crosses the matrix without cutting one."""
    rates = np.full((SIDE, SIDE), 16.0)
    rates[:top, :right], rates[:bottom, right:] = 12, 3
    rates[bottom:, left:], rates[top:, :left] = 8, 1
    return rates


def _grid(rows: tuple[int, ...], columns: tuple[int, ...]) -> Floats:
    rates = np.array([[12.0, 3, 6], [1, 16, 3], [6, 1, 8]])
    return rates.repeat(rows, axis=0).repeat(columns, axis=1)


def _patch(corner: int | None) -> Floats:
    rates = np.full((SIDE, SIDE), 3.0)
    rates[SIDE // 2 :] = 6
    if corner is not None:
        rates[corner : corner + 6, corner : corner + 6] *= 2.5
    return rates


RATES = {
    "paper-1": (_nested(10, 7, 13, 5, 15), _nested(8, 12, 6, 4, 14), _nested(12, 9, 14, 7, 16)),
    "paper-2": (_pinwheel(7, 13, 7, 13), _pinwheel(5, 11, 9, 15), _pinwheel(9, 15, 5, 12)),
    "paper-3": (
        _grid((7, 7, 6), (7, 7, 6)),
        _grid((5, 6, 9), (9, 6, 5)),
        _grid((9, 6, 5), (5, 7, 8)),
    ),
    "paper-4": (_patch(None), _patch(2), _patch(12)),
}


def paper_set(name: str, seed: int) -> Simulation:
    random = np.random.default_rng([seed, list(RATES).index(name)])
    rates = np.repeat(RATES[name], SEGMENT_PERIODS, axis=0)
    changes = [
        KnownChange(first, None, "partition", "the blocks change")
        for first in range(SEGMENT_PERIODS, len(rates), SEGMENT_PERIODS)
    ]
    flows = (Flows.from_matrix(random.poisson(each)) for each in rates)
    return Simulation(list(range(1, len(rates) + 1)), changes, flows)
