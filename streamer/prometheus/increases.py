"""From a counter's samples to the amounts that it grew by, each with the time that it took."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.streamer.prometheus.samples import MINUTE, Samples
from flowshift.streamer.prometheus.series import NEVER, NO_TARGET, Table, unseen_spans

YOUNG = 10 * MINUTE  # the longest that a new process is taken to run before its first scrape
_A_FEW = 10  # a first value that needs no rate to explain it
_RATE_MEMORY = 30 * MINUTE


class Increases(NamedTuple):
    pairs: Longs
    starts: Longs
    ends: Longs
    amounts: Floats

    def take(self, chosen: Flags) -> "Increases":
        return Increases(
            self.pairs[chosen], self.starts[chosen], self.ends[chosen], self.amounts[chosen]
        )


def follow_counters(rows: Table, samples: Samples) -> tuple[Increases, Table]:
    """The increases, and the spans in which counters fell.

    Also brings `rows`, one for each series, up to date. New ones begin at their first sample.
    """
    lengths, times, values = samples.lengths, samples.times, samples.values
    tails = lengths.cumsum() - 1
    heads = tails - lengths + 1

    def previous(column: NDArray[Any], carried: NDArray[Any]) -> NDArray[Any]:
        shifted = np.roll(column, 1)
        shifted[heads] = carried
        return shifted

    starts, earlier = previous(times, rows["time"]), previous(values, rows["value"])
    spans, amounts = times - starts, values - earlier
    fell = np.flatnonzero(amounts < 0)
    amounts[fell] = 0
    paces = amounts / np.maximum(spans, 1)

    # A restarted counter is small. One that falls but stays large is a replica that lags, or a
    # sum that has lost a term, and all of its value is no increase.
    fallen = np.searchsorted(tails, fell)
    pace = np.where(fell == heads[fallen], rows["pace"][fallen], paces[fell - 1])
    is_small = values[fell] <= np.maximum(earlier[fell] / 10, 10 * (_A_FEW + pace * spans[fell]))
    amounts[fell[is_small]] = values[fell[is_small]]

    is_new = spans[heads] == 0
    seconds = heads + is_new
    has_second = (rows["time"] == rows["first_time"]) & (seconds <= tails)
    rows["first_pace"][has_second] = paces[seconds[has_second]]
    rows["first_span"][has_second] = spans[seconds[has_second]]
    _note_absences(rows, is_new, samples, starts)

    shortest = np.minimum.reduceat(np.where(spans > 0, spans, np.inf), heads)
    rows["step"] = np.where(lengths > 2, shortest, np.minimum(shortest, rows["step"]))
    kept = _RATE_MEMORY / np.maximum(rows["watched"], _RATE_MEMORY)
    rows["moved"] = kept * rows["moved"] + np.add.reduceat(amounts, heads)
    rows["watched"] = kept * rows["watched"] + (times[tails] - rows["time"])
    rows["time"], rows["value"] = times[tails], values[tails]
    rows["span"], rows["pace"] = spans[tails], paces[tails]

    grew = np.flatnonzero((amounts > 0) & (spans > 0))
    pairs = rows["pair"].repeat(lengths)[grew]
    restarts = unseen_spans(rows[fallen], starts[fell], times[fell], pace)
    return Increases(pairs, starts[grew], times[grew], amounts[grew]), restarts


def _note_absences(rows: Table, is_new: Flags, samples: Samples, starts: Longs) -> None:
    """A new series was absent at the last sample of any older one from the same scrape."""
    new = np.flatnonzero(is_new & (rows["target"] != NO_TARGET))
    if not len(new):
        return
    times = samples.times
    older = np.flatnonzero(np.isin(times, rows["first_time"][new], kind="table") & (starts < times))
    older = older[np.argsort(starts[older])]
    targets = rows["target"][np.searchsorted(samples.lengths.cumsum(), older, side="right")]
    scrapes = zip(targets.tolist(), times[older].tolist(), strict=True)
    before = dict(zip(scrapes, starts[older].tolist(), strict=True))
    firsts = rows[["target", "first_time"]][new].tolist()
    rows["absent_at"][new] = [before.get(scrape, NEVER) for scrape in firsts]


def first_increases(rows: Table, max_gap: int) -> Increases:
    """The first values that are increases, and not a count that was already there.

    A series that its target has just added began at zero. For a new target the evidence is its age:
    how long it would have taken, at the pace that follows, to reach its first values.
    """
    values, paces, times = rows["first_value"], rows["first_pace"], rows["first_time"]
    is_added = (rows["absent_at"] != NEVER) & ((paces == 0) | (values <= _A_FEW + paces * max_gap))
    _, scrapes = np.unique(np.stack([rows["target"], times]), axis=1, return_inverse=True)
    total, pace = (np.bincount(scrapes, each * ~is_added)[scrapes] for each in (values, paces))
    step = np.maximum(rows["first_span"], 1)
    oldest = np.maximum(YOUNG, 2 * step)
    is_young = total <= _A_FEW + pace * oldest
    # An age that noise could make of one step is taken for one.
    is_one_step = (pace == 0) | ((total - pace * step) ** 2 <= 9 * (total + pace * step))
    age = np.where(is_one_step, step, total / np.where(is_one_step, 1, pace))
    age = np.clip(age, 1, oldest).astype(np.int64)
    starts = np.where(is_added, rows["absent_at"], times - age)
    counted = (is_added | is_young) & (values > 0)
    return Increases(rows["pair"], starts, times, values).take(counted)
