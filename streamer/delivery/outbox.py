"""The alerts that one receiver is still owed, and when to try it again."""

import logging
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from flowshift.streamer.delivery.metrics import ReceiverMetrics
from flowshift.streamer.delivery.receiver import DeliveryError, Receiver
from flowshift.streamer.delivery.records import Alert

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 300.0
REFUSALS = 3
# The ids are committed beside the offset, where a broker allows 4,096 characters.
_OPEN_CHANGES = 150


class Outbox:
    def __init__(self, name: str, receiver: Receiver, metrics: ReceiverMetrics) -> None:
        self.receiver = receiver
        self._name = name
        self._metrics = metrics
        self._queue: deque[Alert] = deque()
        self._open_changes: defaultdict[int, deque[str]] = defaultdict(
            lambda: deque(maxlen=_OPEN_CHANGES)
        )
        self._refusals: Counter[str] = Counter()
        self._overtaken: set[str] = set()
        self._wait = 0.0
        self._next_try = 0.0

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def failing(self) -> bool:
        return self._wait > 0

    @property
    def ready(self) -> bool:
        return bool(self._queue) and time.monotonic() >= self._next_try

    def add(self, alert: Alert) -> None:
        self._queue.append(alert)

    def first_offset(self, partition: int) -> int | None:
        return next((alert.offset for alert in self._queue if alert.partition == partition), None)

    def open_changes(self, partition: int) -> list[str]:
        """The latest changes that the receiver was told of and that have not gone back."""
        return list(self._open_changes[partition])

    def adopt(self, partition: int, open_changes: Iterable[str]) -> None:
        self._open_changes[partition].extend(open_changes)

    def forget(self, partition: int) -> None:
        self._queue = deque(alert for alert in self._queue if alert.partition != partition)
        self._open_changes.pop(partition, None)
        self._refusals.clear()
        self._overtaken.clear()
        self.receiver.forget(partition)

    def work(self, seconds: float) -> None:
        """Send what is due, starting no request after `seconds`."""
        deadline = time.monotonic() + seconds
        try:
            while self.ready and time.monotonic() < deadline:
                self._send_next()
            if not self._queue and time.monotonic() >= self._next_try:
                self.receiver.keep_alive()
                self._recovered()
        except DeliveryError as error:
            self._back_off(error)
        self._metrics.pending.set(len(self._queue))
        now = time.time()
        self._metrics.waiting.set(now - min((alert.raised for alert in self._queue), default=now))

    def _send_next(self) -> None:
        alert = self._next_in_line()
        if not self._is_wanted(alert):
            self._remove(alert)
            self._metrics.history.inc()
            log.info("alert %s is history, and is not sent to %s", alert.event.id, self._name)
            return
        try:
            self.receiver.send(alert)
        except DeliveryError as error:
            if not error.refused:
                raise
            self._refusals[alert.event.id] += 1
            if alert.event.id not in self._overtaken:
                raise
            self._remove(alert)
            self._metrics.refused.inc()
            log.error("%s takes other alerts, but not %s: %s", self._name, alert.event.id, error)
        else:
            self._delivered(alert)

    def _next_in_line(self) -> Alert:
        """The oldest alert, unless it keeps being refused: then later ones take turns with it.

        An alert is given up only if it is refused once more after a later one went through.
        A receiver that refuses them all is set up wrongly, and is owed them all.
        """
        oldest = self._queue[0]
        if self._refusals[oldest.event.id] < REFUSALS or oldest.event.id in self._overtaken:
            return oldest
        # A `reverted` never overtakes, or its change would be left firing.
        others = (alert for alert in self._queue if not (alert.history or alert.event.resolves))
        return min([oldest, *others], key=lambda alert: self._refusals[alert.event.id])

    def _delivered(self, alert: Alert) -> None:
        self._remove(alert)
        self._overtaken = set(self._refusals)
        event, open_changes = alert.event, self._open_changes[alert.partition]
        if event.kind == "change":
            open_changes.append(event.id)
        elif event.resolves and event.resolves in open_changes:
            open_changes.remove(event.resolves)
        self._metrics.delivered.inc()
        self._recovered()

    def _remove(self, alert: Alert) -> None:
        self._queue.remove(alert)
        self._refusals.pop(alert.event.id, None)

    def _is_wanted(self, alert: Alert) -> bool:
        # Whoever was paged hears of the end too, however late it is found.
        return not alert.history or alert.event.resolves in self._open_changes[alert.partition]

    def _recovered(self) -> None:
        if self.failing:
            log.info("receiver %s takes alerts again", self._name)
        self._wait = 0.0

    def _back_off(self, error: DeliveryError) -> None:
        self._metrics.failures.inc()
        self._wait = min(max(2 * self._wait, FIRST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
        asked = min(error.retry_after, LONGEST_RETRY_AFTER_SECONDS)
        wait = max(self._wait * random.uniform(0.75, 1), asked)
        self._next_try = time.monotonic() + wait
        log.warning(
            "receiver %s failed (%s); %d alerts wait, next try in %.1f s",
            *(self._name, error, len(self._queue), wait),
        )
