"""`detect`, and what can be asked of its result."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from itertools import product, repeat
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals import Implementation

from flowshift.core.data.periods import parse_period
from flowshift.core.errors import FlowError
from flowshift.core.events import Event
from flowshift.core.segments import Segment
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.progress import say
from flowshift.streamer.communities.answers import Answers
from flowshift.streamer.communities.dated import Dated
from flowshift.streamer.communities.from_files import range_graph
from flowshift.streamer.communities.query import Query
from flowshift.streamer.files.flow_history import FlowHistory
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import read_table
from flowshift.streamer.notebook.backtests import BacktestResult, Judge, incidents_of
from flowshift.streamer.notebook.frames import Frame, as_html, from_rows, to_arrow
from flowshift.streamer.notebook.groups import CommunityFrames, ComparisonFrames, LineageFrames
from flowshift.streamer.notebook.keywords import changed, flow_errors, in_keywords, read_keywords
from flowshift.streamer.notebook.traces import StreamTrace, Stretch, Traces
from flowshift.streamer.pipeline.observers import Observer
from flowshift.streamer.pipeline.runner import Replay
from flowshift.streamer.replay.outputs import ReportFile
from flowshift.streamer.replay.scheduling import replay_history
from flowshift.streamer.replay.truth import Backtest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Part = int | tuple[Any, Any]  # a segment's number, or from one period up to but without another
_Number = int | np.integer | None

_OF_EVENTS = "id", "stream", "kind", "period", "detected_at", "score", "segment", "severity"
_MORE_OF_EVENTS = "summary", "resolves", "escalates"
_OF_BLOCKS = "sources", "targets", "expected", "observed"


def detect(
    frame: Frame,
    *,
    config: str | PathLike[str] | DetectorSettings | None = None,
    jobs: int | None = None,
    **keywords: Any,
) -> "Detection":
    """Run the detector over a pandas or Polars frame, as `flowshift replay` does over a file.

    `period`, `source`, `target`, `count` and `stream` name the frame's columns, where their names
    do not say it. Rows that are single events need `every`, such as "1h". The other keywords are
    replay's options and the detector's settings, which override those of `config`.

    >>> import pandas as pd
    >>> trips = pd.DataFrame({"at": ["2024-01-01 08:15", "2024-01-01 08:40", "2024-01-01 09:05"]})
    >>> history = detect(trips.assign(source="a", target="b"), period="at", every="1h")
    >>> history.scores["total"].tolist()
    [2.0, 1.0]
    """
    with flow_errors():
        if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
            raise FlowError("`jobs` must be 1 or more, or None for all cores")
        if isinstance(config, str | PathLike):
            from flowshift.streamer.settings import load_settings  # slow to import

            config = load_settings(Path(config)).detector
        table, library = to_arrow(frame)
        options, settings = read_keywords(
            keywords, table.column_names, config or DetectorSettings()
        )
        return Detection(read_table(table, options), options, settings, library, jobs)


class Detection:
    """Where there are several streams, a method about one of them needs `stream`."""

    def __init__(
        self,
        history: FlowHistory,
        options: FileOptions,
        settings: DetectorSettings,
        library: Implementation,
        jobs: int | None,
    ) -> None:
        self.settings, self._jobs = settings, jobs
        self._history, self._options, self._library = history, options, library
        weakref.finalize(self, history.__exit__)
        self._answers = cache(Answers)  # by time limit
        for note in history.notes:
            _tell(f"Note: {note}")
        records = Traces()
        self._replay([settings], records, _tell)
        self._records = dict(records.streams)
        self._events = {e.id: e for record in self._records.values() for e in record.events}

    @cached_property
    def events(self) -> Frame:
        """A row for each event, with its leading block."""
        rows = (
            [getattr(event, name) for name in (*_OF_EVENTS, *_MORE_OF_EVENTS)]
            + [getattr(event.blocks[0], name) if event.blocks else None for name in _OF_BLOCKS]
            for event in self._events.values()
        )
        return from_rows((*_OF_EVENTS, *_MORE_OF_EVENTS, *_OF_BLOCKS), rows, self._library)

    @cached_property
    def scores(self) -> Frame:
        """A row for each period."""
        rows = (
            row
            for name, r in self._records.items()
            for row in zip(repeat(name), r.periods, r.scores, r.totals, r.segments, r.warm_ups)
        )
        header = "stream", "period", "score", "total", "segment", "warm_up"
        return from_rows(header, rows, self._library)

    @cached_property
    def segments(self) -> Frame:
        """Rows do not overlap, so a segment that resumed has one for each of its stretches."""
        rows = ((name, *each) for name, r in self._records.items() for each in r.stretches())
        return from_rows(("stream", *Stretch._fields), rows, self._library)

    def event(self, id: str) -> Event:
        """With all of its blocks and nodes."""
        if id not in self._events:
            raise FlowError(f"no event has the id {id!r:.60}")
        return self._events[id]

    @flow_errors()
    def segment(self, number: int | None = None, *, stream: str | None = None) -> Segment:
        """With its graph. By default, the last one that was open."""
        return self._record(stream).segment_file.take(number)

    @flow_errors()
    def communities(
        self, part: Part | None = None, *, stream: str | None = None, **search: Any
    ) -> CommunityFrames:
        """Of a segment, by default the last, or of a range (since, until).

        `search` is `kind`, `method`, `seed` and `seconds`, as for `flowshift communities`.
        """
        return CommunityFrames(self._graph(part, stream), *self._search(**search), self._library)

    @flow_errors()
    def compare(
        self,
        before: Part | None = None,
        after: Part | None = None,
        *,
        stream: str | None = None,
        **search: Any,
    ) -> ComparisonFrames:
        """Two segments or ranges. By default, the last segment and the time before it."""
        if not (isinstance(before, _Number) and isinstance(after, _Number)):
            if before is None:
                raise FlowError("give `before` too, since no segment comes before a range")
            earlier = self._graph(before, stream)
        else:
            kept = self._record(stream).segment_file
            earlier = Dated.of(kept.before(kept.take(after), before))
        graphs = earlier, self._graph(after, stream)
        return ComparisonFrames(graphs, *self._search(**search), self._library)

    @flow_errors()
    def over_time(self, *, stream: str | None = None, **search: Any) -> LineageFrames:
        """The communities of every segment, under ids that last."""
        chronicle = self._record(stream).segment_file.chronicle()
        return LineageFrames(chronicle, *self._search(**search), self._library)

    @flow_errors()
    def backtest(self, incidents: Any, tolerance: int = 3, **choices: Any) -> BacktestResult:
        """Judge the alerts by a frame or file of incidents, or a list of periods.

        Each further keyword is a setting with a list of values, and every combination is tried.
        """
        if tolerance < 1:
            raise FlowError("the tolerance must be 1 or more")
        lists = (given if isinstance(given, list) else [given] for given in choices.values())
        tried = [dict(zip(choices, values, strict=True)) for values in product(*lists)]
        if not tried:
            raise FlowError("a setting's list of values is empty")
        known = incidents_of(incidents, self._options)
        backtest = Backtest(known, len(tried), tolerance, self._options)
        self._replay([changed(self.settings, each) for each in tried], Judge(backtest))
        return BacktestResult(backtest, tried, self._library)

    @flow_errors()
    def report(self, path: str | PathLike[str], title: str = "a frame") -> Path:
        """Write the page as one HTML file, as `flowshift replay --report` does."""
        with ExitStack() as stack:
            self._replay([self.settings], ReportFile(Path(path), title, stack))
        return Path(path)

    def plot(self, *, stream: str | None = None) -> "Figure":
        """The total and the score over time, with the alerts and segments."""
        from flowshift.streamer.notebook.plots import timeline_figure

        return timeline_figure(self._record(stream), self._name(stream))

    def plot_event(self, id: str) -> "Figure":
        """What moved, over time and by source and target."""
        from flowshift.streamer.notebook.plots import event_figure

        event = self.event(id)
        return event_figure(event, self._records[event.stream])

    def __repr__(self) -> str:
        records = self._records.values()
        counts = {
            "stream": len(records),
            "period": sum(len(record.periods) for record in records),
            "segment": sum(len(set(record.segments)) for record in records),
            "event": len(self._events),
        }
        return ", ".join(f"{count:,} {what}{'s' * (count != 1)}" for what, count in counts.items())

    def _repr_html_(self) -> str:
        shown = ("stream",) * (len(self._records) > 1) + (
            "period",
            "kind",
            "summary",
            "segment",
            "id",
        )
        rows = ([getattr(event, name) for name in shown] for event in self._events.values())
        return as_html([repr(self)], from_rows(shown, rows, self._library))

    def _replay(
        self,
        variants: Sequence[DetectorSettings],
        observer: Observer,
        tell: Callable[[str], object] = lambda note: None,
    ) -> None:
        replay = Replay(variants, [observer], tell)
        replay_history(self._history, replay, self._jobs)
        replay.finish()

    def _name(self, stream: str | None) -> str:
        if stream is None and len(self._records) == 1:
            return next(iter(self._records))
        if stream is None or stream not in self._records:
            examples = ", ".join(f"{name!r:.40}" for name in list(self._records)[:5])
            raise FlowError(f"`stream` must name one of {len(self._records):,}, such as {examples}")
        return stream

    def _record(self, stream: str | None) -> StreamTrace:
        return self._records[self._name(stream)]

    def _graph(self, part: Part | None, stream: str | None) -> Dated:
        if isinstance(part, _Number):
            return Dated.of(self._record(stream).segment_file.take(part))
        if not isinstance(part, tuple | list) or len(part) != 2:
            raise FlowError(f"give a segment's number or a range (since, until), not {part!r:.60}")
        since, until = (None if bound is None else parse_period(bound) for bound in part)
        zone = self._options.timezone
        return range_graph(self._history, self._name(stream), (since, until), zone, self.settings)

    def _search(
        self,
        kind: Any = "auto",
        method: Any = "default",
        seed: int = 0,
        seconds: float | None = None,
    ) -> tuple[Answers, Query]:
        return self._answers(seconds), Query(kind=kind, method=method, seed=seed)


def _tell(note: str) -> None:
    say(in_keywords(note))
