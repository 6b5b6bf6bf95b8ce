"""Moves the forecast to where an incident's cells are now, or back from there."""

from collections.abc import Sequence

import numpy as np

from flowshift.core.data.arrays import Flags
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.look import Look
from flowshift.core.model.open_leaves import OpenLeaf, OpenLeaves
from flowshift.core.model.roster import FIRST_NODE_GAUGE, FLOW, MISFIT, MISFIT_GAUGE, TOTAL
from flowshift.core.model.scale import GRAIN

# In variances. A change seldom ends at its leaves' edges, so every pair's level is in some doubt,
# and that of the leaves' nodes in more.
EVERY_PAIR, NAMED_NODES = 0.3, 0.3
SURE = 9.0  # variances, beyond which a move is no noise
LARGEST_RATIO = 4.0


def release_gauges(
    forecast: Forecast, leaves: Sequence[OpenLeaf], cells: Flags, look: Look
) -> None:
    """Let each gauge learn its level again, as far as these cells have moved it."""
    gauges, seen, measures = forecast.gauges, look.outlook, {leaf.measure for leaf in leaves}
    if TOTAL in measures:
        gauges.memory[:MISFIT_GAUGE] = 1e-3
        return
    now = forecast.read(forecast.table.counts() * cells)
    due = forecast.read(forecast.shares.astype(np.float64) * look.general * cells)
    lesser = np.clip(seen.expected + now - due, 0, seen.expected)
    variance = (forecast.step_noise.spread + seen.counting) * (lesser + seen.knees)
    surprise = (now - due) ** 2 / (variance * (lesser + GRAIN * seen.knees))
    flows, partners = slice(FIRST_NODE_GAUGE, None, 2), slice(FIRST_NODE_GAUGE + 1, None, 2)
    more = now[partners] - np.minimum(due[partners], seen.expected[partners])
    surprise[partners] = np.maximum(surprise[flows], (more / 5) ** 2)
    surprise[:FIRST_NODE_GAUGE] = 0
    surprise[MISFIT_GAUGE] = 0.5 * (MISFIT in measures)
    gauges.doubt(surprise)
    is_sure = surprise > SURE
    forecast.absence.presence[is_sure & (forecast.latest.raw > 0)] = 1
    # What was learned against next to nothing says nothing of the new level.
    forecast.routine.renew(len(now), np.flatnonzero(is_sure & (now > 10 * seen.expected)))


def release_pairs(
    forecast: Forecast, marked: OpenLeaves, leaves: Sequence[OpenLeaf], look: Look
) -> None:
    """Each cell takes its leaf's ratio, or what it holds if that ratio explains it badly."""
    table, noise, level = forecast.table, forecast.noise, forecast.pairs.level
    counts, expected = table.counts(), forecast.shares.astype(np.float64) * look.general
    cells, ratios = marked.cells(leaves), np.ones(len(level))
    for leaf in reversed(leaves):
        if leaf.measure == FLOW:
            reading = marked.read(leaf, forecast.shares, look.outlook)
            ratio = (reading.observed + noise.quantum) / (reading.expected + noise.quantum)
            ratios[marked.cells([leaf])] = min(ratio, LARGEST_RATIO)
    misfit = cells * noise.surprise(counts, expected * ratios)
    belief = 1 - SURE / np.maximum(misfit, SURE)
    rhythm = np.clip((forecast.shares + 1e-20) / (level + 1e-20), 0.1, 10)
    shares = np.minimum(counts / look.general / rhythm, 1e9)
    level[:] = (1 - belief) * level * ratios + belief * shares
    is_named = marked.named(leaves, 0)[table.grid[0]] | marked.named(leaves, 1)[table.grid[1]]
    moved = np.maximum(cells * noise.surprise(counts, expected), misfit)
    forecast.pairs.doubt(EVERY_PAIR + NAMED_NODES * is_named + moved, forecast.age)
