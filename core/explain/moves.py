"""What moved in a change: its blocks, and the nodes that mattered."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ids, Longs
from flowshift.core.data.pair_table import PairTable
from flowshift.core.events import Block, Move, Node
from flowshift.core.stream.verdict import Change

MAX_BLOCKS = 6
# For each side of a block, which keeps an alert within a Kafka record.
MAX_NAMES, MAX_CHARACTERS = 50, 4000
MAX_NODES = 10
MAX_MOVE_NAMES = 500
NEARLY_ALL = 0.9


class Side(NamedTuple):
    role: Literal["source", "target"]
    names: list[str]
    ends: Ids  # each pair's node


def sides(table: PairTable) -> tuple[Side, Side]:
    return (
        Side("source", table.sources.names, table.pairs["row"]),
        Side("target", table.targets.names, table.pairs["column"]),
    )


def rounded(value: float) -> float:
    return float(f"{value:.5g}") if abs(value) < 1e4 else float(round(value))


class Ranked(NamedTuple):
    """A block that moved."""

    pairs: Longs  # those with flows
    support: Floats  # of each
    nodes: list[list[int]]  # by side, the most telling first
    is_wide: list[bool]  # by side: whether it has nearly all the nodes with flows


def ranked_blocks(change: Change, table: PairTable) -> list[Ranked]:
    flow, ranked = change.observed + change.expected, []
    active = [np.bincount(side.ends, flow, len(side.names)) > 0 for side in sides(table)]
    for leaf in change.moved[:MAX_BLOCKS]:
        # Pairs that are only remembered would pad the block with their nodes.
        size = flow[leaf.pairs]
        pairs = leaf.pairs[size > 1e-3 * size.sum() / max(len(size), 1)]
        support = support_of(change, pairs)
        is_wide = [
            bool(is_active[nodes].sum() >= NEARLY_ALL * is_active.sum())
            for is_active, nodes in zip(active, leaf.nodes, strict=True)
        ]
        nodes = [_ranked(side, pairs, support) for side in sides(table)]
        ranked.append(Ranked(pairs, support, nodes, is_wide))
    return ranked


def block_of(block: Ranked, change: Change, table: PairTable) -> Block:
    sources, targets = block.nodes
    return Block(
        _first_names(table.sources.names, sources),
        _first_names(table.targets.names, targets),
        *_amounts(change, block.pairs),
        len(sources),
        len(targets),
    )


def nodes_of(blocks: Sequence[Ranked], change: Change, table: PairTable) -> list[Node]:
    pairs = np.concatenate([block.pairs for block in blocks])
    support = np.concatenate([block.support for block in blocks])
    nodes = []
    for side in sides(table):
        ends = side.ends[pairs]
        shares = np.maximum(np.bincount(ends, support), 0)
        shares = shares / (shares.sum() or 1)
        for node in _ranked(side, pairs, support)[:MAX_NODES]:
            inside, whole = (
                _amounts(change, pairs[ends == node]),
                _amounts(change, side.ends == node),
            )
            share = round(float(shares[node]), 3)
            nodes.append(Node(side.names[node], side.role, *inside, share, *whole))
    return sorted((n for n in nodes if n.share > 0), key=lambda n: -n.share)[:MAX_NODES]


def moves_of(
    blocks: Sequence[Ranked], change: Change, table: PairTable
) -> list[tuple[Move, Longs]]:
    """Each with its pairs. The whole matrix, which a broad change shows, names nobody."""
    moves = []
    for block in blocks:
        sources, targets = (
            None if is_wide else [side.names[k] for k in nodes[:MAX_MOVE_NAMES]]
            for side, nodes, is_wide in zip(sides(table), block.nodes, block.is_wide, strict=True)
        )
        expected, observed = _amounts(change, block.pairs)
        moves.append((Move("flow", sources, targets, observed, expected), block.pairs))
    if change.partners:
        (lead, pairs), (axis, observed, expected) = moves[0], change.partners
        sources, targets = (lead.sources, None) if axis == 0 else (None, lead.targets)
        moves[0] = Move("partners", sources, targets, observed, expected), pairs
    return [each for each in moves if each[0].sources or each[0].targets] or moves[-1:]


def _amounts(change: Change, pairs: Longs | Flags) -> tuple[float, float]:
    return rounded(change.expected[pairs].sum()), rounded(change.observed[pairs].sum())


def _first_names(names: list[str], nodes: list[int]) -> list[str]:
    first = [names[node] for node in nodes[:MAX_NAMES]]
    fitting = sum(length <= MAX_CHARACTERS for length in accumulate(map(len, first)))
    return first[: max(fitting, 1)]


def support_of(change: Change, pairs: Longs) -> Floats:
    """Each pair's evidence for the way that its block moved; negative if it went the other way."""
    rose = change.observed[pairs].sum() > change.expected[pairs].sum()
    evidence = change.evidence[pairs]
    return evidence * np.abs(evidence) * (1 if rose else -1)


def _ranked(side: Side, pairs: Longs, support: Floats) -> list[int]:
    nodes, owners = np.unique(side.ends[pairs], return_inverse=True)
    ranked: list[int] = nodes[np.argsort(-np.bincount(owners, support), kind="stable")].tolist()
    return ranked
