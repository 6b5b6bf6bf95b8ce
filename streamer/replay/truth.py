"""Judging alerts against known incidents."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import median_high

from flowshift.core.data.periods import Period, format_period
from flowshift.core.events import Result
from flowshift.core.explain.moves import MAX_NODES
from flowshift.core.rules import matcher
from flowshift.core.stream.calendar import DAY
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.columns import fold
from flowshift.streamer.files.dates import DateReader, looks_like_period
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.period_range import PeriodRange
from flowshift.streamer.files.sources import list_sources, open_tables, plain_errors
from flowshift.streamer.files.table import AmbiguousError, Remarks, Source, Table, tidy
from flowshift.streamer.records.names import clean_names

_NAMES = {
    "period": ("period", "start", "date", "time"),
    "end": ("end",),
    "stream": ("stream",),
    "nodes": ("nodes", "node"),
    "what": ("what", "name", "incident", "description"),
}


@dataclass(frozen=True)
class KnownIncident:
    start: Period
    end: Period
    stream: str | None = None  # None is every stream
    what: str = ""
    nodes: tuple[str, ...] = ()  # globs, one of which its alert must name


@dataclass(frozen=True)
class _Page:
    """The alerts of one period."""

    firsts: set[str]  # the ids of the first alerts of what it tells of
    names: set[str]

    def tells_of(self, incident: KnownIncident) -> bool:
        return not incident.nodes or any(map(matcher(incident.nodes), self.names))


@dataclass
class Performance:
    """How one sensitivity did."""

    alerts: int = 0
    false: int = 0
    benefit: float = 0.0  # summed over the incidents
    delays: list[tuple[str, int | None]] = field(default_factory=list)  # None is missed


class Backtest:
    """An alert is a period with a `change` or a `volume` event.

    It is true if it comes in an incident's first `tolerance` periods, or before the incident's end,
    and names no nodes or one of the incident's. So is one if all that it tells of has had a true
    alert already, and has grown. It finds one incident at most, for a benefit of
    1 - delay / tolerance, and must name one of its nodes if it has any.
    """

    def __init__(
        self,
        incidents: Sequence[KnownIncident],
        variants: int,
        tolerance: int,
        options: FileOptions,
    ) -> None:
        self.incidents = incidents
        self.tallies = [Performance() for _ in range(variants)]
        self._tolerance = tolerance
        self._moment = PeriodRange(options).moment
        self._moments: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._alerts: defaultdict[tuple[str, int], dict[int, _Page]] = defaultdict(dict)
        self._ends: list[int] = []  # of the time that dated streams cover
        self._numbered: set[str] = set()
        self._counted: set[KnownIncident] = set()

    def add(self, variant: int, stream: str, result: Result) -> None:
        moment = self._moment(result.period)
        if variant == 0:
            moments = self._moments[stream]
            del moments[bisect_left(moments, moment) :]  # those that a rewind has undone
            moments.append(moment)
            if isinstance(result.period, int):
                self._numbered.add(stream)
        if alerts := [event for event in result.events if event.kind != "reverted"]:
            # A side that is simply everyone names nobody, and a long one only those that lead.
            sides = (side for e in alerts for move in e.moves for side in move[1:3] if side)
            names = {name for side in sides for name in side[:MAX_NODES]}
            self._alerts[stream, variant][moment] = _Page(
                {e.escalates or e.id for e in alerts}, names
            )

    def end_stream(self, stream: str) -> None:
        moments = self._moments.pop(stream)
        step = median_high([b - a for a, b in pairwise(moments)] or [1])
        self._ends += moments[0], moments[-1] + step
        spans = sorted(self._spans(stream, moments, step), key=lambda span: span[:2])
        for variant, tally in enumerate(self.tallies):
            raised = sorted(self._alerts.pop((stream, variant), {}).items())
            pages = {bisect_right(moments, at) - 1: page for at, page in raised}
            tally.alerts += len(pages)
            credited: set[str] = set()
            for at, page in pages.items():
                during = (incident for first, last, _, incident in spans if first <= at <= last)
                if any(page.tells_of(incident) or not page.names for incident in during):
                    credited |= page.firsts
                tally.false += not page.firsts <= credited
            for first, last, label, incident in spans:
                hits = (at for at in pages if first <= at <= last and pages[at].tells_of(incident))
                hit = next(hits, None)
                tally.delays.append((label, None if hit is None else hit - first))
                if hit is not None:
                    del pages[hit]
                    tally.benefit += max(0, 1 - (hit - first) / self._tolerance)

    @property
    def weeks(self) -> float | None:
        """None if periods are numbered."""
        return (
            None
            if self._numbered or not self._ends
            else (max(self._ends) - min(self._ends)) / (7 * DAY)
        )

    def outside(self) -> int:
        """How many incidents fell in no stream's periods."""
        return len(set(self.incidents) - self._counted)

    def _spans(
        self, stream: str, moments: Sequence[int], step: int
    ) -> Iterator[tuple[int, int, str, KnownIncident]]:
        """The first and last period, by count, in which an alert finds each incident."""
        for incident in self.incidents:
            fits = isinstance(incident.start, int) == (stream in self._numbered)
            if incident.stream not in (None, stream) or not fits:
                continue
            start = self._moment(incident.start)
            first = bisect_right(moments, start) - 1
            is_followed = (
                first + 1 < len(moments) and moments[first + 1] - moments[first] < 1.5 * step
            )
            if first >= 0 and not is_followed and start - moments[first] >= step:
                first += 1  # it began where periods are missing
            if 0 <= first < len(moments):
                self._counted.add(incident)
                end = bisect_right(moments, self._moment(incident.end)) - 1
                words = "" if stream == "default" else stream, format_period(incident.start)
                label = f"{' '.join(map(str, words))} {incident.what:.50}".strip()
                yield first, max(first + self._tolerance - 1, end), label, incident


def read_incidents(given: str | Source, options: FileOptions) -> list[KnownIncident]:
    """From a table with `period` and perhaps `end`, `stream`, `nodes` and `what`, or a list."""
    path, remarks = given if isinstance(given, str) else given.name, Remarks()
    incidents: list[KnownIncident] = []
    with ExitStack() as stack, plain_errors(path):
        for source in list_sources([path], remarks, stack) if isinstance(given, str) else [given]:
            for table in open_tables(source, remarks, FileOptions()):
                incidents += _incidents(table, DateReader(options.date_order))
    if not incidents:
        raise UserError(f"{path}: it lists no incident")
    return list(dict.fromkeys(incidents))


def _incidents(table: Table, dates: DateReader) -> Iterator[KnownIncident]:
    if not table.head:
        return
    header = [fold(cell) for cell in table.head[0][1]]
    columns = {
        role: header.index(name)
        for role, names in _NAMES.items()
        for name in reversed(names)
        if name in header
    }
    if "period" not in columns and not looks_like_period(tidy(table.head[0][1][0])):
        raise UserError(f"{table.name}: it needs a column `period`, or a period on each line")
    for line, row in islice(table.rows(), 1 if columns else 0, None):
        cells = {role: tidy(row[at]) for role, at in columns.items() if at < len(row)}
        if not any(map(tidy, row)):
            continue
        if not columns:  # a plain list, where a space may part the date from the time
            cells = {"period": tidy(" ".join(row) if table.separator == " " else row[0])}
        text = cells.get("period", "")
        try:
            start = dates.read(text)
            end = dates.read(text := cells.get("end") or text)
        except (ValueError, AmbiguousError) as fault:
            raise UserError(f"{table.place(line)}: the period {text!r:.60} {fault}") from None
        stream = clean_names([cells["stream"]], "stream")[0] if cells.get("stream") else None
        # A name may hold a comma itself, so the whole cell counts too.
        nodes = cells.get("nodes", ""), *re.split(r"[;,|]", cells.get("nodes", ""))
        names = tuple(dict.fromkeys(filter(None, map(str.strip, nodes))))
        yield KnownIncident(start, end, stream, cells.get("what", ""), names)
