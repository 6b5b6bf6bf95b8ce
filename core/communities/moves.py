"""Moves of single nodes, which on a contracted graph are moves of whole groups.

A node gains, in a community, its weight to it less what it sends times what the community receives,
and the reverse.
"""

import numpy as np

from flowshift.core.communities.graph import RECEIVED, SENT, Graph, community_totals
from flowshift.core.data.arrays import Floats, Ids, kernel

# A gain below this share of a node's weight is rounding error, and chasing it might never end.
ROUNDING = 1e-11
# For each node, on average. Along a chain of rising weights, moves would ripple on for far longer.
MOST_VISITS = 32
RUN, WINDOW = 32, 2048
# Near-ties in `gather` go either way, or each try would form the same groups.
JITTER = 0.1
# In `anneal`, a node whose best move costs this many times the heat is passed over for a while.
FROZEN, FROZEN_SWEEPS = 8, 4


@kernel
def _draw(state: int) -> tuple[int, float]:
    """The next state of a 48-bit congruential generator, and a number from 0 up to 1."""
    state = (state * 0x5DEECE66D + 11) & 0xFFFFFFFFFFFF
    return state, state / 2.0**48


@kernel
def _shuffled(count: int, state: int) -> Ids:
    """Nodes in random order, except that reads should hit the cache.

    Runs of consecutive nodes are shuffled, and then the nodes within each window of that order.
    """
    firsts, order = np.empty((count + RUN - 1) // RUN, np.uint32), np.empty(count, np.uint32)
    for run in range(len(firsts)):
        state, chance = _draw(state)
        place = int(chance * (run + 1))
        firsts[run] = firsts[place]
        firsts[place] = run * RUN
    filled = 0
    for first in firsts:
        for node in range(first, min(int(first) + RUN, count)):
            state, chance = _draw(state)
            place = filled - int(chance * (filled % WINDOW + 1))
            order[filled] = order[place]
            order[place] = node
            filled += 1
    return order


@kernel
def _tally(graph: Graph, labels: Ids, node: int, pull: Floats, near: Ids) -> int:
    """Add the node's weight to each community to `pull`, list those in `near`, and count them."""
    found = 0
    for link in range(graph.starts[node], graph.starts[node + 1]):
        label = labels[graph.neighbours[link]]
        near[found] = label
        found += pull[label] == 0
        pull[label] += graph.weights[link]
    return found


@kernel
def _staying(own: int, out: float, into: float, totals: Floats, pull: Floats) -> float:
    """What a node that sends `out` and receives `into` gains in its own community."""
    return float(
        pull[own] - out * (totals[own, RECEIVED] - into) - into * (totals[own, SENT] - out)
    )


@kernel
def _best_other(
    own: int,
    out: float,
    into: float,
    totals: Floats,
    pull: Floats,
    near: Ids,
    found: int,
    most: float,
) -> tuple[int, float]:
    """The community where it gains most, or `own` if none beats `most`. Clears `pull`."""
    best = own
    for index in range(found):
        label = near[index]
        gain = pull[label] - out * totals[label, RECEIVED] - into * totals[label, SENT]
        pull[label] = 0
        if gain > most and label != own:
            best, most = label, gain
    return best, most


@kernel
def _carry(out: float, into: float, totals: Floats, own: int, other: int) -> None:
    totals[other, SENT] += out
    totals[other, RECEIVED] += into
    totals[own, SENT] -= out
    totals[own, RECEIVED] -= into


@kernel
def move_nodes(graph: Graph, labels: Ids, seed: int) -> int:
    """Move each node to the community that gains most, and return the number of moves.

    Only the neighbours of a node that moved are looked at again.
    """
    starts, neighbours, _, sent, received, _ = graph
    count = len(labels)
    totals = community_totals(graph, labels)
    pull = np.zeros(count)
    sizes, waiting = np.zeros(count, np.uint32), np.zeros(count, np.uint32)
    near, unused = np.empty(count + 1, np.uint32), np.empty(count, np.uint32)
    for node in range(count):
        sizes[labels[node]] += 1
        waiting[node] = 1
    spare = 0
    for label in range(count):
        unused[spare] = label
        spare += sizes[label] == 0
    queue = _shuffled(count, seed)
    front, length, moves = 0, count, 0
    for _visit in range(MOST_VISITS * count):
        if not length:
            break
        node = queue[front]
        front = front + 1 if front + 1 < count else 0
        length -= 1
        waiting[node] = 0
        own, out, into = labels[node], sent[node], received[node]
        found = _tally(graph, labels, node, pull, near)
        stay = _staying(own, out, into, totals, pull) + ROUNDING * (out + into)
        best, most = _best_other(own, out, into, totals, pull, near, found, stay)
        if stay < 0 and most <= 0 and sizes[own] > 1:
            best = unused[spare - 1]
        elif best == own:
            continue
        moves += 1
        labels[node] = best
        _carry(out, into, totals, own, best)
        spare -= sizes[best] == 0
        sizes[best] += 1
        sizes[own] -= 1
        if sizes[own] == 0:
            unused[spare] = own
            spare += 1
        for link in range(starts[node], starts[node + 1]):
            other = neighbours[link]
            if not waiting[other] and labels[other] != best:
                back = front + length
                queue[back if back < count else back - count] = other
                waiting[other] = 1
                length += 1
    return moves


@kernel
def gather(graph: Graph, labels: Ids, seed: int) -> tuple[Ids, int]:
    """Form small connected groups inside each community: each node's group, and their number.

    This is the refinement of Traag's Leiden method. A node that is still alone joins a neighbour.
    """
    starts, neighbours, weights, sent, received, _ = graph
    count = len(labels)
    all_sent, all_received, pull = np.zeros(count), np.zeros(count), np.zeros(count)
    parts, joined = np.empty(count, np.uint32), np.zeros(count, np.uint32)
    near = np.empty(count + 1, np.uint32)
    for node in range(count):
        parts[node], all_sent[node], all_received[node] = node, sent[node], received[node]
    for node in _shuffled(count, seed):
        if joined[node]:
            continue
        found = 0
        for link in range(starts[node], starts[node + 1]):
            other = neighbours[link]
            if labels[other] == labels[node]:
                part = parts[other]
                near[found] = part
                found += pull[part] == 0
                pull[part] += weights[link]
        best, most = node, 0.0
        for index in range(found):
            part = near[index]
            gain = pull[part] - sent[node] * all_received[part] - received[node] * all_sent[part]
            pull[part] = 0
            seed, chance = _draw(seed)
            gain *= 1 + JITTER * chance
            if gain > most:
                best, most = part, gain
        if best != node:
            parts[node], joined[best] = best, 1
            all_sent[best] += sent[node]
            all_received[best] += received[node]
    total = 0
    for node in range(count):
        near[node] = total
        total += parts[node] == node
    for node in range(count):
        parts[node] = near[parts[node]]
    return parts, total


@kernel
def anneal(graph: Graph, labels: Ids, heat: float, sweeps: int, seed: int) -> None:
    """Let nodes cross borders even at a loss, ever less readily as the heat falls."""
    count, totals = len(labels), community_totals(graph, labels)
    pull, near = np.zeros(count), np.empty(count + 1, np.uint32)
    wake = np.zeros(count, np.uint32)
    for sweep in range(sweeps):
        warmth = heat * (1 - sweep / sweeps)
        for node in range(count):
            if wake[node] > sweep:
                continue
            own, out, into = labels[node], graph.sent[node], graph.received[node]
            found = _tally(graph, labels, node, pull, near)
            stay = _staying(own, out, into, totals, pull)
            best, most = _best_other(own, out, into, totals, pull, near, found, -np.inf)
            if most < stay - FROZEN * warmth:
                wake[node] = sweep + FROZEN_SWEEPS
                continue
            seed, chance = _draw(seed)
            if chance * (1 + np.exp((stay - most) / warmth)) < 1:
                labels[node] = best
                _carry(out, into, totals, own, best)
