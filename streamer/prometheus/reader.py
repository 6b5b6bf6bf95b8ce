"""Reads a counter's samples in stretches of time that the server is willing to send."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from flowshift.streamer.prometheus.api import Api, PassingError, TooMuchError
from flowshift.streamer.prometheus.samples import (
    MINUTE,
    SECOND,
    QueryResult,
    Samples,
    samples_between,
)
from flowshift.streamer.prometheus.series import Target, target_of

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_RETRY_SECONDS = (1, 4, 15)
_SHORTEST = 10 * SECOND
_WANTED_SAMPLES = 500_000
_WANTED_OF_A_SERIES = 120  # its labels, which come with each stretch, are as long as 50 samples
_MOST_SAMPLES = 4_000_000


class Reader:
    def __init__(self, api: Api, selector: str, longest: int, stop: threading.Event) -> None:
        self._api = api
        self._selector = selector
        self._longest = longest
        self._stop = stop
        self._span = min(10 * MINUTE, longest)
        self._ceiling = longest

    def stretches(self, start: int, end: int) -> Iterator[Samples]:
        """The server works on the next one meanwhile."""
        coming = self._ask(start, end) if start < end else None
        while coming and not self._stop.is_set():
            samples = coming.result()
            coming = self._ask(samples.end, end) if samples.end < end else None
            yield samples

    def failing_targets(self, at: int) -> set[Target]:
        return self._targets("up == 0", at)

    def current_targets(self, at: int) -> set[Target]:
        """Those with a series that Prometheus has not yet written off as stale."""
        return self._targets(self._selector, at)

    def _targets(self, query: str, at: int) -> set[Target]:
        found = self._retried(lambda: self._query(f"count by (job, instance) ({query})", at))
        return {target_of(series.metric) for series in found.result}

    def _ask(self, start: int, end: int) -> Future[Samples]:
        """On a thread that nothing waits for, so that a slow server cannot hold up an exit."""
        outcome: Future[Samples] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(self._retried(lambda: self._stretch(start, end)))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, name="prometheus-query", daemon=True).start()
        return outcome

    def _stretch(self, start: int, limit: int) -> Samples:
        while True:
            span = min(self._span, limit - start)
            try:
                found = self._query(f"{self._selector}[{span // SECOND + 2}s]", start + span)
                break
            except TooMuchError as error:
                if span <= _SHORTEST or self._stop.is_set():
                    raise TooMuchError(
                        f"{error}, even for {span / SECOND:.0f} s of samples; "
                        "a filter would leave fewer series"
                    ) from None
                self._ceiling = max(span * 2 // 3, _SHORTEST)
                self._span = max(span // 4, _SHORTEST)
        samples = samples_between(found.result, start, start + span)
        if span == self._span:
            wanted = min(_WANTED_OF_A_SERIES * len(samples.labels), _MOST_SAMPLES)
            growth = min(max(wanted, _WANTED_SAMPLES) / max(len(samples.times), 1), 4)
            self._ceiling = min(self._ceiling * 21 // 20, self._longest)
            self._span = max(min(int(span * growth), self._ceiling), _SHORTEST)
        return samples

    def _query(self, query: str, at: int) -> QueryResult:
        return self._api.get("query", QueryResult, {"query": query, "time": f"{at / SECOND:.3f}"})

    def _retried(self, ask: Callable[[], Answer]) -> Answer:
        for seconds in _RETRY_SECONDS:
            try:
                return ask()
            except PassingError as error:
                if isinstance(error, TooMuchError):
                    raise
                log.warning("Asking again in %d s: %s", seconds, error)
                if self._stop.wait(seconds):
                    raise
        return ask()
