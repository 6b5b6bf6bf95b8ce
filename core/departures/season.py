"""The stream's rhythm: how each phase of the cycle differs from the level."""

import numpy as np

from flowshift.core.arrays import Floats, Singles
from flowshift.core.calendar import Phase
from flowshift.core.departures.comparison import Comparison
from flowshift.core.departures.season_means import (
    PAIRS,
    TURNS,
    VISITS,
    doubt_forecast,
    measure,
    seasonal_forecast,
)
from flowshift.core.grid import COLUMNS, ROWS, lesser, total_of
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved

NOTICEABLE = 0.03  # relative size of a rhythm that is worth reporting


class Season(Saved):
    """Keeps each phase's mean deviation for rows, columns and pairs. A mean is used only as far
    as such means have foretold later periods, so a stream without a rhythm pays nothing."""

    saved = ("name", "visits", "covariance", "first_turn", "on_trial")
    visits: list[int]  # to each phase
    on_trial: list[int]  # phases first seen since the last known one
    first_turn: int  # periods left of it

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._stores = ledger.sources.columns, ledger.targets.columns, ledger.pairs
        ledger.pairs.add("level_before_trial", np.float32)
        self._begin("", 0, 0)

    def follow(self, phase: Phase | None) -> None:
        """Start again if the cycle is another, as when the period length has changed."""
        name, phases, turn = phase.cycle if phase else ("", 0, 0)
        if name != self.name or phases != len(self.visits):
            self._begin(name, phases, turn)

    def knows(self, phase: Phase | None) -> bool:
        return phase is None or (self.first_turn == 0 and not self._is_new(phase.number))

    def is_untested(self, phase: Phase | None) -> bool:
        """Whether the phase has a mean, but nothing yet to say how far it can be trusted."""
        return phase is not None and self.knows(phase) and self.visits[phase.number] == 1

    @property
    def in_use(self) -> bool:
        sums = self.covariance.sum(0)
        return bool((sums[:, 0] > NOTICEABLE**2 * sums[:, 1]).any())

    def forecast(
        self, level: Singles, phase: Phase | None, scale: float, variance: Singles
    ) -> Singles:
        if phase is None or self.first_turn:
            return level
        number = self._number(phase)
        visits = min(self.visits[number], TURNS)
        if not visits:
            return level
        tables = self._tables(number)
        return seasonal_forecast(
            self._ledger.grid, level, tables, self.covariance, number, visits, scale, variance
        )

    def doubt(self, trust: tuple[Singles, Singles], phase: Phase | None) -> None:
        if phase is None or self.first_turn:
            return
        number = self._number(phase)
        for axis in (ROWS, COLUMNS):
            doubt_forecast(trust[axis], axis, self._tables(number), self.covariance, number)

    def test(
        self, counts: Singles, level: Singles, phase: Phase, scale: float, variance: Singles
    ) -> None:
        """Check the phase's means against a period, without adding the period to them."""
        self._measure(
            counts, level, np.ones_like(level), phase.number, scale, variance, learn=False
        )

    def learn(self, seen: Comparison, phase: Phase, variance: Singles, calm: bool) -> None:
        number, pairs = phase.number, self._ledger.pairs
        level, scale = pairs["level"], seen.scale * max(total_of(seen.forecast), 1e-3)
        if self.first_turn:
            self._keep_shares(seen, number, scale)
            self.first_turn -= 1
            if not self.first_turn:
                self._turn_shares_into_deviations(level, scale, variance)
            return
        if self._is_new(number):
            # The level follows the new phases meanwhile, so they are measured against a copy.
            if not self.on_trial:
                pairs["level_before_trial"][:] = level
            self.on_trial, level = sorted({*self.on_trial, number}), pairs["level_before_trial"]
        trust = seen.trust
        if not calm and self.visits[number] > 1:
            # A newcomer's rise would be all that its mean rests on, and echo one turn later.
            trust = trust * (lesser(self._ledger.grid, *self._tables(number)[VISITS:]) > 0)
        self._measure(seen.counts, level, trust, number, scale, variance, calm=calm)
        self.visits[number] += 1

    def end_trial(self, keep: bool) -> None:
        for number in [] if keep else self.on_trial:
            self._forget(number)
        self.on_trial = []

    def _is_new(self, number: int) -> bool:
        return not self.visits[number] or number in self.on_trial

    def _number(self, phase: Phase) -> int:
        return phase.stand_in if self._is_new(phase.number) else phase.number

    def _keep_shares(self, seen: Comparison, number: int, scale: float) -> None:
        """The level is not known yet, so the shares themselves are kept, and who was there."""
        shares = self._stores[PAIRS]["season"][number]
        self.visits[number] += 1
        shares += (seen.counts / scale - shares) / self.visits[number]
        for axis in (ROWS, COLUMNS):
            self._stores[axis]["season_visits"][number] += seen.node_trust[axis] > 0

    def _turn_shares_into_deviations(self, level: Singles, scale: float, variance: Singles) -> None:
        for number in np.flatnonzero(self.visits).tolist():
            tables = self._tables(number)
            counts = tables[PAIRS] * np.float32(scale)
            was_there = lesser(self._ledger.grid, *tables[VISITS:]) == self.visits[number]
            self._forget(number)
            self._measure(counts, level, was_there.astype(np.float32), number, scale, variance)
            self.visits[number] = 1

    def _forget(self, number: int) -> None:
        self.visits[number], self.covariance[number] = 0, 0
        for table in self._tables(number):
            table[:] = 0

    def _measure(
        self,
        counts: Singles,
        level: Singles,
        trust: Singles,
        number: int,
        scale: float,
        variance: Singles,
        learn: bool = True,
        calm: bool = True,
    ) -> None:
        visits = self.visits[number]
        # In standard deviations. An incident must not echo one turn later.
        limit = 1e4 if visits < 2 else 4.0 if calm else 2.5
        tables, covariance = self._tables(number), self.covariance[number]
        kept = 1 - 1 / TURNS if visits else -1.0
        measure(
            self._ledger.grid,
            counts,
            level,
            trust,
            tables,
            self._stores[PAIRS]["season_strayed"][number],
            covariance,
            kept,
            scale,
            variance,
            learn,
            limit,
        )

    def _tables(self, number: int) -> tuple[Singles, ...]:
        rows, columns, pairs = self._stores
        means = rows["season"][number], columns["season"][number], pairs["season"][number]
        precisions = rows["season_precision"][number], columns["season_precision"][number]
        return *means, *precisions, rows["season_visits"][number], columns["season_visits"][number]

    def _begin(self, name: str, phases: int, turn: int) -> None:
        self.name = name
        self.first_turn = turn
        self.on_trial = []
        self.visits = [0] * phases
        self.covariance: Floats = np.zeros((phases, 3, 2))  # weighted sums, and their weights
        for store in self._stores:
            store.add("season", np.float32, phases)
        self._stores[PAIRS].add("season_strayed", np.int8, phases)  # which way, when last seen
        for axis in (ROWS, COLUMNS):
            self._stores[axis].add("season_precision", np.float32, phases)
            self._stores[axis].add("season_visits", np.float32, phases)
