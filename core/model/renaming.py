"""Carries what has been learned over to new rules, so that changing them pages nobody."""

from collections.abc import Callable

import numpy as np

from flowshift.core.model.forecast import Forecast
from flowshift.core.model.roster import FIRST_NODE_GAUGE, TOTAL_GAUGE, read, shares_in


def rename_nodes(forecast: Forecast, name_of: Callable[[str], str | None]) -> None:
    """Of nodes that now share a name, the busiest lends it its record. The others are dropped, as
    ignored ones are, and whatever their flow had been part of learns its level again."""
    table, roster, level = forecast.table, forecast.roster, forecast.pairs.level
    cells, is_heir = np.zeros(table.pairs.size, np.bool_), np.zeros(table.pairs.size, np.bool_)
    latest = table.counts() + 1e-9 * table.total * level
    for axis, side in enumerate((table.sources, table.targets)):
        ends, names = table.grid[axis], [name_of(name) for name in side.names]
        heirs: dict[str | None, int] = {}
        for node in np.argsort(-np.bincount(ends, latest, len(names)), kind="stable").tolist():
            heirs.setdefault(names[node], node)
        is_gone = np.array([name is None or heirs[name] != k for k, name in enumerate(names)], bool)
        shared = [heirs[names[k]] for k in np.flatnonzero(is_gone).tolist() if names[k] is not None]
        cells |= is_gone[ends]
        is_heir |= np.isin(ends, shared)
        kept = {k: name for k, name in enumerate(names) if name is not None and not is_gone[k]}
        roster.rename(axis, side.rename(kept))
    if not cells.any():
        return
    seats, gauges = roster.seats, forecast.gauges
    gone = shares_in(seats, table.grid, level, cells, 1e12, max(table.usual_active, 1.0))
    flows = slice(FIRST_NODE_GAUGE, None, 2)
    gauges.level[flows] = np.maximum(gauges.level[flows] - gone[flows], 0)
    is_touched = read(seats, table.grid, (cells | is_heir).astype(np.float64)) > 0
    is_touched[TOTAL_GAUGE] = False
    gauges.memory[is_touched] = np.minimum(gauges.memory[is_touched], 1e-3)
    forecast.pairs.memory[is_heir] = 1e-3
    level[cells] = 0
