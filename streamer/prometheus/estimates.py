"""Stand-ins for flow that no scrape has seen, where leaving it out would look like a fall.

An unseen series may have been at work, or dead with its work gone to other replicas. So its pair is
topped up to the usual flow, by no more than the series could have carried.
"""

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.streamer.prometheus.series import EVER, Table, unseen_spans
from flowshift.streamer.prometheus.spreading import Sums

USUAL_PERIODS = 6  # the known periods before a span that give the usual flow
_SLACK = 2  # an unseen series may have been this much busier than before
_WITNESSES = 3
_SCRAPES_OF_A_FINE_PERIOD = 4.5  # with more, what is lost after the last one is small
_LONGEST_STEPS = 2.5


def silences(rows: Table) -> Table:
    paces = rows["moved"] / np.maximum(rows["watched"], 1)
    return unseen_spans(rows, rows["time"], EVER, paces)


def last_moments(rows: Table, restarts: Table, counts: Sums, edges: Longs, step: float) -> Table:
    """Between a process's last scrape and its end, if its pair carries on without it."""
    ends = unseen_spans(rows, rows["time"], rows["time"] + rows["span"], rows["pace"])
    spans = np.concatenate([ends, restarts])
    lengths = spans["end"] - spans["start"]
    is_coarse = lengths * _SCRAPES_OF_A_FINE_PERIOD > np.diff(edges).min()
    is_brief = lengths <= _LONGEST_STEPS * step
    spans = spans.compress(is_coarse & is_brief & (spans["start"] >= edges[0]))
    if not len(spans):
        return spans
    following = np.searchsorted(edges, spans["start"], side="right")
    later = np.searchsorted(edges, 3 * spans["end"] - 2 * spans["start"], side="right") - 1
    periods = np.minimum(np.maximum(following, later), len(edges) - 2)
    return spans.compress(counts[periods, spans["pair"]] > 0)


def missing_flows(counts: Sums, known: Flags, edges: Longs, period: int, unseen: Table) -> Floats:
    """What to add to a period of one stream. The pairs of `unseen` are columns of `counts`."""
    start, end = edges[period : period + 2]
    overlaps = np.minimum(unseen["end"], end) - np.maximum(unseen["start"], start)
    unseen, overlaps = unseen[overlaps > 0], overlaps[overlaps > 0]
    width = counts.shape[1]
    stakes = np.bincount(unseen["pair"], overlaps * unseen["pace"], width).astype(np.float64)
    began = np.full(width, EVER)
    np.minimum.at(began, unseen["pair"], np.searchsorted(edges, unseen["start"], side="right") - 1)

    is_seen, missing = began == EVER, stakes.copy()
    for first in np.unique(began[~is_seen]):
        earlier = np.flatnonzero(known[: max(first, 0)])[-USUAL_PERIODS:]
        if len(earlier):
            rows = counts[np.append(earlier, period)].toarray()
            before, now, group = rows[:-1], rows[-1], began == first
            # The median ignores a job's spike, but would make a rare pair's flow nothing.
            middle = np.median(before, axis=0)
            usual = np.minimum(before.mean(axis=0), middle + np.sqrt(middle) + 1)
            level = _general_level(now[is_seen], usual[is_seen])
            missing[group] = np.clip(level * usual - now, 0, _SLACK * level * stakes)[group]
    return np.where(missing > 10, np.rint(missing), missing)


def _general_level(counts: Floats, usual: Floats) -> float:
    """How busy a period is against the usual, by the larger half of the pairs."""
    if (used := int(np.count_nonzero(usual))) < _WITNESSES:
        return 1.0
    larger = usual >= np.sort(usual)[-max(used // 2, _WITNESSES)]
    return float(np.median(counts[larger] / usual[larger]))
