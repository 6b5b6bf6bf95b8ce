"""The alerts that one receiver is still owed, and when to try it again."""

import logging
import random
import time
from collections import Counter, defaultdict, deque
from dataclasses import replace
from math import inf

from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.metrics import ReceiverMetrics
from flowshift.streamer.alerts.receiver import DeliveryError, Receiver

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 300.0
TRIES_IN_A_ROW = 3
_OPEN_ALERTS = 10_000  # an incident that stays has no end, so the oldest must give way
_NOTE_LENGTH = 4000  # a broker allows 4,096 characters beside an offset
_NOTE_VERSION = "v1"


class Backlog:
    def __init__(self, name: str, receiver: Receiver, metrics: ReceiverMetrics) -> None:
        self.receiver = receiver
        self._name = name
        self._metrics = metrics
        self._queue: deque[Delivery] = deque()
        # By partition and id, oldest first: the kinds of those that were sent and have not ended.
        self._open: defaultdict[int, dict[str, str]] = defaultdict(dict)
        self._tries: Counter[str] = Counter()  # failures that the alert itself may have caused
        self._overtaken: set[str] = set()  # another alert went through since their last try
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

    def add(self, delivery: Delivery) -> None:
        self._queue.append(delivery)

    def first_offset(self, partition: int) -> int | None:
        return next(
            (delivery.offset for delivery in self._queue if delivery.partition == partition), None
        )

    def note(self, partition: int) -> str:
        """The latest open alerts, to commit beside the offset: `ID:KIND`, or `ID` for a change."""
        words: deque[str] = deque()
        room = _NOTE_LENGTH
        for name, kind in reversed(self._open[partition].items()):
            word = name if kind == "change" else f"{name}:{kind}"
            if (room := room - len(word) - 1) < 0:
                break
            words.appendleft(word)
        return " ".join([_NOTE_VERSION, *words])

    def adopt(self, partition: int, note: str) -> None:
        version, *words = note.split(" ")
        for word in words if version == _NOTE_VERSION else ():
            name, _, kind = word.partition(":")
            self._open[partition][name] = kind or "change"

    def forget(self, partition: int) -> None:
        self._queue = deque(delivery for delivery in self._queue if delivery.partition != partition)
        self._open.pop(partition, None)
        self._tries.clear()
        self._overtaken.clear()
        self.receiver.forget(partition)

    def work(self, seconds: float, is_recalling: bool = False) -> None:
        """Send what is due, starting no request after `seconds`.

        While earlier alerts are still being recalled, the ends of some may be yet to come.
        """
        deadline = time.monotonic() + seconds
        try:
            while self.ready and time.monotonic() < deadline:
                self._send_next()
            if not (self._queue or is_recalling) and time.monotonic() >= self._next_try:
                self.receiver.keep_alive()
                self._recovered()
        except DeliveryError as error:
            self._back_off(error)
        self._metrics.pending.set(len(self._queue))
        now = time.time()
        self._metrics.waiting.set(
            now - min((delivery.raised for delivery in self._queue), default=now)
        )

    def _send_next(self) -> None:
        delivery = self._next_in_line()
        resolved_kind = self._open[delivery.partition].get(delivery.alert.resolves or "")
        # Whoever was paged hears of the end too, however late it is found.
        if delivery.history and not resolved_kind:
            self._remove(delivery)
            self._metrics.history.inc()
            log.info("alert %s is history, and is not sent to %s", delivery.alert.id, self._name)
            return
        try:
            self.receiver.send(replace(delivery, resolved_kind=resolved_kind))
        except DeliveryError as error:
            if not (error.refused or error.choked):
                raise
            self._tries[delivery.alert.id] += 1
            was_overtaken = delivery.alert.id in self._overtaken
            self._overtaken.discard(delivery.alert.id)
            if not (error.refused and was_overtaken):
                raise
            self._remove(delivery)
            self._metrics.refused.inc()
            log.error("%s takes other alerts, but not %s: %s", self._name, delivery.alert.id, error)
        else:
            self._delivered(delivery)

    def _next_in_line(self) -> Delivery:
        """The oldest alert, unless it keeps failing: then later ones take turns with it.

        An alert is given up only if it is refused once more after a later one went through.
        A receiver that refuses them all is set up wrongly, and is owed them all.
        """
        oldest = self._queue[0]
        if self._tries[oldest.alert.id] < TRIES_IN_A_ROW or oldest.alert.id in self._overtaken:
            return oldest
        # A `reverted` never overtakes its own alert, which would be left firing.
        waiting = {delivery.alert.id for delivery in self._queue}
        free = (delivery for delivery in self._queue if delivery.alert.resolves not in waiting)
        return min([oldest, *free], key=lambda delivery: self._tries[delivery.alert.id])

    def _delivered(self, delivery: Delivery) -> None:
        self._remove(delivery)
        self._overtaken = set(self._tries)
        alert, still_open = delivery.alert, self._open[delivery.partition]
        if alert.resolves:
            still_open.pop(alert.resolves, None)
        else:
            still_open[alert.id] = alert.kind
            if len(still_open) > _OPEN_ALERTS:
                del still_open[next(iter(still_open))]
        self._metrics.delivered.inc()
        self._recovered()

    def _remove(self, delivery: Delivery) -> None:
        self._queue.remove(delivery)
        self._tries.pop(delivery.alert.id, None)

    def _recovered(self) -> None:
        if self.failing:
            log.info("receiver %s takes alerts again", self._name)
        self._wait = 0.0

    def _back_off(self, error: DeliveryError) -> None:
        self._metrics.failures.inc()
        self._wait = min(max(2 * self._wait, FIRST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
        if error.gone:
            self._next_try = inf
            log.error(
                "receiver %s wants no more alerts (%s). They are kept: mend or remove its `url`, "
                "and start flowshift again",
                *(self._name, error),
            )
            return
        asked = min(error.retry_after, LONGEST_RETRY_AFTER_SECONDS)
        wait = max(self._wait * random.uniform(0.75, 1), asked)
        self._next_try = time.monotonic() + wait
        log.warning(
            "receiver %s failed (%s); %d alerts wait, next try in %.1f s",
            *(self._name, error, len(self._queue), wait),
        )
