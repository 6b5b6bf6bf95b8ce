"""Events that wait to be sent, and their sums by stream, period and second of arrival."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.streamer.raw.partials import Piece
from flowshift.streamer.records.names import numbering
from flowshift.streamer.records.sums import sum_pairs

# Each measure's stream, the period, the arrival, whether the stated sampling rate is 0 (None if
# none is stated), and then the fields that name the exporter.
Group = tuple[Any, ...]


class UnsentEvents:
    def __init__(self) -> None:
        self._groups, self._nodes = numbering(), numbering()
        self._of_group: list[int] = []
        self._rows: list[int] = []
        self._columns: list[int] = []
        self._amounts: list[Floats] = []

    def add(
        self,
        groups: Iterable[Group],
        sources: Sequence[str],
        targets: Sequence[str],
        amounts: Floats,
    ) -> None:
        """`amounts` has a row for the stated sampling rates, and then one for each measure."""
        self._of_group += map(self._groups.__getitem__, groups)
        self._rows += map(self._nodes.__getitem__, sources)
        self._columns += map(self._nodes.__getitem__, targets)
        self._amounts.append(amounts)

    def pieces(self) -> Iterator[Piece]:
        """In the order in which their first events were added."""
        if not self._groups:
            return
        rates, *weights = np.concatenate(self._amounts, axis=1)
        numbers = self._of_group, self._rows, self._columns
        groups, rows, columns = (np.fromiter(each, np.int64, len(each)) for each in numbers)
        # A source counts as another in each group, so that one sum serves all the groups.
        senders, rows = np.unique(groups << 32 | rows, return_inverse=True)
        summed = [sum_pairs(rows, columns, each) for each in weights]
        names, senders = np.array(list(self._nodes), object), senders[summed[0][0]]
        sources, targets = names[senders & 0xFFFFFFFF].tolist(), names[summed[0][1]].tolist()
        counts = [each.tolist() for _, _, each in summed]
        ends = np.bincount(senders >> 32).cumsum().tolist()
        highest = np.zeros(len(self._groups))
        np.fmax.at(highest, groups, rates)
        sizes = zip([0, *ends], ends, np.bincount(groups).tolist(), highest.tolist(), strict=False)
        for group, (start, end, events, rate) in zip(self._groups, sizes, strict=True):
            streams, span, arrival, is_zero = group[:4]
            sampler = ("", None) if is_zero is None else (_digest(group[4:]), rate)
            pairs = sources[start:end], targets[start:end]
            for stream, each in zip(streams, counts, strict=True):
                yield Piece(stream, span, arrival, events, *pairs, each[start:end], *sampler)


@lru_cache(maxsize=1000)
def _digest(exporter: tuple[object, ...]) -> str:
    return blake2b(repr(exporter).encode(), digest_size=8).hexdigest()
