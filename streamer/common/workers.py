"""Worker processes that neither outlive their parent nor leave files behind."""

import gc
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
import psutil
from loky.backend import resource_tracker


def usable_cores() -> int:
    """Within this process's affinity and its container's limit. A pool's worker has only itself."""
    return 1 if multiprocessing.current_process().daemon else int(loky.cpu_count())


@contextmanager
def worker_pool(count: int) -> Iterator[tuple[Executor, Path]]:
    """With a folder to share. At the end the workers are killed, whatever they are doing."""
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="flowshift-"))
        resource_tracker.register(folder, "folder")  # which removes it if this process is killed
        stack.callback(resource_tracker.unregister, folder, "folder")
        pool = loky.ProcessPoolExecutor(
            count, initializer=_begin, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        stack.callback(pool.shutdown, kill_workers=True)
        with _ctrl_c_held():
            pool.submit(int)  # starts them
        yield pool, Path(folder)


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """Ctrl-C goes to the workers too. Those started meanwhile never get it, even as they load."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            multiprocessing.resource_tracker.ensure_running()  # its start would undo the mask
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _begin(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # collections are a good part of loading the libraries
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE:  # its own parent may be waiting for us
            time.sleep(0.1)
    os._exit(1)
