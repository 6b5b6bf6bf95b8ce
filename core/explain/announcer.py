"""Puts a model's verdicts into events, withholds those that are expected, and follows the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import RECENT, PairTable
from flowshift.core.data.periods import instant, instant_in, parse_period
from flowshift.core.events import Event, Kind, Move, Sample, event_id
from flowshift.core.explain.expectations import is_expected, is_total_expected
from flowshift.core.explain.heat_map import heat_map_of
from flowshift.core.explain.moves import (
    Ranked,
    block_of,
    moves_of,
    nodes_of,
    ranked_blocks,
    rounded,
)
from flowshift.core.explain.sentences import change_sentence, reverted_sentence, volume_sentence
from flowshift.core.explain.severity import Severities, share_moved
from flowshift.core.rules import Expected
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.calendar import Calendar, Moment, default_budget
from flowshift.core.stream.segmentation import Segmentation
from flowshift.core.stream.verdict import AlertKey, Change, Normal, Return, Swing, Verdict


@dataclass
class _Case:
    """One of the model's open alerts."""

    incident: int  # the instant of its first alert
    is_told: bool = True
    followed: Move | None = None


class Announcer(Saved):
    def __init__(
        self,
        stream: str,
        settings: DetectorSettings,
        segmentation: Segmentation,
        calendar: Calendar,
        table: PairTable,
    ) -> None:
        self._stream, self._rules = stream, settings.expected
        self._zone = settings.zone
        self._segmentation, self._calendar, self._table = segmentation, calendar, table
        self._severities = Severities()
        self.cases: dict[str, _Case] = {}  # by id

    def save(self) -> dict[str, Any]:
        cases = {name: [*vars(case).values()] for name, case in self.cases.items()}
        return {"severities": self._severities.save(), "cases": cases}

    def load(self, state: dict[str, Any]) -> None:
        self._severities.load(state["severities"])
        for name, (incident, is_told, followed) in state["cases"].items():
            self.cases[name] = _Case(incident, is_told, followed and Move(*followed))

    def told(self, alerts: Iterable[AlertKey]) -> list[str]:
        return [self._id_of(alert) for alert in alerts if self._case(alert).is_told]

    def ends(self, returns: Sequence[Return]) -> list[Event]:
        return [
            self._event(
                "reverted",
                min(each.periods, RECENT - 1),
                each.bits,
                reverted_sentence(alert.kind, parse_period(alert.began)),
                resolves=self._id_of(alert),
            )
            for each in returns
            for alert in each.alerts
            if self._case(alert).is_told
        ]

    def withdraw(self, alerts: Iterable[AlertKey], why: str) -> list[Event]:
        events, now, segment = [], self._calendar.period(), self._segmentation.number
        for alert in alerts:
            if (case := self._case(alert)).is_told:
                name, began = self._id_of(alert), parse_period(alert.began)
                self.cases[name] = _Case(case.incident, is_told=False)
                told = Event(name, self._stream, alert.kind, began, now, 0, segment, "")
                events.append(told.withdrawn(now, segment, why))
        return events

    def close_expected(self, alerts: Sequence[AlertKey]) -> list[Event]:
        """The ends of the open incidents that rules were made from."""
        marked = {instant(rule.closes) for rule in self._in_force() if rule.closes is not None}
        incidents = {self._case(alert).incident for alert in alerts if alert.instant in marked}
        now = self._calendar.last
        over = (a for a in alerts if a.instant < now and self._case(a).incident in incidents)
        return self.withdraw(over, "it is marked as expected")

    def alerts(self, verdict: Verdict, moment: Moment) -> tuple[list[Event], list[Event]]:
        """Those to raise, and those to withhold."""
        change, swing, rules = verdict.change, verdict.swing, self._in_force()
        found: list[tuple[Event, Change | Swing, bool]] = []
        if change:
            ranked = ranked_blocks(change, self._table)
            moves = moves_of(ranked, change, self._table)
            is_news = not all(is_expected(rules, *each, change, self._table) for each in moves)
            event = self._explained(change, ranked, verdict.score, [move for move, _ in moves])
            found.append((event, change, is_news))
        if swing:
            move = Move("total", None, None, rounded(swing.observed), rounded(swing.expected))
            summary = volume_sentence(swing.observed, swing.expected)
            event = self._event("volume", 1, swing.bits, summary, moves=[move])
            is_news = found[0][2] if swing.is_side_effect else not is_total_expected(rules, move)
            found.append((event, swing, is_news))

        raised, withheld, severity = [], [], None
        if shares := [share_moved(cause) for _, cause, is_news in found if is_news]:
            memory = default_budget(moment.length)
            severity = self._severities.grade(max(shares), self._table.periods, memory)
        for event, cause, is_news in found:
            incident = cause.escalates.instant if cause.escalates else moment.instant
            first = self._first_told(cause.escalates) if cause.escalates else None
            followed = event.moves[0] if is_news and not first else None
            self.cases[event.id] = _Case(incident, is_news, followed)
            if is_news:
                raised.append(replace(event, severity=severity, escalates=first))
            else:
                withheld.append(event)
        return raised, withheld

    def follow(
        self, normals: Mapping[AlertKey, Normal], still_open: Iterable[AlertKey]
    ) -> dict[str, list[Sample]]:
        """Call last in a period, as it also lets go of the alerts that are no longer open."""
        samples = {}
        for alert, normal in normals.items():
            if move := self._case(alert).followed:
                periods = (
                    min(RECENT, self._table.periods) if alert.instant == self._calendar.last else 1
                )
                ages = range(periods - 1, -1, -1)
                samples[self._id_of(alert)] = [
                    Sample(self._calendar.period(age), *map(rounded, amounts))
                    for age, amounts in zip(ages, normal.read(move, ages), strict=True)
                ]
        self.cases = {self._id_of(alert): self._case(alert) for alert in still_open}
        return samples

    def _in_force(self) -> list[Expected]:
        now = instant_in(self._zone, self._calendar.period()) if self._rules else 0
        return [r for r in self._rules if r.start is None or instant_in(self._zone, r.start) <= now]

    def _first_told(self, first: AlertKey) -> str | None:
        """An incident that began as expected is first told of once it has outgrown that."""
        if self._case(first).is_told:
            return self._id_of(first)
        cases = self.cases.items()
        return next(
            (
                n
                for n, each in cases
                if each.incident == first.instant and each.is_told and each.followed
            ),
            None,
        )

    def _case(self, alert: AlertKey) -> _Case:
        """One that release 0.1 raised has none on record."""
        return self.cases.get(self._id_of(alert)) or _Case(alert.instant)

    def _explained(
        self, change: Change, ranked: list[Ranked], score: float, moves: list[Move]
    ) -> Event:
        table = self._table
        blocks = [block_of(each, change, table) for each in ranked]
        summary = change_sentence(blocks, [each.is_wide for each in ranked], change)
        nodes, heat_map = nodes_of(ranked, change, table), heat_map_of(change, table)
        evidence = {"blocks": blocks, "nodes": nodes, "heat_map": heat_map, "moves": moves}
        return self._event("change", change.periods, score, summary, **evidence)

    def _id_of(self, alert: AlertKey) -> str:
        return event_id(self._stream, alert.kind, alert.instant)

    def _event(self, kind: Kind, periods: int, score: float, summary: str, **more: Any) -> Event:
        began, now = self._calendar.period(periods - 1), self._calendar.period()
        name = event_id(self._stream, kind, instant(now), more.get("resolves"))
        segment, score = self._segmentation.number, max(round(score, 1), 0.1)
        return Event(name, self._stream, kind, began, now, score, segment, summary, **more)
