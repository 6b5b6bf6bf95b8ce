"""The local search that follows every move of a whale."""

import numpy as np

from flowshift.core.communities.graph import Graph, contract, labels_of_parts
from flowshift.core.communities.moves import anneal, gather, move_nodes
from flowshift.core.data.arrays import Ids

SWEEPS = 10


def descend(graph: Graph, labels: Ids, random: np.random.Generator, heat: float = 0.0) -> Ids:
    """Move nodes, then ever larger groups of them, then smaller ones again."""
    seed = int(random.integers(2**47))
    labels = labels.copy()
    levels = []
    while True:
        seed += 0x9E3779B97F
        moves = move_nodes(graph, labels, seed)
        parts, count = gather(graph, labels, seed // 3)
        if count == graph.size:
            break
        levels.append((graph, parts, moves))
        graph, labels = contract(graph, parts, count), labels_of_parts(labels, parts, count)
    while levels:
        graph, parts, earlier_moves = levels.pop()
        labels = labels[parts]
        if heat:
            anneal(graph, labels, heat, SWEEPS, seed)
        if heat or moves:
            move_nodes(graph, labels, seed)
        moves += earlier_moves
    return labels
