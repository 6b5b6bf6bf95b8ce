"""How one partition became another."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flowshift.core.arrays import Longs

ABSENT = -1
Fate = Literal["split", "merged", "appeared", "vanished", "kept"]


class Change(NamedTuple):
    kind: Fate
    before: list[int]
    after: list[int]


@dataclass(frozen=True, eq=False)
class Comparison:
    changes: list[Change]
    overlaps: Longs  # rows of (community before, community after, nodes in both)
    moved: Longs  # nodes that did not follow their community, nor a part that split from it
    similarity: float | None  # normalised mutual information; None with no node in both


def compare_partitions(before: ArrayLike, after: ArrayLike) -> Comparison:
    """Compare two labellings of the same nodes, in which -1 marks a node that is absent.

    A later community continues an earlier one when they share most of the nodes of either, or, of
    the nodes present both times, most of the nodes of each.

    >>> compare_partitions([0, 0, 0, 0, 1, 1], [0, 0, 1, 1, -1, -1]).changes
    [Change(kind='split', before=[0], after=[0, 1]), Change(kind='vanished', before=[1], after=[])]
    """
    old, new = np.asarray(before, np.int64), np.asarray(after, np.int64)
    if old.ndim != 1 or old.shape != new.shape or (np.minimum(old, new) < ABSENT).any():
        raise ValueError("both partitions need one label, from -1 up, for each node")
    old_sizes, new_sizes = np.bincount(old[old != ABSENT]), np.bincount(new[new != ABSENT])
    stayed = np.flatnonzero((old != ABSENT) & (new != ABSENT))
    pairs, pair_of, shared = np.unique(
        old[stayed] * len(new_sizes) + new[stayed], return_inverse=True, return_counts=True
    )
    origins, ends = np.divmod(pairs, len(new_sizes))
    old_stayed, new_stayed = np.bincount(origins, shared)[origins], np.bincount(ends, shared)[ends]
    continues = (2 * shared > np.minimum(old_sizes[origins], new_sizes[ends])) | (
        2 * shared > np.maximum(old_stayed, new_stayed)
    )

    similarity = None
    if len(stayed):
        shares, total = shared / len(stayed), len(stayed)
        entropies = -float(shares @ np.log(old_stayed / total * new_stayed / total))
        information = float(shares @ np.log(shared * total / (old_stayed * new_stayed)))
        similarity = min(1.0, max(0.0, 2 * information / entropies)) if entropies else 1.0
    changes = _changes(origins[continues], ends[continues], old_sizes, new_sizes)
    return Comparison(
        changes, np.column_stack([origins, ends, shared]), stayed[~continues[pair_of]], similarity
    )


def _changes(origins: Longs, ends: Longs, old_sizes: Longs, new_sizes: Longs) -> list[Change]:
    heirs: dict[int, list[int]] = defaultdict(list)
    parents: dict[int, list[int]] = defaultdict(list)
    for origin, end in zip(origins.tolist(), ends.tolist(), strict=True):
        heirs[origin].append(end)
        parents[end].append(origin)
    earlier, later = np.flatnonzero(old_sizes).tolist(), np.flatnonzero(new_sizes).tolist()
    return [
        *(Change("split", [old], new) for old, new in heirs.items() if len(new) > 1),
        *(Change("merged", old, [new]) for new, old in sorted(parents.items()) if len(old) > 1),
        *(Change("appeared", [], [new]) for new in later if new not in parents),
        *(Change("vanished", [old], []) for old in earlier if old not in heirs),
        *(
            Change("kept", [old], new)
            for old, new in heirs.items()
            if len(new) == len(parents[new[0]]) == 1
        ),
    ]
