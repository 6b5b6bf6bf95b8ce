"""Which nodes come and go. While one of them is away, nothing is expected of it."""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, kernel
from flowshift.core.data.packing import Saved
from flowshift.core.model.roster import FIRST_NODE_GAUGE
from flowshift.core.model.timing import Timing

MISSED, SURELY_MISSED = 5, 10  # counts that were due, for a zero to be an absence
HABIT = 2.5  # lapses of late
# Once this many settled nodes have left lately, others up to twice their size may, too.
COMPANY, SETTLED, LATELY = 3, 5, 100
LARGE = 0.05  # of the flow: such a node is missed, whatever others have done
STAYING = 3  # periods in a row, by when a newcomer is no passer-by
SORTED = 4  # lapses for each node that has any, by when those without can be trusted


class Roll(NamedTuple):
    is_away: Flags
    is_missed: Flags  # absent with no precedent at this time


class Absence(NamedTuple):
    presence: Floats  # the share of the periods with a reading, of those in which one was due
    lapses: Floats
    stay: Floats  # periods with a reading, in a row; -1 in an absence that began excused


BLANK = Absence(*np.zeros((3, 1)))


class Departures(Saved):
    """The settled nodes that have left of late."""

    saved = ("latest",)

    def __init__(self) -> None:
        self.latest: list[list[float]] = []  # when, which gauge, and its share

    def fickle(self, small: float) -> float:
        """The share up to which nodes come and go. Up to `small` they do in any case."""
        if not self.latest:
            return small
        sizes = sorted(share for _, _, share in self.latest)
        return max(min(2 * sizes[-COMPANY], LARGE) if len(sizes) >= COMPANY else 0.0, 2 * small)

    def note(self, gauge: int, share: float, age: int, timing: Timing) -> None:
        """`gauge` is 0 in a period in which none left."""
        if gauge or self.latest:
            since = age - max(LATELY, timing.level_memory)
            kept = [each for each in self.latest[-16:] if each[0] > since and each[1] != gauge]
            self.latest = [*kept, [age, gauge, share]] if gauge else kept


@kernel
def call_roll(
    absence: Absence, raw: Floats, shares: Floats, floors: Floats, counts: float, fickle: float
) -> Roll:
    """`counts` is the general level, and `floors` are the routine's."""
    presence, lapses, stay = absence
    is_away, is_missed = np.zeros(len(raw), np.bool_), np.zeros(len(raw), np.bool_)
    total = lapsed = 0.0
    for gauge in range(FIRST_NODE_GAUGE, len(raw), 2):
        total, lapsed = total + lapses[gauge], lapsed + min(lapses[gauge], 1.0)
    for gauge in range(FIRST_NODE_GAUGE, len(raw), 2):
        due = shares[gauge] * counts
        if raw[gauge] == 0 and due > MISSED:
            is_routine = floors[gauge] * due < 2
            is_habit = presence[gauge] < 0.5 or lapses[gauge] > HABIT
            is_alike = shares[gauge] < fickle and (lapses[gauge] > 0.3 or total <= SORTED * lapsed)
            is_away[gauge] = is_routine or is_habit or is_alike or stay[gauge] < 0
            is_missed[gauge] = not is_routine and due > SURELY_MISSED
    return Roll(is_away, is_missed)


@kernel
def learn(
    absence: Absence,
    roll: Roll,
    raw: Floats,
    shares: Floats,
    is_held: Flags,
    age: int,
    timing: Timing,
) -> tuple[int, Flags]:
    """Returns the gauge of the largest settled node that has just left, or 0: many that leave
    together are an outage and no habit. Then the newcomers that turn out to be staying."""
    (presence, lapses, stay), (is_away, is_missed) = absence, roll
    gain, fade = 1 / min(age, timing.level_memory), 3 / timing.budget
    left, is_staying = 0, np.zeros(len(raw), np.bool_)
    for gauge in range(len(raw)):
        if raw[gauge] < 0:
            continue
        has_left = stay[gauge] > 0 and is_missed[gauge]
        lapses[gauge] = lapses[gauge] * (1 - fade) + has_left
        is_settled = stay[gauge] >= min(SETTLED, 0.5 / gain) and presence[gauge] > 0.5
        if has_left and is_settled and (not left or shares[gauge] > shares[left]):
            left = gauge
        is_excused = stay[gauge] < 0 or (is_away[gauge] and is_missed[gauge])
        stay[gauge] = max(stay[gauge], 0) + 1 if raw[gauge] > 0 else -1.0 * is_excused
        if not is_held[gauge]:
            presence[gauge] += gain * ((raw[gauge] > 0) - presence[gauge])
            is_staying[gauge] = stay[gauge] == STAYING and presence[gauge] <= STAYING * gain
    return left, is_staying
