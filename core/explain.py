"""Put a change into words: its blocks, the nodes that mattered, and a sentence."""

from typing import Literal, NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Longs
from flowshift.core.events import Block, Node
from flowshift.core.ledger import Ledger
from flowshift.core.model import Change
from flowshift.core.tree.search import Tree

MAX_BLOCKS = 6
MAX_NAMES = 50  # for each side of a block, which keeps an alert within a Kafka record
MAX_NODES = 10
NAMES_IN_SENTENCE = 3
NAME_LENGTH_IN_SENTENCE = 60


class Side(NamedTuple):
    role: Literal["source", "target"]
    names: list[str]
    ends: Longs  # each pair's node


def sides(ledger: Ledger) -> tuple[Side, Side]:
    return (
        Side("source", ledger.sources.names, ledger.pairs["row"]),
        Side("target", ledger.targets.names, ledger.pairs["column"]),
    )


def rounded(value: float) -> float:
    return float(f"{value:.5g}") if abs(value) < 1e4 else float(round(value))


def blocks_of(change: Change, ledger: Ledger) -> list[Block]:
    blocks = []
    for leaf in change.moved[:MAX_BLOCKS]:
        pairs = _flowing(change, leaf)
        support = _support(change, pairs)
        sources, targets = (_ranked(side, pairs, support) for side in sides(ledger))
        blocks.append(
            Block(
                [ledger.sources.names[node] for node in sources[:MAX_NAMES]],
                [ledger.targets.names[node] for node in targets[:MAX_NAMES]],
                rounded(change.expected[pairs].sum()),
                rounded(change.observed[pairs].sum()),
                len(sources),
                len(targets),
            )
        )
    return blocks


def nodes_of(change: Change, ledger: Ledger) -> list[Node]:
    leaves = change.moved[:MAX_BLOCKS]
    by_leaf = [_flowing(change, leaf) for leaf in leaves]
    pairs = np.concatenate(by_leaf)
    support = np.concatenate([_support(change, each) for each in by_leaf])
    nodes = []
    for side in sides(ledger):
        ends = side.ends[pairs]
        shares = np.maximum(np.bincount(ends, support), 0)
        shares /= shares.sum() or 1
        for node in _ranked(side, pairs, support)[:MAX_NODES]:
            own = pairs[ends == node]
            expected, observed = change.expected[own].sum(), change.observed[own].sum()
            share = round(float(shares[node]), 3)
            nodes.append(
                Node(side.names[node], side.role, rounded(expected), rounded(observed), share)
            )
    return sorted((n for n in nodes if n.share > 0), key=lambda n: -n.share)[:MAX_NODES]


def sentence(blocks: list[Block]) -> str:
    """
    >>> sentence([Block(["a", "b"], ["x", "y", "z", "w"], 100, 190, 2, 31)])
    'Flows from a, b to 31 targets (most of all x, y) rose 1.9x: 190 against 100 expected'
    """
    block = blocks[0]
    sources = _party(block.sources, block.source_count, "sources")
    targets = _party(block.targets, block.target_count, "targets")
    text = f"Flows from {sources} to {targets} {movement(block.observed, block.expected)}"
    others = len(blocks) - 1
    return f"{text}; {others} more block{'s' * (others > 1)} moved" if others else text


def movement(observed: float, expected: float) -> str:
    if observed == 0:
        verb = "stopped"
    elif observed > 1000 * expected:
        verb = "appeared" if observed > 1e6 * expected else "rose over 1,000x"
    elif observed >= 1.5 * expected:
        ratio = observed / expected
        verb = f"rose {ratio:.1f}x" if ratio < 10 else f"rose {ratio:.0f}x"
    elif observed >= expected:
        verb = f"rose {observed / expected - 1:.0%}"
    else:
        verb = f"fell {min(1 - observed / expected, 0.99):.0%}"
    return f"{verb}: {_amount(observed)} against {_amount(expected)} expected"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _party(names: list[str], count: int, plural: str) -> str:
    limit = NAME_LENGTH_IN_SENTENCE
    short = [n if len(n) <= limit else f"{n[:limit]}…" for n in names[:NAMES_IN_SENTENCE]]
    if 0 < count <= NAMES_IN_SENTENCE:
        return ", ".join(short)
    return f"{count:,} {plural} (most of all {', '.join(short[:2])})"


def _flowing(change: Change, leaf: Tree) -> Longs:
    """Without the pairs that are only remembered, whose nodes would pad the block."""
    size = change.observed[leaf.pairs] + change.expected[leaf.pairs]
    return leaf.pairs[size > 1e-3 * size.sum() / max(len(size), 1)]


def _support(change: Change, pairs: Longs) -> Floats:
    """Each pair's evidence for the way that its block moved; negative if it went the other way."""
    rose = change.observed[pairs].sum() > change.expected[pairs].sum()
    evidence = change.evidence[pairs]
    return evidence * np.abs(evidence) * (1 if rose else -1)


def _ranked(side: Side, pairs: Longs, support: Floats) -> list[int]:
    nodes, owners = np.unique(side.ends[pairs], return_inverse=True)
    ranked: list[int] = nodes[np.argsort(-np.bincount(owners, support), kind="stable")].tolist()
    return ranked
