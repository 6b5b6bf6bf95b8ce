"""How one partition became another."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flowshift.core.communities.arcs import Matrix
from flowshift.core.communities.support import Support
from flowshift.core.data.arrays import Flags, Longs
from flowshift.core.data.flows import Flows

ABSENT = -1
Fate = Literal["split", "merged", "appeared", "vanished", "kept", "uncertain"]


class Outcome(NamedTuple):
    kind: Fate
    before: list[int]
    after: list[int]


@dataclass(frozen=True, eq=False)
class Comparison:
    changes: list[Outcome]
    overlaps: Longs  # rows of (community before, community after, nodes in both)
    continues: Flags  # for each overlap, whether the later community carries on the earlier
    moved: Longs  # nodes that did not follow their community, nor a part that split from it
    uncertain: Longs  # nodes that would be among `moved`, had the flows borne it out
    similarity: float | None  # normalised mutual information; None with no node in both


def compare_partitions(
    before: ArrayLike, after: ArrayLike, flows: tuple[Any, Any] | None = None
) -> Comparison:
    """Compare two labellings of the same nodes, in which -1 marks a node that is absent.

    A later community continues an earlier one when they share most of the nodes of either, or, of
    the nodes present both times, most of the nodes of each.

    `flows` are the two square matrices over those nodes. With them, a difference counts only if
    they bear it out beyond their noise. Without them, every difference counts.

    >>> print(*compare_partitions([0, 0, 0, 0, 1, 1], [0, 0, 1, 1, -1, -1]).changes)
    Outcome(kind='split', before=[0], after=[0, 1]) Outcome(kind='vanished', before=[1], after=[])
    """
    old, new = np.asarray(before, np.int64), np.asarray(after, np.int64)
    if old.ndim != 1 or old.shape != new.shape or (np.minimum(old, new) < ABSENT).any():
        raise ValueError("both partitions need one label, from -1 up, for each node")
    cells = _Cells(old, new)
    continues = cells.continuing()
    is_uncertain = np.zeros(len(old), np.bool_)
    has_appeared, has_vanished = cells.new_sizes > 0, cells.old_sizes > 0
    if flows is not None:
        support = Support(_matrix(flows[0], old), _matrix(flows[1], new), old, new)
        continues = cells.borne_out(continues, support)
        suspects = cells.of_nodes(np.where(continues, ABSENT, np.arange(len(continues))))
        has_moved = support.moves(suspects, cells.variation())
        is_uncertain = (suspects != ABSENT) & ~has_moved
        has_appeared = _is_new(new, has_moved, old == ABSENT, support.newcomers(later=True))
        has_vanished = _is_new(old, has_moved, new == ABSENT, support.newcomers(later=False))
    return Comparison(
        cells.changes(continues, has_appeared, has_vanished),
        np.column_stack([cells.origins, cells.ends, cells.shared]),
        continues,
        np.flatnonzero((cells.of_nodes(continues.astype(np.int64)) == 0) & ~is_uncertain),
        np.flatnonzero(is_uncertain),
        cells.similarity(),
    )


def _matrix(given: Any, labels: Longs) -> Matrix:
    matrix = Flows.from_matrix(given).to_matrix()
    if matrix.shape != (len(labels), len(labels)):
        raise ValueError("both matrices need a row and a column for each node")
    if (matrix.sum(axis=0) + matrix.sum(axis=1))[labels == ABSENT].any():
        raise ValueError("a node that has flow cannot be absent")
    return matrix


def _is_new(labels: Longs, has_moved: Flags, is_passing: Flags, has_own_links: Flags) -> Flags:
    """For each community, whether most of its nodes surely came from, or went, elsewhere."""
    present = labels != ABSENT
    is_sure = has_moved[present] | (is_passing[present] & has_own_links[labels[present]])
    return np.asarray(2 * np.bincount(labels[present], is_sure) >= np.bincount(labels[present]))


class _Cells:
    """Cell k is the `shared[k]` nodes that were in `origins[k]` and are in `ends[k]`."""

    def __init__(self, old: Longs, new: Longs) -> None:
        self.old_sizes, self.new_sizes = (np.bincount(each[each != ABSENT]) for each in (old, new))
        self._has_stayed = stayed = (old != ABSENT) & (new != ABSENT)
        keys, self._of_stayers, self.shared = np.unique(
            old[stayed] << 32 | new[stayed], return_inverse=True, return_counts=True
        )
        self.origins, self.ends = keys >> 32, keys & 0xFFFFFFFF
        self._old_stayed = np.bincount(self.origins, self.shared)[self.origins]
        self._new_stayed = np.bincount(self.ends, self.shared)[self.ends]

    def of_nodes(self, values: Longs) -> Longs:
        """For each node, the value of its cell."""
        spread = np.full(len(self._has_stayed), ABSENT)
        spread[self._has_stayed] = values[self._of_stayers]
        return spread

    def continuing(self) -> Flags:
        smaller = np.minimum(self.old_sizes[self.origins], self.new_sizes[self.ends])
        larger = np.maximum(self._old_stayed, self._new_stayed)
        return np.asarray(2 * self.shared > np.minimum(smaller, larger))

    def borne_out(self, continues: Flags, support: Support) -> Flags:
        """Of a split or a merge that the flows do not bear out, only the largest part continues."""
        largest_first = np.argsort(-self.shared, kind="stable")
        for wholes, parts, sign in ((self.origins, self.ends, -1), (self.ends, self.origins, 1)):
            ranked = largest_first[continues[largest_first]]
            _, firsts, numbers, counts = np.unique(wholes[ranked], True, True, True)
            is_divided = counts[numbers] > 1
            divisions = np.full(len(wholes), ABSENT)
            divisions[ranked[is_divided]] = np.unique(numbers[is_divided], return_inverse=True)[1]
            is_real = support.divisions(self.of_nodes(divisions), self.of_nodes(parts), sign)
            continues = np.isin(divisions, np.flatnonzero(is_real))
            continues[ranked[firsts]] = True
        return continues

    def variation(self) -> float:
        """Of information: what either label leaves open about the other, in nats for each node."""
        doubts = np.log(self._old_stayed * self._new_stayed / self.shared**2)
        return float(self.shared @ doubts / max(self.shared.sum(), 1))

    def similarity(self) -> float | None:
        if not (total := self.shared.sum()):
            return None
        shares, products = self.shared / total, self._old_stayed * self._new_stayed / total**2
        entropies = -float(shares @ np.log(products))
        information = float(shares @ np.log(shares / products))
        return min(1.0, max(0.0, 2 * information / entropies)) if entropies else 1.0

    def changes(self, continues: Flags, has_appeared: Flags, has_vanished: Flags) -> list[Outcome]:
        heirs: dict[int, list[int]] = defaultdict(list)
        parents: dict[int, list[int]] = defaultdict(list)
        for origin, end in np.column_stack([self.origins, self.ends])[continues].tolist():
            heirs[origin].append(end)
            parents[end].append(origin)
        childless = [old for old in np.flatnonzero(self.old_sizes).tolist() if old not in heirs]
        orphans = [new for new in np.flatnonzero(self.new_sizes).tolist() if new not in parents]
        return [
            *(Outcome("split", [old], new) for old, new in heirs.items() if len(new) > 1),
            *(
                Outcome("merged", old, [new])
                for new, old in sorted(parents.items())
                if len(old) > 1
            ),
            *(Outcome("appeared", [], [new]) for new in orphans if has_appeared[new]),
            *(Outcome("vanished", [old], []) for old in childless if has_vanished[old]),
            *(
                Outcome("kept", [old], new)
                for old, new in heirs.items()
                if len(new) == len(parents[new[0]]) == 1
            ),
            *(Outcome("uncertain", [old], []) for old in childless if not has_vanished[old]),
            *(Outcome("uncertain", [], [new]) for new in orphans if not has_appeared[new]),
        ]
