"""Dynamic model selection: in each period, stay, open an incident, or return from one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from flowshift.core.answer import Answer, Question
from flowshift.core.data.arrays import Floats
from flowshift.core.data.days_off import ORDINARY
from flowshift.core.data.pair_table import PairTable
from flowshift.core.model.answers import answer_to
from flowshift.core.model.change import change_of
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.incidents import Incident, Incidents
from flowshift.core.model.kinds import IS_SEARCH, IS_TOTAL
from flowshift.core.model.leaves import leaves_of
from flowshift.core.model.look import Look
from flowshift.core.model.peaks import Peaks
from flowshift.core.model.renaming import rename_nodes
from flowshift.core.model.roster import MISFIT_GAUGE
from flowshift.core.model.search import IS_CHANGE, is_large, propose
from flowshift.core.model.timing import timing_of
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.calendar import Moment
from flowshift.core.stream.verdict import AlertKey, Change, Model, Return, Swing, Verdict

WARM_UP = 9  # periods, after one turn of a short cycle
SHORT_CYCLE = 24
LEAST_PEAKS = 4
KIND_BITS = 3.0  # for saying which kind of evidence leads
VAST = 2  # a factor on the total that is told of even if a change accounts for it
_TOTAL_KINDS = np.flatnonzero(IS_TOTAL)


class DefaultModel(Model):
    saved = ("needed", "forecast", "peaks", "incidents")

    def __init__(self, table: PairTable, settings: DetectorSettings) -> None:
        self._table, self._settings = table, settings
        self.needed = WARM_UP
        self.forecast = Forecast(table, settings.min_effect, settings.min_amount)
        self.peaks = Peaks()
        self.incidents = Incidents(self.forecast)
        self._length: int | None = None
        self._timing = timing_of(None, settings.false_alert_every)

    @property
    def warm_up(self) -> float:
        return min(
            1.0,
            self.forecast.age / self.needed,
            (self.peaks.periods + 1) / (LEAST_PEAKS + 1),
        )

    @property
    def season(self) -> str | None:
        return self.forecast.routine.rhythm()

    @property
    def open_alerts(self) -> list[AlertKey]:
        return [alert for incident in self.incidents.open for alert in incident.alerts]

    @property
    def nbytes(self) -> int:
        return self.forecast.nbytes + self.peaks.past.nbytes

    def judge(self, moment: Moment) -> Verdict:
        forecast, incidents = self.forecast, self.incidents
        price = self._enter(moment)
        if not self._table.pairs.size:
            return Verdict(-price)
        forecast.enter(moment, self._timing, incidents.watched())
        is_judged, age = self._is_judged, forecast.age
        is_lesson = moment.day == ORDINARY and moment.quiet != ()
        if is_judged and is_lesson and self._table.total and not (incidents.open or moment.quiet):
            bits = forecast.learn_if_quiet(self.peaks.limits(price))
            if bits is not None:
                score = self.peaks.best(bits, IS_CHANGE) - price
                self._learn_peaks(bits, price, age)
                forecast.rebase()
                return Verdict(score)
        forecast.prepare()
        over = incidents.review() if incidents.open else []
        first = look = incidents.look()
        score, change, swing = -price, None, None
        if is_judged and moment.quiet != ():
            if self._table.total:
                score, change, look = self._select(look, price, moment, over)
            swing = self._swing(look, price, moment) or self._side_effect(
                change, score, look, moment
            )
        normals = incidents.normals(look)
        if is_lesson:
            forecast.learn(look)
            self._learn_peaks(first.bits, price, age)
        else:
            forecast.pass_over(look)
        if change or swing:
            forecast.steps.forget()
        if change:
            forecast.blocks.forget()
        incidents.move_on(over, look, is_lesson)
        if not incidents.open:
            forecast.rebase()
        returns = [
            Return(each.alerts, each.periods_back, each.evidence / math.log(2)) for each in over
        ]
        return Verdict(score, change, swing, returns, normals)

    def answer(self, question: Question, moment: Moment) -> Answer:
        self._enter(moment)
        found = answer_to(question, self.forecast, self._unjudged_look(moment), moment)
        return found if self._is_judged else replace(found, reason="the stream is still warming up")

    def rename(self, name_of: Callable[[str], str | None]) -> None:
        rename_nodes(self.forecast, name_of)

    def move_clock(self, microseconds: int) -> None:
        self.forecast.routine.move_clock(microseconds)
        self.forecast.pairs.forget_phases()
        self.peaks.rushes.move_clock(microseconds)

    def rehearse(self, moment: Moment, is_real: bool) -> Look:
        """Learn from the pair table's latest period without judging it."""
        price = self._enter(moment)
        look = self._unjudged_look(moment)
        if is_real:
            self.peaks.learn(look.bits, price, self._timing)
        self.forecast.learn(look)
        return look

    @property
    def _is_judged(self) -> bool:
        periods = self.forecast.age + bool(self._table.total)
        return periods >= self.needed and self.peaks.periods >= LEAST_PEAKS

    def _unjudged_look(self, moment: Moment) -> Look:
        self.forecast.enter(moment, self._timing, self.incidents.watched())
        self.forecast.prepare()
        return self.incidents.look()

    def _enter(self, moment: Moment) -> float:
        """Returns the price of a transition: one stretch's chance of it follows from the budget."""
        if moment.length != self._length:
            self._length = moment.length
            self._timing = timing_of(moment.length, self._settings.false_alert_every)
        self.peaks.enter(moment)
        if moment.turn and self.forecast.age < self.needed:
            self.needed = WARM_UP + (moment.turn if moment.turn <= SHORT_CYCLE else WARM_UP)
        return math.log2(max(self._timing.budget / self.peaks.stretch, 4)) + KIND_BITS

    def _learn_peaks(self, bits: Floats, price: float, age: int) -> None:
        forecast = self.forecast
        # Until a short cycle has been seen once, its rhythm would pass for peaks.
        if age > max(3, self.needed - WARM_UP - 2):
            bits = bits * ~IS_SEARCH if forecast.routine.is_unfamiliar else bits
            self.peaks.learn(bits, price, self._timing)
        if not (self._table.periods % 8 or forecast.is_finite):
            raise FloatingPointError("the forecast is not finite")

    def _select(
        self, look: Look, price: float, now: Moment, over: Sequence[Incident]
    ) -> tuple[float, Change | None, Look]:
        forecast, incidents = self.forecast, self.incidents
        while True:
            may_be_broad = not (incidents.is_in_aftermath or forecast.routine.is_unfamiliar)
            tree = propose(forecast, look, self.peaks, price, may_be_broad)
            if tree.score <= 0:
                break
            if all(map(incidents.is_undoing, tree.leaves)):  # such as where a failover had gone
                forecast.follow(tree.rest.struck & ~look.struck, look)
                look = tree.rest
                continue
            # A change cannot reach back over the start of the open segment.
            most = max(1, min([self._table.pending - 1, *(each.periods_back for each in over)]))
            factors = np.ones(len(forecast.shares)) if tree.factors is None else tree.factors
            shares, look = (forecast.shares * factors).astype(np.float32), tree.rest
            change = change_of(tree.leaves, forecast, look, shares, most)
            owner = incidents.owner(tree.leaves[0], change.periods, look)
            forecast.rescale(factors)
            if not owner:
                incidents.begin(
                    tree.leaves, look, AlertKey("change", now.instant, now.labels[-change.periods])
                )
                return tree.score, change, look
            incidents.widen(owner, tree.leaves, look)
        for incident in incidents.open:
            is_candidate = not incident.is_volume and incident not in over
            if is_candidate and (score := incidents.growth(incident, look, price)) > 0:
                leaves = [incidents.marked.as_found(leaf) for leaf in incident.leaves]
                change = change_of(leaves, forecast, look, incidents.normal_shares(incident), 1)
                incident.alerts.append(AlertKey("change", now.instant, now.labels[-1]))
                return score, replace(change, escalates=incident.alerts[0]), look
        return tree.score, None, look

    def _swing(self, look: Look, price: float, now: Moment) -> Swing | None:
        """Of the general level, which no few nodes can move."""
        forecast, incidents, total = self.forecast, self.incidents, self._table.total
        for incident in incidents.open:
            if incident.is_volume and not incident.is_adopted:
                if (score := incidents.growth(incident, look, price)) <= 0:
                    return None
                incident.alerts.append(AlertKey("volume", now.instant, now.labels[-1]))
                normal = incidents.readings(incident, look)[0].expected * forecast.mass
                return Swing(score, total, normal, incident.alerts[0])
        bits = self.peaks.tempered(look.bits)
        kind = int(_TOTAL_KINDS[bits[_TOTAL_KINDS].argmax()])
        if bits[kind] <= price:
            return None
        (leaf,) = leaves_of(kind, forecast, look, float(bits[kind]), 1)
        total, normal = look.outlook.total if now.quiet else total, leaf.normal * forecast.mass
        if abs(total - normal) < forecast.min_amount or not is_large(
            forecast, look, leaf, total, normal
        ):
            return None
        incidents.begin([leaf], look, AlertKey("volume", now.instant, now.labels[-1]))
        look.outlook.is_held[:MISFIT_GAUGE] = True
        return Swing(leaf.bits - price, self._table.total, normal)

    def _side_effect(
        self, change: Change | None, score: float, look: Look, now: Moment
    ) -> Swing | None:
        """A new change's own effect on the total, which is part of its incident."""
        total, without = self._table.total, look.outlook.total
        if not change or change.escalates or now.quiet or without / VAST < total < VAST * without:
            return None
        self.incidents.open[-1].alerts.append(AlertKey("volume", now.instant, now.labels[-1]))
        return Swing(score, total, without, is_side_effect=True)
