"""Open incidents, and whether each has grown, ended or come to stay.

At first an incident's cells keep their forecast, and all else goes on as if they were as expected.
If it lasts, it is adopted: the forecast follows it, and the normal is kept aside for its return.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Flags, Ints, Singles
from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import RECENT
from flowshift.core.model.adoption import release_gauges, release_pairs
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.leaves import Leaf
from flowshift.core.model.look import Look
from flowshift.core.model.normal import NormalFlows
from flowshift.core.model.open_leaves import MARKS, OpenLeaf, OpenLeaves, Reading, return_nats
from flowshift.core.model.roster import FLOW, MISFIT, MISFIT_GAUGE, TOTAL, TOTAL_GAUGE
from flowshift.core.model.timing import LONGEST_CALM
from flowshift.core.stream.verdict import AlertKey

RETURN_NATS, WAVERING_NATS = 3.0, 0.5
GROWTH = 3  # at which an incident is reported again
AFTERMATH = 6  # periods in which what else is found may still be more of an adopted incident
MOST_OPEN = 16
MOST_HELD = 0.7  # of the flow; holding more for a day would blind the stream
_NONE = np.zeros(0, np.int32)


@dataclass(eq=False)
class Incident:
    alerts: list[AlertKey]
    leaves: list[OpenLeaf] = field(default_factory=list)
    age: int = 0
    held_for: int = 0  # periods for which its cells still keep their forecast
    is_adopted: bool = False
    evidence: float = 0.0  # nats, that it is over
    periods_back: int = 0
    reported: list[float] = field(default_factory=list)  # the flow moved, and its relative size

    @property
    def is_volume(self) -> bool:
        return self.alerts[0].kind == "volume"

    @property
    def holds(self) -> bool:
        """What may be a return must not be taken for a new change."""
        is_wavering = 0 < self.periods_back <= LONGEST_CALM and self.evidence > WAVERING_NATS
        return self.held_for > 0 or not self.is_adopted or is_wavering

    @property
    def column(self) -> str:
        """Of the pair table, with the pairs' levels and memories from before it was adopted."""
        return f"normal {self.leaves[0].mark}"


class Incidents(Saved):
    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._table, self.marked = forecast, forecast.table, OpenLeaves(forecast)
        self.open: list[Incident] = []

    def save(self) -> dict[str, Any]:
        return {"open": [asdict(incident) for incident in self.open]}

    def load(self, state: dict[str, Any]) -> None:
        for saved in state["open"]:
            alerts, leaves = (
                [AlertKey(*a) for a in saved["alerts"]],
                [OpenLeaf(**each) for each in saved["leaves"]],
            )
            self.open.append(Incident(**{**saved, "alerts": alerts, "leaves": leaves}))

    @property
    def is_in_aftermath(self) -> bool:
        return any(not each.is_volume and each.age <= AFTERMATH for each in self.open)

    def watched(self) -> Ints:
        """The gauges of the nodes that open incidents name."""
        return self.marked.gauges(_leaves_of(self.open)) if self.open else _NONE

    def look(self) -> Look:
        """At the period, without the cells and gauges that incidents hold."""
        leaves = _leaves_of([each for each in self.open if each.holds])
        gauges = {TOTAL: TOTAL_GAUGE, MISFIT: MISFIT_GAUGE}
        held = sum({1 << gauges[leaf.measure] for leaf in leaves if leaf.measure in gauges})
        return self._forecast.look(self._struck(leaves), held)

    def review(self) -> list[Incident]:
        """Weigh each incident's return against its staying, and give those that are over."""
        narrow = (leaf for leaf in _leaves_of(self.open) if leaf.measure != MISFIT)
        seen, over = self._forecast.outlook(self._struck(narrow)), []
        for incident in self.open:
            incident.age += 1
            if not (incident.is_volume or seen.general[TOTAL_GAUGE] > 0):
                continue
            shares, nats = self.normal_shares(incident), 0.0
            for leaf in incident.leaves:
                reading = self.marked.read(leaf, shares, seen)
                if (back := return_nats(reading, leaf.depth)) < 0:
                    leaf.depth += max(0.3, 1 / (incident.age + 1)) * (reading.distance - leaf.depth)
                nats += leaf.bits * back
            nats /= sum(leaf.bits for leaf in incident.leaves)
            incident.evidence = max(incident.evidence + nats, 0.0)
            incident.periods_back = incident.periods_back + 1 if nats > 0 else 0
            if (
                incident.evidence > RETURN_NATS
                and incident.periods_back >= self._forecast.timing.calm
            ):
                over.append(incident)
        return over

    def begin(self, leaves: Sequence[Leaf], look: Look, alert: AlertKey) -> Incident:
        incident = Incident([alert])
        self.extend(incident, leaves, look)
        self.open.append(incident)
        incident.reported = self._size(incident, self.readings(incident, look), look)
        return incident

    def extend(self, incident: Incident, leaves: Sequence[Leaf], look: Look) -> None:
        forecast, shares = self._forecast, self.normal_shares(incident)
        taken = {leaf.mark for leaf in _leaves_of(self.open)}
        for found, mark in zip(leaves, sorted({*range(MARKS)} - taken), strict=False):
            leaf = self.marked.of(found, mark)
            leaf.depth = self.marked.read(leaf, shares, look.outlook).distance
            incident.leaves.append(leaf)
        cells, hold = self.marked.cells(incident.leaves), forecast.timing.hold
        is_vast = forecast.shares[cells].sum() > MOST_HELD * forecast.mass
        incident.held_for = min(hold, 3) if is_vast else max(hold - incident.age, 2)
        if any(leaf.measure == MISFIT for leaf in incident.leaves):
            incident.held_for = 1

    def owner(self, leaf: Leaf, periods: int, look: Look) -> Incident | None:
        """The incident that a leaf, `periods` old, is more of: one as old, or with its nodes."""
        table = self._table
        began = leaf.span if periods >= 6 else (periods + 2) * (periods > 1)
        moved = np.abs(table.counts() - self._forecast.shares * look.general) * leaf.cells(table)
        for incident in reversed(self.open):
            is_past = incident.is_adopted and incident.age > AFTERMATH
            if incident.is_volume or is_past or incident.evidence > WAVERING_NATS:
                continue
            if (
                incident.age <= began
                or self._share_at_first(incident, leaf, look) > 0.5
                or any(
                    moved[self.marked.named(incident.leaves, axis)[table.grid[axis]]].sum()
                    > moved.sum() / 2
                    for axis, nodes in enumerate(leaf.nodes)
                    if nodes is not None
                )
            ):
                return incident
        return None

    def is_undoing(self, leaf: Leaf) -> bool:
        """Whether a block falls, as an incident ends, from levels that were learned during it."""
        if leaf.sign > 0 or leaf.axis is not None or leaf.measure != FLOW:
            return False
        cells, shares = leaf.cells(self._table), self._forecast.shares
        ending = [each.age for each in self.open if each.periods_back and not each.is_adopted]
        is_new = self._forecast.pairs.memory <= max(ending, default=-1)
        return bool(shares[cells & is_new].sum() > 0.75 * shares[cells].sum())

    def _share_at_first(self, incident: Incident, leaf: Leaf, look: Look) -> float:
        """How much of the leaf's move had been made when the incident was found."""
        forecast, table, cells = self._forecast, self._table, leaf.cells(self._table)
        if leaf.measure != FLOW or not 0 < incident.age < RECENT:
            return 0.0
        now = (table.counts() - forecast.shares * np.float64(look.general))[cells].sum()
        then = (table.counts(incident.age) - forecast.expected_at(incident.age))[cells].sum()
        return float(np.clip(then / now, 0, 1)) if now else 0.0

    def widen(self, incident: Incident, leaves: Sequence[Leaf], look: Look) -> None:
        """Add leaves that were found late. What they had moved at first is no growth."""
        known, share = len(incident.leaves), self._share_at_first(incident, leaves[0], look)
        self.extend(incident, leaves, look)
        if more := self.readings(incident, look)[known:]:
            sizes = zip(incident.reported, self._size(incident, more, look), strict=True)
            incident.reported = [told + share * size for told, size in sizes]

    def growth(self, incident: Incident, look: Look, price: float) -> float:
        """The score of telling an incident again: positive if it has tripled, beyond doubt."""
        readings = self.readings(incident, look)
        size = self._size(incident, readings, look)
        # In both ways, since the time of day changes either one alone.
        grown = [now > GROWTH * then for now, then in zip(size, incident.reported, strict=True)]
        if not (grown[1] and (grown[0] or incident.is_volume)):
            return -price
        steps = (
            min(max(each.distance, 0) * (1 - 1 / GROWTH), 1) ** 2 / each.variance
            for each in readings
        )
        score = max(steps) / 2 / math.log(2) - price
        if score > 0:
            incident.reported = size
        return score

    def readings(self, incident: Incident, look: Look) -> list[Reading]:
        shares = self.normal_shares(incident)
        return [self.marked.read(leaf, shares, look.outlook) for leaf in incident.leaves]

    def normal_shares(self, incident: Incident) -> Singles:
        if incident.is_adopted and not incident.is_volume:
            return self._forecast.shares_from(self._table.pairs[incident.column][0])
        return self._forecast.shares

    def normals(self, look: Look) -> dict[AlertKey, NormalFlows]:
        forecast = self._forecast
        found: dict[AlertKey, NormalFlows] = {}
        for incident in self.open:
            counts = self.normal_shares(incident).astype(np.float64) * look.general
            total = float(counts.sum())
            if incident.is_volume:
                total = self.readings(incident, look)[0].expected * forecast.mass
            found |= dict.fromkeys(incident.alerts, NormalFlows(forecast, look, counts, total))
        return found

    def move_on(self, over: Sequence[Incident], look: Look, is_lesson: bool) -> None:
        """Close what is over, adopt what has lasted, and drop what has lasted long."""
        for incident in list(self.open):
            if not (is_lesson or incident in over or len(self.open) > MOST_OPEN):
                continue  # such a period is no level to adopt
            incident.held_for -= 1
            # MemoryLimit is kept for the leaves of the next period.
            is_crowded = len(self.open) > MOST_OPEN or len(_leaves_of(self.open)) > MARKS // 2
            is_old = incident.age >= self._forecast.timing.patience or is_crowded
            is_due = incident.held_for == 0 if incident.is_adopted else incident.held_for <= 0
            if incident in over:
                self._restore(incident, look)
            elif (is_old and not incident.is_adopted) or (is_due and not incident.periods_back):
                self._adopt(incident, look)
            if incident in over or is_old:
                self.open.remove(incident)
                if incident.column in self._table.pairs:
                    self._table.pairs.remove(incident.column)
            elif not incident.age % 1000:
                self._table.pin(self.marked.cells(incident.leaves) & (self._forecast.shares > 0))

    def keep_normal(self, incident: Incident, level: Singles) -> None:
        incident.is_adopted = True
        self._table.pairs.add(incident.column, np.float32, 2)
        self._table.pairs[incident.column][:] = level, self._forecast.pairs.memory

    def _struck(self, leaves: Iterable[OpenLeaf]) -> Flags:
        cells, hushed = self.marked.cells(leaves), self._forecast.hushed
        return cells if hushed is self._forecast.nothing else cells | hushed

    def _adopt(self, incident: Incident, look: Look) -> None:
        forecast, leaves = self._forecast, incident.leaves
        if incident.is_volume:
            incident.is_adopted = True
        elif not look.general > 0:
            incident.held_for = 1  # nothing flowed, so there is nothing to follow yet
            return
        elif not incident.is_adopted:
            self.keep_normal(incident, forecast.pairs.level)
        release_gauges(forecast, leaves, self.marked.cells(leaves), look)
        if not incident.is_volume:
            release_pairs(forecast, self.marked, leaves, look)

    def _restore(self, incident: Incident, look: Look) -> None:
        if incident.is_adopted:
            pairs, cells = self._forecast.pairs, self.marked.cells(incident.leaves)
            release_gauges(self._forecast, incident.leaves, cells, look)
            if not incident.is_volume:
                pairs.level[cells], pairs.memory[cells] = self._table.pairs[incident.column][
                    :, cells
                ]

    def _size(self, incident: Incident, readings: Sequence[Reading], look: Look) -> list[float]:
        moved, first = sum(each.moved for each in readings), readings[0]
        lesser = min(first.observed, first.expected) + 0.05 * first.expected
        return [moved, moved / ((lesser if incident.is_volume else look.general) or 1)]


def _leaves_of(incidents: Sequence[Incident]) -> list[OpenLeaf]:
    return [leaf for incident in incidents for leaf in incident.leaves]
