"""Says when a search must stop to stay within its CPU time."""

import math
import time

from flowshift.core.communities.graph import Graph

# What a step costs before it touches a link, in links.
STEP_OVERHEAD = 2_000


class Budget:
    """Counts this thread's CPU time, and the work done, which is the same on every run."""

    def __init__(self, seconds: float | None) -> None:
        self.timed = seconds is not None
        self.work = 0
        self._checked = time.thread_time()
        self._end = self._checked + (math.inf if seconds is None else seconds)
        self._longest_step = 0.0
        self._spent = False

    def charge(self, graph: Graph) -> None:
        self.work += len(graph.weights) + graph.size + STEP_OVERHEAD

    def spent(self) -> bool:
        """Ask between steps. True once a step as long as the longest so far would not fit."""
        now = time.thread_time()
        self._longest_step = max(self._longest_step, now - self._checked)
        self._checked = now
        self._spent = self._spent or now + self._longest_step > self._end
        return self._spent
