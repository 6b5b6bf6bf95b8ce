"""Array types, and the one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]
Singles = NDArray[np.float32]
Ids = NDArray[np.uint32]  # unsigned, which spares kernels the test for a negative index

f32 = np.float32  # kernels wrap constants in it, or numba would widen the whole sum

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba on first use and cache the result. Other threads run meanwhile."""
    return _compiled(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """As `kernel`, but values must be finite, so that loops vectorise.

    Nothing is reordered or fused but by `grid.plus`. The last bits would then depend on the
    processor, and on whether the code came from the cache, and a marginal alert with them.
    """
    return _compiled(function, fastmath={"nnan", "ninf", "nsz"})


def reordered(function: Function) -> Function:
    """As `vector_kernel`, but its additions may be made in any order."""
    return _compiled(function, fastmath={"nnan", "ninf", "nsz", "reassoc"})


def shared_with_kernels(function: Function) -> Function:
    """A plain function that kernels may call too."""
    from numba.extending import register_jitable

    register_jitable(function)
    return function


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    from numba import njit  # deferred, so that the array types cost no numba import

    options = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": fastmath,
        "no_cfunc_wrapper": True,
    }
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to, so every start compiles
        return cast(Function, njit(**options)(function))
