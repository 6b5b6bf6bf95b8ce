"""Moves of single nodes, which on a contracted graph are moves of whole groups."""

import numpy as np

from flowshift.core.arrays import Floats, Ids, kernel
from flowshift.core.communities.graph import Graph

# A gain below this share of a node's weight is rounding error, and chasing it might never end.
ROUNDING = 1e-11
SHUFFLED_RUNS = 4096


@kernel
def _draw(state: int) -> tuple[int, float]:
    """The next state of a 48-bit congruential generator, and a number from 0 up to 1."""
    state = (state * 0x5DEECE66D + 11) & 0xFFFFFFFFFFFF
    return state, state / 2.0**48


@kernel
def _shuffled(count: int, state: int) -> Ids:
    """Nodes in random order. A large graph's come in short runs, which are far faster to read."""
    run = 1 + count // SHUFFLED_RUNS
    firsts, order = np.empty((count + run - 1) // run, np.uint32), np.empty(count, np.uint32)
    for index in range(len(firsts)):
        state, chance = _draw(state)
        place = int(chance * (index + 1))
        firsts[index] = firsts[place]
        firsts[place] = index * run
    filled = 0
    for first in firsts:
        for node in range(first, min(first + run, count)):
            order[filled] = node
            filled += 1
    return order


@kernel
def move_nodes(graph: Graph, labels: Ids, seed: int) -> int:
    starts, neighbours, weights, sent, received, _ = graph
    count = len(labels)
    all_sent, all_received, pull = np.zeros(count), np.zeros(count), np.zeros(count)
    sizes, waiting = np.zeros(count, np.uint32), np.zeros(count, np.uint32)
    near, unused = np.empty(count + 1, np.uint32), np.empty(count, np.uint32)
    for node in range(count):
        all_sent[labels[node]] += sent[node]
        all_received[labels[node]] += received[node]
        sizes[labels[node]] += 1
        waiting[node] = 1
    spare = 0
    for label in range(count):
        unused[spare] = label
        spare += sizes[label] == 0
    queue = _shuffled(count, seed)
    front, length, moves = 0, count, 0
    while length:
        node = queue[front]
        front = front + 1 if front + 1 < count else 0
        length -= 1
        waiting[node] = 0
        own, found = labels[node], 0
        for link in range(starts[node], starts[node + 1]):
            label = labels[neighbours[link]]
            near[found] = label
            found += pull[label] == 0
            pull[label] += weights[link]
        out, into = sent[node], received[node]
        best = own
        most = pull[own] - out * (all_received[own] - into) - into * (all_sent[own] - out)
        most += ROUNDING * (out + into)
        if most < 0 and sizes[own] > 1:
            best, most = unused[spare - 1], 0.0
        for index in range(found):
            label = near[index]
            gain = pull[label] - out * all_received[label] - into * all_sent[label]
            pull[label] = 0
            if gain > most and label != own:
                best, most = label, gain
        if best == own:
            continue
        moves += 1
        labels[node] = best
        spare -= sizes[best] == 0
        sizes[best] += 1
        sizes[own] -= 1
        all_sent[best] += out
        all_received[best] += into
        all_sent[own] -= out
        all_received[own] -= into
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
    starts, neighbours, weights, sent, received, _ = graph
    count = len(labels)
    all_sent, all_received, pull = np.zeros(count), np.zeros(count), np.zeros(count)
    near = np.empty(count + 1, np.uint32)
    wake = np.zeros(count, np.uint32)
    for node in range(count):
        all_sent[labels[node]] += sent[node]
        all_received[labels[node]] += received[node]
    for sweep in range(sweeps):
        t = heat * (1 - sweep / sweeps)
        for node in range(count):
            if wake[node] > sweep:
                continue
            own, found = labels[node], 0
            for link in range(starts[node], starts[node + 1]):
                label = labels[neighbours[link]]
                near[found] = label
                found += pull[label] == 0
                pull[label] += weights[link]
            out, into = sent[node], received[node]
            stay = pull[own] - out * (all_received[own] - into) - into * (all_sent[own] - out)
            best, most = own, -np.inf
            for index in range(found):
                label = near[index]
                gain = pull[label] - out * all_received[label] - into * all_sent[label]
                pull[label] = 0
                if gain > most and label != own:
                    best, most = label, gain
            if most < stay - 8 * t:
                wake[node] = sweep + 4
                continue
            seed, chance = _draw(seed)
            if chance * (1 + np.exp((stay - most) / t)) < 1:
                labels[node] = best
                all_sent[best] += out
                all_received[best] += into
                all_sent[own] -= out
                all_received[own] -= into
