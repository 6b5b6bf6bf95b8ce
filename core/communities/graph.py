"""The one form of graph that every search works on, and what can be done to its partitions.

Newman's, Barber's and directed modularity are the same sum over a square matrix of arcs: the share
of the weight inside communities, less each community's share sent times its share received.
"""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Ids, kernel

NONE = 2**32 - 1
SENT, RECEIVED = 0, 1  # a community's totals


class Graph(NamedTuple):
    """Node v's neighbours are `neighbours[starts[v]:starts[v + 1]]`.

    Weights are shares of the total. A link's counts both directions, and is listed at both ends.
    Self-loops are inside a community whatever the partition, so only their sum is kept.
    """

    starts: Ids
    neighbours: Ids
    weights: Floats
    sent: Floats
    received: Floats
    loops: float

    @property
    def size(self) -> int:
        return len(self.sent)

    def singletons(self) -> Ids:
        return np.arange(self.size, dtype=np.uint32)


@kernel
def community_totals(graph: Graph, labels: Ids) -> Floats:
    """Here and in every other kernel, labels are below the number of nodes."""
    totals = np.zeros((len(labels), 2))
    for node in range(len(labels)):
        totals[labels[node], SENT] += graph.sent[node]
        totals[labels[node], RECEIVED] += graph.received[node]
    return totals


@kernel
def modularity(graph: Graph, labels: Ids) -> float:
    starts, neighbours, weights, _, _, loops = graph
    totals = community_totals(graph, labels)
    inside = expected = 0.0
    for node in range(len(labels)):
        label, own = labels[node], 0.0
        for link in range(starts[node], starts[node + 1]):
            own += weights[link] * (labels[neighbours[link]] == label)
        inside += own
    for label in range(len(labels)):
        expected += totals[label, SENT] * totals[label, RECEIVED]
    return loops + inside / 2 - expected


@kernel
def shared_parts(graph: Graph, first: Ids, second: Ids) -> tuple[Ids, int]:
    """The connected groups of nodes that both partitions keep together, and how many there are.

    Groups are numbered by their first node, so equal partitions get equal labels.
    """
    starts, neighbours = graph.starts, graph.neighbours
    parts, stack = np.empty_like(first), np.empty_like(first)
    for node in range(len(parts)):
        parts[node] = NONE
    count = 0
    for root in range(len(parts)):
        if parts[root] != NONE:
            continue
        parts[root], stack[0], depth = count, root, 1
        while depth:
            depth -= 1
            node = stack[depth]
            for link in range(starts[node], starts[node + 1]):
                other = neighbours[link]
                if (
                    parts[other] == NONE
                    and first[other] == first[root]
                    and second[other] == second[root]
                ):
                    parts[other], stack[depth] = count, other
                    depth += 1
        count += 1
    return parts, count


def connected(graph: Graph, labels: Ids) -> Ids:
    """Split communities that are in pieces, which never lowers modularity."""
    return shared_parts(graph, labels, labels)[0]


@kernel
def contract(graph: Graph, parts: Ids, count: int) -> Graph:
    """Make each part one node. A partition of the parts keeps its modularity."""
    starts, neighbours, weights, sent, received, loops = graph
    # The members of each part, as linked lists.
    head, following = np.empty(count, np.uint32), np.empty_like(parts)
    for part in range(count):
        head[part] = NONE
    for node in range(len(parts) - 1, -1, -1):
        following[node], head[parts[node]] = head[parts[node]], node

    new_starts = np.empty(count + 1, np.uint32)
    new_neighbours, new_weights = np.empty(len(weights) + 1, np.uint32), np.empty(len(weights))
    new_sent, new_received, pull = np.zeros(count), np.zeros(count), np.zeros(count)
    new_starts[0] = end = 0
    for part in range(count):
        pull[part] = np.inf  # keeps the part out of its own neighbours
        inside, node = 0.0, head[part]
        while node != NONE:
            new_sent[part] += sent[node]
            new_received[part] += received[node]
            for link in range(starts[node], starts[node + 1]):
                other = parts[neighbours[link]]
                new_neighbours[end] = other
                end += pull[other] == 0
                pull[other] += weights[link]
                inside += weights[link] * (other == part)
            node = following[node]
        loops += inside / 2
        pull[part] = 0
        for link in range(new_starts[part], end):
            new_weights[link] = pull[new_neighbours[link]]
            pull[new_neighbours[link]] = 0
        new_starts[part + 1] = end
    return Graph(new_starts, new_neighbours[:end], new_weights[:end], new_sent, new_received, loops)


@kernel
def labels_of_parts(labels: Ids, parts: Ids, count: int) -> Ids:
    """A partition of the nodes as one of the parts, each of which lies inside one community."""
    lifted, renamed = np.empty(count, np.uint32), np.empty_like(labels)
    for node in range(len(labels)):
        renamed[labels[node]] = parts[node]
    for node in range(len(labels)):
        lifted[parts[node]] = renamed[labels[node]]
    return lifted
