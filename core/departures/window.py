"""The last few periods beside their forecasts: when a departure began, and whether it matters."""

from collections.abc import Callable

import numpy as np

from flowshift.core.arrays import Floats, Singles, f32, vector_kernel
from flowshift.core.departures.comparison import Comparison
from flowshift.core.departures.departure import Counts, Departure, departure_tree, ratio, unmoved
from flowshift.core.ledger import RECENT, Ledger
from flowshift.core.model import Change
from flowshift.core.packing import Saved
from flowshift.core.tree.codes import saved_bits
from flowshift.core.tree.search import Tree

LEFT_OUT = -1.0  # in place of the forecast of a pair whose node was away
LEAST_BLOCK_BITS = 8
TOLD_WHOLE = 0.85  # a block is told as one if that keeps this much of its parts' evidence
# A change must move this many quanta a period, or this share of the total if that is less.
LEAST_QUANTA, LEAST_SHARE = 20, 0.02


class Window(Saved):
    saved = ("available", "scales")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        ledger.pairs.add("forecasts", np.float32, RECENT)
        self.scales = [1.0] * RECENT  # from shares to the stream's own unit
        self.available = 0  # periods that the next departure may reach back over

    def record(self, seen: Comparison, unit: float) -> None:
        slot = self._ledger.slot()
        _record(seen.forecast, seen.trust, self._ledger.pairs["forecasts"][slot])
        self.scales[slot] = seen.scale * unit
        self.available = min(self.available + 1, RECENT)

    def clear(self) -> None:
        self.available = 0

    def departure(
        self,
        weighted: Callable[[Floats, Singles], Counts],
        sudden: bool,
        temperature: float,
        min_effect: float,
        quantum: float,
    ) -> Departure | None:
        """`weighted` compares counts with a forecast. None if nothing moved by enough."""
        ledger = self._ledger
        ages = range(max(1, min(self.available, ledger.pending - 1)))
        stored = [ledger.pairs["forecasts"][ledger.slot(age)] for age in ages]
        kept = [(shares != LEFT_OUT) & (stored[0] != LEFT_OUT) for shares in stored]
        forecasts = [
            np.where(mask, shares, f32(0)) for mask, shares in zip(kept, stored, strict=True)
        ]
        each = [weighted(ledger.counts(age) * kept[age], forecasts[age]) for age in ages]
        periods, counts, tree, direction = self._date(each, sudden, temperature)

        scales = [self.scales[ledger.slot(age)] for age in range(periods)]
        seen = [ledger.counts(age) for age in range(periods)]
        observed = np.mean([seen[age] * kept[age] for age in range(periods)], axis=0)
        forecast = np.mean(
            [forecasts[age] * np.float64(scales[age]) for age in range(periods)], axis=0
        )
        rest = unmoved(tree)
        usual, in_counts = (
            ratio(rest),
            observed[rest.pairs].sum() / (forecast[rest.pairs].sum() or 1),
        )
        expected = forecast * np.clip(in_counts, usual / 1.25, usual * 1.25)
        moved = _moved_blocks(tree, usual, observed, expected, min_effect)
        amount = sum(abs(observed[leaf.pairs].sum() - expected[leaf.pairs].sum()) for leaf in moved)
        if not moved or amount < min(LEAST_QUANTA * quantum, LEAST_SHARE * expected.sum()):
            return None
        due = usual * counts.expected
        evidence = (counts.observed - due) / np.sqrt(0.25 * counts.observed + 0.75 * due + 0.5)
        change = Change(periods, tree, moved, observed, expected, evidence)
        # For the level, a pair that was left out is as it was seen.
        everything, scale = np.mean(seen, axis=0), float(np.mean(scales))
        forecast += everything - observed
        return Departure(
            change, counts, direction, temperature, everything / scale, forecast / scale
        )

    def _date(
        self, each: list[Counts], sudden: bool, temperature: float
    ) -> tuple[int, Counts, Tree, Floats]:
        """Grow a tree on a guess at the start, then take the start that bears it out best."""
        guess = 1 if sudden else min(4, len(each))
        counts = Counts(*np.sum(each[:guess], axis=0))
        tree, direction = departure_tree(self._ledger, counts, temperature)
        excess = np.cumsum([(direction * (o - e)).sum() for o, e in each])
        variance = np.cumsum([(direction**2 * e).sum() + 1e-9 for _, e in each])
        # Counts that have moved vary more than expected ones, most of all where none was expected.
        variance += max(excess[0], 0) * np.arange(1, len(each) + 1)
        periods = 1 + int(np.argmax(excess / np.sqrt(variance)))
        if periods != guess:
            counts = Counts(*np.sum(each[:periods], axis=0))
            tree, direction = departure_tree(self._ledger, counts, temperature)
        return periods, counts, tree, direction


def _moved_blocks(
    tree: Tree, usual: float, observed: Floats, expected: Floats, min_effect: float
) -> list[Tree]:
    """The blocks that surely moved by enough. The order heeds the amount as well as the bits."""

    def bits_of(block: Tree) -> float:
        return saved_bits(block.observed + 0.5, usual * block.expected + 0.5)

    bits, waiting = {}, [tree]
    while waiting:
        block = waiting.pop()
        if block.children and bits_of(block) < TOLD_WHOLE * sum(map(bits_of, block.leaves())):
            waiting += block.children
        else:
            bits[block] = bits_of(block)
    least_bits = max(LEAST_BLOCK_BITS, 0.1 * max(bits.values()))
    importance = {}
    for block, own_bits in bits.items():
        seen, due = observed[block.pairs].sum(), expected[block.pairs].sum()
        agrees = (seen > due) == (block.observed > usual * block.expected)
        if agrees and own_bits > least_bits and max(seen, due) > min(seen, due) * (1 + min_effect):
            importance[block] = own_bits * abs(seen - due) ** 0.5
    return sorted(importance, key=lambda block: -importance[block])


@vector_kernel
def _record(forecast: Singles, trust: Singles, stored: Singles) -> None:
    for pair in range(len(stored)):
        stored[pair] = forecast[pair] if trust[pair] > 0 else f32(LEFT_OUT)
