"""Says when a search should stop: when its CPU time is up, or when it has converged."""

import math
from time import thread_time

from flowshift.core.communities.graph import Graph

# Work is counted in links, so that it is the same on every run. Any pass costs this many more.
PASS_OVERHEAD = 2_000


class Deadline:
    """Counts the CPU time of this thread alone."""

    def __init__(self, seconds: float | None) -> None:
        self.is_set = seconds is not None
        self._checked = thread_time()
        self._end = self._checked + (math.inf if seconds is None else seconds)
        self._longest_step = 0.0

    def near(self) -> bool:
        """Ask between steps. True once a step as long as the longest so far would not fit."""
        now = thread_time()
        self._longest_step = max(self._longest_step, now - self._checked)
        self._checked = now
        return now + self._longest_step > self._end


class Patience:
    """Runs out when a stretch of work has brought no gain worth having."""

    def __init__(self, graph: Graph, thorough: bool) -> None:
        self._one_pass = one_pass = _work(graph)
        if thorough:
            self._least_gain, self._stretch = 1e-9, 20 * (graph.size + 10) * one_pass
        else:
            # Many passes over a small graph, about a second's worth over a larger, never under 9.
            self._least_gain = 1e-4
            self._stretch = max(min(400 * one_pass, 16_000_000), 9 * one_pass)
        self._record, self._left = -math.inf, self._stretch

    def note(self, searched: Graph, modularity: float) -> None:
        self._left -= _work(searched)
        if modularity > self._record + self._least_gain:
            self._record, self._left = modularity, self._stretch

    def lasts(self, passes: int = 0) -> bool:
        """Whether enough is left for this many passes over the whole graph."""
        return self._left > passes * self._one_pass


def _work(graph: Graph) -> int:
    return len(graph.weights) + graph.size + PASS_OVERHEAD
