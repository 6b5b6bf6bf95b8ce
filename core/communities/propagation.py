"""Label propagation, from which the paper's whales start."""

import numpy as np

from flowshift.core.communities.graph import Graph
from flowshift.core.data.arrays import Floats, Ids, kernel

MOST_SWEEPS = 5
# Counting every pair of neighbours would cost the square of a hub's degree.
SAMPLED_PAIRS = 16


def propagate(graph: Graph, order: Ids, random: np.random.Generator) -> Ids:
    """Each node in turn takes the label with most weight among its neighbours."""
    labels = graph.singletons()
    for _ in range(MOST_SWEEPS):
        if not _sweep(graph, labels, order, random.random(graph.size)):
            break
    return labels


def importance_order(graph: Graph, bipartite: bool, random: np.random.Generator) -> Ids:
    """Nodes by degree plus clustering, each scaled to at most 1, the highest first."""
    degrees = np.diff(graph.starts)
    closed = np.zeros(graph.size)
    for _ in range(SAMPLED_PAIRS):
        _close_pairs(graph, bipartite, random.random((graph.size, 2)), closed)
    importance = degrees / degrees.max() + closed / SAMPLED_PAIRS
    return np.argsort(-importance, kind="stable").astype(np.uint32)


@kernel
def _sweep(graph: Graph, labels: Ids, order: Ids, chances: Floats) -> int:
    starts, neighbours, weights = graph.starts, graph.neighbours, graph.weights
    pull, tied = np.zeros(len(labels)), np.empty_like(labels)
    changes = 0
    for node in order:
        most, ties = 0.0, 0
        for link in range(starts[node], starts[node + 1]):
            pull[labels[neighbours[link]]] += weights[link]
            most = max(most, pull[labels[neighbours[link]]])
        settled = pull[labels[node]] == most
        for link in range(starts[node], starts[node + 1]):
            label = labels[neighbours[link]]
            tied[ties] = label
            ties += pull[label] == most
            pull[label] = 0
        if ties:
            labels[node] = tied[int(chances[node] * ties)]
        changes += not settled
    return changes


@kernel
def _close_pairs(graph: Graph, bipartite: bool, chances: Floats, closed: Floats) -> None:
    """Pick two neighbours of each node, and count one if they close a triangle with it.

    A bipartite graph has no triangles, so there they must close a square.
    """
    starts, neighbours = graph.starts, graph.neighbours
    for node in range(len(closed)):
        degree = starts[node + 1] - starts[node]
        if degree < 2:
            continue
        place = int(chances[node, 0] * degree)
        first = neighbours[starts[node] + place]
        second = neighbours[
            starts[node] + (place + 1 + int(chances[node, 1] * (degree - 1))) % degree
        ]
        if not bipartite:
            closed[node] += _linked(graph, first, second)
            continue
        if starts[first + 1] - starts[first] > starts[second + 1] - starts[second]:
            first, second = second, first
        for link in range(starts[first], starts[first + 1]):
            if neighbours[link] != node and _linked(graph, second, neighbours[link]):
                closed[node] += 1
                break


@kernel
def _linked(graph: Graph, node: int, other: int) -> bool:
    around = graph.neighbours[graph.starts[node] : graph.starts[node + 1]]
    place = np.searchsorted(around, other)
    return bool(place < len(around) and around[place] == other)
