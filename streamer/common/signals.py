"""Turns SIGTERM and Ctrl-C into a request to stop."""

import os
import signal
import threading

_SIGNALS = signal.SIGTERM, signal.SIGINT


def exit_on_signals() -> None:
    """For start-up, which has nothing to commit, and whose compiler cannot be interrupted."""
    for number in _SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))


def stop_on_signals(stop: threading.Event) -> None:
    """A second signal ends the process at once, which loses nothing that was committed."""

    def request_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # Not here: the interrupted thread may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, request_stop)
