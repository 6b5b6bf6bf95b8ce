"""A replay's output for other programs: JSON events, scores as CSV, and the HTML report."""

import csv
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flowshift.core.data.periods import format_period
from flowshift.core.events import Result
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.common.text import spreadsheet_text
from flowshift.streamer.pipeline.observers import DetectorView, Observer


class JsonEvents(Observer):
    needs_every_period = False

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        for event in result.events:
            sys.stdout.buffer.write(to_json(event.to_dict()) + b"\n")
            sys.stdout.buffer.flush()


class ScoreFile(Observer):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        with self._writing():
            self._file = path.open("w", encoding="utf-8", newline="")
        stack.callback(self.end)
        # Quoted, because where the separator is a semicolon, one in a bare name would start a cell.
        self._writer = csv.writer(self._file, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writerow(
            ["stream", "period", "score", "total", "segment", "warm_up", "events"]
        )

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        names = spreadsheet_text(detector.stream), format_period(result.period)
        figures = result.score, result.total, result.segment, result.warm_up
        with self._writing():
            self._writer.writerow([*names, *figures, " ".join(e.kind for e in result.events)])

    def end(self) -> None:
        with self._writing():
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot write the scores to {self._path}: {error.strerror}") from None


class ReportFile(Observer):
    needs_state = True

    def __init__(self, path: Path, title: str, stack: ExitStack) -> None:
        from flowshift.streamer.web.report import Report  # loads the web server's modules

        self._path = path
        self._report = stack.enter_context(Report(title))

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        self._report.add(detector, result)

    def end_stream(self, detector: DetectorView) -> None:
        self._report.finish(detector)

    def end(self) -> None:
        self._report.write(self._path)
