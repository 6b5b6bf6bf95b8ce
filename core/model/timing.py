"""The model's spans of time, counted in a stream's periods."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.stream.calendar import DAY, HOUR, MINUTE, default_budget

SPANS = 4
LONGEST_CALM = 4


class Timing(NamedTuple):
    budget: float  # between false alerts
    spans: Floats  # of the steps that are watched
    level_memory: float
    pair_memory: float
    noise_memory: float
    longest_stretch: int  # of which one peak is kept
    youth: float  # in which a stream has not yet shown its rarer moves
    calm: int  # before an incident is over
    hold: int  # for which struck cells keep their forecast
    patience: int  # after which an incident is the normal, and its end would be a new change
    is_fast: bool  # whether a stretch may have several periods


def timing_of(length: int | None, false_alert_every: int | timedelta | None) -> Timing:
    """Each is a number of periods or a time, whichever is longer. `length` is in microseconds."""

    def periods(least: float, time: float) -> float:
        return float(max(least, time / length) if length else least)

    if isinstance(false_alert_every, timedelta):
        time = false_alert_every / timedelta(microseconds=1)
        budget = periods(10, time) if length else default_budget(None)
    else:
        budget = false_alert_every or default_budget(length)
    longest_stretch = 2 ** int(np.log2(periods(1, 8 * HOUR)))
    return Timing(
        budget=float(budget),
        spans=np.geomspace(1, periods(6, 2 * HOUR), SPANS),
        level_memory=periods(24, 2 * DAY),
        pair_memory=periods(120, DAY),
        noise_memory=periods(100, 14 * DAY),
        longest_stretch=longest_stretch,
        youth=periods(1, 1.5 * DAY),
        calm=int(min(periods(1, 10 * MINUTE), LONGEST_CALM)),
        hold=int(periods(2, DAY)),
        patience=int(periods(16, 3 * DAY)),
        is_fast=longest_stretch > 1,
    )


def time_to_become_normal(length: float) -> float:
    """For an incident among periods of this length. Both are in seconds."""
    return timing_of(round(length * 1e6), None).patience * length
