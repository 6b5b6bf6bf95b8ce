"""Getting the compiled code ready, out loud if it has to be compiled."""

from collections.abc import Callable

from numba.core import event

from flowshift.core.detector import compile_kernels


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], object]) -> None:
        self._unsaid = ["Compiling the detector. Only the first run after an install does this."]
        self._say = say

    def on_start(self, _event: object) -> None:
        while self._unsaid:
            self._say(self._unsaid.pop())

    def on_end(self, _event: object) -> None:
        pass


def prepare_kernels(say: Callable[[str], object]) -> None:
    with event.install_listener("numba:compile", _Notice(say)):
        compile_kernels()
