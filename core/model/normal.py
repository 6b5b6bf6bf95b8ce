"""What some flows should have been, and how far from that they usually lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ints
from flowshift.core.data.pair_table import PairTable
from flowshift.core.events import Move
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.gauges import CLIP, STEADIEST_PARTNERS
from flowshift.core.model.leaves import cells_of
from flowshift.core.model.look import Look
from flowshift.core.model.roster import TOTAL_GAUGE
from flowshift.core.model.scale import COUNTS_IN_KNEE, shifted

Sides = Sequence[Flags | None]  # the sources and the targets; None is all of them


@dataclass
class NormalFlows:
    """`counts` and `total` are what the latest period would have held without an incident."""

    forecast: Forecast
    look: Look
    counts: Floats
    total: float

    def read(self, move: Move, ages: range) -> list[tuple[float, float, float, float]]:
        forecast, table, readings = self.forecast, self.forecast.table, []
        nodes = nodes_named(table, (move.sources, move.targets))
        cells, gauges = cells_of(table, nodes), gauges_of(forecast, nodes)
        for age in ages:
            counts = table.counts(age)[cells]
            if move.measure == "partners":
                spread = forecast.step_noise.spread[gauges + 1].max(initial=0)
                variance = spread + STEADIEST_PARTNERS / (move.expected + COUNTS_IN_KNEE)
                usual = shifted(move.expected, COUNTS_IN_KNEE, CLIP * math.sqrt(variance))
                readings.append((float(np.count_nonzero(counts)), move.expected, *usual))
                continue
            if move.measure == "total":
                expected = float(forecast.totals[table.slot(age)]) if age else self.total
            else:
                expected = float((forecast.expected_at(age) if age else self.counts)[cells].sum())
            usual = usual_range(forecast, self.look, gauges, cells, expected)
            readings.append((float(counts.sum()), expected, *usual))
        return readings


def nodes_named(table: PairTable, names: Sequence[Sequence[str] | None]) -> list[Flags | None]:
    return [
        None if some is None else side.among(some)
        for side, some in zip((table.sources, table.targets), names, strict=True)
    ]


def gauges_of(forecast: Forecast, nodes: Sides) -> Ints:
    """Those that read just these flows, if any do."""
    sides = zip(forecast.roster.gauges, nodes, strict=True)
    found = [gauges[named] for gauges, named in sides if named is not None]
    if not found:
        return np.array([TOTAL_GAUGE], np.int32)
    return found[0] if len(found) == 1 and found[0].all() else found[0][:0]


def usual_range(
    forecast: Forecast, look: Look, gauges: Ints, cells: Flags, expected: float
) -> tuple[float, float]:
    noise = forecast.noise
    if len(gauges):
        knee, levels = float(look.outlook.knees[gauges].max()), forecast.gauges.level[gauges]
        wander = float(forecast.step_noise.spread[gauges] @ levels / (levels.sum() or 1))
    else:  # by the noise of pairs, and of their nodes
        knee, shares = COUNTS_IN_KNEE * noise.quantum, forecast.shares[cells].astype(np.float64)
        own = noise.square * (shares**2).sum() / (shares.sum() ** 2 or 1) + noise.spreads.sum()
        wander = float(own * expected / (expected + knee))
    counting = noise.steadiness * noise.quantum / (expected + knee)
    return shifted(expected, knee, CLIP * math.sqrt(wander + counting))
