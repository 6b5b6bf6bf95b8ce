"""Each pair's usual share of the total, and how it follows the data."""

import numpy as np

from flowshift.core.arrays import Floats, Ids, Singles, vector_kernel
from flowshift.core.departures.noise import CLIP, f32
from flowshift.core.departures.residuals import Interaction


@vector_kernel
def follow(
    rows: Ids,
    columns: Ids,
    counts: Singles,
    forecast: Singles,
    scale: float,
    weight: Singles,
    residuals: Interaction,
    built_observed: Singles,
    built_expected: Singles,
    row_gains: Singles,
    column_gains: Singles,
    row_drift: Singles,
    column_drift: Singles,
    level: Singles,
) -> None:
    """Move the level towards a period. An outlier counts in full only when it persists."""
    size = len(level)
    gains, drifts = np.empty(size, np.float32), np.empty(size, np.float32)
    for pair in range(size):
        by_row, by_column = row_gains[rows[pair]], column_gains[columns[pair]]
        gains[pair] = max(by_row, by_column) if min(by_row, by_column) >= 0 else f32(0)
        drifts[pair] = row_drift[rows[pair]] * column_drift[columns[pair]]
    per_count, total = f32(1 / scale), f32(0)
    for pair in range(size):
        gain, count = gains[pair], counts[pair]
        if weight[pair] > 0 and gain < f32(0.24):
            clipped = residuals.observed[pair] / weight[pair]
            outlier = residuals.observed[pair] - weight[pair] * count
            built = built_observed[pair] - built_expected[pair]
            if (
                abs(count - clipped) > f32(1e-3) * count
                and outlier * built < 0
                and built * built > f32(0.5) * CLIP * CLIP * (built_expected[pair] + f32(1))
            ):
                gain = f32(0.5)
            else:
                count = clipped
        # A phase that is busier than the level must not push the level further than it should.
        rhythm = min(f32(1), (level[pair] + f32(1e-30)) / (forecast[pair] + f32(1e-30)))
        step = gain * rhythm * (count * per_count - forecast[pair])
        level[pair] = max(level[pair] + step, f32(0)) * drifts[pair]
        total += level[pair]
    norm = f32(1) / total if total > 0 else f32(1)
    for pair in range(size):
        level[pair] = level[pair] * norm if level[pair] > f32(1e-20) else f32(0)


@vector_kernel
def age_nodes(
    memory: Floats, gains: Singles, effects: Singles, least_gain: float, drift: float
) -> Singles:
    """Count the period into each node's memory. Returns the factors by which nodes drift."""
    factors = np.ones(len(memory), np.float32)
    common = effects.mean()
    for node in range(len(memory)):
        if gains[node] >= 0:
            memory[node] = min(memory[node] + 1, 1 / least_gain - 1)
            excess = min(max(effects[node] / common - 1, -0.5), 0.5)
            factors[node] += max(drift - gains[node], 0.0) * excess
    return factors
