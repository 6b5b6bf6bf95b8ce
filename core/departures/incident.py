"""The time after a change, when the flows may go back and further alarms may be the same news."""

import numpy as np

from flowshift.core.arrays import Singles
from flowshift.core.departures.window import Counts, Departure, Window
from flowshift.core.ledger import RECENT, Ledger
from flowshift.core.packing import Saved

LASTS = 16  # periods in which a change can be reverted
UNSETTLED = 4  # periods after an alarm in which a related one is the same incident
BACK = 5.0  # nats of evidence needed for `reverted`


class Incident(Saved):
    saved = ("left", "since_alarm", "strength", "temperature", "evidence", "run", "periods")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes = ledger.sources.columns, ledger.targets.columns
        for name in ("earlier_level", "direction", "disturbance"):
            ledger.pairs.add(name, np.float32)
        for nodes in self._nodes:
            nodes.add("earlier_memory", np.float64)
        self.left = 0
        self.since_alarm = 1000
        self.strength = 0.0  # of the departure in one period, per unit of weight
        self.temperature = 1.0
        self.evidence = 0.0
        self.run = 0
        self.periods = 0

    @property
    def is_open(self) -> bool:
        return self.left > 0

    def open(self, departure: Departure, can_cut: bool) -> None:
        pairs = self._ledger.pairs
        pairs["earlier_level"][:] = pairs["level"]
        for nodes in self._nodes:
            nodes["earlier_memory"][:] = nodes["memory"]
        if self.since_alarm > LASTS:
            pairs["disturbance"][:] = 0
        self.left, self.periods = LASTS + 1, 0
        self._aim(departure, departure.direction, departure.counts)

    def extend(self, departure: Departure, counts: Counts | None) -> None:
        if counts is None:
            self.since_alarm = 0
            return
        window = Window.__new__(Window)
        window._ledger = self._ledger
        direction = window.direction(counts, departure.temperature)
        strength = direction @ (counts.observed - counts.expected) / counts.expected.sum()
        if strength > 0.5 * self.strength:
            self._aim(departure, direction, counts)
        self.since_alarm = 0

    def _aim(self, departure: Departure, direction, counts: Counts) -> None:
        pairs = self._ledger.pairs
        pairs["direction"][:] = direction
        np.maximum(
            pairs["disturbance"], np.abs(direction), out=pairs["disturbance"], casting="unsafe"
        )
        self.strength = _strength(direction, counts)
        self.temperature = departure.temperature
        self.since_alarm, self.evidence, self.run = 0, 0.0, 0

    def age(self) -> None:
        self.left = max(self.left - 1, 0)
        self.since_alarm += 1
        self.periods += 1

    def covers(self, departure: Departure) -> bool:
        pairs = self._ledger.pairs
        if self.since_alarm > UNSETTLED and not self.is_open:
            return False
        weight = (departure.counts.observed + departure.counts.expected) * departure.direction**2
        if self.since_alarm > UNSETTLED:
            reach = np.maximum(-pairs["direction"] * np.sign(departure.direction), 0)
        else:
            reach = pairs["disturbance"]
        covered = np.minimum(1, reach / (np.abs(departure.direction) + 1e-9))
        self.debug = weight @ covered / weight.sum()
        return bool(weight @ covered > 0.4 * weight.sum())

    def earlier_trust(self, gains: list[Singles]) -> tuple[list[Singles], list[Singles]]:
        trusts, earlier_gains = [], []
        for nodes, own in zip(self._nodes, gains):
            gain = np.where(own < 0, own, 1 / (1 + nodes["earlier_memory"])).astype(np.float32)
            trusts.append(np.where(own < 0, 0, 1 - gain).astype(np.float32))
            earlier_gains.append(gain)
        return trusts, earlier_gains

    def periods_back(self, counts: Counts, phase_is_known: bool) -> int:
        if not phase_is_known:
            self.left += 1
        remains = _strength(self._ledger.pairs["direction"], counts) / max(self.strength, 1e-12)
        information = self.strength * counts.expected.sum() / self.temperature
        self.evidence = max(0.0, self.evidence + information * (0.15 - 0.5 * remains))
        self.run = self.run + 1 if self.evidence > 0 else 0
        self.debug2 = remains, information, self.evidence
        return (
            max(1, min(self.run, self._ledger.pending - 1, self.periods))
            if self.evidence > BACK
            else 0
        )

    def undo(self) -> None:
        pairs = self._ledger.pairs
        pairs["level"][:] = pairs["earlier_level"]
        for nodes in self._nodes:
            nodes["memory"][:] = nodes["earlier_memory"]
        self.left, self.since_alarm = (
            0,
            max(self.since_alarm, UNSETTLED - 1) if self.since_alarm < UNSETTLED else UNSETTLED - 1,
        )


def _strength(direction, counts: Counts) -> float:
    due = counts.expected.sum() + 1e-9
    return float(
        direction @ (counts.observed - counts.expected * (counts.observed.sum() / due)) / due
    )
