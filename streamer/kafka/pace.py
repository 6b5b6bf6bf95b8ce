"""When to commit: alerts go out promptly, yet saving state takes a small share of the time."""

import time

_USUAL_SECONDS = 0.5
_LONGEST_SECONDS = 30.0  # about the most work that a crash can undo
_WORK_PER_COMMIT = 10
_WORK_PER_URGENT_COMMIT = 5
_MAX_BUFFERED_BYTES = 32 << 20


class Pace:
    def __init__(self) -> None:
        self._committed_at = time.monotonic()
        self._cost = 0.0

    def note_commit(self, seconds: float) -> None:
        self._committed_at, self._cost = time.monotonic(), seconds

    def is_due(self, is_urgent: bool, is_behind: bool, buffered_bytes: int) -> bool:
        if buffered_bytes > _MAX_BUFFERED_BYTES or (is_urgent and not is_behind):
            return True
        if is_urgent:
            interval = _WORK_PER_URGENT_COMMIT * self._cost
        else:
            interval = max(_WORK_PER_COMMIT * self._cost, _USUAL_SECONDS)
        return time.monotonic() - self._committed_at >= min(interval, _LONGEST_SECONDS)
