"""Getting the compiled code ready, out loud when that takes a while."""

import threading
from collections.abc import Callable

from flowshift.core.detector import compile_kernels

_QUIET_SECONDS = 2.0


def prepare_kernels(say: Callable[[str], object]) -> None:
    message = "Compiling the detector. Only the first run after an install does this."
    notice = threading.Timer(_QUIET_SECONDS, say, [message])
    notice.start()
    try:
        compile_kernels()
    finally:
        notice.cancel()
