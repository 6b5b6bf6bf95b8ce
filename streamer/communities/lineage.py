"""Communities through all of a stream's segments, under ids that last."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, product
from string import ascii_uppercase

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.streamer.communities.changes import Pairing
from flowshift.streamer.communities.dated import Chronicle
from flowshift.streamer.communities.grouping import Grouping
from flowshift.streamer.communities.network import Node
from flowshift.streamer.communities.shapes import (
    Family,
    Lineage,
    Presence,
    Ribbon,
    Span,
    Step,
)


class Families:
    """Gives each community of each segment the id of the one that it continues, or a new one."""

    def __init__(
        self, chronicle: Chronicle, groupings: Mapping[int, Grouping], kind: tuple[str, str]
    ) -> None:
        """`kind` is that of the groupings, and the reason for it."""
        self._chronicle, self.groupings, self._kind = chronicle, groupings, kind
        self._order = order = chronicle.order
        self.ids: dict[int, list[str]] = {}  # by segment, then by label
        self._members: dict[str, set[Node]] = {}  # when each was last seen
        self._homes: defaultdict[Node, set[str]] = defaultdict(set)
        self._fresh = _letters()
        self._pairings: list[Pairing | None] = []
        for earlier, number in zip([None, *order], order, strict=False):
            pairing = Pairing.of(groupings[earlier], groupings[number]) if earlier else None
            self._pairings.append(pairing)
            if number not in self.ids:
                inherited = _inherited(pairing, self.ids[earlier]) if pairing and earlier else {}
                self.ids[number] = self._name(groupings[number], inherited)

    def describe(self, most: int | None) -> Lineage:
        chronicle, kind = self._chronicle, self._kind
        shares: defaultdict[str, float] = defaultdict(float)
        peaks: dict[str, tuple[float, int, int]] = {}
        for number, ids in self.ids.items():
            for label, share in enumerate(self.groupings[number].shares):
                shares[ids[label]] += share
                peaks[ids[label]] = max(peaks.get(ids[label], (0, 0, 0)), (share, number, label))
        families = [
            Family(id=id_, name=self.groupings[peaks[id_][1]].titles[peaks[id_][2]])
            for id_ in sorted(shares, key=lambda id_: -shares[id_])[:most]
        ]
        listed = {family["id"] for family in families}
        return Lineage(
            kind=kind[0],
            kind_reason=kind[1],
            segments_left_out=chronicle.left_out,
            community_count=len(shares),
            communities=families,
            steps=[
                self._step(place, chronicle.segments[number].span, listed)
                for place, number in enumerate(self._order)
            ],
        )

    def _step(self, place: int, span: Span | None, listed: set[str]) -> Step:
        number, pairing = self._order[place], self._pairings[place]
        grouping, ids = self.groupings[number], self.ids[number]
        ribbons = []
        if pairing:
            earlier = self.ids[self._order[place - 1]]
            ribbons = [
                ribbon
                for ribbon in _ribbons(pairing, earlier, ids)
                if {ribbon["before"], ribbon["after"]} <= listed
            ]
        assert span
        return Step(
            **span,
            resumed=number in self._order[:place],
            summary=pairing.summary if pairing else None,
            modularity=grouping.modularity,
            node_count=len(grouping.labels),
            communities=[
                Presence(id=id_, number=label + 1, name=name, size=size, share=share)
                for label, (id_, name, size, share) in enumerate(
                    zip(ids, grouping.titles, grouping.sizes, grouping.shares, strict=True)
                )
                if id_ in listed
            ],
            ribbons=ribbons,
        )

    def _name(self, grouping: Grouping, inherited: dict[int, str]) -> list[str]:
        ids, nodes, taken = [], grouping.network.nodes, set(inherited.values())
        groups = [{nodes[node] for node in members} for members in grouping.members()]
        for label, members in enumerate(groups):
            ids.append(inherited.get(label) or self._revived(members, taken) or next(self._fresh))
            taken.add(ids[-1])
        for id_, members in zip(ids, groups, strict=True):
            for node in self._members.get(id_, ()):
                self._homes[node].discard(id_)
            for node in members:
                self._homes[node].add(id_)
            self._members[id_] = members
        return ids

    def _revived(self, members: set[Node], taken: set[str]) -> str | None:
        """An id that is not in use, and whose nodes were mostly these, and these mostly its."""
        shared = Counter(id_ for node in members for id_ in self._homes[node] if id_ not in taken)
        matches = (
            (nodes, id_)
            for id_, nodes in shared.items()
            if 2 * nodes > max(len(members), len(self._members[id_]))
        )
        return max(matches, default=(0, None))[1]


def _stayers(pairing: Pairing) -> tuple[Longs, Floats]:
    """The nodes in both groupings, and a row of their shares of the flow in each."""
    before, after = pairing.before, pairing.after
    places = np.flatnonzero(pairing.later_places < len(before.labels))
    nodes = pairing.later_places[places]
    sides = (before, nodes), (after, places)
    return nodes, np.array([side.weights[at] / (2 * side.network.total) for side, at in sides])


def _routes(shares: Floats, *keys: Longs | Flags) -> list[tuple[list[int], int, list[float]]]:
    """For each combination of keys, how many nodes have it, and their shares."""
    routes, owners, sizes = np.unique(np.column_stack(keys), False, True, True, axis=0)
    sums = np.column_stack([np.bincount(owners.ravel(), side) for side in shares])
    return list(zip(routes.tolist(), sizes.tolist(), sums.tolist(), strict=True))


def _ribbons(pairing: Pairing, earlier_ids: list[str], ids: list[str]) -> Iterator[Ribbon]:
    nodes, shares = _stayers(pairing)
    keys = pairing.old[nodes], pairing.new[nodes], np.isin(nodes, pairing.comparison.uncertain)
    for (was, now, is_uncertain), size, both in _routes(shares, *keys):
        before, after = earlier_ids[was], ids[now]
        is_uncertain = is_uncertain and before != after
        yield Ribbon(
            before=before, after=after, is_uncertain=bool(is_uncertain), nodes=size, shares=both
        )


def _inherited(pairing: Pairing, earlier_ids: list[str]) -> dict[int, str]:
    """An id goes with the most flow, leaving aside the nodes that surely moved.

    The two communities must share most of the flow of either, or one must continue the other.
    """
    comparison, (nodes, shares) = pairing.comparison, _stayers(pairing)
    continuing = {(was, now) for was, now, _ in comparison.overlaps[comparison.continues].tolist()}
    shares *= ~np.isin(nodes, comparison.moved)
    routes = _routes(shares, pairing.old[nodes], pairing.new[nodes])
    ids, given = dict[int, str](), set()
    for (was, now), _, (then, since) in sorted(routes, key=lambda route: -sum(route[2])):
        has_most = 2 * then > pairing.before.shares[was] or 2 * since > pairing.after.shares[now]
        if (has_most or (was, now) in continuing) and now not in ids and was not in given:
            ids[now] = earlier_ids[was]
            given.add(was)
    return ids


def _letters() -> Iterator[str]:
    """A to Z, then AA, and so on: not to be mistaken for a community's number in one segment."""
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))
