"""How the communities of two networks differ, in JSON form."""

from collections import Counter
from itertools import groupby, islice

import numpy as np

from flowshift.core.arrays import Longs
from flowshift.core.communities.comparison import ABSENT, compare_partitions
from flowshift.streamer.communities.grouping import Grouping, heaviest
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import (
    Changes,
    CommunityChange,
    NodeChange,
    Outline,
    Overlap,
    Side,
)
from flowshift.streamer.records.names import number_names

LEADERS = 3


def describe_changes(before: Grouping, after: Grouping, kind_reason: str, query: Query) -> Changes:
    nodes, positions = number_names(
        [
            node
            for side in (before, after)
            for node in zip(side.network.names, side.network.roles, strict=True)
        ]
    )
    old, new = np.full((2, len(nodes)), ABSENT)
    weights = np.bincount(positions, np.r_[before.weights, after.weights]).astype(float)
    old[positions[: len(before.labels)]] = before.labels
    new[positions[len(before.labels) :]] = after.labels
    comparison = compare_partitions(old, new)
    joined, left = np.flatnonzero(old == ABSENT), np.flatnonzero(new == ABSENT)

    def listed(chosen: Longs) -> list[NodeChange]:
        return [
            NodeChange(name=nodes[k][0], role=nodes[k][1], before=_id(old[k]), after=_id(new[k]))
            for k in heaviest(chosen, weights, query.max_members)
        ]

    most = len(nodes) if query.max_communities is None else query.max_communities
    fates = Counter(change.kind for change in comparison.changes)
    return Changes(
        kind=after.network.kind,
        kind_reason=kind_reason,
        summary=_summary(
            {fate: count for fate, count in fates.items() if fate != "kept"},
            {"moved": len(comparison.moved), "joined": len(joined), "left": len(left)},
        ),
        before=_side(before, most),
        after=_side(after, most),
        similarity=comparison.similarity,
        changes=[
            CommunityChange(kind=kind, before=[k + 1 for k in was], after=[k + 1 for k in now])
            for _, alike in groupby(comparison.changes, lambda change: change.kind)
            for kind, was, now in islice(alike, most)
        ],
        overlaps=[
            Overlap(before=was + 1, after=now + 1, nodes=shared)
            for was, now, shared in comparison.overlaps.tolist()
            if max(was, now) < most
        ],
        moved_count=len(comparison.moved),
        joined_count=len(joined),
        left_count=len(left),
        moved=listed(comparison.moved),
        joined=listed(joined),
        left=listed(left),
    )


def _id(label: int) -> int | None:
    return None if label == ABSENT else int(label) + 1


def _side(grouping: Grouping, most: int) -> Side:
    names, sizes = grouping.network.names, grouping.sizes
    return Side(
        modularity=grouping.modularity,
        community_count=len(sizes),
        node_count=len(names),
        communities=[
            Outline(id=label + 1, size=sizes[label], leaders=[names[node] for node in leaders])
            for label, leaders in enumerate(grouping.members(most, LEADERS))
        ],
    )


def _summary(communities: dict[str, int], nodes: dict[str, int]) -> str:
    phrases = []
    for verb, count in communities.items():
        verb = "formed by merging" if verb == "merged" else verb
        phrases.append(f"{count:,} {'community' if count == 1 else 'communities'} {verb}")
    for verb, count in nodes.items():
        if count:
            phrases.append(f"{count:,} {'node' if count == 1 else 'nodes'} {verb}")
    return ", ".join(phrases) or "The communities are the same"
