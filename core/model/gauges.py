"""What each gauge should read: its level, times its routine, times the period's general level."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, kernel
from flowshift.core.model.general import general_level
from flowshift.core.model.pair_noise import Noise
from flowshift.core.model.roster import (
    FIRST_NODE_GAUGE,
    MISFIT,
    PAIRS_GAUGE,
    PARTNERS,
    TOTAL,
    TOTAL_GAUGE,
    VACANT,
    Sorts,
)
from flowshift.core.model.scale import COUNTS_IN_KNEE, GRAIN, shifted

SMALL_NODE = 0.03  # of the typical node: the least knee, under which a move counts for less
CLIP = 3.5  # deviations beyond which a reading teaches no more
STEADY = 0.9  # presence, under which a node is seldom there
STEADIEST_PARTNERS = 0.3  # of a Poisson count's variance
LEAST_MISFIT_NOISE = 0.18
SPRING = 0.02  # pulls the general level to the total, or the two could drift apart for ever


class Outlook(NamedTuple):
    """For each gauge, then for the period."""

    readings: Floats  # with struck cells as expected; the total's gauge reads the general level
    expected: Floats
    scales: Floats  # what a level is a share of
    knees: Floats
    units: Floats  # the reading at an average hour
    counting: Floats  # the variance that counting alone gives
    usual: Floats  # the lowest and the highest reading that noise explains
    unmoved: Floats  # a fall must end under the first, and a rise over the second
    is_held: Flags  # neither judged nor taught
    general: Floats  # the general level of the flow, and of the active pairs
    total: float  # with struck cells as expected


class Gauges(NamedTuple):
    """A node's level is a share of the general level. The whole stream's are amounts."""

    level: Floats
    memory: Floats  # periods that the level is worth

    def doubt(self, surprise: Floats) -> None:
        """Learn the levels again, as far as each has moved; `surprise` is in variances."""
        self.memory[:] /= 1 + self.memory * surprise


BLANK = Gauges(*np.zeros((2, 1)))


@kernel
def _measure_of(gauge: int) -> int:
    """The gauge of the whole stream that reads the same: flow and partners alternate."""
    return gauge if gauge <= PAIRS_GAUGE else (gauge - FIRST_NODE_GAUGE) % 2


@kernel
def foresee(
    gauges: Gauges,
    sorts: Sorts,
    record: tuple[Floats, Floats, Floats],
    outside: Floats,
    struck: Floats,
    is_out: Flags,
    noise: Noise,
    mass: float,
    known: Floats,
) -> Outlook:
    """`record` is the routine's factors, the presence and the residuals' variance.

    `outside` is read without the struck cells, whose shares are `struck`. The general levels are
    found, unless they are `known`.
    """
    factors, presence, spread = record
    (level, memory), quantum, steadiness = gauges, noise.quantum, noise.steadiness
    size, shares, is_held = len(level), level * factors, is_out.copy()
    typical, present = np.zeros(VACANT + 1), np.full(VACANT + 1, 1e-9)
    for gauge in range(FIRST_NODE_GAUGE, size):
        sort = sorts[gauge]
        typical[sort] += level[gauge] * presence[gauge]
        present[sort] += presence[gauge]
        if sort >= PARTNERS:
            is_held[gauge] = is_held[gauge - 1] or sort == VACANT
        else:
            is_held[gauge] |= struck[gauge] > 0.5 * shares[gauge]
    knees = np.empty(size)
    for sort in range(VACANT + 1):
        typical[sort] /= present[sort]
    for gauge in range(size):
        sort = sorts[gauge]
        if sort < PARTNERS or sort == TOTAL:
            small = SMALL_NODE * typical[sort] * level[TOTAL_GAUGE]
            knees[gauge] = max(COUNTS_IN_KNEE * quantum, small)
        else:
            knees[gauge] = 1e-4 if sort == MISFIT else COUNTS_IN_KNEE

    # Each side is judged by its own majority: a large source moves every target alike.
    general, foreseen, by_sort = np.empty(2), np.empty(2), np.ones(VACANT + 1)
    voters = np.empty((4, size))
    for whole, all_shares in enumerate((mass, 1.0)):
        usual_whole = foreseen[whole] = shares[whole] if shares[whole] > 0 else outside[whole]
        plain = outside[whole] / max(all_shares - struck[whole], 0.03 * all_shares)
        for side in (2 * whole, 2 * whole + 1):
            count = 0
            for gauge in range(FIRST_NODE_GAUGE + whole, size, 2):
                share = shares[gauge]
                # The level of a large node that comes and goes is what it sends when it is there.
                is_fair = presence[gauge] > 0.5 or share * usual_whole < quantum
                is_known = share > 0 and memory[gauge] > 0.5 and not is_held[gauge]
                if sorts[gauge] == side and is_fair and is_known:
                    voters[0, count], voters[2, count] = outside[gauge], knees[gauge]
                    voters[1, count] = max(share - struck[gauge], share / 2)
                    voters[3, count] = spread[gauge]
                    count += 1
            votes = voters[0][:count], voters[1][:count], voters[2][:count], voters[3][:count]
            by_sort[side] = (
                known[whole] if len(known) else general_level(*votes, usual_whole, plain)
            )
        one, other = by_sort[2 * whole], by_sort[2 * whole + 1]
        general[whole] = min(max(usual_whole, min(one, other)), max(one, other))
    # A node with all the partners that there are keeps them while the others lose theirs.
    general[PAIRS_GAUGE] = max(
        general[PAIRS_GAUGE], min(foreseen[PAIRS_GAUGE], outside[PAIRS_GAUGE])
    )

    readings, expected, scales = np.empty(size), np.empty(size), factors.copy()
    units, counting = np.empty(size), np.empty(size)
    usual, unmoved = np.empty((2, size)), np.empty((2, size))
    for gauge in range(size):
        sort, whole, knee = sorts[gauge], _measure_of(gauge), knees[gauge]
        is_node, is_flow = gauge >= FIRST_NODE_GAUGE, sort < PARTNERS or sort == TOTAL
        readings[gauge] = outside[gauge] + struck[gauge] * general[whole]
        scales[gauge] *= general[whole] if is_node else 1.0
        units[gauge] = GRAIN * knee + level[gauge] * (level[whole] if is_node else 1.0)
        due = shares[gauge] * by_sort[sort] if sort < PARTNERS else level[gauge] * scales[gauge]
        expected[gauge] = due
        counting[gauge] = (steadiness * quantum if is_flow else STEADIEST_PARTNERS) / (due + knee)
        if sort == MISFIT:
            counting[gauge] = LEAST_MISFIT_NOISE**2
        reach = CLIP * math.sqrt(spread[gauge] + counting[gauge])
        usual[0, gauge], usual[1, gauge] = shifted(due, knee, reach)
        # A node that does what it always does is no news, whatever the rest do.
        always = shares[gauge] * foreseen[whole] if is_node else due
        apart = math.sqrt(always / due) if due > 0 else 1.0
        unmoved[0, gauge] = always * min(apart, 1.0) * is_flow
        unmoved[1, gauge] = always * max(apart, 1.0)
        if is_node and presence[gauge] < STEADY:
            unmoved[0, gauge] *= presence[gauge] > 0.5
            if not is_flow:  # a newcomer may have as many partners as the others do
                unmoved[1, gauge] = max(unmoved[1, gauge], 1.5 * typical[sort] * general[whole])
    total, readings[TOTAL_GAUGE] = readings[TOTAL_GAUGE], general[TOTAL_GAUGE]
    by_gauge = readings, expected, scales, knees, units, counting, usual, unmoved, is_held
    return Outlook(*by_gauge, general, total)


@kernel
def learn(
    gauges: Gauges, seen: Outlook, raw: Floats, band: Floats, longest_memory: float
) -> Floats:
    """Returns the readings that the routine may learn from; the others are under zero."""
    (level, memory), general, total = gauges, seen.general, seen.total
    readings, expected, scales = seen.readings, seen.expected, seen.scales
    usual, is_held = seen.usual, seen.is_held
    calm, springs = np.full(len(level), -1.0), np.ones(2)
    for whole, actual in enumerate((total, readings[PAIRS_GAUGE])):
        if general[whole] > 0:
            springs[whole] = max(actual / general[whole], 1e-3) ** SPRING
    for gauge in range(len(level)):
        reading, due, whole = readings[gauge], expected[gauge], _measure_of(gauge)
        is_node = gauge >= FIRST_NODE_GAUGE
        is_partnerless = is_node and whole == PAIRS_GAUGE and raw[gauge] == 0 and due > 3
        if is_held[gauge] or is_partnerless or not scales[gauge] > 0:
            continue
        low, high = usual[0, gauge], usual[1, gauge]
        if memory[gauge] >= 3:
            calm[gauge] = reading
        if memory[gauge] >= 1:
            if (reading > high and band[1, gauge] > due) or (
                reading < low and band[0, gauge] < due
            ):
                continue  # routine
            reading = min(max(reading, low), high)
        busy = scales[gauge] / level[whole] if is_node and level[whole] > 0 else scales[gauge]
        weight = min(max(busy, 0.02), 1.0)
        # Twice a plain mean's gain, so that a spike in the first periods is soon forgotten.
        gain = 2 * weight / (memory[gauge] + 2 * weight)
        found = (
            min(reading / scales[gauge] / springs[whole], 1e9)
            if is_node
            else reading / scales[gauge]
        )
        level[gauge] += gain * (found - level[gauge])
        level[gauge] *= level[gauge] > (1e-30 if is_node else 1e-200)
        memory[gauge] = min(memory[gauge] + weight, 2 * longest_memory)
    return calm
