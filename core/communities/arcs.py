"""From a caller's matrix or networkx graph to the graph that is searched."""

import sys
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from flowshift.core.arrays import Flags
from flowshift.core.communities.graph import Graph
from flowshift.core.errors import FlowError
from flowshift.core.flows import Flows

Kind = Literal["undirected", "bipartite", "directed"]


def read_arcs(network: Any, kind: Kind | None) -> tuple["sparse.csr_array[np.float64]", Kind]:
    """A square matrix with one row and column for each label, and the kind of modularity."""
    if kind is not None and kind not in get_args(Kind):
        raise ValueError(f"kind must be undirected, bipartite or directed, not {kind!r}")
    networkx = sys.modules.get(
        "networkx"
    )  # slow to import, and loaded if this is one of its graphs
    if networkx and isinstance(network, networkx.Graph):
        kind = kind or ("directed" if network.is_directed() else "undirected")
        return _from_networkx(network, kind), kind

    matrix = Flows.from_matrix(network).to_matrix()
    height, width = matrix.shape
    if kind == "bipartite" or (kind is None and height != width):
        starts = np.pad(matrix.indptr, (0, width), mode="edge")
        shape = height + width, height + width
        return sparse.csr_array((matrix.data, matrix.indices + height, starts), shape), "bipartite"
    if height != width:
        raise FlowError(
            f"kind={kind!r} needs a square matrix, not {height} x {width}; "
            "use kind='bipartite' when rows and columns are different things"
        )
    if kind == "directed":
        return matrix, kind
    if not matrix.nnz or abs(matrix - matrix.T).max() <= 1e-9 * matrix.max():
        return matrix, "undirected"
    if kind is None:
        return matrix, "directed"
    raise FlowError(
        "kind='undirected' needs a symmetric matrix; use kind='directed', or pass matrix + matrix.T"
    )


def _from_networkx(network: Any, kind: Kind) -> "sparse.csr_array[np.float64]":
    numbers = {node: number for number, node in enumerate(network)}
    edges = list(network.edges(data="weight", default=1))
    rows = np.array([numbers[edge[0]] for edge in edges], np.int32)
    columns = np.array([numbers[edge[1]] for edge in edges], np.int32)
    names = list(map(str, numbers))
    arcs = Flows.from_arrays(names, names, rows, columns, [edge[2] for edge in edges]).to_matrix()
    if kind == "directed" and network.is_directed():
        return arcs
    both_ways = (arcs + arcs.T).tocsr()  # a self-loop counts twice, as it does in networkx
    if kind != "bipartite":
        return both_ways
    sides = [side for _, side in network.nodes(data="bipartite")]
    is_row = np.array([side == 0 for side in sides], bool)
    if not set(sides) <= {0, 1} or (is_row[rows] == is_row[columns]).any():
        raise FlowError(
            "kind='bipartite' needs the attribute bipartite=0 or 1 on every node, "
            "and every edge to join a 0 to a 1"
        )
    return sparse.csr_array(both_ways.multiply(is_row[:, None]))


def build_graph(arcs: "sparse.csr_array[np.float64]") -> tuple[Graph, Flags]:
    """The graph of the nodes that have any flow, and which nodes those are."""
    active = (arcs.sum(axis=0) + arcs.sum(axis=1)) > 0
    if not active.all():
        arcs = arcs[active][:, active]
    shares = sparse.csr_array((arcs.data / arcs.data.sum(), arcs.indices, arcs.indptr), arcs.shape)
    loops = shares.diagonal()
    links = (shares + shares.T).tocsr()
    if loops.any():
        links = (links - sparse.diags_array(2 * loops)).tocsr()
    links.eliminate_zeros()
    links.sort_indices()
    graph = Graph(
        links.indptr.astype(np.uint32),
        links.indices.astype(np.uint32),
        links.data,
        shares.sum(axis=1),
        shares.sum(axis=0),
        float(loops.sum()),
    )
    return graph, active
