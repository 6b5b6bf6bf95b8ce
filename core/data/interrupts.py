"""Ctrl-C as a KeyboardInterrupt, raised only where compiled code can bear it."""

import signal
import threading
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType

# Python that compiled code calls, as it loads, takes arguments or builds a result. numba does not
# check these calls: an exception in one is lost, or crashes the process.
_UNCHECKED = {
    "_numba_unpickle",
    "_numba_box_",
    "_raw_object_cache_notify",
    "_raw_object_cache_getbuffer",
    "__del__",
}


@contextmanager
def safe_interrupts() -> Iterator[None]:
    """A handler of the program's own is left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    except Exception as error:
        if was_interrupted(error):
            raise KeyboardInterrupt from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is _interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def was_interrupted(error: BaseException | None) -> bool:
    """A kernel that returns an array may wrap Ctrl-C in an error of its own, and so may a lock."""
    while isinstance(error, SystemError | RuntimeError):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)


def _interrupt(_number: int, frame: FrameType | None) -> None:
    if not any(_is_unchecked(each) for each, _ in walk_stack(frame)):
        raise KeyboardInterrupt
    threading.Timer(0.001, interrupt_main).start()


def _is_unchecked(frame: FrameType) -> bool:
    is_named_tuple = str(frame.f_globals.get("__name__")).startswith("namedtuple_")
    return is_named_tuple or frame.f_code.co_name in _UNCHECKED
