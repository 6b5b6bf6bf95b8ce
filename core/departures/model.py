"""Forecast, compare, judge and learn: one period's way through the default model."""

import math
from typing import Any, NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Singles
from flowshift.core.calendar import Phase
from flowshift.core.departures.block_evidence import block_bits, build_up, keep_building
from flowshift.core.departures.incident import Incident
from flowshift.core.departures.level import age_nodes, follow
from flowshift.core.departures.node_evidence import NodeEvidence, moved_nodes_bits
from flowshift.core.departures.noise import MEMORY, Noise, Variance
from flowshift.core.departures.presence import Presence
from flowshift.core.departures.residuals import (
    Interaction,
    Margins,
    Weighed,
    fit_margins,
    interaction,
    node_sums,
    pair_trust,
    weigh,
)
from flowshift.core.departures.season import Season
from flowshift.core.departures.temper import Temper, pair_bits
from flowshift.core.departures.window import Departure, Window
from flowshift.core.ledger import RECENT, Ledger
from flowshift.core.model import Model, Verdict
from flowshift.core.settings import DetectorSettings

FADE = 0.75  # of older periods' evidence, for each period of age
LEAST_GAIN, MOST_GAIN = 0.02, 0.6
SUDDEN, GRADUAL = slice(0, 4), slice(4, 7)


class Look(NamedTuple):
    """A period as it compares with one level."""

    forecast: Singles
    trust: Singles
    gains: list[Singles]
    weighed: Weighed
    margins: Margins
    pairs: Interaction
    nodes: list[Floats]


class DepartureModel(Model):
    saved = (
        "unit",
        "scale",
        "periods",
        "needed",
        "gain",
        "faded",
        "faded_squares",
        "noise",
        "rhythm",
        "temper",
        "incident",
        "window",
        "row_presence",
        "column_presence",
        "row_evidence",
        "column_evidence",
    )

    def __init__(self, ledger: Ledger, settings: DetectorSettings) -> None:
        self._ledger, self._settings = ledger, settings
        self._nodes = ledger.sources.columns, ledger.targets.columns
        for name in ("level", "built_observed", "built_expected"):
            ledger.pairs.add(name, np.float32)
        ledger.sources.columns.add("direction", np.float64)
        self.unit = 0.0
        self.scale = 1.0
        self.periods = 0
        self.needed = 8
        self.gain = 0.05
        self.faded = self.faded_squares = 0.0
        self.noise = Noise(ledger.pairs)
        self.rhythm = Season(ledger)
        self.temper = Temper(7)
        self.incident = Incident(ledger)
        self.window = Window(ledger)
        self._presence = self.row_presence, self.column_presence = [
            Presence(n) for n in self._nodes
        ]
        self._evidence = self.row_evidence, self.column_evidence = [
            NodeEvidence(n) for n in self._nodes
        ]
        self._transition_bits = math.log2(settings.false_alert_every)

    @property
    def warm_up(self) -> float:
        return min(1.0, self.periods / self.needed)

    @property
    def season(self) -> str | None:
        return self.rhythm.name if self.rhythm.in_use else None

    def judge(self, phase: Phase | None) -> Verdict:
        ledger, pairs = self._ledger, self._ledger.pairs
        raw = ledger.counts()
        if not raw.any():
            self.window.skip()
            return Verdict(-self._transition_bits)
        self.unit = self.unit or float(raw[raw > 0].mean())
        counts = np.minimum(raw / self.unit, 1e9).astype(np.float32)
        if self.periods < 8 or self.periods % 16 == 0:
            self.noise.see_grain(raw, ledger.counts(1), self.unit)
        self.rhythm.follow(phase)
        if self.periods < self.needed:
            turn = phase.cycle.periods if phase else 0
            self.needed = max(turn + 9 if 0 < turn <= 24 else 16 if turn else 9, self.periods + 1)
        self.periods += 1
        if self.periods == 1:
            self.scale = float(counts.sum())
            pairs["level"][:] = counts / self.scale
            for nodes in self._nodes:
                nodes["memory"][:] = 1
            return Verdict(-self._transition_bits)
        level = pairs["level"]
        if self.periods <= 3:
            self._settle_noise(counts, level)
        if phase and self.rhythm.first_turn < 0 and self.rhythm.visits[phase.number] == 1:
            noise = self._variance()
            scale = float(counts.sum())
            self.rhythm.measure(
                counts, level, np.ones_like(level), phase, scale, noise, learn=False
            )

        look = self._look(counts, level, phase)
        bits = self._bits(look, gradual=True)
        score = self._score(bits)
        periods_back = 0
        if self.incident.is_open:
            before = self._look(counts, pairs["earlier_level"], phase, look)
            departure = self.window.latest(before.weighed, counts, self._routine(before))
            periods_back = self.incident.periods_back(departure, self.rhythm.is_known(phase))
            if periods_back:
                bits_before = self._bits(before, gradual=False)
                if self._score(bits_before) < max(0, score / 2):
                    self.incident.undo()
                    self._forget_evidence()
                    self.window.available = 0
                    look, bits, score = before, bits_before, self._score(bits_before)
                else:
                    periods_back = 0
        self.window.record(look.forecast, look.weighed.scale)
        change, departure = None, None
        alarmed = score > 0 and self.warm_up == 1
        if alarmed:
            tempered = self.temper.tempered(bits)
            kind = int(np.argmax(tempered))
            temperature = max(1.0, bits[kind] / tempered[kind] / 4)
            sudden = self._score(np.where(np.arange(7) < 4, bits, 0)) > 0
            departure = self.window.explain(
                look.trust,
                self._variance(),
                self._spreads(),
                self.unit,
                sudden,
                temperature,
                self._settings.min_effect,
            )
        self.debug = bits, self.temper.tempered(bits), alarmed, departure is not None
        if (
            self.periods > 3
            and self.rhythm.is_known(phase)
            or self.warm_up == 1
            or self.periods > self.needed - 7
        ):
            self.temper.learn(bits)
        if departure and not self.incident.covers(departure):
            change = departure.change
            self.incident.open(departure, can_cut=not periods_back)
        self._learn(counts, look, phase, departure)
        if departure and not change and self.incident.is_open:
            before = self._look(counts, pairs["earlier_level"], phase, look)
            self.incident.extend(
                departure, self.window.latest(before.weighed, counts, self._routine(before))
            )
        elif departure and not change:
            self.incident.extend(departure, None)
        self.incident.age()
        return Verdict(score if change else min(score, 0.0), change, periods_back)

    def _spreads(self) -> tuple[float, float]:
        return self.row_evidence.spread, self.column_evidence.spread

    def _routine(self, look: Look) -> Any:
        return self._spreads()

    def _variance(self) -> Variance:
        return self.noise.variance(self.row_evidence.spread + self.column_evidence.spread)

    def _settle_noise(self, counts: Singles, level: Singles) -> None:
        """The first guess at the noise may be far out, and each fit's weights rest on the last."""
        for _ in range(6):
            look = self._look(counts, level, None)
            self.noise.learn(counts, look.pairs.fitted, look.trust, memory=0.0, by_pair=False)
            for evidence, totals, residuals in zip(self._evidence, look.margins, look.nodes):
                evidence.learn(totals, residuals, 0.0, 0.0, 0.0, calm=False)

    def _look(
        self, counts: Singles, level: Singles, phase: Phase | None, like: Look | None = None
    ) -> Look:
        pairs, variance = self._ledger.pairs, self._variance()
        ends = pairs["row"], pairs["column"]
        sizes = self._nodes[0].size, self._nodes[1].size
        forecast = self.rhythm.forecast(level, phase, self.scale, variance)
        if like:
            trusts, gains = self.incident.earlier_trust(like.gains)
        else:
            trusts, gains = [], []
            for presence, own, size in zip(self._presence, ends, sizes):
                sums = node_sums(own, counts, forecast, size)
                trust, gain = presence.call_roll(
                    sums[0], sums[1], float(variance.quantum), self.periods
                )
                trusts.append(trust)
                gains.append(gain)
        trust = pair_trust(*ends, *trusts)
        weighed = weigh(counts, forecast, trust, pairs["noisiness"], variance)
        margins = fit_margins(*ends, weighed, *sizes, *self._spreads())
        rest = interaction(*ends, counts, forecast, weighed, margins, variance.quantum)
        nodes = [self._evidence[k].residuals(margins[k], trusts[k]) for k in (0, 1)]
        return Look(forecast, trust, gains, weighed, margins, rest, nodes)

    def _bits(self, look: Look, gradual: bool) -> Floats:
        pairs, width = self._ledger.pairs, self._nodes[1].size
        ends, direction = (pairs["row"], pairs["column"]), self._nodes[0]["direction"]
        observed, expected = look.pairs.observed, look.pairs.expected
        bits = np.zeros(7)
        bits[0], _ = block_bits(*ends, observed, expected, np.zeros(len(direction)), width)
        bits[1], bits[2] = moved_nodes_bits(look.nodes[0]), moved_nodes_bits(look.nodes[1])
        bits[3] = pair_bits(look.pairs.peak, pairs.size)
        if gradual and self.faded:
            squares = FADE**2 * self.faded_squares + 1
            stretch = (FADE * self.faded + 1) / squares
            built = build_up(
                observed, expected, pairs["built_observed"], pairs["built_expected"], FADE, stretch
            )
            bits[4], direction[:] = block_bits(*ends, *built, direction, width)
            for k in (0, 1):
                bits[5 + k] = moved_nodes_bits(
                    self._evidence[k].building(look.nodes[k], FADE, squares**-0.5)
                )
        return bits

    def _score(self, bits: Floats) -> float:
        tempered = self.temper.tempered(bits).tolist()
        best = -math.inf
        for kinds in (tempered[SUDDEN], tempered[GRADUAL]):
            top = max(kinds)
            best = max(best, top + sum(max(b - 3, 0) for b in kinds) - max(top - 3, 0))
        return best - 2 - self._transition_bits

    def _forget_evidence(self) -> None:
        self.faded = self.faded_squares = 0.0
        self._ledger.pairs["built_observed"][:] = 0
        self._ledger.pairs["built_expected"][:] = 0
        for nodes in self._nodes:
            nodes["building"][:] = 0

    def _learn(
        self, counts: Singles, look: Look, phase: Phase | None, departure: Departure | None
    ) -> None:
        pairs, variance = self._ledger.pairs, self._variance()
        level, scale = pairs["level"], look.weighed.scale
        calm = departure is None
        known = self.rhythm.is_known(phase)
        young = self.periods < self.needed
        reference = pairs["earlier_level"] if self.incident.is_open and not known else level
        self.rhythm.measure(
            counts,
            reference,
            look.trust,
            phase,
            float(np.dot(look.forecast, np.ones_like(level))) * scale,
            variance,
            learn=True,
            limit=4.0 if calm else 1.5,
        )
        memory = 0.6 if young else MEMORY
        self.noise.learn(
            counts,
            look.pairs.fitted,
            look.trust,
            memory=memory,
            by_pair=calm and self.periods > 4 and (known or not young),
        )
        norm = self.faded_squares**-0.5 if self.faded else 0.0
        for evidence, totals, residuals in zip(self._evidence, look.margins, look.nodes):
            evidence.learn(
                totals,
                residuals,
                FADE,
                norm,
                memory,
                calm and self.periods > 4 and (known or not young),
            )
        self.scale += 0.2 * (min(scale, 4 * self.scale) - self.scale)
        if departure:
            self.window.restart(departure, level, look.forecast, look.gains)
            self._forget_evidence()
            return
        built = pairs["built_observed"], pairs["built_expected"]
        drifts = [
            age_nodes(nodes["memory"], gains, effects, self.gain, evidence.drift)
            for nodes, gains, effects, evidence in zip(
                self._nodes, look.gains, look.margins[2:], self._evidence
            )
        ]
        follow(
            pairs["row"],
            pairs["column"],
            counts,
            look.forecast,
            scale,
            look.weighed.weight,
            look.pairs,
            *built,
            *look.gains,
            *drifts,
            level,
        )
        persistence = keep_building(look.pairs.observed, look.pairs.expected, *built, FADE)
        if known or not young:
            self.gain = min(max(self.gain + 0.2 * persistence, LEAST_GAIN), MOST_GAIN)
        self.faded, self.faded_squares = FADE * self.faded + 1, FADE**2 * self.faded_squares + 1
        if self.rhythm.first_turn == 0 and phase:
            self.rhythm.end_first_turn(level, self.scale, variance)
            self._forget_evidence()
