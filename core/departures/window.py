"""The last few periods beside their forecasts: when a departure began, and what it is."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Singles
from flowshift.core.departures.noise import Variance, f32
from flowshift.core.departures.residuals import Weighed, fit_margins, weigh
from flowshift.core.ledger import RECENT, Ledger
from flowshift.core.model import Change
from flowshift.core.packing import Saved
from flowshift.core.tree.codes import saved_bits
from flowshift.core.tree.search import Code, Tree, grow_tree

MAX_LEAVES = 14
CODE = Code(lambda observed, expected: 2 + 0.5 * math.log2(1 + expected), subset_code=True)


class Counts(NamedTuple):
    """Weighted counts, with nodes' routine ups and downs in the expected ones."""

    observed: Floats
    expected: Floats


class Departure(NamedTuple):
    change: Change
    counts: Counts  # summed over the change's periods
    direction: Floats  # for each pair, its leaf's relative move, from -2 to 2
    temperature: float
    shares: Floats  # observed, in units of the forecast
    forecast: Floats


class Window(Saved):
    saved = ("available", "scales")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        ledger.pairs.add("forecasts", np.float32, RECENT)
        self.scales: Floats = np.ones(RECENT)
        self.available = 0

    def skip(self) -> None:
        self.available = 0

    def record(self, forecast: Singles, scale: float) -> None:
        slot = self._ledger.slot()
        self._ledger.pairs["forecasts"][slot], self.scales[slot] = forecast, scale
        self.available = min(self.available + 1, RECENT)

    def latest(self, weighed: Weighed, counts: Singles, spreads: tuple[float, float]) -> Counts:
        ledger = self._ledger
        rows, columns = ledger.pairs["row"], ledger.pairs["column"]
        sizes = len(ledger.sources.names), len(ledger.targets.names)
        margins = fit_margins(rows, columns, weighed, *sizes, *spreads)
        expected = weighed.expected.astype(np.float64)
        for ends, effects, spread in zip((rows, columns), margins[2:], spreads):
            middle, reach = np.median(effects), 1.0 * math.sqrt(spread)
            expected *= np.clip(effects, middle * (1 - min(reach, 0.5)), middle * (1 + reach))[ends]
        # What the clip cut off still counts, by its logarithm.
        cut = weighed.weight * counts - weighed.observed.astype(np.float64)
        spread = np.sqrt(expected + 1)
        return Counts(
            np.maximum(
                weighed.observed + np.sign(cut) * 2 * spread * np.log1p(np.abs(cut) / (2 * spread)),
                0,
            ),
            expected,
        )

    def explain(
        self,
        trust: Singles,
        variance: Variance,
        spreads: tuple[float, float],
        unit: float,
        sudden: bool,
        temperature: float,
        min_effect: float,
    ) -> Departure | None:
        ledger, pairs = self._ledger, self._ledger.pairs
        ages = range(max(1, min(self.available, ledger.pending - 1)))
        periods = []
        for age in ages:
            counts = np.minimum(ledger.counts(age) / unit, 1e9).astype(np.float32)
            weighed = weigh(
                counts, pairs["forecasts"][ledger.slot(age)], trust, pairs["noisiness"], variance
            )
            periods.append(self.latest(weighed, counts, spreads))

        def summed(length: int) -> Counts:
            return Counts(*np.sum(periods[:length], axis=0))

        guess = 1 if sudden else min(4, len(periods))
        tree, direction = self._tree(summed(guess), temperature)
        excess = np.cumsum([direction @ (p.observed - p.expected) for p in periods])
        spread = np.cumsum([direction**2 @ (p.observed + p.expected) for p in periods])
        length = 1 + int(np.argmax(excess / np.sqrt(spread + 1e-9)))
        counts = summed(length)
        if length != guess:
            tree, direction = self._tree(counts, temperature)
        leaves = tree.leaves()
        usual = _usual_ratio(leaves)
        scales = [self.scales[ledger.slot(age)] for age in range(length)]
        observed = np.mean([ledger.counts(age) for age in range(length)], axis=0)
        forecast = np.mean(
            [pairs["forecasts"][ledger.slot(age)] * s for age, s in enumerate(scales)], axis=0
        )
        shares = observed / (unit * np.mean(scales))
        expected = forecast * (unit * usual * (trust > 0))
        told = observed * (trust > 0)

        def is_large(leaf: Tree) -> bool:
            low, high = sorted([told[leaf.pairs].sum(), expected[leaf.pairs].sum()])
            agrees = (told[leaf.pairs].sum() > expected[leaf.pairs].sum()) == (
                leaf.observed > usual * leaf.expected
            )
            return bool(agrees and high > low * (1 + min_effect))

        bits = {
            leaf: saved_bits(leaf.observed + 0.5, usual * leaf.expected + 0.5) for leaf in leaves
        }
        moved = sorted(filter(is_large, leaves), key=lambda leaf: -bits[leaf])
        moved = [leaf for leaf in moved if bits[leaf] > max(8, 0.1 * max(bits.values()))]
        if not moved:
            return None
        evidence = (counts.observed - usual * counts.expected) / np.sqrt(
            0.25 * counts.observed + 0.75 * usual * counts.expected + 0.5
        )
        change = Change(length, tree, moved, told, expected, evidence)
        return Departure(change, counts, direction, temperature, shares, forecast / np.mean(scales))

    def direction(self, counts: Counts, temperature: float) -> Floats:
        return self._tree(counts, temperature)[1]

    def _tree(self, counts: Counts, temperature: float) -> tuple[Tree, Floats]:
        ledger = self._ledger
        shape = len(ledger.sources.names), len(ledger.targets.names)
        ends = ledger.pairs["row"], ledger.pairs["column"]
        for heat in (temperature, temperature / 2, temperature / 4, min(temperature / 8, 0.4)):
            code = CODE._replace(temperature=heat)
            tree = grow_tree(
                shape,
                *ends,
                counts.observed + 0.02,
                counts.expected + 0.02,
                code,
                max_leaves=MAX_LEAVES,
            )
            if tree.children:
                break
        leaves = tree.leaves()
        usual = tree.observed / tree.expected
        direction = np.zeros(ledger.pairs.size)
        for leaf in leaves:
            due = usual * leaf.expected
            direction[leaf.pairs] = 2 * (leaf.observed - due) / (leaf.observed + due + 1)
        return tree, direction

    def restart(
        self, departure: Departure, level: Singles, forecast: Singles, gains: list[Singles]
    ) -> None:
        """Take the level mostly from the departure's own periods, so nothing of it is left to alert on."""
        ledger, length = self._ledger, departure.change.periods
        rows, columns = ledger.pairs["row"], ledger.pairs["column"]
        observed, expected = departure.counts
        ratio = np.ones(len(level))
        for leaf in departure.change.tree.leaves():
            ratio[leaf.pairs] = (leaf.observed + 1) / (leaf.expected + 1)
        squares = (observed - ratio * expected) ** 2 / (ratio * expected + 1)
        gain = np.maximum(length / (length + 2), 1 - 3 / (squares + 1e-9))
        gain = np.maximum(gain, np.maximum(gains[0][rows], gains[1][columns]))
        target = ratio * departure.forecast
        target += gain * (departure.shares - target)
        rhythm = np.clip((level + 1e-30) / (departure.forecast + 1e-30), 0.2, 5)
        present = (gains[0][rows] >= 0) & (gains[1][columns] >= 0)
        level[:] = np.where(present, target * rhythm, level)
        level /= level.sum() or 1
        for nodes, own in zip((ledger.sources.columns, ledger.targets.columns), gains):
            memory = nodes["memory"]
            memory[own >= 0] = np.minimum(memory[own >= 0] + 1, length + 2)
        self.available = 0


def _usual_ratio(leaves: list[Tree]) -> float:
    """Observed over expected where nothing moved: the median leaf's, by weight."""
    ordered = sorted(leaves, key=lambda leaf: (leaf.observed + 0.5) / (leaf.expected + 0.5))
    weights = np.cumsum([leaf.expected for leaf in ordered])
    middle = ordered[int(np.searchsorted(weights, weights[-1] / 2))]
    return (middle.observed + 0.5) / (middle.expected + 0.5)
