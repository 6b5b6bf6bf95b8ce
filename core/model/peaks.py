"""How much evidence of each kind a stream shows when nothing is wrong."""

import math

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Singles, kernel
from flowshift.core.data.packing import Saved
from flowshift.core.model import kinds
from flowshift.core.model.kinds import IS_BROAD, IS_NODE, IS_SELDOM, KINDS, RISE, SPAN_OF, WAY_OF
from flowshift.core.model.rushes import Rushes
from flowshift.core.model.timing import Timing
from flowshift.core.stream.calendar import Moment

KEPT = 96  # stretches
HIGH, TAIL = 0.87, 3.0  # bits that honest evidence gains from its median to this quantile
BULK = 5.0  # a median peak counts for at most this many bits
# In a fast stream, the next to largest peak counts for at most this many, by direction.
TOP = np.array([8.0, 5.3])[WAY_OF]
# A seldom node's temperature, in ordinary peaks, or a stream that is often attacked would go deaf.
ORDINARY, HOTTEST = 0.6, np.where(IS_SELDOM, 0.7, np.inf)
# A young stream's further doubt.
UNSEEN_JOBS = 4.0
CENSOR = 0.7  # of the price, which is what an alert counts for among the peaks
PROMISING = 0.5  # of the price, which the first leaf must save for a tree to be grown
WORTH_A_LOOK = np.where(kinds.IS_TOTAL, 1.0, PROMISING)


def _trust(
    node: float, total: float, broad: float, searches: tuple[float, ...], rises: tuple[float, ...]
) -> Floats:
    """`rises` are further factors, by span."""
    trust = np.select([IS_NODE, IS_BROAD], [node, broad], total)
    trust[kinds.IS_SEARCH] = searches
    return np.where((WAY_OF == RISE) & ~IS_SELDOM, trust * np.array(rises)[SPAN_OF], trust)


# What is left of each kind's bits, for tails that are longer than its peaks show. In a fast stream
# pairs wander and flows burst; in a slow one the record is too short for a node's tail.
SLOW_TRUST = _trust(0.5, 0.4, 0.85, searches=(1.0, 1.0, 0.3, 0.3), rises=(1.0, 1.0, 1.0, 1.0))
FAST_TRUST = _trust(1.0, 1.0, 1e-9, searches=(0.5, 0.2, 0.3, 0.2), rises=(0.5, 0.8, 0.8, 0.8))
TRUST = np.array([SLOW_TRUST, FAST_TRUST])


class Peaks(Saved):
    """Honest bits exceed x about once in 2**x tries. Real flows break every model a little, so each
    kind of evidence is shifted and divided until the peaks of its past stretches obey that rule.

    A stretch is one period at first, and doubles whenever the record is full, up to a limit.
    """

    saved = ("past", "count", "running", "stretch", "periods", "middle", "temperature", "rushes")

    def __init__(self) -> None:
        self.past = np.zeros((KINDS, KEPT), np.float32)
        self.count = 0  # of stretches
        self.running: Floats = np.zeros(KINDS)
        self.stretch = 1
        self.periods = 0
        self.middle: Floats = np.zeros(KINDS)
        self.temperature: Floats = np.ones(KINDS)
        self.rushes = Rushes()
        self._hour: int | None = None  # for which `_zero` holds
        self._limits: dict[float, Floats] = {}  # by price

    def enter(self, moment: Moment) -> None:
        self._this_hour = self.rushes.enter(moment)
        if self._hour != self.rushes.visit:
            self._hour, self._zero = self.rushes.visit, self.middle + self.rushes.usual
            self._limits.clear()

    def tempered(self, bits: Floats) -> Floats:
        return (bits - self._zero) / self.temperature

    def best(self, bits: Floats, among: Flags) -> float:
        """The most tempered bits."""
        return _best(bits, among, self._zero, self.temperature)

    def limits(self, price: float) -> Floats:
        """The bits that are worth a closer look, once tempered."""
        if price not in self._limits:
            self._limits[price] = self._zero + price * WORTH_A_LOOK * self.temperature
        return self._limits[price]

    def learn(self, bits: Floats, price: float, timing: Timing) -> None:
        """`price` is what the tempered bits had to beat for an alert."""
        self.periods += 1
        place = -1 if self.periods % self.stretch else self.count % KEPT
        record = self.past, place, self.running, self._this_hour, self.rushes.usual
        _note(bits, *record, CENSOR * price, timing.is_fast, self.middle, self.temperature)
        if place < 0:
            return
        self.count += 1
        if self.count == KEPT and self.stretch < min(timing.longest_stretch, timing.budget / 16):
            if self.stretch == 1:  # the first peaks were measured against a poor forecast
                self.past[kinds.IS_SEARCH, : KEPT // 3] = 0
            self.past[:, : KEPT // 2] = np.maximum(self.past[:, ::2], self.past[:, 1::2])
            self.count, self.stretch = KEPT // 2, 2 * self.stretch
        # The longer the record, the less one more peak says.
        if self.stretch > 1 or not self.count % min(self.count // 16 or 1, KEPT // 4):
            self._fit(timing)

    def _fit(self, timing: Timing) -> None:
        ordered = np.sort(self.past[:, : self.count])
        _fit_kinds(ordered, self.stretch, self.periods, timing, self.middle, self.temperature)
        self._hour = None


@kernel
def _best(bits: Floats, among: Flags, middle: Floats, temperature: Floats) -> float:
    best = -np.inf
    for kind in range(KINDS):
        best = max((bits[kind] - middle[kind]) / temperature[kind], best) if among[kind] else best
    return best


@kernel
def _note(
    bits: Floats,
    past: Singles,
    place: int,
    running: Floats,
    this_hour: Floats,
    usual: Floats,
    price: float,
    is_fast: bool,
    middle: Floats,
    temperature: Floats,
) -> None:
    """Unless `place` is negative the stretch ends, and its peaks go there."""
    for kind in range(KINDS):
        most = middle[kind] + price * TRUST[int(is_fast), kind] * temperature[kind]
        running[kind] = max(running[kind], min(bits[kind] - usual[kind], most))
        if place >= 0:
            past[kind, place], running[kind] = running[kind], 0
    for search in range(len(this_hour)):
        this_hour[search] = max(this_hour[search], bits[kinds.STEP_KINDS + search])


@kernel
def _fit_kinds(
    ordered: Singles,
    stretch: int,
    periods: int,
    timing: Timing,
    middle: Floats,
    temperature: Floats,
) -> None:
    """Fit each kind's `middle` and `temperature` to its peaks."""
    count, least, longest = ordered.shape[1], math.log2(stretch), timing.longest_stretch
    for kind, peaks in enumerate(ordered):
        middle[kind] = max(peaks[count // 2], least)
        heat = (peaks[int(HIGH * count)] - middle[kind]) / TAIL
        # A short record leaves the noise uncertain, the more so over long spans.
        unknown = 10 + (40 if timing.is_fast else 10) * (timing.spans[SPAN_OF[kind]] - 1)
        doubt = 1 + unknown / periods
        if timing.is_fast:
            heat = max(heat, (peaks[-min(count, 2)] - middle[kind]) / TOP[kind])
            ordinary = max(peaks[int(ORDINARY * count)], least) + 1
            heat = min(heat, HOTTEST[kind] * ordinary * math.sqrt(longest / stretch))
            doubt *= 1 + UNSEEN_JOBS / (1 + periods / longest)
        heat = max(heat, peaks[count // 2] / BULK, 1.0)
        if IS_BROAD[kind]:  # the misfit's peaks are the very holidays that it is to find
            middle[kind], heat = 0.0, 1.0
        temperature[kind] = heat * doubt / TRUST[int(timing.is_fast), kind]
