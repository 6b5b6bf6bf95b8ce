"""Changes to a network's rates, as a factor for each pair."""

from collections.abc import Sequence

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ints
from flowshift.core.data.flows import Flows

BURST_PERIODS = 2
LEAST_MOVED = 0.002  # of the flow; a draw that moves less has fallen on pairs with next to none
DRAWS = 100


def draw_change(
    kind: str, usual: Flows, strength: float, random: np.random.Generator
) -> tuple[Floats, str]:
    """A factor for each of `usual`'s pairs, and the change in words.

    `strength` is what a moved pair's rate is multiplied or divided by. Raises ValueError if the
    network has no room for such a change.
    """
    shares = usual.counts / usual.counts.sum()
    for _ in range(DRAWS):
        factors, what = _draw(kind, usual, strength, random)
        after = shares * factors
        if after.any() and np.abs(after / after.sum() - shares).sum() / 2 > LEAST_MOVED:
            return factors, what
    raise ValueError(f"no {kind} would move {LEAST_MOVED:.1%} of the flow")


def _draw(
    kind: str, usual: Flows, strength: float, random: np.random.Generator
) -> tuple[Floats, str]:
    if kind in ("surge", "outage"):
        sides = (usual.rows, usual.sources), (usual.columns, usual.targets)
        ends, names = sides[random.integers(2)]
        totals = np.bincount(ends, usual.counts)
        node = random.choice(np.argsort(-totals)[: max(2, len(totals) // 10)])
        if kind == "outage":
            return np.where(ends == node, 0.0, 1.0), f"{names[node]} goes dark"
        return np.where(ends == node, strength, 1.0), f"{names[node]} rises {strength:g}x"

    share = 0.4 if kind == "swap" else random.uniform(0.15, 0.3)
    from_chosen, sources = _some(usual.rows, usual.sources, share, random)
    to_chosen, targets = _some(usual.columns, usual.targets, share, random)
    falls = kind == "block" and random.random() < 0.5
    factors = np.where(from_chosen & to_chosen, 1 / strength if falls else strength, 1.0)
    if kind == "reroute":
        return _keeping_totals(usual, factors, [usual.rows]), f"{sources} turn to {targets}"
    if kind == "swap":
        balanced = _keeping_totals(usual, factors**2, [usual.rows, usual.columns] * 50)
        return balanced, f"{sources} pair off with {targets}, and no total moves"
    return factors, f"{sources} to {targets} {'falls' if falls else 'rises'} {strength:g}x"


def _some(
    ends: Ints, names: Sequence[str], share: float, random: np.random.Generator
) -> tuple[Flags, str]:
    """The pairs of a random share of the nodes, and those nodes' names."""
    chosen = np.sort(random.choice(len(names), max(1, round(share * len(names))), replace=False))
    listed = " ".join(names[node] for node in chosen[:3])
    return np.isin(ends, chosen), listed + (f" and {len(chosen) - 3} more" * (len(chosen) > 3))


def _keeping_totals(usual: Flows, factors: Floats, sides: list[Ints]) -> Floats:
    for ends in sides:
        before, after = np.bincount(ends, usual.counts), np.bincount(ends, usual.counts * factors)
        factors = factors * np.divide(before, after, np.ones_like(before), where=after > 0)[ends]
    return factors
