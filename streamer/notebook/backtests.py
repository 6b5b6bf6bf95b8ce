"""Alerts against known incidents, as frames."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
from narwhals import Implementation

from flowshift.core.events import Result
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import Source
from flowshift.streamer.notebook.frames import as_html, from_rows, to_arrow
from flowshift.streamer.pipeline.observers import DetectorView, Observer
from flowshift.streamer.replay.truth import Backtest, KnownIncident, Performance, read_incidents

_FIGURES = "alerts", "false_alerts", "incidents", "found", "benefit", "mean_delay"


def incidents_of(given: Any, options: FileOptions) -> list[KnownIncident]:
    """From a file, a frame, or a list of periods."""
    if isinstance(given, str | PathLike):
        return read_incidents(fspath(given), options)
    if isinstance(given, Iterable) and not hasattr(given, "columns"):
        table = pa.table({"period": pa.array(list(map(str, given)), pa.string())})
    else:
        table = to_arrow(given)[0]
    if "nodes" in table.column_names and pa.types.is_nested(table["nodes"].type):
        joined = [";".join(map(str, names or ())) for names in table["nodes"].to_pylist()]
        table = table.drop_columns("nodes").append_column("nodes", pa.array(joined))
    return read_incidents(Source("the incidents", Path(), table), options)


class Judge(Observer):
    sees_all_variants = True

    def __init__(self, backtest: Backtest) -> None:
        self._backtest = backtest

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        self._backtest.add(variant, detector.stream, result)

    def end_stream(self, detector: DetectorView) -> None:
        self._backtest.end_stream(detector.stream)


class BacktestResult:
    """`summary` has a row for each choice of settings, and `incidents` one for each under each."""

    def __init__(
        self, backtest: Backtest, choices: Sequence[Mapping[str, Any]], library: Implementation
    ) -> None:
        names = list(choices[0])
        labels = [list(map(str, choice.values())) for choice in choices]
        tallies = list(zip(labels, backtest.tallies, strict=True))
        rows = ([*label, *_figures(tally)] for label, tally in tallies)
        self.summary = from_rows([*names, *_FIGURES], rows, library)
        rows = (
            [*label, incident, delay is not None, float("nan") if delay is None else float(delay)]
            for label, tally in tallies
            for incident, delay in tally.delays
        )
        self.incidents = from_rows([*names, "incident", "found", "delay"], rows, library)
        self.outside = backtest.outside()  # incidents that fell in no stream's periods

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), str(self.summary)])

    def _repr_html_(self) -> str:
        return as_html(self._heading(), self.summary, self.incidents, most=36)

    def _heading(self) -> list[str]:
        outside = f"Incidents outside the frame, and not counted: {self.outside:,}"
        return ["Backtest", outside] if self.outside else ["Backtest"]


def _figures(tally: Performance) -> tuple[float, ...]:
    delays = [delay for _, delay in tally.delays if delay is not None]
    benefit = tally.benefit / len(tally.delays) if tally.delays else float("nan")
    mean_delay = fmean(delays) if delays else float("nan")
    return tally.alerts, tally.false, len(tally.delays), len(delays), benefit, mean_delay
