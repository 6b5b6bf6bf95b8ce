"""From a caller's matrix or networkx graph to the graph that is searched."""

import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy import sparse

from flowshift.core.communities.graph import Graph
from flowshift.core.data.arrays import Flags, Floats
from flowshift.core.data.flows import POOLED, Flows, split_labels
from flowshift.core.errors import FlowError

Kind = Literal["undirected", "bipartite", "directed"]
Matrix: TypeAlias = "sparse.csr_array[np.float64]"


class Arcs(NamedTuple):
    matrix: Matrix  # square, with a row and a column for each label
    kind: Kind
    nodes: list[str] | None = None  # if the input names them


def kind_by_names(senders: set[str], receivers: set[str]) -> tuple[Kind, str]:
    """Directed if senders and receivers are the same things, else bipartite; and the reason."""
    senders, receivers = senders - {POOLED}, receivers - {POOLED}
    both, fewer = len(senders & receivers), min(len(senders), len(receivers))
    if not both:
        return "bipartite", "no sender is also a receiver"
    side, other = ("senders", "receive") if fewer == len(senders) else ("receivers", "send")
    overlap = f"{both:,} of {fewer:,} {side} also {other}"
    return ("directed", overlap) if 2 * both >= fewer else ("bipartite", f"only {overlap}")


def read_arcs(network: Any, kind: Kind | None) -> Arcs:
    if kind is not None and kind not in get_args(Kind):
        raise ValueError(f"kind must be undirected, bipartite or directed, not {kind!r}")
    networkx = sys.modules.get("networkx")  # slow to import, and loaded if this is its graph
    if networkx and isinstance(network, networkx.Graph):
        kind = kind or ("directed" if network.is_directed() else "undirected")
        return Arcs(_from_networkx(network, kind), kind, list(map(str, network)))
    if isinstance(network, Flows):
        return _by_names(network, kind)
    if labelled := split_labels(network):
        return _by_names(Flows.from_matrix(*labelled), kind)
    return Arcs(*_by_position(Flows.from_matrix(network).to_matrix(), kind))


def _by_names(flows: Flows, kind: Kind | None) -> Arcs:
    """The labels follow the rows, and then the columns that are not also rows."""
    sources, targets = flows.sources, flows.targets
    # Pooled nodes have nothing in common, and as one node they would tie communities together.
    counts = flows.counts * ~flows.pooled_pairs()
    if kind is None:
        is_oblong = len(sources) != len(targets) and _are_places(sources) and _are_places(targets)
        if is_oblong or kind_by_names(set(sources), set(targets))[0] == "bipartite":
            kind = "bipartite"
    if kind == "bipartite":
        matrix = Flows(sources, targets, flows.rows, flows.columns, counts).to_matrix()
        return Arcs(*_by_position(matrix, kind), [*sources, *targets])
    if len(sources) == len(targets) and set(sources).isdisjoint(targets):
        targets = sources  # no names match, so the caller means the same nodes in the same order
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*sources, *targets]))}
    rows, columns = (
        np.array([numbers[name] for name in names], np.int32)[ends]
        for names, ends in ((sources, flows.rows), (targets, flows.columns))
    )
    nodes = list(numbers)
    return Arcs(*_by_position(Flows(nodes, nodes, rows, columns, counts).to_matrix(), kind), nodes)


def _are_places(names: Sequence[str]) -> bool:
    """Whether these are only the numbers that a matrix's rows or columns get by default."""
    return set(names) == set(map(str, range(len(names))))


def _by_position(matrix: Matrix, kind: Kind | None) -> tuple[Matrix, Kind]:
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


def _from_networkx(network: Any, kind: Kind) -> Matrix:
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


def totals(arcs: Matrix) -> tuple[Floats, Floats]:
    """What each node sends and receives."""
    return arcs.sum(axis=1), arcs.sum(axis=0)


def without_loops(arcs: Matrix) -> Matrix:
    others = (arcs - sparse.diags_array(arcs.diagonal())).tocsr()
    others.eliminate_zeros()
    return others


def build_graph(arcs: Matrix) -> tuple[Graph, Flags]:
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
