"""The time after a change, when the flows may go back and further alarms may be the same news."""

import math

import numpy as np

from flowshift.core.arrays import Floats, Singles
from flowshift.core.departures.comparison import BySide
from flowshift.core.departures.departure import Counts, Departure, departure_tree, reliability
from flowshift.core.departures.presence import AWAY
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved
from flowshift.core.tree.search import Tree

LASTS = 16  # periods in which a change can be reverted
LONGEST = 3000  # even while waiting out new phases: a weekend of minutes
UNSETTLED = 4  # periods after an alarm in which a related one is the same incident
COVERED = 0.5  # of a new departure that the incident must account for
SECOND_CHANGE_BITS = 24.0  # needed by a change that could be mistaken for the incident
BACK_BITS = 7.0  # of evidence needed for `reverted`
REMAINS = 0.6  # of the departure, for the flows not to be back


class Incident(Saved):
    saved = (
        "left",
        "periods",
        "since_alarm",
        "strength",
        "temperature",
        "leeway",
        "reliability",
        "bits_back",
        "run",
    )

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes = ledger.sources.columns, ledger.targets.columns
        for name in ("earlier_level", "direction", "disturbance"):
            ledger.pairs.add(name, np.float32)
        ledger.conserved.append("earlier_level")
        for nodes in self._nodes:
            nodes.add("earlier_memory", np.float32)
            nodes.add("earlier_trust", np.float32)
        self.left = 0  # periods in which it can still be reverted
        self.periods = 0
        self.since_alarm = LASTS
        self.strength = 0.0  # of the departure, along its direction
        self.temperature = 1.0
        self.leeway = 1.0
        self.reliability = 1.0
        self.bits_back = 0.0
        self.run = 0  # periods that have added to `bits_back`

    @property
    def is_open(self) -> bool:
        return self.left > 0

    @property
    def is_unsettled(self) -> bool:
        return self.since_alarm <= UNSETTLED

    def open(self, departure: Departure, node_trust: BySide, leeway: float) -> None:
        """Keep the forecast as it is, before it is restarted."""
        pairs = self._ledger.pairs
        pairs["earlier_level"][:] = pairs["level"]
        for nodes, trust in zip(self._nodes, node_trust, strict=True):
            nodes["earlier_memory"][:], nodes["earlier_trust"][:] = nodes["memory"], trust
        if not self.is_unsettled:
            pairs["disturbance"][:] = 0
        self.left, self.periods, self.temperature = LASTS + 1, 0, departure.temperature
        self.leeway = leeway
        self._aim(departure.change.tree, departure.direction, departure.counts)

    def extend(self, against_earlier: Counts | None) -> None:
        """Take in a further alarm. Unless it is the departure fading, it is the one to undo."""
        self.since_alarm = 0
        if against_earlier:
            tree, direction = departure_tree(self._ledger, against_earlier, self.temperature)
            if _strength(direction, against_earlier) > 0.5 * self.strength:
                self._aim(tree, direction, against_earlier)

    def age(self, can_expire: bool) -> None:
        self.left = max(self.left - can_expire, 0) if self.periods < LONGEST else 0
        self.since_alarm += 1
        self.periods += 1

    def covers(self, departure: Departure, score: float) -> bool:
        """Whether the pairs that moved are already disturbed as much, or are on their way back."""
        pairs, size = self._ledger.pairs, np.abs(departure.direction)
        if self.is_unsettled:
            reach = pairs["disturbance"]
        elif self.is_open:
            reach = np.maximum(-pairs["direction"] * np.sign(departure.direction), 0)
        else:
            return False
        weight = (departure.counts.observed + departure.counts.expected) * size
        share = (weight * np.minimum(size, reach)).sum() / (weight * size).sum()
        the_rest_is_news = not self.is_unsettled and score * (1 - share) > SECOND_CHANGE_BITS
        return bool(share > COVERED and not the_rest_is_news)

    def earlier_trust(self) -> BySide:
        sources, targets = (n["earlier_trust"] * (n["missed"] != AWAY) for n in self._nodes)
        return sources, targets

    def periods_back(self, against_earlier: Counts, spreads: tuple[float, float]) -> int:
        """A CUSUM test of "the departure is gone". Returns since when, or 0 if it is not sure."""
        direction, expected = self._ledger.pairs["direction"], against_earlier.expected
        pull = direction * expected
        variance = (direction * pull).sum() + 1
        for ends, spread in zip(self._ledger.grid[:2], spreads, strict=True):
            variance += spread * (np.bincount(ends, pull) ** 2).sum()
        if_not_back = REMAINS * self.reliability * self.strength * expected.sum()
        seen = _strength(direction, against_earlier) * expected.sum()
        nats = float(if_not_back * (if_not_back / 2 - seen) / (variance * self.temperature))
        self.bits_back = max(0.0, self.bits_back + nats / math.log(2))
        self.run = self.run + 1 if self.bits_back > 0 else 0
        if self.bits_back < BACK_BITS:
            return 0
        return max(1, min(self.run, self.periods, self._ledger.pending - 1))

    def undo(self) -> None:
        pairs = self._ledger.pairs
        pairs["level"][:] = pairs["earlier_level"]
        for nodes in self._nodes:
            nodes["memory"][:] = nodes["earlier_memory"]
        self.left, self.since_alarm = 0, UNSETTLED  # what is left over just now is still its own

    def _aim(self, tree: Tree, direction: Floats, counts: Counts) -> None:
        pairs = self._ledger.pairs
        pairs["direction"][:] = direction
        pairs["disturbance"][:] = np.maximum(pairs["disturbance"], np.abs(direction))
        self.reliability = reliability(tree)
        self.strength = max(_strength(direction, counts), 1e-12)
        self.since_alarm, self.bits_back, self.run = 0, 0.0, 0


def _strength(direction: Floats | Singles, counts: Counts) -> float:
    due = counts.expected.sum() + 1e-9
    excess = counts.observed - counts.expected * (counts.observed.sum() / due)
    return float((direction * excess).sum() / due)
