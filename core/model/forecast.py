"""Keeps the parts, and takes them through a period: what is due, a look at it, and learning."""

import math
from operator import is_

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ints, Longs, Singles
from flowshift.core.data.interrupts import safe_interrupts
from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import RECENT, PairTable
from flowshift.core.model import absence, gauges, pair_noise, pairs, step_noise, steps
from flowshift.core.model.blocks import Blocks
from flowshift.core.model.due import Latest, Parts, due_of, handle_of
from flowshift.core.model.learning import Lesson, learn, learn_if_quiet, sum_of_state
from flowshift.core.model.look import Look, look_at, outlook_of, plain_outlook
from flowshift.core.model.roster import (
    FIRST_NODE_GAUGE,
    TOTAL_GAUGE,
    Roster,
    read,
    with_fresh_gauges,
)
from flowshift.core.model.routine import Cycles, Routine
from flowshift.core.model.timing import Timing
from flowshift.core.rules import matcher
from flowshift.core.stream.calendar import Moment

SMALL = 0.02  # of the total, and under half the mean node
ADRIFT = 0.4  # the logarithm of the sum of the shares, beyond which it is brought back


class Forecast(Saved):
    saved = (
        *("roster", "routine", "absence", "departures", "gauges", "steps", "step_noise", "pooled"),
        *("pairs", "pair_noise", "blocks", "generals", "totals", "mass", "age", "passed_over"),
    )
    _layout: tuple[object, ...]
    _handle: Parts

    def __init__(self, table: PairTable, min_effect: float, min_amount: float) -> None:
        self.table, self.min_effect, self.min_amount = table, float(min_effect), min_amount
        self.roster, self.routine, self.departures = Roster(table), Routine(), absence.Departures()
        self.absence, self.gauges = absence.BLANK, gauges.BLANK
        self.steps, self.step_noise = steps.BLANK, step_noise.BLANK
        self._renew(np.zeros(0, np.int64))
        self.pooled: Floats = np.zeros(step_noise.POOLS)
        self.pairs, self.blocks = pairs.Pairs(table), Blocks(table)
        self.pair_noise = pair_noise.unlearned()
        # The shares and the general levels of the last few periods, to date a change back.
        table.pairs.add("foretold", np.float32, RECENT)
        self.generals: Floats = np.zeros(RECENT)
        self.totals: Floats = np.zeros(RECENT)  # as they were forecast
        self.mass = 1.0  # the sum of the shares
        self.age = 0  # periods that have been learned from
        self.passed_over = 0  # periods since the last of those
        self.nothing: Flags = np.zeros(0, np.bool_)  # of the cells

    @property
    def nbytes(self) -> int:
        arrays = *self.absence, *self.gauges, *self.steps, *self.step_noise
        return self.routine.nbytes + sum(array.nbytes for array in arrays)

    @property
    def is_finite(self) -> bool:
        """A number that is not would pass through every comparison, and raise nothing for good."""
        return math.isfinite(self.mass + sum_of_state(self._handle))

    @property
    def caution(self) -> float:
        """The least logarithm of a move that is news, while the stream's rarer ones are unknown."""
        return 0.9 / (1 + (self.age / self.timing.youth) ** 2)

    @property
    def shares(self) -> Singles:
        return self.due.shares

    @property
    def noise(self) -> pair_noise.Noise:
        return self.due.noise

    def enter(self, moment: Moment, timing: Timing, watched: Ints) -> None:
        """Take up the latest period. The gauges `watched` are never taken to be away."""
        table, roster = self.table, self.roster
        raw, fresh = roster.enter()
        if len(fresh):
            self._renew(fresh)
        # Unless one of these is new, each part still has the same arrays.
        layout = table.grid, self.routine.enter(moment), timing, moment.phase
        if not (self._layout and all(map(is_, layout, self._layout))):
            self._layout, self.timing = layout, timing
            self._gather(moment, layout[1])
        self.hushed = self._cells_of(moment.quiet) if moment.quiet else self.nothing
        # Until the stream has shown whether its small nodes come and go, they may.
        is_young = self.age < timing.level_memory or self.age < absence.LATELY
        small = min(1 / max(roster.usual_active, 1), SMALL) if is_young else 0.0
        self.latest = Latest(
            table.counts(),
            table.counts(1),
            table.pairs["foretold"][table.slot()],
            raw,
            fresh,
            watched,
            table.total,
            max(table.usual_active, 1.0),
            self.mass,
            self.departures.fickle(small),
            self.age,
            moment.missed + self.passed_over,
            self.blocks.periods,
        )

    def learn_if_quiet(self, limits: Floats) -> Floats | None:
        """The bits of each kind of evidence, if all are under their limits."""
        if not (found := learn_if_quiet(self._handle, limits, *self.latest)):
            return None
        self._note(found[1])
        return found[0]

    @safe_interrupts()
    def prepare(self) -> None:
        """For a period that needs more than `learn_if_quiet`."""
        self.due = due_of(self._handle, self.latest)
        self.mass = self.due.mass

    @safe_interrupts()
    def outlook(self, struck: Flags) -> gauges.Outlook:
        given = self._handle, self.latest, self.due
        return plain_outlook(*given) if struck is self.nothing else outlook_of(*given, struck)

    @safe_interrupts()
    def look(self, struck: Flags, held: int = 0) -> Look:
        if self.hushed is not self.nothing and self.shares[self.hushed].sum() > self.mass / 2:
            held |= 1 << TOTAL_GAUGE  # too little is left to tell the total by
        look = look_at(self._handle, self.latest, self.due, self.outlook(struck), struck, held)
        return look._replace(struck=struck)

    def learn(self, look: Look) -> None:
        if self.hushed is not self.nothing:
            # Incidents set precedents, but quiet nodes must not. A reading under zero is not taken.
            raw, seen = self.latest.raw, look.outlook
            is_touched = self.read(self.hushed.astype(np.float64)) > 0
            raw[is_touched] = np.where(seen.is_held, -1, seen.readings)[is_touched]
        self._note(learn(self._handle, self.latest, self.due, look))

    def pass_over(self, look: Look) -> None:
        """In place of `learn`: to the parts, the period is as one that never came."""
        self.latest.foretold[:], self.generals[self.table.slot()] = self.shares, look.general
        self.totals[self.table.slot()] = look.outlook.expected[TOTAL_GAUGE] * self.mass
        self.passed_over = self.latest.missed + 1

    def shares_from(self, level: Singles) -> Singles:
        """Each pair's share in this period, had it this level."""
        due, levels = self.due, self.parts.pairs._replace(level=level)
        size = pair_noise.in_quanta(due.usual, due.noise.quantum)
        return pairs.foresee(levels, self.table.grid, due.rhythms, size, due.noise.terms)[0]

    def expected_at(self, age: int) -> Floats:
        """Each pair's forecast for one of the last few periods."""
        slot = self.table.slot(age)
        shares: Singles = self.table.pairs["foretold"][slot]
        return shares.astype(np.float64) * float(self.generals[slot])

    def read(self, counts: Floats) -> Floats:
        return read(self.parts.seats, self.table.grid, counts)

    def rescale(self, factors: Floats) -> None:
        self.pairs.level[:] *= factors
        self.shares[:] *= factors

    def follow(self, cells: Flags, look: Look) -> None:
        """These cells have fallen to their new levels."""
        expected = self.shares.astype(np.float64) * look.general
        self.rescale(np.where(cells, np.minimum(self.table.counts() / (expected + 1e-300), 1), 1))

    def rebase(self) -> None:
        """Bring the sum of the shares back towards 1, and the general level to the total.

        No forecast changes. They part as nodes come and go, most of all if the first periods were
        quiet, and the general level's noise would then be that of a few counts.
        """
        if abs(math.log(self.mass)) > ADRIFT:
            factor = self.mass ** (1 / min(self.age + 1, self.timing.level_memory) ** 0.5)
            self.gauges.level[TOTAL_GAUGE] *= factor
            self.gauges.level[FIRST_NODE_GAUGE::2] /= factor
            self.pairs.rebase(factor)

    def _cells_of(self, nodes: tuple[str, ...]) -> Flags:
        table, is_listed = self.table, matcher(nodes)
        rows, columns = (
            np.fromiter(map(is_listed, side.names), np.bool_)
            for side in (table.sources, table.targets)
        )
        cells: Flags = rows[table.grid[0]] | columns[table.grid[1]]
        return cells

    @safe_interrupts()
    def _gather(self, moment: Moment, cycles: Cycles) -> None:
        self.nothing = np.zeros(self.table.pairs.size, np.bool_)
        self.parts = Parts(
            self.table.grid,
            self.nothing,
            self.timing,
            self.min_effect,
            self.roster.seats,
            cycles,
            self.absence,
            self.gauges,
            self.steps,
            self.step_noise,
            self.pooled,
            self.pairs.enter(moment),
            self.pair_noise,
            self.blocks.built,
        )
        self._handle = handle_of(self.parts)

    def _note(self, lesson: Lesson) -> None:
        general, total, self.mass, arrived, left, share = lesson
        slot, self.passed_over = self.table.slot(), 0
        self.generals[slot], self.totals[slot] = general, total
        self.departures.note(left, share, self.age + 1, self.timing)
        if arrived is not None:  # against a level of zero, all was a precedent
            self.routine.renew(len(self.roster.sorts), arrived)
        if self.table.total and general:
            self.blocks.periods += self.age > 0
            self.age += 1

    def _renew(self, fresh: Longs) -> None:
        given = len(self.roster.sorts), fresh
        self._layout = ()
        self.routine.renew(*given)
        self.absence = with_fresh_gauges(self.absence, absence.BLANK, *given)
        self.gauges = with_fresh_gauges(self.gauges, gauges.BLANK, *given)
        self.steps = with_fresh_gauges(self.steps, steps.BLANK, *given)
        self.step_noise = with_fresh_gauges(self.step_noise, step_noise.BLANK, *given)
