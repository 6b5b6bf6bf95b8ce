"""Whether an alert tells only of moves that somebody has marked as expected."""

from collections.abc import Sequence

import numpy as np

from flowshift.core.data.arrays import Flags, Longs
from flowshift.core.data.pair_table import PairTable
from flowshift.core.events import Move
from flowshift.core.explain.moves import sides, support_of
from flowshift.core.rules import Expected, matcher
from flowshift.core.stream.verdict import Change

COVER = 0.9  # of a move's evidence; chance adds a few pairs to any block


def is_total_expected(rules: Sequence[Expected], move: Move) -> bool:
    return any(r.measure == "total" and r.allows(move.observed, move.expected) for r in rules)


def is_expected(
    rules: Sequence[Expected], move: Move, pairs: Longs, change: Change, table: PairTable
) -> bool:
    """Of one of a change's moves. Several rules may cover it between them."""
    is_covered = np.zeros(len(pairs), np.bool_)
    for rule in rules:
        if rule.measure == move.measure and (cells := _cells(rule, pairs, table)).any():
            amounts = change.observed[pairs[cells]].sum(), change.expected[pairs[cells]].sum()
            is_flow = move.measure == "flow"
            if rule.allows(*(amounts if is_flow else (move.observed, move.expected))):
                is_covered |= cells
    support = np.maximum(support_of(change, pairs), 0)
    return bool(is_covered.any() and support[is_covered].sum() >= COVER * support.sum())


def _cells(rule: Expected, pairs: Longs, table: PairTable) -> Flags:
    cells = np.ones(len(pairs), np.bool_)
    for side, patterns in zip(sides(table), (rule.sources, rule.targets), strict=True):
        nodes, owners = np.unique(side.ends[pairs], return_inverse=True)
        names = (side.names[node] for node in nodes.tolist())
        cells &= np.fromiter(map(matcher(patterns), names), np.bool_)[owners]
    return cells
