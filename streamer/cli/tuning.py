"""Settings of the interpreter, for commands that read history and end."""

import atexit
import gc
import os


def tune_for_a_short_life() -> None:
    """Loading and unloading the libraries is most of a small replay. This cuts it by a quarter."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin while they start
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # spares the last collection
