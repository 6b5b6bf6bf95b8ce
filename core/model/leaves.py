"""Turns a kind of evidence into the blocks that it is evidence for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flowshift.core.data.arrays import Flags, Floats
from flowshift.core.data.pair_table import PairTable
from flowshift.core.model import blocks, kinds
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.look import Look
from flowshift.core.model.roster import FLOW, TOTAL, TOTAL_GAUGE
from flowshift.core.model.scale import shifted

COMPANY = 3.0  # bits that a node needs to share the leaf of one that leads


@dataclass
class Leaf:
    """A block with a rate of its own. A side that is None holds every node, and any to come."""

    nodes: list[Flags | None]
    measure: int  # FLOW, PARTNERS, TOTAL or MISFIT
    sign: int
    bits: float
    knee: float
    variance: float  # of its reading, on the stretched scale
    normal: float = 0.0  # what the gauges that found it read before
    span: float = 1.0  # periods that its evidence took
    kind: int = 0

    @property
    def axis(self) -> int | None:
        """Of its nodes, if it is whole rows or whole columns."""
        named = [axis for axis, nodes in enumerate(self.nodes) if nodes is not None]
        return named[0] if len(named) == 1 else None

    def cells(self, table: PairTable) -> Flags:
        return cells_of(table, self.nodes)


def cells_of(table: PairTable, sides: Sequence[Flags | None]) -> Flags:
    cells = np.ones(table.pairs.size, np.bool_)
    for nodes, ends in zip(sides, table.grid[:2], strict=True):
        if nodes is not None:
            cells &= nodes[ends]
    return cells


def leaves_of(kind: int, forecast: Forecast, look: Look, bits: float, heat: float) -> list[Leaf]:
    """`bits` is the kind's evidence once tempered, and `heat` what that divided it by."""
    if kinds.IS_SEARCH[kind]:
        return _corners(kind, forecast, look, bits)
    way, span, sort = kinds.WAY_OF[kind], kinds.SPAN_OF[kind], int(kinds.SORT_OF[kind])
    seen, strides = look.outlook, look.strides
    nats = np.where(look.residuals.groups == kinds.GROUP_OF[kind], strides.nats[way, span], 0)
    lead = int(np.argmax(nats))
    each = bits - (nats[lead] - nats) / math.log(2) / heat
    chosen = (each >= min(COMPANY, bits)) & (nats > 0.15 * nats[lead])
    # Nodes that move with the leader may well have its cause, so they add little evidence.
    bits += math.log2(1 + max(each[chosen].sum() - bits, 0))
    # A node is judged by its side's majority, which one large node on the other side can move.
    expected = (np.minimum, np.maximum)[way](seen.expected, forecast.gauges.level * seen.scales)
    normal = sum(
        shifted(due, knee, abs(origin))[int(origin > 0)]
        for due, knee, origin in zip(
            expected[chosen],
            seen.knees[chosen],
            strides.origins[way, span, chosen],
            strict=True,
        )
    )
    nodes: list[Flags | None] = [None, None]
    measure = sort
    if sort < TOTAL:
        axis, measure = sort % 2, sort - sort % 2
        gauges = forecast.roster.gauges[axis]
        nodes[axis] = (gauges > 0) & chosen[gauges + measure // 2]
    noise = float(seen.knees[lead]), float(forecast.step_noise.spread[lead] + seen.counting[lead])
    length = float(forecast.timing.spans[span])
    return [Leaf(nodes, measure, 2 * int(way) - 1, bits, *noise, float(normal), length, kind)]


def _corners(kind: int, forecast: Forecast, look: Look, bits: float) -> list[Leaf]:
    """Those of a cross's four corners that moved about as far as the one that moved most."""
    table, fit, crosses, quantum = forecast.table, look.fit, look.crosses, forecast.noise.quantum
    ends, span = table.grid[:2], 1.0
    excess, due = fit.observed - fit.expected, fit.expected
    if kind >= kinds.PAIR:
        pair = crosses.pairs[kind - kinds.PAIR]
        sides = [np.arange(n) == each[pair] for n, each in zip(table.shape, ends, strict=True)]
        excess = fit.weight * fit.counts - due
    else:
        sides = [chances > 0.5 for chances in crosses.sides[kind - kinds.SUDDEN]]
    if kind == kinds.BUILT:
        excess, due, span = crosses.built[0], crosses.built[1], 1 / (1 - blocks.FADE)
    corners, live = 2 * sides[0][ends[0]] + sides[1][ends[1]], ~look.struck
    gaps, weights, latest, seen, plain = (
        np.bincount(corners, values, 4).astype(np.float64)
        for values in (excess, due, fit.expected, table.counts() * live, forecast.shares * live)
    )
    plain = plain * look.general
    # Against the forecast itself, since the nodes' effects take up part of a block's move.
    sizes = np.sign(gaps) * np.log((seen + quantum) / (plain + quantum))
    strength = np.abs(gaps) / np.sqrt(weights + 1) * (sizes > math.log1p(forecast.min_effect))
    if kind >= kinds.PAIR:
        strength[:3] = 0
    order = np.argsort(-strength * np.sqrt(np.abs(sizes)))
    is_alike = (sizes >= 0.5 * sizes[order[0]]) & (strength > 0.5 * strength[order[0]])
    chosen, knee = order[is_alike[order]].tolist(), float(look.outlook.knees[TOTAL_GAUGE])
    leaves = []
    for corner in chosen:
        rows, columns = sides[0] == bool(corner // 2), sides[1] == bool(corner % 2)
        of_nodes = (forecast.noise.spreads / (rows.sum(), columns.sum())).sum()
        variance = 2 * (1 / (latest[corner] + 1) + of_nodes)
        variance *= (plain[corner] + quantum) / (plain[corner] + knee)
        sign, share = int(np.sign(gaps[corner])), strength[corner] / strength[chosen].sum()
        terms = sign, float(bits * share), knee, float(variance)
        leaves.append(Leaf([rows, columns], FLOW, *terms, span=span, kind=kind))
    return leaves


def narrowed(
    leaf: Leaf, table: PairTable, observed: Floats, expected: Floats, quantum: float
) -> Leaf:
    """To the few partners that account for its nodes' move, if the rest stayed as they were."""
    if leaf.axis is None or leaf.measure != FLOW:
        return leaf
    cells, across = leaf.cells(table), 1 - leaf.axis
    ends, size = table.grid[across][cells], table.shape[across]
    seen, due = np.bincount(ends, observed[cells], size), np.bincount(ends, expected[cells], size)
    grain = quantum + 0.05 * due.sum() / max(int(np.count_nonzero(due)), 1)
    order = np.argsort(-leaf.sign * (seen - due) / (due + grain), kind="stable")
    ratio = (seen.sum() + quantum) / (due.sum() + quantum)
    rest_seen, rest_due = (
        np.maximum(x.sum() - x[order].cumsum(), 0) + quantum for x in (seen, due)
    )
    has_stayed = leaf.sign * (np.log(rest_seen / rest_due) - 0.25 * math.log(ratio)) < 0
    is_little = leaf.sign * (rest_seen - rest_due - 0.08 * (seen.sum() - due.sum())) < 0
    last = int(np.argmax(has_stayed & is_little))
    # Some partners always seem to have moved most, by chance.
    nats = 2 * (math.sqrt(rest_seen[last]) - math.sqrt(rest_due[last] * ratio)) ** 2 / quantum
    naming = (last + 1) * (1 + math.log(max(int(np.count_nonzero(seen + due)) / (last + 1), 1)))
    if (
        not (has_stayed & is_little)[last]
        or rest_due[last] < due.sum() / 4
        or nats < 4 + 2 * naming
    ):
        return leaf
    nodes = list(leaf.nodes)
    nodes[across] = np.isin(np.arange(size), order[: last + 1])
    return replace(leaf, nodes=nodes)
