"""Compare, weigh, judge and learn: one period's way through the default model."""

import math
from functools import partial
from typing import NamedTuple

from flowshift.core.arrays import Floats
from flowshift.core.calendar import Phase
from flowshift.core.departures.comparison import BySide, Comparison
from flowshift.core.departures.departure import Departure
from flowshift.core.departures.evidence import BLOCK, BUILT_BLOCK, DISTANCE, Evidence, Persistence
from flowshift.core.departures.forecast import Forecast
from flowshift.core.departures.incident import Incident
from flowshift.core.departures.noise import CLIP
from flowshift.core.departures.temper import Temper
from flowshift.core.departures.window import Window
from flowshift.core.ledger import Ledger
from flowshift.core.model import Model, Verdict
from flowshift.core.settings import DetectorSettings

WARM_UP = 9  # periods, after one turn of the cycle if that is short
SHORT_CYCLE = 24
SEARCH_BITS = 2.0  # for saying which kind of evidence was used
SUSPICIOUS_BITS = 4.0  # a period with this much evidence is kept out of the forecast,
LONGEST_HOLD = 3  # for this many periods in a row at most
HELD_PACE = 0.1
UNSETTLED_BITS = 12.0  # what a second change costs extra while an incident is unsettled


class Finding(NamedTuple):
    seen: Comparison
    nodes: BySide  # standard residuals
    bits: Floats
    persistence: Persistence
    score: float
    suspicion: float
    leader: int  # the kind of evidence that gave the most


class DepartureModel(Model):
    saved = ("needed", "held", "forecast", "evidence", "temper", "window", "incident")

    def __init__(self, ledger: Ledger, settings: DetectorSettings) -> None:
        self._ledger, self._min_effect = ledger, settings.min_effect
        # A change is given a chance of one in `false_alert_every`.
        self._change_bits = math.log2(settings.false_alert_every) + SEARCH_BITS
        self.needed = WARM_UP
        self.held = 0
        self.forecast = Forecast(ledger)
        self.evidence = Evidence(ledger)
        self.temper = Temper()
        self.window = Window(ledger)
        self.incident = Incident(ledger)

    @property
    def warm_up(self) -> float:
        return min(1.0, self.forecast.periods / self.needed)

    @property
    def season(self) -> str | None:
        return self.forecast.season.name if self.forecast.season.in_use else None

    def judge(self, phase: Phase | None) -> Verdict:
        forecast, incident = self.forecast, self.incident
        if not self._ledger.total:
            self.window.clear()  # nothing flowed, so nothing is known of the structure
            return Verdict(-self._change_bits)
        if forecast.periods < self.needed and phase:
            turn = phase.cycle.periods
            self.needed = WARM_UP + (turn if turn <= SHORT_CYCLE else WARM_UP)
        # A noisy stream's evidence is divided, so each pair may give that much more.
        forecast.prepare(phase, CLIP * min(math.sqrt(self.temper.temperature(BLOCK)), 2))
        if forecast.periods == 1:
            return Verdict(-self._change_bits)
        young, known = forecast.periods < self.needed, forecast.season.knows(phase)

        found = self._find(forecast.compare(young), phase)
        earlier, periods_back = None, 0
        if incident.is_open:
            earlier = forecast.compare_earlier(incident.earlier_trust())
            periods_back = incident.periods_back(forecast.to_explain(earlier))
            if periods_back and (back := self._go_back(earlier, found, phase)):
                found, earlier = back, None
            else:
                periods_back = 0
        bits_back = incident.bits_back

        self.window.record(found.seen, forecast.unit)
        departure = self._departure(found) if found.score > 0 and not young else None
        change = None
        if departure and incident.covers(departure):
            incident.extend(forecast.to_explain(earlier) if earlier else None)
        elif departure and incident.is_unsettled and found.score < UNSETTLED_BITS:
            if ABSORB:
                incident.extend(forecast.to_explain(earlier) if earlier else None)
            else:
                departure = None
        elif departure:
            change = departure.change
            incident.open(departure, found.seen.node_trust)
        self.debug = found, departure
        self._learn(found, departure, phase, young, known)
        incident.age(known)
        score = found.score if change else min(found.score, 0.0)
        return Verdict(score, change, periods_back, bits_back)

    def _find(self, seen: Comparison, phase: Phase | None) -> Finding:
        nodes = self.forecast.node_residuals(seen)
        bits, persistence = self.evidence.weigh(seen, nodes, self.forecast.noise.square)
        self.temper.remove_rhythm(bits, phase)
        tempered, suspicion, leader = self.temper.tempered(bits)
        return Finding(
            seen, nodes, bits, persistence, tempered - self._change_bits, suspicion, leader
        )

    def _go_back(self, earlier: Comparison, found: Finding, phase: Phase | None) -> Finding | None:
        """Resume the earlier forecast, unless the period is as far from it in some other way."""
        kept = self.evidence.set_aside()
        back = self._find(earlier, phase)
        if back.score >= max(0.0, found.score / 2):
            self.evidence.take_back(kept)
            return None
        self.incident.undo()
        self.window.clear()
        return back

    def _departure(self, found: Finding) -> Departure | None:
        forecast = self.forecast
        return self.window.departure(
            partial(forecast.to_explain_past, found.seen.node_trust),
            sudden=found.bits[:BUILT_BLOCK].max() > found.bits[BUILT_BLOCK:DISTANCE].max(),
            temperature=max(FT, self.temper.temperature(found.leader) / 4),
            min_effect=self._min_effect,
            quantum=forecast.quantum,
        )

    def _learn(
        self,
        found: Finding,
        departure: Departure | None,
        phase: Phase | None,
        young: bool,
        known: bool,
    ) -> None:
        forecast, pairs = self.forecast, self._ledger.pairs
        suspicious = found.suspicion > SUSPICIOUS_BITS and not departure and not young
        self.held = self.held + 1 if suspicious else 0
        held = 0 < self.held <= LONGEST_HOLD
        if forecast.periods > 3 and (known or forecast.periods > self.needed - WARM_UP + 2):
            self.temper.learn(found.bits, phase)
        # A phase seen for the first time is learned against the level from before it.
        level = pairs["earlier_level" if self.incident.is_open and not known else "level"]
        in_first_turn = forecast.season.first_turn
        forecast.learn(found.seen, found.nodes, level, young, not (departure or held), held)
        if departure:
            forecast.level.restart(departure)
            self.window.clear()
        elif young and in_first_turn and phase and phase.cycle.periods <= SHORT_CYCLE:
            forecast.level.average(found.seen)
        else:
            forecast.level.follow(found.seen, HELD_PACE if held else 1.0)
            if not held and (known or not young):
                forecast.level.learn_drift(found.persistence)
        if departure or (in_first_turn and not forecast.season.first_turn):
            self.evidence.forget()


ABSORB = 1
FT = 1.25
