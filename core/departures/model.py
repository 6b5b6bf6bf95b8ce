"""Compare, weigh, judge and learn: one period's way through the default model."""

import math
from functools import partial
from typing import NamedTuple

from flowshift.core.arrays import Floats
from flowshift.core.calendar import Phase
from flowshift.core.departures.comparison import BySide, Comparison
from flowshift.core.departures.departure import Counts, Departure
from flowshift.core.departures.evidence import BLOCK, Evidence, Persistence, is_local, is_sudden
from flowshift.core.departures.forecast import Forecast
from flowshift.core.departures.incident import SECOND_CHANGE_BITS, Incident
from flowshift.core.departures.noise import CLIP
from flowshift.core.departures.temper import Temper
from flowshift.core.departures.window import Window
from flowshift.core.ledger import Ledger
from flowshift.core.model import Change, Model, Verdict
from flowshift.core.settings import DetectorSettings

WARM_UP = 9  # periods, after one turn of a short cycle
SHORT_CYCLE = 24
SEARCH_BITS = 2.0  # for saying which kind of evidence was used
# A period with this much evidence is all but kept out of the forecast, for a few in a row at most.
SUSPICIOUS_BITS, HELD_PACE, LONGEST_HOLD = 4.0, 0.1, 3


class Finding(NamedTuple):
    seen: Comparison
    nodes: BySide  # standard residuals
    bits: Floats  # of each kind of evidence
    persistence: Persistence
    score: float
    suspicion: float
    leader: int  # the kind that gave the most

    @property
    def leeway(self) -> float:
        """Nodes' moves are noise to a block that stands out alone, but may be the news too."""
        return 3.0 if is_local(self.bits) else 1.0


class DepartureModel(Model):
    saved = ("needed", "held", "forecast", "evidence", "temper", "window", "incident")

    def __init__(self, ledger: Ledger, settings: DetectorSettings) -> None:
        self._ledger, self._min_effect = ledger, settings.min_effect
        # The transition: a change is given a chance of one in `false_alert_every`.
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
        forecast.prepare(phase, float(CLIP) * min(math.sqrt(self.temper.temperature(BLOCK)), 2))
        if forecast.periods == 1:
            return Verdict(-self._change_bits)
        young, known = forecast.periods < self.needed, forecast.season.knows(phase)
        trial_ends = known and bool(forecast.season.on_trial)
        if trial_ends and not incident.is_open:
            forecast.end_trial(resumed=None)

        found = self._find(forecast.compare(young), phase)
        periods_back, against_earlier = 0, None
        if incident.is_open:
            found, periods_back, against_earlier = self._look_back(found, phase)
            if trial_ends:
                forecast.end_trial(resumed=periods_back > 0)
        bits_back = incident.bits_back

        self.window.record(found.seen, forecast.unit)
        departure = self._departure(found) if found.score > 0 and not young else None
        change: Change | None = None
        if departure and incident.covers(departure, found.score):
            incident.extend(against_earlier)
        elif departure and (found.score > SECOND_CHANGE_BITS or not incident.is_unsettled):
            change = departure.change
            incident.open(departure, found.seen.node_trust, found.leeway)
        else:
            departure = None
        self._learn(found, departure, phase, young, known)
        # Phases never seen before, such as the first weekend, may be the cause: wait them out.
        incident.age(can_expire=not forecast.season.on_trial)
        return Verdict(
            found.score if change else min(found.score, 0), change, periods_back, bits_back
        )

    def _find(self, seen: Comparison, phase: Phase | None) -> Finding:
        nodes = self.forecast.node_residuals(seen)
        bits, persistence = self.evidence.weigh(seen, nodes, self.forecast.noise.square)
        tempered, suspicion, leader = self.temper.tempered(bits, phase)
        score = tempered - self._change_bits
        return Finding(seen, nodes, bits, persistence, score, suspicion, leader)

    def _look_back(self, found: Finding, phase: Phase | None) -> tuple[Finding, int, Counts | None]:
        """Resume the forecast from before the incident, if the flows have gone back to it.

        Returns the finding that now holds, for how many periods the flows have been back, and, if
        they are not, how they compare with that forecast.
        """
        forecast, incident = self.forecast, self.incident
        earlier = forecast.compare_earlier(incident.earlier_trust())
        against_earlier = forecast.to_explain(earlier, incident.leeway)
        if periods := incident.periods_back(against_earlier, forecast.spreads):
            kept = self.evidence.set_aside()
            back = self._find(earlier, phase)
            # The departure is gone, but the period may be as far out in some other way.
            if back.score < max(0.0, found.score / 2):
                incident.undo()
                self.window.clear()
                return back, periods, None
            self.evidence.take_back(kept)
        return found, 0, against_earlier

    def _departure(self, found: Finding) -> Departure | None:
        return self.window.departure(
            partial(self.forecast.to_explain_past, found.seen.node_trust, found.leeway),
            sudden=is_sudden(found.bits),
            temperature=max(1.0, self.temper.temperature(found.leader) / 4),
            min_effect=self._min_effect,
            quantum=self.forecast.quantum,
        )

    def _learn(
        self,
        found: Finding,
        departure: Departure | None,
        phase: Phase | None,
        young: bool,
        known: bool,
    ) -> None:
        forecast, level = self.forecast, self.forecast.level
        suspicious = found.suspicion > SUSPICIOUS_BITS and not departure and not young
        self.held = self.held + 1 if suspicious else 0
        held = 0 < self.held <= LONGEST_HOLD
        # Until a short cycle has been seen once, its rhythm would pass for misfit.
        if forecast.periods > 3 and (known or forecast.periods > self.needed - WARM_UP + 2):
            self.temper.learn(found.bits, phase, self._ledger.pairs.size)
        if not self.incident.is_unsettled and not (forecast.noise.grain and forecast.periods % 16):
            forecast.noise.see_grain()  # a change's own step would pass for the unit
        was_first_turn = forecast.season.first_turn > 0
        forecast.learn(found.seen, found.nodes, young, not (departure or held), held)
        if departure:
            level.restart(departure)
            self.window.clear()
        elif young and was_first_turn and phase and phase.cycle.periods <= SHORT_CYCLE:
            level.average(found.seen)
        else:
            level.follow(found.seen, HELD_PACE if held else 1.0)
            if not held and (known or not young):
                level.learn_drift(found.persistence)
        if departure or (was_first_turn and not forecast.season.first_turn):
            self.evidence.forget()
