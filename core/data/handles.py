"""A named tuple of arrays behind one pointer.

Numba checks and unpacks each array that a kernel is given, at every call, and counts a reference to
it in every function that it passes through. For a small stream that costs more than the sums.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.experimental import structref


@structref.register
class _HandleType(types.StructRef):  # type: ignore[misc]
    pass


structref.define_boxing(_HandleType, structref.StructRefProxy)


def handle_maker(fields: tuple[str, ...]) -> Callable[..., Any]:
    """For a kernel to call with the values. Kernels read the handle as they would the tuple."""

    def make(*values: Any) -> Any:
        raise NotImplementedError("only a kernel can make a handle")

    structref.define_constructor(make, _HandleType, fields)
    return make
