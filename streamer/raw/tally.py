"""The flows of an open period, kept as arrays that are summed up whenever they have doubled."""

from array import array
from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from flowshift.core.data.flows import Flows
from flowshift.core.errors import FlowError
from flowshift.streamer.records.names import check_size, numbering
from flowshift.streamer.records.sums import sum_pairs

_LEAST_TO_SUM = 512


class SavedTally(Struct, array_like=True):
    sources: list[str]
    targets: list[str]
    rows: bytes
    columns: bytes
    counts: bytes
    problem: str | None


class Tally:
    def __init__(self, sources: Sequence[str] = (), targets: Sequence[str] = ()) -> None:
        self._sources, self._targets = numbering(sources), numbering(targets)
        self._rows, self._columns, self._counts = array("i"), array("i"), array("d")
        self._summed = 0
        self._problem: str | None = None

    def add(self, sources: list[str], targets: list[str], counts: list[float]) -> None:
        if self._problem:
            return
        self._rows.extend(map(self._sources.__getitem__, sources))
        self._columns.extend(map(self._targets.__getitem__, targets))
        self._counts.fromlist(counts)
        if len(self._counts) > 2 * self._summed + _LEAST_TO_SUM:
            self._sum_up()

    def absorb(self, saved: SavedTally) -> None:
        rows, columns = (
            np.frombuffer(part, "<i4").tolist() for part in (saved.rows, saved.columns)
        )
        self._problem = self._problem or saved.problem
        self.add(
            [saved.sources[row] for row in rows],
            [saved.targets[column] for column in columns],
            np.frombuffer(saved.counts, "<f8").tolist(),
        )

    @property
    def size(self) -> int:
        """About how many bytes of memory it takes."""
        return 16 * len(self._counts) + 120 * (len(self._sources) + len(self._targets))

    def flows(self) -> Flows:
        """Raises FlowError if the period went over a limit: part of it would look like a change."""
        if len(self._counts) > _LEAST_TO_SUM:  # below that, repeated pairs cost less than summing
            self._sum_up()
        if self._problem:
            raise FlowError(self._problem)
        arrays = map(np.array, (self._rows, self._columns, self._counts))
        return Flows.from_arrays(list(self._sources), list(self._targets), *arrays)

    def save(self) -> SavedTally:
        return SavedTally(
            list(self._sources),
            list(self._targets),
            np.asarray(self._rows, "<i4").tobytes(),
            np.asarray(self._columns, "<i4").tobytes(),
            np.asarray(self._counts, "<f8").tobytes(),
            self._problem,
        )

    @classmethod
    def load(cls, saved: SavedTally) -> Self:
        tally = cls(saved.sources, saved.targets)
        tally._keep(
            np.frombuffer(saved.rows, "<i4"),
            np.frombuffer(saved.columns, "<i4"),
            np.frombuffer(saved.counts, "<f8"),
        )
        tally._problem = saved.problem
        return tally

    def _sum_up(self) -> None:
        self._keep(*sum_pairs(*map(np.array, (self._rows, self._columns, self._counts))))
        try:
            check_size(len(self._sources), len(self._targets), len(self._counts))
        except FlowError as error:
            self._problem = str(error)
            self._sources, self._targets = numbering(), numbering()
            self._keep(*np.empty((3, 0)))

    def _keep(self, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> None:
        self._rows = array("i", rows.astype(np.intc).tobytes())
        self._columns = array("i", columns.astype(np.intc).tobytes())
        self._counts = array("d", counts.astype(np.double).tobytes())
        self._summed = len(counts)
