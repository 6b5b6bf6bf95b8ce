"""A replay's output for people: the table of events, and the comparison of sensitivities."""

import io
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowshift.core.data.durations import format_duration
from flowshift.core.data.periods import format_period
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.text import KIND_COLOURS, printable
from flowshift.streamer.pipeline.observers import DetectorView, Observer
from flowshift.streamer.replay.truth import Backtest, Performance

_UNWRAPPED = 10_000  # for a pipe, where each event should stay on one line


class EventTable(Observer):
    needs_every_period = False

    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, str, str, str]] = []
        self._streams = self._periods = 0

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        for event in result.events:
            began, detected = str(format_period(event.period)), format_period(event.detected_at)
            score = f"{event.score:,.0f}"
            summary = f"Grown: {event.summary}" if event.escalates else event.summary
            self._rows.append((event.stream, began, str(detected), event.kind, score, summary))

    def end_stream(self, detector: DetectorView) -> None:
        self._streams += 1
        self._periods += detector.periods

    def end(self) -> None:
        first = 0 if self._streams > 1 else 1
        table = _table(*["Stream", "Began", "Detected", "Kind", "Bits", "What moved"][first:])
        table.columns[-2].justify = "right"
        table.columns[-1].no_wrap = False
        for row in sorted(self._rows, key=lambda row: row[0]):
            cells = [Text(printable(cell)) for cell in row]
            cells[3].stylize(KIND_COLOURS[row[3]])
            table.add_row(*cells[first:])
        console = _console(to_stderr=False)
        if self._rows:
            console.print(table)
        kinds = Counter(row[3] for row in self._rows)
        found = ", ".join(f"{kinds[kind]:,} {kind}" for kind in KIND_COLOURS if kinds[kind])
        streams = f" of {self._streams:,} streams" if self._streams > 1 else ""
        console.print(f"Events in {self._periods:,} periods{streams}: {found or 'none'}.")


class ComparisonTable(Observer):
    sees_all_variants = True

    def __init__(
        self, backtest: Backtest, variants: Sequence[DetectorSettings], to_stderr: bool
    ) -> None:
        self._backtest = backtest
        self._titles = [_title(settings.false_alert_every) for settings in variants]
        self._effects = [f"{settings.min_effect:g}" for settings in variants]
        self._console = _console(to_stderr)

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        self._backtest.add(variant, detector.stream, result)

    def end_stream(self, detector: DetectorView) -> None:
        self._backtest.end_stream(detector.stream)

    def end(self) -> None:
        tallies, has_truth = self._backtest.tallies, bool(self._backtest.incidents)
        table = _table("One false alert in", *self._titles)
        for column in table.columns[1:]:
            column.justify = "right"
        if len(set(self._effects)) > 1:
            table.add_row("Least effect", *self._effects, end_section=True)
        figures = [_figures(tally, self._backtest.weeks) for tally in tallies]
        for name in figures[0] if has_truth else list(figures[0])[:2]:
            table.add_row(name, *(each[name] for each in figures))
        table.add_section()
        for at, (incident, _) in enumerate(tallies[0].delays):
            delays = (tally.delays[at][1] for tally in tallies)
            cells = ("missed" if delay is None else f"delay {delay}" for delay in delays)
            table.add_row(Text(printable(incident)), *cells)
        self._console.print()
        self._console.print(table)
        if outside := self._backtest.outside():
            self._console.print(f"Incidents outside the replay, and not counted: {outside:,}.")


def _title(every: int | timedelta | None) -> str:
    if every is None:
        return "default"
    return format_duration(every) if isinstance(every, timedelta) else f"{every:,}"


def _figures(tally: Performance, weeks: float | None) -> dict[str, str]:
    found = [delay for _, delay in tally.delays if delay is not None]
    return {
        "Alerts": f"{tally.alerts:,}",
        "Pages a week": f"{tally.alerts / weeks:,.2f}" if weeks else "-",
        "Incidents found": f"{len(found):,} of {len(tally.delays):,}",
        "False alerts": f"{tally.false:,}",
        "False pages a week": f"{tally.false / weeks:,.2f}" if weeks else "-",
        "Benefit": f"{tally.benefit / len(tally.delays):.2f}" if tally.delays else "-",
        "FAR": f"{tally.false / tally.alerts:.2f}" if tally.alerts else "-",
        "Mean delay": f"{fmean(found):.2f}" if found else "-",
    }


def _table(*titles: str) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for title in titles:
        table.add_column(title, no_wrap=True, overflow="fold")
    return table


def _console(to_stderr: bool) -> Console:
    file = sys.stderr if to_stderr else sys.stdout
    if isinstance(file, io.TextIOWrapper):
        file.reconfigure(errors="backslashreplace")  # names may not fit the terminal's encoding
    return Console(file=file, width=None if file.isatty() else _UNWRAPPED, highlight=False)
