"""Numbers in 16 bits, to a thousandth of their size, from 1e-9 to 4e9 and of either sign.

Numba has no half precision, whose range would be too small as well. This is single precision
without the two highest bits of the exponent and the 14 lowest of the fraction.
"""

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import kernel

Shorts = NDArray[np.int16]

_DROPPED, _OFFSET = 14, 96 << 9
ONE = (127 << 9) - _OFFSET


@kernel
def shortened(number: float) -> int:
    """The nearest."""
    bits = int(np.float32(min(max(abs(number), 1e-9), 4e9)).view(np.int32))
    size = ((bits + (1 << _DROPPED - 1)) >> _DROPPED) - _OFFSET
    return -size if number < 0 else size


@kernel
def value_of(short: int) -> float:
    size = float(np.int32((abs(short) + _OFFSET) << _DROPPED).view(np.float32))
    return -size if short < 0 else size
