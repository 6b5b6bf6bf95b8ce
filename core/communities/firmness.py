"""How firmly each node belongs to its community."""

import numpy as np
from scipy import sparse
from scipy.special import erf

from flowshift.core.communities.arcs import Matrix, build_graph, totals, without_loops
from flowshift.core.communities.descent import descend
from flowshift.core.data.arrays import Floats, Longs

_LEAST_TRIES, _MOST_TRIES, _PAIRS_FOR_ONE = 2, 10, 200_000


def firmness(arcs: Matrix, labels: Longs, seed: int = 0) -> Floats:
    """From 0, for a node that would do as well elsewhere, to 1, for one that noise cannot move.

    Noise may take a node from its community, or make the search draw other communities.
    """
    if not without_loops(arcs).nnz:
        return np.ones(len(labels))
    members = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    shares = arcs.copy()
    shares.data /= arcs.sum()
    shares.eliminate_zeros()
    lump = _lump(without_loops(shares), labels, members)
    # A pair's flow may be one lump, but is no lumpier than flows are on average.
    lumps = np.clip(lump, 1e-12 * shares.data, shares.data)
    random = np.random.default_rng(seed)
    return _holding(shares, lumps, labels, members) * _recurring(shares, lumps, labels, random)


def _recurring(arcs: Matrix, lumps: Floats, labels: Longs, random: np.random.Generator) -> Floats:
    """How often a search of the flows, drawn anew, keeps a node with most of its community."""
    tries = int(np.clip(_PAIRS_FOR_ONE // arcs.nnz, _LEAST_TRIES, _MOST_TRIES))
    stays, drawn = np.ones(len(labels)), arcs.copy()
    for _ in range(tries):
        drawn.data = random.gamma(arcs.data / lumps) * lumps
        graph, active = build_graph(drawn)
        found = descend(graph, graph.singletons(), random)
        overlaps = sparse.csr_array((np.ones(graph.size), (labels[active], found)))
        stays[active] += np.asarray(overlaps.argmax(axis=1))[labels[active]] == found
    return stays / (tries + 1)


def _holding(arcs: Matrix, lumps: Floats, labels: Longs, members: Matrix) -> Floats:
    """The chance that noise is less than the lead of a node's community over its next best."""
    size, (sent, received) = len(labels), totals(arcs)
    all_sent, all_received = np.bincount(labels, sent), np.bincount(labels, received)
    spreads = arcs.copy()
    spreads.data = np.sqrt(arcs.data * lumps)
    arcs, spreads = without_loops(arcs), without_loops(spreads)
    pulls = ((arcs + arcs.T) @ members).tocoo()
    nodes, near = pulls.row, pulls.col
    gains = pulls.data - sent[nodes] * all_received[near] - received[nodes] * all_sent[near]
    is_own = near == labels[nodes]
    leads = np.bincount(nodes, pulls.data * is_own, size).astype(float)
    leads -= sent * (all_received[labels] - received) + received * (all_sent[labels] - sent)
    # A node that has company can also leave to be alone, which gains nothing.
    best = np.where(np.bincount(labels)[labels] > 1, 0.0, -np.inf)
    np.maximum.at(best, nodes[~is_own], gains[~is_own])
    rivals, is_best = np.full(size, -1), ~is_own & (gains == best[nodes])
    rivals[nodes[is_best]] = near[is_best]

    links = (spreads + spreads.T).tocoo()
    matters = (labels[links.col] == labels[links.row]) | (labels[links.col] == rivals[links.row])
    noise = np.sqrt(2 * np.bincount(links.row, matters * links.data**2, size))
    return np.asarray(erf(np.maximum(leads - best, 0) / np.maximum(noise, 1e-150)))


def _lump(arcs: Matrix, labels: Longs, members: Matrix) -> float:
    """A pair's variance over its mean, around what its ends and their communities predict."""
    pairs, (sent, received) = arcs.tocoo(), totals(arcs)
    blocks = (members.T @ arcs @ members).tocsr()
    origins, ends = labels[pairs.row], labels[pairs.col]
    expected = sent[pairs.row] / blocks.sum(axis=1)[origins] * blocks[origins, ends]
    expected *= received[pairs.col] / blocks.sum(axis=0)[ends]
    cells = np.bincount(labels, sent > 0) @ blocks.sign() @ np.bincount(labels, received > 0)
    fitted = np.count_nonzero(sent) + np.count_nonzero(received) + blocks.nnz - 2 * blocks.shape[0]
    if cells <= fitted:
        return np.inf
    misfit = pairs.data @ (pairs.data / np.maximum(expected, 1e-300)) - pairs.data.sum()
    return max(float(misfit / (cells - fitted)), 0.0)
