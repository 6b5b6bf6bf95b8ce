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


class _Handle(structref.StructRefProxy):  # type: ignore[misc]
    __slots__ = ()
    _numba_type_ = structref.StructRefProxy._type  # the slot itself, so that no Python runs


structref.define_boxing(_HandleType, _Handle)


def handle_maker(fields: tuple[str, ...]) -> Callable[..., Any]:
    """For a kernel to call with the values. Kernels read the handle as they would the tuple."""

    def make(*values: Any) -> Any:
        raise NotImplementedError("only a kernel can make a handle")

    structref.define_constructor(make, _HandleType, fields)
    return make
