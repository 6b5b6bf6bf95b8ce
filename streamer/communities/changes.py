"""How the communities of two networks differ, in JSON form."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Self

import numpy as np
from scipy import sparse

from flowshift.core.communities.comparison import ABSENT, Comparison, compare_partitions
from flowshift.core.data.arrays import Floats, Longs
from flowshift.streamer.communities.grouping import Grouping, heaviest
from flowshift.streamer.communities.network import Node
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import (
    Changes,
    CommunityChange,
    CommunityOutline,
    ComparedGraph,
    NodeChange,
    Overlap,
    Span,
)
from flowshift.streamer.records.names import number_names


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two groupings over all the nodes of either. The earlier one's nodes come first."""

    before: Grouping
    after: Grouping
    nodes: list[Node]
    later_places: Longs  # of the later grouping's nodes
    weights: Floats
    old: Longs
    new: Longs
    comparison: Comparison

    @classmethod
    def of(cls, before: Grouping, after: Grouping) -> Self:
        nodes, positions = number_names(before.network.nodes + after.network.nodes)
        places = np.split(positions.astype(np.int64), [len(before.labels)])
        labels, flows = np.full((2, len(nodes)), ABSENT), []
        for side, place, own in zip((before, after), places, labels, strict=True):
            own[place], network = side.labels, side.network
            ends = place[network.sources], place[network.targets]
            flows.append(sparse.coo_array((network.counts, ends), (len(nodes), len(nodes))))
        comparison = compare_partitions(labels[0], labels[1], (flows[0], flows[1]))
        weights = np.bincount(positions, np.r_[before.weights, after.weights]).astype(float)
        return cls(before, after, nodes, places[1], weights, labels[0], labels[1], comparison)

    @property
    def joined(self) -> Longs:
        return np.flatnonzero(self.old == ABSENT)

    @property
    def left(self) -> Longs:
        return np.flatnonzero(self.new == ABSENT)

    @property
    def summary(self) -> str:
        fates = Counter(change.kind for change in self.comparison.changes)
        is_unsure = fates.pop("uncertain", 0) or len(self.comparison.uncertain)
        phrases = [
            f"{count:,} {'community' if count == 1 else 'communities'} "
            + ("formed by merging" if verb == "merged" else verb)
            for verb, count in fates.items()
            if verb != "kept"
        ]
        moves = {"moved": self.comparison.moved, "joined": self.joined, "left": self.left}
        for word, nodes in moves.items():
            if len(nodes):
                phrases.append(f"{len(nodes):,} {'node' if len(nodes) == 1 else 'nodes'} {word}")
        return ", ".join(phrases) or "The communities are the same" + (
            ", to within noise" if is_unsure else ""
        )

    def overlaps(self) -> list[tuple[int, int, int, int]]:
        """The label before, the label after, the nodes in both, and how many are uncertain."""
        unsure = self.comparison.uncertain
        counts = Counter(zip(self.old[unsure].tolist(), self.new[unsure].tolist(), strict=True))
        return [(a, b, nodes, counts[a, b]) for a, b, nodes in self.comparison.overlaps.tolist()]

    def listed(self, chosen: Longs, most: int | None) -> list[NodeChange]:
        changes = []
        for node in heaviest(chosen, self.weights, most):
            was, now = self.old.item(node), self.new.item(node)
            changes.append(
                NodeChange(
                    name=self.nodes[node][0],
                    role=self.nodes[node][1],
                    before=None if was == ABSENT else was + 1,
                    after=None if now == ABSENT else now + 1,
                    before_name=None if was == ABSENT else self.before.titles[was],
                    after_name=None if now == ABSENT else self.after.titles[now],
                )
            )
        return changes


def describe_changes(
    pairing: Pairing, spans: tuple[Span | None, Span | None], kind_reason: str, query: Query
) -> Changes:
    comparison, after = pairing.comparison, pairing.after
    most = len(pairing.nodes) if query.max_communities is None else query.max_communities
    shown = [node for members in after.members(most, query.max_members) for node in members]
    moved_members = np.intersect1d(comparison.moved, pairing.later_places[shown])
    return Changes(
        kind=after.network.kind,
        kind_reason=kind_reason,
        summary=pairing.summary,
        before=_side(pairing.before, spans[0], most),
        after=_side(after, spans[1], most),
        similarity=comparison.similarity,
        changes=[
            CommunityChange(kind=kind, before=[k + 1 for k in was], after=[k + 1 for k in now])
            for _, alike in groupby(comparison.changes, lambda change: change.kind)
            for kind, was, now in islice(alike, most)
        ],
        overlaps=[
            Overlap(before=was + 1, after=now + 1, nodes=nodes, uncertain=uncertain)
            for was, now, nodes, uncertain in pairing.overlaps()
            if max(was, now) < most
        ],
        moved_count=len(comparison.moved),
        joined_count=len(pairing.joined),
        left_count=len(pairing.left),
        uncertain_count=len(comparison.uncertain),
        moved=pairing.listed(comparison.moved, query.max_members),
        joined=pairing.listed(pairing.joined, query.max_members),
        left=pairing.listed(pairing.left, query.max_members),
        moved_members=[pairing.nodes[node] for node in moved_members.tolist()],
    )


def _side(grouping: Grouping, span: Span | None, most: int) -> ComparedGraph:
    network, sizes = grouping.network, grouping.sizes
    return ComparedGraph(
        span=span,
        modularity=grouping.modularity,
        beats_chance=grouping.beats_chance,
        community_count=len(sizes),
        node_count=len(network.names),
        total=network.total,
        pooled=network.pooled,
        communities=[
            CommunityOutline(id=label + 1, size=sizes[label], leaders=leaders)
            for label, leaders in enumerate(grouping.leaders[:most])
        ],
    )
