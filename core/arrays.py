"""Array types, and the one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba on first use and cache the result. Other threads run meanwhile."""
    from numba import njit  # deferred, so that the array types cost no numba import

    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
