"""`find_communities`: checks its input, runs one of the searches, and tidies the answer."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, get_args

import numpy as np

from flowshift.core.communities import paper, whales
from flowshift.core.communities.arcs import Kind, build_graph, read_arcs
from flowshift.core.communities.descent import descend
from flowshift.core.communities.graph import Graph, connected, modularity
from flowshift.core.communities.propagation import importance_order, propagate
from flowshift.core.communities.stopping import Deadline
from flowshift.core.data.arrays import Ids, Longs

Method = Literal["default", "idwoa", "dwoa"]


@dataclass(frozen=True, eq=False)
class FoundCommunities:
    """Each node's community, numbered from 0 with the most flow first."""

    labels: Longs
    modularity: float
    kind: Kind
    nodes: list[str] | None = None  # the name that each label is for, if the input has names


def find_communities(
    matrix: Any,
    kind: Kind | None = None,
    *,
    seed: int = 0,
    seconds: float | None = None,
    method: Method = "default",
) -> FoundCommunities:
    """Search for the partition of highest modularity. Every community is connected.

    `matrix` is a numpy or scipy.sparse matrix, a pivoted frame, `Flows` or a networkx graph. The
    labels follow its nodes; for a bipartite matrix, the rows and then the columns. Without `kind`,
    a symmetric matrix is undirected, another square one directed, and any other bipartite. Rows
    and columns that have names are first matched by name.

    `seconds` is a budget of CPU time, which leaves out compiling. Without it the search stops when
    it converges, and a seed always gives the same answer.

    >>> found = find_communities([[5, 4, 0], [0, 1, 6]], kind="bipartite")
    >>> found.labels.tolist(), round(found.modularity, 3)
    ([0, 1, 0, 0, 1], 0.422)
    """
    if method not in get_args(Method):
        raise ValueError(f"method must be default, idwoa or dwoa, not {method!r}")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"seconds must be a number above 0, not {seconds!r}")
    compile_kernels(method)
    random, deadline = np.random.default_rng(seed), Deadline(seconds)
    arcs, kind, nodes = read_arcs(matrix, kind)
    graph, active = build_graph(arcs)
    del arcs
    labels = np.empty(len(active), np.int64)
    labels[~active] = np.arange(graph.size, len(active))
    if not graph.size:
        return FoundCommunities(labels, 0.0, kind, nodes)

    found = connected(graph, _search(graph, kind, method, random, deadline))
    heaviest_first = np.argsort(-np.bincount(found, graph.sent + graph.received), kind="stable")
    labels[active] = np.argsort(heaviest_first)[found]
    labels[~active] -= graph.size - len(heaviest_first)
    # One community has a modularity of 0, which rounding would leave as -1e-16 or so.
    return FoundCommunities(labels, modularity(graph, found) if found.any() else 0.0, kind, nodes)


def _search(
    graph: Graph, kind: Kind, method: Method, random: np.random.Generator, deadline: Deadline
) -> Ids:
    if not len(graph.weights):
        return graph.singletons()
    if method == "idwoa":
        return paper.idwoa(graph, kind == "bipartite", random, deadline)
    if method == "dwoa":
        return paper.dwoa(graph, random, deadline)
    return whales.Search(graph, random, deadline).run()


@cache
def compile_kernels(method: Method = "default") -> None:
    """Compile or load all that a method can call, so that no search pays for it halfway."""
    two_triangles = np.kron(np.eye(2), np.ones((3, 3)))
    graph, _ = build_graph(read_arcs(two_triangles, "undirected")[0])
    random = np.random.default_rng(0)
    modularity(graph, connected(graph, graph.singletons()))
    if method == "default":
        descend(graph, graph.singletons(), random, heat=0.1)
    elif method == "idwoa":
        propagate(graph, importance_order(graph, False, random), random)
