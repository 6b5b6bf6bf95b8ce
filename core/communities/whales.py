"""The default search: IDWOA's pod of whales, with moves that follow the graph.

Each round, a fresh pod hunts until its whales agree. Its best whale joins an archive of earlier
winners, which hunts in the same way, and the leader of all is cloned and mutated.
"""

import math
from itertools import pairwise

import numpy as np

from flowshift.core.communities.descent import descend
from flowshift.core.communities.graph import Graph, contract, labels_of_parts, shared_parts
from flowshift.core.communities.pod import TIE, Whale, cross, draw_move, ranked
from flowshift.core.communities.stopping import Deadline, Patience
from flowshift.core.data.arrays import Ids

POD = 8
GENERATIONS = 8
# A hunt drops its weakest whale after each generation from this one on.
CULL_FROM = 4
# Heats are in units of the mean link's weight.
FIRST_HEATS = 1.0, 0.5
SPIRAL_HEAT = 0.55
# Polishing stops at the first try that gains less than this, and cloning at the fifth.
LEAST_GAIN = 1e-5
CLONE_FAILURES = 5


class Search:
    def __init__(self, graph: Graph, random: np.random.Generator, deadline: Deadline) -> None:
        self._graph, self._random, self._deadline = graph, random, deadline
        self._patience = Patience(graph, thorough=deadline.is_set)
        self._mean_weight = float(graph.weights.mean())

    def run(self) -> Ids:
        graph = self._graph
        archive = [self._polish(self._scout())]
        while self._patience.lasts(passes=2 * POD) and (pod := self._fresh(graph, POD)):
            archive = ranked([*archive, self._polish(self._hunt(graph, pod))])[:POD]
            archive[0] = self._clone(self._polish(self._hunt(graph, archive)))
        return archive[0].labels

    def _scout(self) -> Whale:
        """The first round, and a very large graph's only one: three whales see the whole graph."""
        graph = self._graph
        scouts = _distinct([self._settle(graph, graph.singletons()), *self._fresh(graph, 1)])
        if len(scouts) == 1:  # both came to the same answer, or time is up
            return scouts[0]
        for heat in FIRST_HEATS:
            if not self._done():
                heated = self._settle(graph, scouts[0].labels, heat)
                scouts[0] = scouts[0].or_fitter(heated)
        scouts += self._fresh(graph, 1)
        if self._done():
            return ranked(scouts)[0]
        agreed, parts, pod = _contracted(graph, scouts)
        return _expanded(self._hunt(agreed, pod + self._fresh(agreed, POD - len(pod))), parts)

    def _fresh(self, graph: Graph, count: int) -> list[Whale]:
        return [self._settle(graph, graph.singletons()) for _ in range(count) if not self._done()]

    def _hunt(self, graph: Graph, pod: list[Whale]) -> Whale:
        """Move the whales until one is left. What they all agree on is contracted as they go."""
        nodes, generation = graph.singletons(), 0
        while len(pod := _distinct(pod)) > 1 and not self._done():
            graph, parts, pod = _contracted(graph, pod)
            nodes = parts[nodes]
            progress = min(generation / GENERATIONS, 1)
            moved = [self._move(graph, pod, index, progress) for index in range(len(pod))]
            stuck = all(new is old for new, old in zip(moved, pod, strict=True))
            pod = ranked(moved)[: -1 if stuck or generation >= CULL_FROM else None]
            generation += 1
        return _expanded(pod[0], nodes)

    def _move(self, graph: Graph, pod: list[Whale], index: int, progress: float) -> Whale:
        whale = pod[index]
        if self._done():
            return whale
        other = pod[(index + self._random.integers(1, len(pod))) % len(pod)]
        move, _ = draw_move(self._random, progress)
        if move == "encircle":
            return whale.or_fitter(self._encircle(graph, whale, pod[0] if index else other))
        if move == "crossover":
            return whale.or_fitter(self._cross(graph, whale, other))
        return whale.or_fitter(self._spiral(graph, whale))

    def _encircle(self, graph: Graph, whale: Whale, leader: Whale) -> Whale:
        """Contract what the two agree on, and search the rest afresh."""
        parts, count = shared_parts(graph, whale.labels, leader.labels)
        agreed = contract(graph, parts, count)
        return self._settle(graph, self._settle(agreed, agreed.singletons()).labels[parts])

    def _cross(self, graph: Graph, whale: Whale, donor: Whale) -> Whale:
        return self._settle(graph, cross(whale.labels, donor.labels, self._random))

    def _spiral(self, graph: Graph, whale: Whale) -> Whale:
        """Wander and cool. The spiral's radius, e^l, is the heat."""
        return self._settle(
            graph, whale.labels, SPIRAL_HEAT * math.exp(self._random.uniform(-1, 1))
        )

    def _clone(self, leader: Whale) -> Whale:
        """Each clone is heated, or has one community broken up. A fitter one takes the lead."""
        graph, nodes, failures = self._graph, self._graph.singletons(), 0
        while failures < CLONE_FAILURES and not self._done():
            if self._random.random() < 0.5:
                clone = self._spiral(graph, leader)
            else:
                # Each community takes a member's number, which frees those of the other nodes.
                labels = labels_of_parts(leader.labels, nodes, graph.size)
                broken = labels == labels[self._random.integers(graph.size)]
                clone = self._settle(graph, np.where(broken, nodes, labels))
            failures += clone.fitness < leader.fitness + LEAST_GAIN
            leader = leader.or_fitter(clone)
        return leader

    def _polish(self, whale: Whale) -> Whale:
        """Descend on the whole graph for as long as that pays."""
        gain = math.inf
        while gain > LEAST_GAIN and not self._deadline.near():
            polished = self._settle(self._graph, whale.labels)
            gain, whale = polished.fitness - whale.fitness, whale.or_fitter(polished)
        return whale

    def _settle(self, graph: Graph, labels: Ids, heat: float = 0.0) -> Whale:
        whale = Whale.at(graph, descend(graph, labels, self._random, heat * self._mean_weight))
        self._patience.note(graph, whale.fitness)
        return whale

    def _done(self) -> bool:
        return self._deadline.near() or not self._patience.lasts()


def _contracted(graph: Graph, pod: list[Whale]) -> tuple[Graph, Ids, list[Whale]]:
    """The graph of the parts that every whale keeps together, and the pod on that graph."""
    parts, count = pod[0].labels, graph.size
    for whale in pod[1:]:
        parts, count = shared_parts(graph, parts, whale.labels)
    pod = [Whale(labels_of_parts(whale.labels, parts, count), whale.fitness) for whale in pod]
    return contract(graph, parts, count), parts, pod


def _distinct(pod: list[Whale]) -> list[Whale]:
    """Ranked, without twins: they would crowd out the variety that the moves feed on."""
    pod = ranked(pod)
    return pod[:1] + [
        whale for ahead, whale in pairwise(pod) if ahead.fitness > whale.fitness + TIE
    ]


def _expanded(whale: Whale, parts: Ids) -> Whale:
    return Whale(whale.labels[parts], whale.fitness)
