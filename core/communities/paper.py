"""The discrete whale optimisation of Liu et al.: plain (DWOA) and improved (IDWOA).

A whale is one label for each node. Its moves are arithmetic on those labels, rounded and wrapped
into range. docs/community-search.md says which details are our reading of the paper.
"""

import math
from collections.abc import Callable

import numpy as np

from flowshift.core.communities.graph import Graph
from flowshift.core.communities.pod import Whale, cross, draw_move, ranked
from flowshift.core.communities.propagation import importance_order, propagate
from flowshift.core.communities.stopping import Deadline
from flowshift.core.data.arrays import Floats, Ids

POPULATION = 100
GENERATIONS = 100
ORDERED_SHARE, CLONED_SHARE = 0.05, 0.2
FIRST_INERTIA, LAST_INERTIA = 0.08, 0.01


def dwoa(graph: Graph, random: np.random.Generator, deadline: Deadline) -> Ids:
    """Random labels, moved by the whale algorithm's three formulas."""
    pod = _start(
        graph, deadline, lambda _: random.integers(graph.size, size=graph.size, dtype="u4")
    )
    leader = ranked(pod)[0]
    for generation in range(GENERATIONS):
        for index, whale in enumerate(pod):
            if deadline.near():
                return leader.labels
            move, stride = draw_move(random, generation / GENERATIONS)
            if move == "spiral":
                position = spiral(whale.labels, leader.labels, random.uniform(-1, 1))
            else:
                prey = leader if move == "encircle" else pod[random.integers(len(pod))]
                position = encircle(whale.labels, prey.labels, stride, 2 * random.random())
            pod[index] = Whale.at(graph, _rounded(position))
            leader = leader.or_fitter(pod[index])
    return leader.labels


def idwoa(graph: Graph, bipartite: bool, random: np.random.Generator, deadline: Deadline) -> Ids:
    """Adds a label-propagation start, an inertia weight, crossover and clonal selection."""
    by_importance = importance_order(graph, bipartite, random)

    def propagated(index: int) -> Ids:
        ordered = index < ORDERED_SHARE * POPULATION
        order = by_importance if ordered else random.permutation(graph.singletons())
        return propagate(graph, order, random)

    pod = _start(graph, deadline, propagated)
    for generation in range(GENERATIONS):
        progress = generation / GENERATIONS
        inertia = FIRST_INERTIA + (LAST_INERTIA - FIRST_INERTIA) * progress
        leader = ranked(pod)[0]
        for index, whale in enumerate(pod):
            if deadline.near():
                return ranked(pod)[0].labels
            move, stride = draw_move(random, progress)
            if move == "crossover":
                donor = pod[random.integers(len(pod))].labels
                labels = cross(whale.labels, donor, random)
            elif move == "spiral":
                labels = _rounded(spiral(whale.labels, leader.labels, random.uniform(-1, 1)))
            else:
                prey = inertia * leader.labels.astype(np.float64)
                labels = _rounded(encircle(whale.labels, prey, stride, 2 * random.random()))
            pod[index] = whale.or_fitter(Whale.at(graph, labels))
        pod = ranked(pod)
        for index, clones in enumerate(clone_counts(len(pod))):
            parent = pod[index].labels
            for _ in range(clones):
                if not deadline.near():
                    pod[index] = pod[index].or_fitter(Whale.at(graph, mutate(parent, random)))
    return ranked(pod)[0].labels


def encircle(whale: Ids, prey: Ids | Floats, stride: float, sway: float) -> Floats:
    """X* - A |C X* - X|"""
    return np.asarray(prey - stride * np.abs(sway * prey - whale), np.float64)


def spiral(whale: Ids, prey: Ids, turn: float) -> Floats:
    """|X* - X| e^l cos(2 pi l) + X*"""
    radius = math.exp(turn) * math.cos(2 * math.pi * turn)
    return np.abs(prey.astype(np.float64) - whale) * radius + prey


def clone_counts(population: int) -> list[int]:
    """How many clones each of the fittest whales gets, by rank."""
    cloned = max(1, round(CLONED_SHARE * population))
    return [round(cloned / rank) for rank in range(1, cloned + 1)]


def mutate(labels: Ids, random: np.random.Generator) -> Ids:
    """Give one label to between 2 and half of the nodes."""
    count = random.integers(2, max(2, len(labels) // 2), endpoint=True)
    clone = labels.copy()
    clone[random.choice(len(labels), count, replace=False)] = random.choice(labels)
    return clone


def _rounded(position: Floats) -> Ids:
    return (np.rint(position).astype(np.int64) % len(position)).astype(np.uint32)


def _start(graph: Graph, deadline: Deadline, labels: Callable[[int], Ids]) -> list[Whale]:
    pod = [Whale.at(graph, labels(0))]
    while len(pod) < POPULATION and not deadline.near():
        pod.append(Whale.at(graph, labels(len(pod))))
    return pod
