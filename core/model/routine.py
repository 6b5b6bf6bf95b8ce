"""What each gauge does at this time of the hour, day, week, month or year.

Each slot of a cycle has a mean factor, which moves the forecast, and the highest and the lowest
that the gauge has been there twice. Those precedents only widen the forecast into a band, so a job
is no news when it runs, and none when it is late.
"""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Longs, kernel
from flowshift.core.data.days_off import HOLIDAY, ORDINARY
from flowshift.core.data.packing import Saved
from flowshift.core.data.shorts import ONE, Shorts
from flowshift.core.model import slots
from flowshift.core.model.gauges import Outlook
from flowshift.core.model.roster import FIRST_NODE_GAUGE, renewed
from flowshift.core.model.scale import GRAIN
from flowshift.core.model.slots import AFTER, BEFORE, BOTTOM, CEILING, FLOOR, NOW, TOP
from flowshift.core.stream.calendar import DAY, HOUR, Cycle, Moment

# A precedent's fading in each turn without its like. A job may skip a weekend, but not an hour.
DAILY_FADE, FADE = 0.9, 0.6
# The factors by which a first weekend, and the first working days after one, may lie lower and
# higher than any hour that has been seen.
FIRST_WEEKEND, FIRST_WEEKDAYS, NO_LEEWAY = (2.6, 2.0), (2.6, 2.6), (1.0, 1.0)
BY_KIND_OF_DAY = NO_LEEWAY, FIRST_WEEKDAYS, (10.0, 3.0)  # a holiday's is beyond any day of the week
# In days since Monday, UTC. Somewhere it is the weekend from noon on Friday to noon on Monday.
SURELY_WEEKDAYS = 0.5, 4.45
SPANS = {"hourly": HOUR, "daily": DAY, "weekly": 7 * DAY}
NOTICEABLE = 3  # variances, by which a rhythm's means lie from 1


class Cycles(NamedTuple):
    """What is at hand in the period's slots."""

    current: Floats  # by cycle, field and gauge
    run: Floats
    places: Floats  # by cycle: its slots, its periods, and the offset from the slot's middle
    main: int
    only: int  # the one cycle that may take precedents, if not negative
    leeway: tuple[float, float]


class Factors(NamedTuple):
    """For each gauge."""

    by_cycle: Floats
    mean: Floats
    errand: Floats  # the part of the mean that is not the main cycle's
    floor: Floats  # the lowest precedent, over the forecast


class Bands(NamedTuple):
    """The lowest and the highest reading with a precedent, by each cycle and those before it."""

    known: Floats
    lenient: Floats  # with the leeway of a new kind of day, for the readings that it would explain


class Routine(Saved):
    saved = ("tables", "turns", "visits", "current", "run")

    def __init__(self) -> None:
        # By cycle. One that falls out of use, as the periods' length is worked out, is kept.
        self.tables: dict[str, Shorts] = {}
        self.turns: dict[str, Longs] = {}  # to each slot
        self.visits: dict[str, int] = {}  # the latest, for each cycle in use
        self.current: Floats = np.zeros((0, slots.AT_HAND, FIRST_NODE_GAUGE))
        self.run: Floats = np.zeros(FIRST_NODE_GAUGE)  # periods in a row over it, or under it
        self._cycles: list[Cycle] | None = None
        self._at_hand: Cycles | None = None
        self.leeway, self.is_day_off = NO_LEEWAY, False  # or beside one
        self._new_day, self._week = NO_LEEWAY, -1  # its leeway, and the weekly slot's visit

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values()) + self.current.nbytes

    @property
    def is_unfamiliar(self) -> bool:
        """Whether it is a holiday, beside one, or the first working day or weekend to be seen."""
        return self.leeway[0] > 1

    def enter(self, moment: Moment) -> Cycles:
        """Move on to the period's slots. Returns the same tuple for as long as it holds."""
        places = moment.places
        if (cycles := [place.cycle for place in places]) != self._cycles:
            self._use(cycles)
        week = moment.main + 1  # which has a slot for each time of day, among over two cycles
        if len(places) > 2 and places[week].visit != self._week:
            self._week = places[week].visit
            self._new_day = _leeway(self.turns[self._keys[week]], places[week].slot)
        self.leeway = max(self._new_day, BY_KIND_OF_DAY[moment.day])
        self.is_day_off = moment.day != ORDINARY
        only = week if self.leeway == FIRST_WEEKEND else -1  # or it would excuse working days
        for number, (key, place) in enumerate(zip(self._keys, places, strict=True)):
            if (visit := self.visits[key]) != place.visit:
                cycle, current = place.cycle, self.current[number]
                is_daily = cycle.name == "daily"
                is_wide = moment.day == HOLIDAY if cycle.name == "weekly" else is_daily
                reach = cycle.slots // 2 if is_wide and self.is_unfamiliar else cycle.reach
                state = self.tables[key], self.turns[key], current
                left = visit % cycle.slots if visit >= 0 else -1
                slots.move(*state, left, place.slot, reach, DAILY_FADE if is_daily else FADE)
                if number < moment.main and place.slot < left:
                    slots.keep_shape(self.tables[key])
                self.visits[key] = place.visit
            self._places[number, 2] = place.offset
        last = self._at_hand
        if not (last and last.current is self.current and last.leeway == self.leeway):
            last = Cycles(self.current, self.run, self._places, moment.main, only, self.leeway)
        self._at_hand = last
        return last

    def rhythm(self) -> str | None:
        """The cycle that matters most, if any does."""
        strengths = {
            key.partition("/")[0]: slots.strength(self.tables[key], self.turns[key], current)
            for key, current in zip(self.visits, self.current, strict=True)
        }
        name = max(strengths, key=strengths.__getitem__, default=None)
        return name if name and strengths[name] > NOTICEABLE else None

    def move_clock(self, microseconds: int) -> None:
        for key, table in self.tables.items():
            if span := SPANS.get(key.partition("/")[0]):
                shift = round(microseconds / span * len(table))
                self.tables[key] = np.roll(table, shift, axis=0)
                self.turns[key] = np.roll(self.turns[key], shift)
        self.visits = dict.fromkeys(self.visits, -1)

    def renew(self, size: int, gauges: Longs) -> None:
        self.tables = {key: renewed(table, size, gauges, ONE) for key, table in self.tables.items()}
        self.run = renewed(self.run, size, gauges, 0)
        self.current = renewed(self.current, size, gauges, slots.BLANK[:, None])

    def _use(self, cycles: list[Cycle]) -> None:
        self._cycles, self._keys = cycles, [f"{cycle.name}/{cycle.slots}" for cycle in cycles]
        self._places = np.array([(c.slots, c.periods, 0.0) for c in cycles]).reshape(-1, 3)
        self._new_day, self._week, self._at_hand = NO_LEEWAY, -1, None
        if self._keys == list(self.visits):
            return
        self.visits = dict.fromkeys(self._keys, -1)
        self.current = np.zeros((len(cycles), slots.AT_HAND, len(self.run)))
        for key, cycle in zip(self._keys, cycles, strict=True):
            if key not in self.tables:
                self.tables[key] = np.full((cycle.slots, slots.KEPT, len(self.run)), ONE, np.int16)
                self.turns[key] = np.zeros(cycle.slots, np.int64)


def _leeway(turns: Longs, slot: int) -> tuple[float, float]:
    """For a slot of the week whose time of day has been seen only across a weekend's edge."""
    if turns[slot]:
        return NO_LEEWAY
    day, hour = divmod(slot, len(turns) // 7)
    seen = turns.reshape(7, -1)[:, hour]
    days = np.arange(7) + 7 * hour / len(turns)
    is_weekday = (days >= SURELY_WEEKDAYS[0]) & (days < SURELY_WEEKDAYS[1])
    if is_weekday[day] or (day == 0 and not seen[is_weekday].any()):
        return FIRST_WEEKDAYS if seen[5:].any() and seen[is_weekday].sum() < 2 else NO_LEEWAY
    return FIRST_WEEKEND if seen.any() else NO_LEEWAY


@kernel
def factors_of(at_hand: Cycles) -> Factors:
    """Each cycle's are blended between the middles of its slots."""
    current, offsets, main = at_hand.current, at_hand.places[:, 2], at_hand.main
    cycles, _, size = current.shape
    factors = np.empty((cycles, size))
    mean, errand, floor = np.ones(size), np.ones(size), np.ones(size)
    for cycle in range(cycles):
        other, blend = AFTER if offsets[cycle] > 0 else BEFORE, abs(offsets[cycle])
        for gauge in range(size):
            now = current[cycle, NOW, gauge]
            factor = factors[cycle, gauge] = now + blend * (current[cycle, other, gauge] - now)
            mean[gauge] *= factor
            errand[gauge] *= 1.0 if cycle == main else factor
            floor[gauge] = min(floor[gauge], current[cycle, FLOOR, gauge] / factor)
    return Factors(factors, mean, errand, floor)


@kernel
def bands_of(at_hand: Cycles, factors: Floats, seen: Outlook, gates: Floats) -> Bands:
    """A precedent within the `gates` is only noise, and does not count."""
    known = _bands(at_hand, factors, seen, gates, NO_LEEWAY)
    if at_hand.leeway == NO_LEEWAY:
        return Bands(known, known)
    wide = _bands(at_hand, factors, seen, gates, at_hand.leeway)
    for gauge, scaled in enumerate(seen.readings * seen.expected):
        low, high = wide[-1, 0, gauge] * gates[0, gauge], wide[-1, 1, gauge] * gates[1, gauge]
        for cycle in range(0 if low <= scaled <= high else len(wide)):
            for way in range(2):
                wide[cycle, way, gauge] = known[cycle, way, gauge]
    return Bands(known, wide)


@kernel
def _bands(
    at_hand: Cycles, factors: Floats, seen: Outlook, gates: Floats, leeway: tuple[float, float]
) -> Floats:
    current, main = at_hand.current, at_hand.main
    expected, knees, units = seen.expected, seen.knees, seen.units
    cycles, size = factors.shape
    bands = np.empty((cycles + 1, 2, size))
    for gauge in range(size):
        bands[0, 0, gauge] = bands[0, 1, gauge] = expected[gauge]
    for cycle in range(cycles):
        for gauge in range(size):
            due, grain = expected[gauge], GRAIN * knees[gauge]
            plain = due / factors[cycle, gauge]
            low = min(max((plain + grain) * current[cycle, FLOOR, gauge] - grain, 0.0), due)
            # A job's size does not follow the time of day, so a rise is kept as an amount.
            high = max(plain + (current[cycle, CEILING, gauge] - 1) * units[gauge], due)
            low, high = low / leeway[0], high * leeway[1]
            lowest, highest = gates[0, gauge], gates[1, gauge]
            if cycle != main:
                # A job may end early, and its precedent stands while its mean is catching up.
                back = 1 / factors[cycle, gauge]
                low = min(low, bands[cycle, 0, gauge] * back)
                lowest, highest = lowest * max(back, 1.0), highest * min(back, 1.0)
            low, high = low if low < lowest else due, high if high > highest else due
            bands[cycle + 1, 0, gauge] = min(bands[cycle, 0, gauge], low)
            bands[cycle + 1, 1, gauge] = max(bands[cycle, 1, gauge], high)
    return bands


@kernel
def learn(
    at_hand: Cycles,
    factors: Floats,
    raw: Floats,
    calm: Floats,
    seen: Outlook,
    gates: Floats,
    both: Bands,
) -> None:
    """Precedents are set by `raw` readings, incidents included, and means by `calm` ones.

    A reading under zero was not taken.
    """
    (current, run, places, _, only, _), (known, bands) = at_hand, both
    expected, knees, units, usual = seen.expected, seen.knees, seen.units, seen.usual
    for gauge in range(len(run)):
        way = (raw[gauge] > gates[1, gauge]) - (raw[gauge] < gates[0, gauge])
        run[gauge] = way + run[gauge] * (way * run[gauge] > 0)
    for cycle in range(len(factors)):
        slot_count, turn = places[cycle, 0], places[cycle, 1]
        for gauge in range(len(raw)):
            reading, due, grain = raw[gauge], expected[gauge], GRAIN * knees[gauge]
            if reading < 0:
                continue
            low, high = known[cycle, 0, gauge], known[cycle, 1, gauge]
            is_known = low - 0.3 * (due - low) <= reading <= high + 0.3 * (high - due)
            is_blip = abs(run[gauge]) == 1 and turn > 2 * slot_count
            # No precedent is set by what a shorter cycle accounts for, by one period in a long
            # slot, or by what has outlasted the whole cycle.
            if (is_known if only < 0 else cycle != only) or is_blip or abs(run[gauge]) > turn:
                reading = due
            plain = due / factors[cycle, gauge]
            top, bottom = 1 + (reading - plain) / units[gauge], (reading + grain) / (plain + grain)
            current[cycle, TOP, gauge] = max(current[cycle, TOP, gauge], top)
            current[cycle, BOTTOM, gauge] = min(current[cycle, BOTTOM, gauge], bottom)
            if calm[gauge] >= 0:
                # What only a longer cycle has a precedent for is not this one's to learn.
                least = min(usual[0, gauge], bands[cycle + 1, 0, gauge])
                most = max(usual[1, gauge], bands[cycle + 1, 1, gauge])
                current[cycle, slots.OBSERVED, gauge] += min(max(calm[gauge], least), most) + grain
                current[cycle, slots.EXPECTED, gauge] += due + grain
