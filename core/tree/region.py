"""The part of a matrix that a leaf covers."""

from dataclasses import dataclass

from flowshift.core.data.arrays import Ids, Longs


@dataclass(frozen=True, eq=False)
class Region:
    nodes: tuple[Ids, Ids]  # rows, columns
    pairs: Longs
    observed: float
    expected: float
