"""Files of raw events, summed into the periods that the daemon would build from them."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby, islice
from math import inf
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from flowshift.core.data.periods import parse_period
from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.validation import mistakes
from flowshift.streamer.files.flow_history import FlowHistory, StreamPeriod
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import history_of, read_flows
from flowshift.streamer.files.sources import list_sources, plain_errors
from flowshift.streamer.files.table import Remarks, Source
from flowshift.streamer.raw.batch import EventBatch
from flowshift.streamer.raw.event_files import Place, holds_events, read_values
from flowshift.streamer.raw.events import MAX_AHEAD_SECONDS, RawEventReader
from flowshift.streamer.raw.measures import measure_of, stream_of
from flowshift.streamer.raw.partials import PeriodSpan, Piece
from flowshift.streamer.raw.sampling import Rates
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.raw.tally import Tally
from flowshift.streamer.raw.unsent import UnsentEvents
from flowshift.streamer.raw.windows import STRAY_DISTANCE, is_far
from flowshift.streamer.records.limits import MAX_RECORD_BYTES
from flowshift.streamer.records.names import DEFAULT_STREAM
from flowshift.streamer.schemas.wanted import Picked

_BATCH_LINES = 20_000
_SETTING_OF = {"period": "time", "source": "source", "target": "target", "stream": "stream"}


def read_flows_or_events(
    paths: Sequence[str | Path],
    options: FileOptions,
    raw: RawSettings | None,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> FlowHistory:
    """`read_flows`, unless the files have the fields that `[raw]` names."""
    if raw is None or options.wide or options.rows_are_targets or options.no_header:
        return read_flows(paths, options, on_rows=on_rows)
    remarks = Remarks(options.skip_bad_rows)
    with ExitStack() as stack, plain_errors(", ".join(map(str, paths))):
        sources = list_sources(paths, remarks, stack)
        if any(holds_events(source, raw, options) for source in sources):
            history = _read(sources, options, _with_flags(raw, options), remarks, on_rows)
        else:
            history = read_flows(sources, options, on_rows=on_rows)
            fields = f"{raw.time!r}, {raw.source!r} and {raw.target!r}"
            remarks.notes[f"[raw] is not applied, as the rows do not have {fields}"] += 1
    history.notes[:0] = remarks.lines()
    return history


def _with_flags(raw: RawSettings, options: FileOptions) -> RawSettings:
    """As everywhere, a flag overrides a setting."""
    if options.date_format or options.date_order or options.decimal:
        raise UserError(
            "[raw] applies to these events, and takes ISO or Unix times and plain numbers; "
            "--date-format, --date-order and --decimal need settings without [raw]"
        )
    flags: dict[str, Any] = {"every": options.every} if options.every else {}
    if options.timezone != FileOptions.timezone:
        flags["timezone"] = options.timezone
    for role, setting in (*_SETTING_OF.items(), ("count", "weight")):
        if len(names := options.column(role)) > 1:
            raise UserError(f"[raw] applies to these events, so give --{role}-column only once")
        if names:
            flags[setting] = None if names[0] == "none" else names[0]
    if "weight" in flags:
        flags["measures"] = {}
    try:
        return RawSettings.model_validate(raw.model_dump() | flags)
    except ValidationError as error:
        name, message = next(iter(mistakes(error).items()))
        raise UserError(f"the flags do not fit [raw]: {name and f'{name}: '}{message}") from None


def _read(
    sources: list[Source],
    options: FileOptions,
    raw: RawSettings,
    remarks: Remarks,
    on_rows: Callable[[int], object],
) -> FlowHistory:
    # As for any file without streams, --stream gives the name.
    own_name = options.stream and options.stream.removesuffix(
        stream_of("", measure_of(options.stream, raw.measures))
    )
    reader = RawEventReader(raw, own_name or DEFAULT_STREAM)
    summer = _Summer(reader, options.stream, remarks, on_rows)
    history = history_of(summer.periods(sources, options), replace(options, timezone=raw.timezone))
    remarks.notes[f"[raw] summed {summer.events:,} events into periods of {raw.every}"] += 1
    if not history.streams:
        with history:
            known = ", ".join(sorted(summer.streams))
            asked = f"; those before --stream, --since and --until are in {known:.300}"
            raise UserError("; ".join([f"found no flows{asked * bool(known)}", *remarks.lines()]))
    return history


class _Summer:
    """A file has no times of arrival, so an event counts as come at the latest time so far."""

    def __init__(
        self,
        reader: RawEventReader,
        only: str | None,
        remarks: Remarks,
        on_rows: Callable[[int], object],
    ) -> None:
        self.events = 0
        self.streams: set[str] = set()
        self._reader, self._only, self._remarks, self._on_rows = reader, only, remarks, on_rows
        self._clock, self._now = 0, int(time.time())
        self._rates = Rates({})
        self._sizes: defaultdict[str, Counter[PeriodSpan]] = defaultdict(Counter)
        self._lone: dict[tuple[str, PeriodSpan], Tally] = {}  # periods with one event so far

    def periods(self, sources: list[Source], options: FileOptions) -> Iterator[StreamPeriod]:
        for source in sources:
            with plain_errors(source.name):
                for values, place in read_values(source, self._reader, options, self._remarks):
                    while sums := self._next_sums(values, place):
                        yield from self._pieces(sums)
        yield from self._lone_events()

    def _next_sums(self, values: Iterator[tuple[Picked, int]], place: Place) -> UnsentEvents | None:
        sums, batch, line, size = UnsentEvents(), EventBatch(self._reader.fields), None, 0
        for value, line in islice(values, _BATCH_LINES):
            batch.add(value, line)
            if isinstance(value, bytes) and (size := size + len(value)) > MAX_RECORD_BYTES:
                break
        added = self._reader.add(sums, batch, self._arrivals)
        if added.problems:
            at, error = min(added.problems, key=itemgetter(0))
            self._remarks.bad_rows(lambda: f"{place(at)}: {error}", len(added.problems))
        self.events += len(added.origins) - added.skipped - len(added.problems)
        self._on_rows(self.events)
        return None if line is None else sums

    def _arrivals(self, _lines: list[int], times: list[Any]) -> list[int]:
        arrivals, clock, latest = [], self._clock, self._now + MAX_AHEAD_SECONDS
        for each in times:
            try:
                seconds = self._reader.seconds(each, clock)
            except FlowError:
                seconds = clock  # it is reported in its turn
            if clock < seconds <= latest:
                clock = seconds
            arrivals.append(self._now if seconds > latest else clock)
        self._clock = clock
        return arrivals

    def _pieces(self, sums: UnsentEvents) -> Iterator[StreamPeriod]:
        tallies: defaultdict[tuple[str, PeriodSpan], Tally] = defaultdict(Tally)
        for _, same_second in groupby(sums.pieces(), attrgetter("arrival")):
            pieces = list(filter(self._is_wanted, same_second))
            self._rates.fill_in(pieces)
            for piece in pieces:
                key = piece.stream, piece.span
                if key in self._lone:
                    tallies[key] = self._lone.pop(key)
                tallies[key].add(piece.sources, piece.targets, piece.counts)
                self._sizes[piece.stream][piece.span] += piece.events
        for (stream, span), tally in tallies.items():
            if self._sizes[stream][span] == 1:
                self._lone[stream, span] = tally
            else:
                yield stream, parse_period(span.name), tally.flows()

    def _is_wanted(self, piece: Piece) -> bool:
        self.streams.add(piece.stream)
        return self._only in (None, piece.stream)

    def _lone_events(self) -> Iterator[StreamPeriod]:
        for stream in {stream for stream, _ in self._lone}:
            spans = sorted(self._sizes[stream], key=attrgetter("start"))
            starts = [-inf, *(span.start for span in spans), inf]
            for before, span, after in zip(starts, spans, starts[2:], strict=False):
                if not (tally := self._lone.get((stream, span))):
                    continue
                if is_far(span, min(span.start - before, after - span.start)):
                    note = f"left out events that lie alone, over {STRAY_DISTANCE} periods away"
                    self._remarks.notes[note] += 1
                else:
                    yield stream, parse_period(span.name), tally.flows()
