"""Flows as a graph of named nodes, under one kind of modularity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from flowshift.core.communities.arcs import Kind, Matrix, kind_by_names
from flowshift.core.data.arrays import Floats, Ints
from flowshift.core.data.flows import Flows
from flowshift.streamer.communities.shapes import Role
from flowshift.streamer.records.names import take_pairs

Node = tuple[str, Role]


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes are in order of name, so the order in which flows were written changes no answer.

    In a bipartite network the sources come first, and a name may be both a source and a target.
    """

    kind: Kind
    names: list[str]
    roles: list[Role]
    sources: Ints
    targets: Ints
    counts: Floats
    sent: Floats
    received: Floats
    pooled: float  # flow that is left out, because one end of it has no name

    @classmethod
    def of(cls, flows: Flows, kind: Kind) -> Self:
        is_pooled = flows.pooled_pairs()
        pooled = float(flows.counts[is_pooled].sum())
        flows = take_pairs(flows, (flows.counts > 0) & ~is_pooled)
        roles: list[Role]
        if kind == "bipartite":
            senders, receivers = sorted(set(flows.sources)), sorted(set(flows.targets))
            names, roles = senders + receivers, ["source"] * len(senders)
            roles += ["target"] * len(receivers)
        else:
            senders = receivers = names = sorted({*flows.sources, *flows.targets})
            roles = ["node"] * len(names)
        rows = _positions(flows.sources, senders)[flows.rows]
        columns = _positions(flows.targets, receivers)[flows.columns] + len(names) - len(receivers)
        arcs = sparse.csr_array((flows.counts, (rows, columns)), (len(names), len(names)))
        pairs = arcs.tocoo()
        return cls(
            kind, names, roles, pairs.row, pairs.col, pairs.data, arcs.sum(1), arcs.sum(0), pooled
        )

    @property
    def nodes(self) -> list[Node]:
        return list(zip(self.names, self.roles, strict=True))

    @property
    def total(self) -> float:
        return float(self.counts.sum()) + self.pooled

    def arcs(self) -> Matrix:
        """Square, whatever the kind."""
        size = len(self.names)
        arcs = sparse.csr_array((self.counts, (self.sources, self.targets)), (size, size))
        return (arcs + arcs.T).tocsr() if self.kind == "undirected" else arcs

    def matrix(self) -> Matrix:
        """As `find_communities` takes this kind."""
        senders = self.roles.count("source")
        return self.arcs()[:senders, senders:] if self.kind == "bipartite" else self.arcs()


def _positions(names: Sequence[str], ordered: list[str]) -> Ints:
    numbers = {name: number for number, name in enumerate(ordered)}
    return np.array([numbers[name] for name in names], np.int32)


def choose_kind(*graphs: Flows) -> tuple[Kind, str]:
    active = [take_pairs(graph, graph.counts > 0) for graph in graphs]
    senders = {name for graph in active for name in graph.sources}
    return kind_by_names(senders, {name for graph in active for name in graph.targets})


def runs_one_way(graph: Flows) -> bool:
    """Whether a graph that is taken as directed has no pair in both directions."""
    if choose_kind(graph)[0] != "directed":
        return False
    arcs = Network.of(graph, "directed").matrix().sign()
    return not sparse.triu(arcs.multiply(arcs.T), k=1).count_nonzero()
