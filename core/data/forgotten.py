"""What the pairs that a pair table has forgotten added to its segments."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.core.data.columns import Columns
from flowshift.core.data.flows import POOLED, Flows
from flowshift.core.data.packing import Saved

LEAST_ROOM = 20_000  # pairs


class Forgotten(Saved):
    """The heaviest pairs keep their names, and the others are pooled, so that no flow is lost.

    `pairs` has only the pair table's columns of counts. A pair may be listed repeatedly.
    """

    saved = ("sources", "targets", "pairs")

    def __init__(self) -> None:
        self.sources: list[str] = []
        self.targets: list[str] = []
        self.pairs = Columns()

    def add(
        self, sources: list[str], targets: list[str], counts: dict[str, Floats], room: int
    ) -> None:
        first = self.pairs.size
        self.sources += sources
        self.targets += targets
        self.pairs.grow(len(self.sources))
        for name, column in counts.items():
            if name not in self.pairs:
                self.pairs.add(name, np.float64, len(column) if column.ndim == 2 else None)
            self.pairs[name][..., first:] = column
        room = max(room, LEAST_ROOM)
        if self.pairs.size > room:
            self._pool(room // 4)

    def joined(self, flows: Flows, counts: Floats) -> Flows:
        """`flows`, and these counts of the forgotten pairs, with each pair once."""
        used = counts > 0
        if not used.any():
            return flows
        sources, rows = _numbered(list(compress(self.sources, used.tolist())), flows.sources)
        targets, columns = _numbered(list(compress(self.targets, used.tolist())), flows.targets)
        keys, owners = np.unique(
            np.r_[flows.rows, rows] << 32 | np.r_[flows.columns, columns], return_inverse=True
        )
        sums = np.bincount(owners, np.r_[flows.counts, counts[used]])
        return Flows.from_arrays(sources, targets, keys >> 32, keys & 0xFFFFFFFF, sums)

    @property
    def nbytes(self) -> int:
        return self.pairs.nbytes + 80 * self.pairs.size

    def _pool(self, most: int) -> None:
        """Past the `most` heaviest pairs the lighter end is pooled, and past as many more, both."""
        self._sum_repeats()
        (_, rows), (_, columns) = _numbered(self.sources), _numbered(self.targets)
        totals = self._by_segment().sum(axis=0)
        by_source = np.bincount(rows, totals)[rows] <= np.bincount(columns, totals)[columns]
        is_light = self._light(most) & (rows > 0) & (columns > 0)
        self._rename(is_light & by_source, is_light & ~by_source)
        is_light = self._light(2 * most)
        self._rename(is_light, is_light)

    def _light(self, most: int) -> Flags:
        """Segments take turns to pick their heaviest, so that none crowds out another."""
        table = self._by_segment()
        ranks = np.argsort(np.argsort(-table, kind="stable"))
        turns = np.where(table > 0, ranks, self.pairs.size).min(axis=0)
        is_light = np.ones(self.pairs.size, np.bool_)
        is_light[np.argsort(turns, kind="stable")[:most]] = False
        return is_light

    def _by_segment(self) -> Floats:
        aside = [counts for name, counts in self.pairs.items() if name.startswith("segment")]
        return np.array([self.pairs["settled"] + self.pairs["recent"].sum(axis=0), *aside])

    def _rename(self, sources: Flags, targets: Flags) -> None:
        for names, chosen in ((self.sources, sources), (self.targets, targets)):
            for pair in np.flatnonzero(chosen).tolist():
                names[pair] = POOLED
        self._sum_repeats()

    def _sum_repeats(self) -> None:
        keys = _numbered(self.sources)[1] << 32 | _numbered(self.targets)[1]
        _, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
        for column in self.pairs.values():
            for counts in np.atleast_2d(column):
                counts[firsts] = np.bincount(owners, counts)
        kept = firsts[self._by_segment().sum(axis=0)[firsts] > 0]
        self.sources = [self.sources[pair] for pair in kept.tolist()]
        self.targets = [self.targets[pair] for pair in kept.tolist()]
        self.pairs.keep(kept)


def _numbered(names: list[str], known: Sequence[str] = (POOLED,)) -> tuple[list[str], Longs]:
    """The distinct names, beginning with those known, and where each of `names` is among them."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*known, *names]))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))
