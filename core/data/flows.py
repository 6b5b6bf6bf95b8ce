"""One period's flows: a sparse matrix whose rows and columns have names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Flags, Floats, Ints
from flowshift.core.errors import FlowError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Squares and long sums of counts must stay finite.
MAX_COUNT = 1e30
_MAX_COUNT_BITS = np.float64(MAX_COUNT).view(np.uint64)

# In a segment's graph, stands for the nodes that were too many and too light to keep apart.
POOLED = "(pooled nodes)"

Number = TypeVar("Number", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Flows:
    """`counts[k]` went from `sources[rows[k]]` to `targets[columns[k]]`.

    Pairs come in any order. Repeated pairs add up, and a zero is the same as no pair.

    >>> Flows.from_triples([("a", "x", 3), ("b", "y", 1), ("a", "x", 1)]).to_matrix().toarray()
    array([[4., 0.],
           [0., 1.]])
    """

    sources: Sequence[str]
    targets: Sequence[str]
    rows: Ints
    columns: Ints
    counts: Floats

    @classmethod
    def from_arrays(
        cls, sources: Sequence[str], targets: Sequence[str], rows: Any, columns: Any, counts: Any
    ) -> Self:
        """The checked constructor, which the others go through."""
        rows, columns, counts = np.asarray(rows), np.asarray(columns), _numbers(counts)
        if counts.ndim != 1 or not rows.shape == columns.shape == counts.shape:
            raise FlowError("rows, columns and counts must be lists of one length")
        for numbers, names, side in ((rows, sources, "source"), (columns, targets, "target")):
            if len(counts) and not (
                numbers.dtype.kind in "iu" and numbers.min() >= 0 and numbers.max() < len(names)
            ):
                raise FlowError(f"a {side} number is not one of the {len(names)} {side}s")
        return cls(sources, targets, _int32(rows), _int32(columns), counts)._checked()

    @classmethod
    def from_triples(cls, triples: Iterable[Sequence[Any]]) -> Self:
        """From (source, target, count) triples."""
        sources: dict[str, int] = {}
        targets: dict[str, int] = {}
        rows, columns, counts = [], [], []
        for source, target, count in triples:
            rows.append(sources.setdefault(str(source), len(sources)))
            columns.append(targets.setdefault(str(target), len(targets)))
            counts.append(count)
        return cls.from_arrays(list(sources), list(targets), rows, columns, counts)

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        sources: Iterable[object] | None = None,
        targets: Iterable[object] | None = None,
    ) -> Self:
        """From a numpy or scipy.sparse matrix, or a pivoted pandas or Polars frame.

        Names default to the matrix's own labels, or else to the row and column numbers.
        """
        if labelled := split_labels(matrix):
            matrix, own_sources, own_targets = labelled
            sources = own_sources if sources is None else sources
            targets = own_targets if targets is None else targets
        is_sparse = hasattr(matrix, "tocsr")
        if not is_sparse:
            matrix = _numbers(matrix)
        if matrix.ndim != 2:
            raise FlowError(f"the matrix must have two dimensions, not {matrix.ndim}")
        height, width = matrix.shape
        if not is_sparse:
            rows, columns = np.indices(matrix.shape, np.int32).reshape(2, -1)
            counts = matrix.ravel()
        elif matrix.format == "csr":
            starts = matrix.indptr.astype(np.intp)
            rows = np.arange(height, dtype=np.int32).repeat(starts[1:] - starts[:-1])
            columns, counts = _int32(matrix.indices), _numbers(matrix.data)
        else:
            pairs = matrix.tocoo()
            rows, columns, counts = _int32(pairs.row), _int32(pairs.col), _numbers(pairs.data)
        names = _names(sources, height, "source"), _names(targets, width, "target")
        return cls(*names, rows, columns, counts)._checked()

    def to_matrix(self) -> "csr_array[np.float64]":
        """Rows are sources and columns are targets. Their names go along, for `split_labels`."""
        from scipy.sparse import csr_array  # deferred: detection does not need scipy

        shape = len(self.sources), len(self.targets)
        matrix = csr_array((self.counts, (self.rows, self.columns)), shape=shape)
        vars(matrix)["node_names"] = self.sources, self.targets
        return matrix

    def pooled_pairs(self) -> Flags:
        """Which pairs have the pooled nodes at either end."""
        sources, targets = (
            np.array([name == POOLED for name in side], np.bool_)
            for side in (self.sources, self.targets)
        )
        return np.asarray(sources[self.rows] | targets[self.columns])

    def lined_up(self) -> Self:
        """If the sources are also the targets, with both in one order."""
        sources, targets = self.sources, self.targets
        if len(sources) != len(targets) or sources == targets or set(sources) != set(targets):
            return self
        numbers = {name: number for number, name in enumerate(sources)}
        renumbered = np.array([numbers[name] for name in targets], np.int32)
        return replace(self, targets=sources, columns=renumbered[self.columns])

    def _checked(self) -> Self:
        counts = self.counts
        # One pass: as integers, negative numbers and NaN are larger than any count.
        as_bits = counts.view(np.uint64)
        if not len(counts) or as_bits[as_bits.argmax()] <= _MAX_COUNT_BITS:
            return self
        if not (is_legal := (counts >= 0) & (counts <= MAX_COUNT)).all():
            bad = int(np.argmin(is_legal))
            source, target = self.sources[self.rows[bad]], self.targets[self.columns[bad]]
            raise FlowError(
                f"the count from {source!r:.60} to {target!r:.60} is {counts[bad]}; "
                f"counts must be numbers from 0 to {MAX_COUNT:g}"
            )
        return self


def split_labels(matrix: Any) -> tuple[Any, Sequence[object], Sequence[object]] | None:
    """A labelled matrix's counts, sources and targets.

    A frame's sources are its first column, if that is text, or else its index. An empty
    cell, which is what a pivot leaves for a pair with no flow, is a zero.
    """
    if not hasattr(matrix, "columns"):
        names = getattr(matrix, "node_names", None)
        return names and (matrix, *names)
    columns, index = list(matrix.columns), getattr(matrix, "index", None)
    sources = list(range(len(matrix)) if index is None else index)
    if columns and any(isinstance(cell, str) for cell in matrix[columns[0]].to_numpy()[:1]):
        sources, columns = list(matrix[columns[0]]), columns[1:]
        matrix = matrix[columns]
    if all(isinstance(name, tuple) for name in columns) and len({n[:-1] for n in columns}) == 1:
        columns = [name[-1] for name in columns]  # under the name of the values
    options = {} if index is None else {"dtype": np.float64, "na_value": np.nan}
    try:
        counts = _numbers(matrix.to_numpy(**options))
    except (TypeError, ValueError):
        raise FlowError(
            "a frame must have a row for each source and a column of numbers for each target; "
            "give one with a row for each flow to `detect`"
        ) from None
    return np.where(np.isnan(counts), 0.0, counts), sources, columns


def _numbers(values: Any) -> Floats:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise FlowError("the counts must form rows of one length") from error
    if array.dtype.kind not in "biuf":
        raise FlowError("the counts must all be real numbers")
    return _plain(array, np.float64)


def _int32(values: Any) -> Ints:
    return _plain(values, np.int32)


def _plain(values: Any, dtype: type[Number]) -> NDArray[Number]:
    """Writable, aligned and contiguous, so that each kernel is compiled for one array type."""
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.carray else array.copy()


@lru_cache(maxsize=8)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _names(names: Iterable[object] | None, count: int, side: str) -> tuple[str, ...]:
    given = _numbered(count) if names is None else tuple(map(str, names))
    if len(given) != count:
        raise FlowError(f"the matrix has {count} {side}s, but {len(given)} are named")
    return given
