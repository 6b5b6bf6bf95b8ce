"""Whether a graph has more structure than it would if its nodes had no preferences."""

import numpy as np
from scipy import sparse

from flowshift.core.communities.arcs import Matrix, build_graph, totals, without_loops
from flowshift.core.communities.descent import descend
from flowshift.core.communities.graph import modularity
from flowshift.core.data.arrays import Floats, Longs

_MOST_SHUFFLES, _LINKS_FOR_ONE = 10, 25_000
_LINKS_FOR_NODE = 20
_LEAST_LEAD = 0.1  # shuffles copy a graph's unevenness only roughly
_TOP_CLASS = 8  # nodes
_CROWDED = 0.1  # the share of a block's places that are taken


def beats_chance(arcs: Matrix, seed: int = 0) -> bool:
    """Whether a short search finds clearly more modularity in it than in shuffled copies.

    A shuffle gives each link other ends, like its own in size, so it is as sparse or as dense as
    the graph. Loops take no part. Lest a few heavy links decide, they count by rank, which sees
    most in a dense graph, or else by their roots, which see most in one with hubs.
    """
    random, arcs = np.random.default_rng(seed), without_loops(arcs)
    if not arcs.nnz:
        return False
    classes, links = _classes(arcs), sparse.triu(arcs + arcs.T).tocoo()
    # A large dense graph with clear structure shows it in a few of its links.
    if links.nnz > 2 * (enough := max(_LINKS_FOR_ONE, _LINKS_FOR_NODE * len(classes))):
        kept = random.random(links.nnz) < enough / links.nnz
        few = sparse.coo_array((links.data[kept], (links.row[kept], links.col[kept])))
        if _beats_shuffles(few, classes, random):
            return True
    return _beats_shuffles(links, classes, random)


def _beats_shuffles(
    links: "sparse.coo_array[np.float64]", classes: Longs, random: np.random.Generator
) -> bool:
    is_upright = classes[links.row] <= classes[links.col]
    ends = np.where(is_upright, [links.row, links.col], [links.col, links.row])
    members = [np.flatnonzero(classes == number) for number in range(classes.max() + 1)]
    keys = classes[ends[0]] * len(members) + classes[ends[1]]
    order = np.argsort(keys, kind="stable")
    blocks = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

    def shuffled() -> Longs:
        moved = ends.copy()
        for block in blocks:
            first, second = (members[number] for number in classes[ends[:, block[0]]])
            moved[:, block] = _placed(ends[:, block], first, second, random)
        return moved

    count = np.clip(_LINKS_FOR_ONE // links.nnz, 1, _MOST_SHUFFLES)
    for weights in (_ranks(ends, links.data), np.sqrt(links.data))[: 1 + (np.ptp(links.data) > 0)]:
        values = [_quick_modularity(shuffled(), weights, random) for _ in range(count)]
        usual = float(np.mean(values))
        margin = max(3 * float(np.std(values)), _LEAST_LEAD * min(usual, 1 - usual), 1e-6)
        if _quick_modularity(ends, weights, random) > usual + margin:
            return True
    return False


def _ranks(ends: Longs, flows: Floats) -> Floats:
    """Of each link's flow, against what is usual at its two ends."""
    logs, nodes = np.log(flows), ends.ravel()
    levels = np.bincount(nodes, np.tile(logs, 2)) / np.bincount(nodes).clip(1)
    _, places, ties = np.unique((logs - levels[ends].sum(axis=0)).round(9), False, True, True)
    return np.asarray((ties.cumsum() - ties / 2)[places])


def _quick_modularity(ends: Longs, weights: Floats, random: np.random.Generator) -> float:
    pairs = ends.ravel(), ends[::-1].ravel()
    graph, _ = build_graph(sparse.csr_array((np.tile(weights, 2), pairs)))
    return modularity(graph, descend(graph, graph.singletons(), random))


def _placed(ends: Longs, first: Longs, second: Longs, random: np.random.Generator) -> Longs:
    """New ends for the links between two classes of nodes, which may be the same class."""
    count, is_square = ends.shape[1], first is second
    places = len(first) * (len(first) - 1) // 2 if is_square else len(first) * len(second)
    if count <= _CROWDED * places:  # few collide, so every node can keep its number of links
        return (
            random.permutation(ends.ravel()).reshape(2, -1)
            if is_square
            else random.permuted(ends, axis=1)
        )
    chosen = random.choice(places, count, replace=False)
    if is_square:
        return first.take(np.array(np.triu_indices(len(first), 1))[:, chosen])
    return np.array([first[chosen // len(second)], second[chosen % len(second)]])


def _classes(arcs: Matrix) -> Longs:
    """Senders, receivers and nodes that do both, by size: the top 8, the next 16, and so on."""
    sent, received = totals(arcs)
    roles = (sent > 0) + 2 * (received > 0)
    order = np.lexsort((-sent - received, roles))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(roles[order], roles[order])
    keys = 4 * np.log2(1 + ranks / _TOP_CLASS).astype(np.int64) + roles
    return np.unique(keys, return_inverse=True)[1]
