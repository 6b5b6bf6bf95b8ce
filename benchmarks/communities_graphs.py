"""Graphs for the community benchmarks, and igraph's Leiden to compare with."""

import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import igraph
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from flowshift.core.communities.arcs import Kind, read_arcs


@dataclass
class Case:
    name: str
    kind: Kind
    matrix: sparse.csr_array
    best_known: float | None = None

    @property
    def edges(self) -> int:
        return self.matrix.nnz // (2 if self.kind == "undirected" else 1)


def from_edges(name: str, kind: Kind, rows, columns, weights=None) -> Case:
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)
    size = max(np.max(rows), np.max(columns)) + 1
    shape = None if kind == "bipartite" else (size, size)
    matrix = sparse.csr_array((weights, (rows, columns)), shape=shape)
    return Case(name, kind, matrix + matrix.T if kind == "undirected" else matrix)


def published(folder: Path, names: list[str] | None = None) -> Iterator[Case]:
    """A folder of NAME.csv.gz (source, target, weight) and an index.json of kind and best_known."""
    index = json.loads((folder / "index.json").read_text())
    for name in names or index:
        edges, kind = pd.read_csv(folder / f"{name}.csv.gz"), index[name]["kind"]
        if kind == "bipartite":
            ends = [pd.factorize(edges[side])[0] for side in ("source", "target")]
        else:
            ends = np.split(pd.factorize(np.r_[edges["source"], edges["target"]])[0], 2)
        case = from_edges(name, kind, *ends, edges["weight"])
        case.best_known = index[name]["best_known"]
        yield case


def planted(edges: int, mixing: float, kind: Kind, seed: int, weighted: bool = False) -> Case:
    """Groups of uneven size, nodes of uneven degree, and a share `mixing` of edges at random."""
    generator = np.random.default_rng(seed)
    nodes = edges // 8
    sizes = 20 * (1 + generator.pareto(1.2, nodes)).clip(max=100)
    bounds = np.unique(np.r_[0, sizes.cumsum().astype(int)].clip(max=nodes))
    reach = np.r_[0, (1 + generator.pareto(1.8, nodes)).clip(max=300).cumsum()]
    sources = reach.searchsorted(generator.uniform(0, reach[-1], edges), "right") - 1
    group = bounds.searchsorted(sources, "right")
    mixed = generator.random(edges) < mixing
    low = np.where(mixed, 0, reach[bounds[group - 1]])
    high = np.where(mixed, reach[-1], reach[bounds[group]])
    targets = reach.searchsorted(generator.uniform(low, high), "right") - 1
    weights = np.ceil(generator.lognormal(0, 2, edges)) if weighted else None
    shuffled = generator.permutation(nodes)
    name = f"planted {mixing} {kind}{' weighted' * weighted}"
    return from_edges(name, kind, shuffled[sources], shuffled[targets], weights)


def even(edges: int, seed: int) -> Case:
    """Twenty groups alike, so plain that Leiden converges at once."""
    generator, size = np.random.default_rng(seed), max(5, edges // 1000)
    sources, anywhere = generator.integers(20 * size, size=(2, edges))
    nearby = sources // size * size + anywhere % size
    targets = np.where(generator.random(edges) < 0.2, anywhere, nearby)
    return from_edges("even groups", "undirected", sources, targets)


def geometric(edges: int, seed: int) -> Case:
    nodes = edges // 6
    points = np.random.default_rng(seed).random((nodes, 2))
    pairs = KDTree(points).query_pairs(np.sqrt(12 / np.pi / nodes), output_type="ndarray")
    return from_edges("geometric", "undirected", *pairs.T)


def from_igraph(name: str, seed: int, build: Callable[[], igraph.Graph]) -> Case:
    random.seed(seed)
    return from_edges(name, "undirected", *np.array(build().get_edgelist()).T)


FAMILIES: dict[str, Callable[[int, int], Case]] = {
    "even": even,
    "clear": lambda edges, seed: planted(edges, 0.2, "undirected", seed),
    "mixed": lambda edges, seed: planted(edges, 0.6, "undirected", seed),
    "directed": lambda edges, seed: planted(edges, 0.4, "directed", seed, weighted=True),
    "bipartite": lambda edges, seed: planted(edges, 0.4, "bipartite", seed),
    "geometric": geometric,
    "attachment": lambda edges, seed: from_igraph(
        "preferential attachment", seed, lambda: igraph.Graph.Barabasi(edges // 5, 5)
    ),
    "random": lambda edges, seed: from_igraph(
        "random", seed, lambda: igraph.Graph.Erdos_Renyi(edges // 10, m=edges)
    ),
    "ring": lambda edges, seed: from_igraph(
        "small world", seed, lambda: igraph.Graph.Watts_Strogatz(1, edges // 5, 5, 0.05)
    ),
}


def leiden(case: Case, seconds: float = 0.0) -> tuple[float, float]:
    """The best modularity of converged runs, restarted for `seconds`, and their CPU time."""
    arcs = read_arcs(case.matrix, case.kind)[0].tocoo()
    directed = case.kind != "undirected"
    edges = arcs if directed else sparse.triu(arcs).tocoo()
    peer = igraph.Graph(arcs.shape[0], np.c_[edges.row, edges.col], directed=directed)
    sent, received, total = arcs.sum(axis=1), arcs.sum(axis=0), arcs.sum()
    options = {"weights": edges.data.tolist(), "node_weights": sent.tolist(), "n_iterations": -1}
    if directed:
        options["node_in_weights"] = received.tolist()
    random.seed(0)
    best, spent = -1.0, 0.0
    while spent <= seconds:
        start = time.process_time()
        labels = np.array(peer.community_leiden("modularity", **options).membership)
        spent += time.process_time() - start
        inside = arcs.data[labels[arcs.row] == labels[arcs.col]].sum()
        expected = np.bincount(labels, sent) @ np.bincount(labels, received) / total
        best = max(best, (inside - expected) / total)
    return best, spent
