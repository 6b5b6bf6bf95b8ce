"""A network with its communities, and their JSON form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from flowshift.core.communities.chance import beats_chance
from flowshift.core.communities.firmness import firmness
from flowshift.core.data.arrays import Floats, Longs
from flowshift.streamer.communities.network import Network
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import (
    Communities,
    Community,
    CommunityMember,
    Edge,
    Link,
    Span,
)

MAX_LINKS = 1000
LEADERS = 3


@dataclass(frozen=True, eq=False)
class Grouping:
    """A community's id, as users see it, is its label plus one."""

    network: Network
    labels: Longs
    modularity: float

    @cached_property
    def sizes(self) -> list[int]:
        return list(np.bincount(self.labels).tolist())

    @cached_property
    def weights(self) -> Floats:
        return self.network.sent + self.network.received

    @cached_property
    def shares(self) -> list[float]:
        return list((np.bincount(self.labels, self.weights) / (2 * self.network.total)).tolist())

    @cached_property
    def firmness(self) -> Floats:
        return firmness(self.network.arcs(), self.labels).round(2)

    @cached_property
    def beats_chance(self) -> bool:
        return len(self.sizes) > 1 and beats_chance(self.network.arcs())

    @cached_property
    def leaders(self) -> list[list[str]]:
        names = self.network.names
        return [[names[node] for node in members] for members in self.members(each=LEADERS)]

    @cached_property
    def titles(self) -> list[str]:
        """Each community goes by the names of its heaviest members."""
        return [", ".join(dict.fromkeys(leaders)) for leaders in self.leaders]

    def members(self, communities: int | None = None, each: int | None = None) -> list[list[int]]:
        """The heaviest nodes of the heaviest communities."""
        order = np.lexsort((-self.weights, self.labels)).tolist()
        ends = np.cumsum(self.sizes[:communities]).tolist()
        return [order[end - size : end][:each] for end, size in zip(ends, self.sizes, strict=False)]


def describe(grouping: Grouping, span: Span | None, kind_reason: str, query: Query) -> Communities:
    network, labels, count = grouping.network, grouping.labels, len(grouping.sizes)
    ends = labels[network.sources], labels[network.targets]
    between = sparse.csr_array((network.counts, ends), (count, count))
    totals = np.column_stack([between.sum(axis=1), between.sum(axis=0), between.diagonal()])
    listed = grouping.members(query.max_communities, query.max_members)
    senders = np.bincount(labels[: network.roles.count("source")], minlength=count)
    communities = [
        Community(
            id=label + 1,
            name=grouping.titles[label],
            size=grouping.sizes[label],
            senders=senders.item(label),
            sent=sent,
            received=received,
            inside=inside,
            members=[_member(grouping, node) for node in listed[label]],
        )
        for label, (sent, received, inside) in enumerate(totals[: len(listed)].tolist())
    ]
    return Communities(
        kind=network.kind,
        kind_reason=kind_reason,
        method=query.method,
        seed=query.seed,
        span=span,
        modularity=grouping.modularity,
        beats_chance=grouping.beats_chance,
        node_count=len(labels),
        pair_count=len(network.counts),
        total=network.total,
        pooled=network.pooled,
        community_count=count,
        communities=communities,
        links=_links(between[: len(listed), : len(listed)].tocoo()),
        edges=_edges(network, listed, query.max_edges) if query.max_edges else [],
    )


def _member(grouping: Grouping, node: int) -> CommunityMember:
    network = grouping.network
    return CommunityMember(
        name=network.names[node],
        role=network.roles[node],
        sent=network.sent.item(node),
        received=network.received.item(node),
        firmness=grouping.firmness.item(node),
    )


def _links(between: "sparse.coo_array[np.float64]") -> list[Link]:
    sources, targets, counts = between.row, between.col, between.data
    return [
        Link(source=sources.item(k) + 1, target=targets.item(k) + 1, count=counts.item(k))
        for k in heaviest(np.flatnonzero(sources != targets), counts, MAX_LINKS)
    ]


def _edges(network: Network, listed: list[list[int]], most: int) -> list[Edge]:
    is_listed = np.zeros(len(network.names), bool)
    is_listed[[node for members in listed for node in members]] = True
    names, sources, targets = network.names, network.sources, network.targets
    pairs = np.flatnonzero(is_listed[sources] & is_listed[targets])
    return [
        Edge(source=names[sources[k]], target=names[targets[k]], count=network.counts.item(k))
        for k in heaviest(pairs, network.counts, most)
    ]


def heaviest(items: Longs, weights: Floats, most: int | None) -> list[int]:
    return list(items[np.argsort(-weights[items], kind="stable")[:most]].tolist())
