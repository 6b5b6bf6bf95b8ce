"""What the open segment expects of a period, and how sure it is."""

import math

import numpy as np

from flowshift.core.arrays import Floats, Singles, f32, vector_kernel
from flowshift.core.calendar import Phase
from flowshift.core.departures.comparison import BySide, Comparison, compare
from flowshift.core.departures.departure import Counts, to_explain
from flowshift.core.departures.level import Level
from flowshift.core.departures.node_noise import NodeNoise
from flowshift.core.departures.noise import QUANTUM, Noise
from flowshift.core.departures.presence import Presence
from flowshift.core.departures.season import Season
from flowshift.core.grid import COLUMNS, ROWS, total_of
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved

NOISE_MEMORY, YOUNG_NOISE_MEMORY = 0.95, 0.6
LARGEST = 1e9  # count, in units; squares must fit single precision


class Forecast(Saved):
    """Level times season times the period's own total. Counts are handled in single precision, in
    a unit that follows the stream's size, which also makes its own unit irrelevant."""

    saved = (
        "total",
        "periods",
        "level",
        "season",
        "noise",
        "source_noise",
        "target_noise",
        "source_presence",
        "target_presence",
    )

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        sources, targets = ledger.sources.columns, ledger.targets.columns
        self.total = 0.0  # usual, in the stream's own unit
        self.periods = 0  # that had flows
        self.level, self.season, self.noise = Level(ledger), Season(ledger), Noise(ledger)
        self.source_noise, self.target_noise = NodeNoise(sources), NodeNoise(targets)
        self.source_presence, self.target_presence = (
            Presence(ROWS, sources),
            Presence(COLUMNS, targets),
        )

    def prepare(self, phase: Phase | None, reach: float) -> None:
        """Take up the ledger's latest period. `reach` is in standard deviations."""
        ledger = self._ledger
        self.periods += 1
        self.total = (
            min(max(self.total, ledger.total / 1e4), ledger.total * 1e4)
            if self.periods < 4
            else self.total
        )
        self.total = self.total if self.periods > 1 else ledger.total
        self.unit = self.total / ledger.pairs.size
        self.counts = _in_units(ledger.counts(), self.unit)
        self._phase, self._reach = phase, reach
        self.season.follow(phase)
        if self.periods == 1:
            self.level.begin(self.counts)
            return
        if self.periods < 8 or self.periods % 16 == 0:
            self.noise.see_grain()
        self._refresh()
        if self.periods <= 3:
            self._settle_noise()
        if phase and self.season.is_untested(phase):
            scale = total_of(self.counts)
            self.season.test(self.counts, ledger.pairs["level"], phase, scale, self._variance)

    @property
    def quantum(self) -> float:
        """In the stream's own unit."""
        return float(self._variance[QUANTUM]) * self.unit

    def compare(self, young: bool) -> Comparison:
        grid, counts = self._ledger.grid, self.counts
        shares = self._shares(self._ledger.pairs["level"])
        roll = counts, shares, float(self._variance[QUANTUM]), self.periods, young
        trust = (
            self.source_presence.call_roll(grid, *roll),
            self.target_presence.call_roll(grid, *roll),
        )
        return self._compare(counts, shares, trust)

    def compare_earlier(self, trust: BySide) -> Comparison:
        """With the level from before the open incident."""
        return self._compare(self.counts, self._shares(self._ledger.pairs["earlier_level"]), trust)

    def node_residuals(self, seen: Comparison) -> BySide:
        return (
            self.source_noise.residuals(seen.totals[ROWS], seen.node_trust[ROWS]),
            self.target_noise.residuals(seen.totals[COLUMNS], seen.node_trust[COLUMNS]),
        )

    def to_explain(self, seen: Comparison) -> Counts:
        return to_explain(seen, self._ledger, self._spreads)

    def to_explain_past(self, trust: BySide, counts: Floats, shares: Singles) -> Counts:
        return self.to_explain(self._compare(_in_units(counts, self.unit), shares, trust))

    def learn(
        self, seen: Comparison, nodes: BySide, level: Singles, young: bool, calm: bool, held: bool
    ) -> None:
        """Learn the season, against `level`, and the noise. The level itself is the caller's."""
        phase, known = self._phase, self.season.knows(self._phase)
        if phase:
            scale = seen.scale * max(total_of(seen.forecast), 1e-3)
            self.season.learn(seen.counts, level, seen.trust, phase, scale, self._variance, calm)
        memory = YOUNG_NOISE_MEMORY if young else NOISE_MEMORY
        in_detail = calm and self.periods > 4 and (known or not young)
        self._learn_noise(seen, nodes, memory, in_detail, held)
        # By logarithms, so that neither one flood nor a lasting leap leaves the unit far out.
        self.total *= math.exp(0.2 * math.log(seen.scale * self.unit / self.total))

    def _learn_noise(
        self, seen: Comparison, nodes: BySide, memory: float, in_detail: bool, held: bool
    ) -> None:
        if not held:
            terms = self._variance, self.unit, self._phase, memory, in_detail
            self.noise.learn(seen.counts, seen.fitted, seen.trust, *terms)
        self.source_noise.learn(seen.totals[ROWS], nodes[ROWS], memory, in_detail)
        self.target_noise.learn(seen.totals[COLUMNS], nodes[COLUMNS], memory, in_detail)

    def _refresh(self) -> None:
        self._spreads = self.source_noise.spread, self.target_noise.spread
        self._variance = self.noise.variance(
            self.unit, self._phase, sum(self._spreads), self._reach
        )

    def _shares(self, level: Singles) -> Singles:
        return self.season.forecast(level, self._phase, self.total / self.unit, self._variance)

    def _compare(self, counts: Singles, shares: Singles, trust: BySide) -> Comparison:
        noisiness = self._ledger.pairs["noisiness"]
        return compare(
            self._ledger.grid, counts, shares, trust, noisiness, self._variance, self._spreads
        )

    def _settle_noise(self) -> None:
        """The first guess at the noise may be far out, and each fit's weights rest on the last."""
        for _ in range(6):
            seen = self.compare(young=True)
            self._learn_noise(seen, self.node_residuals(seen), 0.0, in_detail=False, held=False)
            self._refresh()


@vector_kernel
def _in_units(counts: Floats, unit: float) -> Singles:
    scaled = np.empty(len(counts), np.float32)
    for pair in range(len(counts)):
        count = counts[pair] / unit
        scaled[pair] = f32(min(count, LARGEST)) if count > 1 / LARGEST else f32(0)
    return scaled
