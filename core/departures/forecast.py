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

YOUNG_NOISE_MEMORY = 0.6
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
        self.total = self.total or ledger.total
        self.unit = self.total / ledger.pairs.size
        self.counts = _in_units(ledger.counts(), self.unit)
        self._phase, self._reach = phase, reach
        self.season.follow(phase)
        if self.periods == 1:
            self.level.begin(self.counts)
            return
        if self.periods < 8:
            self.noise.see_grain()
        self._refresh()
        if self.periods <= 3:
            self._settle_noise()
        if phase and self.season.is_untested(phase):
            scale = total_of(self.counts)
            self.season.test(self.counts, ledger.pairs["level"], phase, scale, self._variance)

    @property
    def quantum(self) -> float:
        """In the stream's own unit. Infinite if no count has ever moved, to show what one is."""
        return float(self._variance[QUANTUM]) * self.unit if self.noise.grain else math.inf

    def end_trial(self, resumed: bool | None) -> None:
        """After phases seen for the first time, such as the first weekend: was it them, or did the
        stream move on? If no incident has settled that, the nearer level wins."""
        pairs = self._ledger.pairs
        if resumed is None:
            roots = np.sqrt(self.counts / (self.counts.sum() or 1))
            distances = [
                ((np.sqrt(self._shares(pairs[name])) - roots) ** 2).sum()
                for name in ("level_before_trial", "level")
            ]
            resumed = bool(distances[0] < distances[1])
            if resumed:
                pairs["level"][:] = np.where(
                    pairs["level_before_trial"] > 0, pairs["level_before_trial"], pairs["level"]
                )
        self.season.end_trial(keep=resumed)

    def compare(self, young: bool) -> Comparison:
        grid, counts = self._ledger.grid, self.counts
        shares = self._shares(self._ledger.pairs["level"])
        roll = counts, shares, float(self._variance[QUANTUM]), self.periods, young
        trust = (
            self.source_presence.call_roll(grid, *roll),
            self.target_presence.call_roll(grid, *roll),
        )
        self.season.doubt(trust, self._phase)
        return self._compare(counts, shares, trust)

    def compare_earlier(self, trust: BySide) -> Comparison:
        """With the level from before the open incident."""
        return self._compare(self.counts, self._shares(self._ledger.pairs["earlier_level"]), trust)

    def node_residuals(self, seen: Comparison) -> BySide:
        return (
            self.source_noise.residuals(seen.totals[ROWS], seen.node_trust[ROWS]),
            self.target_noise.residuals(seen.totals[COLUMNS], seen.node_trust[COLUMNS]),
        )

    def to_explain(self, seen: Comparison, leeway: float) -> Counts:
        return to_explain(seen, self._ledger, self.spreads, leeway)

    def to_explain_past(
        self, trust: BySide, leeway: float, counts: Floats, shares: Singles
    ) -> Counts:
        return self.to_explain(self._compare(_in_units(counts, self.unit), shares, trust), leeway)

    def learn(self, seen: Comparison, nodes: BySide, young: bool, calm: bool, held: bool) -> None:
        """Learn the season and the noise. How the level moves is the caller's choice."""
        phase, known = self._phase, self.season.knows(self._phase)
        if phase:
            self.season.learn(seen, phase, self._variance, calm)
        # Fewer pairs need more periods to show their noise.
        memory = (
            YOUNG_NOISE_MEMORY
            if young
            else 1 - min(max(self._ledger.pairs.size / 1000, 0.015), 0.05)
        )
        in_detail = calm and self.periods > 4 and (known or not young)
        self._learn_noise(seen, nodes, memory, in_detail, held)
        # Geometric, so that neither one flood nor a lasting leap leaves the unit far out.
        self.total *= (seen.scale * self.unit / self.total) ** 0.2

    def _learn_noise(
        self, seen: Comparison, nodes: BySide, memory: float, in_detail: bool, held: bool
    ) -> None:
        if not held:
            terms = self._variance, self.unit, self._phase, memory, in_detail
            self.noise.learn(seen.counts, seen.fitted, seen.trust, *terms)
        self.source_noise.learn(seen.totals[ROWS], nodes[ROWS], memory, in_detail)
        self.target_noise.learn(seen.totals[COLUMNS], nodes[COLUMNS], memory, in_detail)

    def _refresh(self) -> None:
        self.spreads = self.source_noise.spread, self.target_noise.spread
        self._variance = self.noise.variance(self.unit, self._phase, sum(self.spreads), self._reach)

    def _shares(self, level: Singles) -> Singles:
        return self.season.forecast(level, self._phase, self.total / self.unit, self._variance)

    def _compare(self, counts: Singles, shares: Singles, trust: BySide) -> Comparison:
        noisiness = self._ledger.pairs["noisiness"]
        return compare(
            self._ledger.grid, counts, shares, trust, noisiness, self._variance, self.spreads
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
