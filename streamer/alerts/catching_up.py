"""The rule that tells an alert that is news from one that was raised while catching up."""

from dataclasses import dataclass
from datetime import timedelta

from flowshift.core.data.periods import Period, instant

# A feed that runs at ten times real time or more is a backfill.
_BACKFILL_SPEED = 10
# Numbered periods have no length. No live feed keeps up more than one a second.
_BULK_SECONDS = 1.0


@dataclass(frozen=True)
class Arrival:
    """When a stream's records reached Kafka, in seconds since 1970."""

    at: float  # the record that raised the alert
    previous: float | None = None  # the record of the period before
    first: float | None = None  # the stream's first record
    periods: int = 0  # seen since `first`
    step: float | None = None  # `Detector.period_step`


def is_history(period: Period, arrival: Arrival, now: float, max_delay: timedelta) -> bool:
    """Whether an alert that `period` raised at `now` is too old to wake anyone."""
    allowed = max_delay.total_seconds()
    at = arrival.at if arrival.at > 0 else now  # Kafka writes -1 for no timestamp
    gap = None if arrival.previous is None else at - arrival.previous
    if isinstance(period, int):
        return now - at > allowed or _loaded_in_bulk(arrival, gap)

    length = (arrival.step or 0) / 1e6
    ended = instant(period) / 1e6 + length
    if now - ended <= allowed + length:
        return False
    # The period is old. That is normal for a feed that always reports late, at a steady pace.
    waited_in_kafka = now - at > allowed
    backfilled = gap is not None and gap < length / _BACKFILL_SPEED
    return waited_in_kafka or backfilled


def _loaded_in_bulk(arrival: Arrival, gap: float | None) -> bool:
    # The mean matters too: a live producer that flushes its backlog also leaves short gaps.
    if gap is None or arrival.first is None:
        return False
    mean_gap = (arrival.at - arrival.first) / max(arrival.periods, 1)
    return max(gap, mean_gap) < _BULK_SECONDS
