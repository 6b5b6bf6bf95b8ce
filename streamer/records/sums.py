"""Adding up repeated pairs, for files and raw events alike."""

import numpy as np
from numpy.typing import ArrayLike

from flowshift.core.data.arrays import Floats, Ints


def sum_pairs(rows: ArrayLike, columns: ArrayLike, counts: ArrayLike) -> tuple[Ints, Ints, Floats]:
    """Each pair once, by row and then by column."""
    keys = np.asarray(rows, np.int64) << 32 | np.asarray(columns, np.int64)
    pairs, places = np.unique(keys, return_inverse=True)
    sums = np.bincount(places, counts, len(pairs)).astype(np.float64)
    return (pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32), sums
