"""Getting the compiled code ready, out loud if it has to be compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], object], what: str) -> None:
        self._unsaid = [f"Compiling {what}. Only the first run after an install does this."]
        self._say = say

    def on_start(self, _event: object) -> None:
        while self._unsaid:
            self._say(self._unsaid.pop())

    def on_end(self, _event: object) -> None:
        pass


def announcing(say: Callable[[str], object], what: str) -> AbstractContextManager[None]:
    """Says so once if anything inside has to be compiled, and is not just loaded."""
    listening: AbstractContextManager[None] = event.install_listener(
        "numba:compile", _Notice(say, what)
    )
    return listening


def prepare_kernels(say: Callable[[str], object]) -> None:
    from flowshift.core.detector import compile_kernels  # not every caller of this module needs it

    with announcing(say, "the detector"):
        compile_kernels()
