"""Reading flow files: the one way in for every command."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from math import gcd
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import instant
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.cleaning import Cleaner
from flowshift.streamer.files.counts import CountReader
from flowshift.streamer.files.dates import epoch_time, likely_format
from flowshift.streamer.files.flow_history import FlowHistory, StreamPeriod
from flowshift.streamer.files.long import LongReader
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.pages import Chunk
from flowshift.streamer.files.period_range import PeriodRange
from flowshift.streamer.files.sources import list_sources, open_tables, plain_errors
from flowshift.streamer.files.table import CellBatch, Remarks, Source, Table
from flowshift.streamer.files.totals import Totals
from flowshift.streamer.files.wide import WideReader


def read_flows(
    paths: Sequence[str | Path | Source],
    options: FileOptions | None = None,
    *,
    need_periods: bool = True,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> FlowHistory:
    """Read and check files, folders or `-`. Use the result in a `with` block.

    Without `need_periods`, a table that has no periods is read as the one period 0.
    """
    options = options or FileOptions()
    listing = Remarks()
    with ExitStack() as stack, plain_errors(", ".join(map(str, paths))):
        sources = list_sources(paths, listing, stack)
        while True:
            reading = _Reading(options, need_periods)
            try:
                history = _sorted(reading.chunks(sources), options, bool(options.every), on_rows)
                break
            except _OrderFoundError as found:
                options = replace(options, date_order=found.args[0])
    history.notes, history.has_periods = (
        listing.lines() + reading.remarks.lines(),
        reading.has_periods,
    )
    if history.streams:
        return history
    with history:
        where = sources[0].name if len(sources) == 1 else f"{len(sources)} files"
        stream = f" of the stream {options.stream!r}" if options.stream else ""
        window = " between --since and --until" if history.rows else ""
        raise UserError(
            "; ".join([f"{where}: found no flows{stream}{window}", *history.notes[-3:]])
        )


def read_table(
    table: Any, options: FileOptions | None = None, *, need_periods: bool = True
) -> FlowHistory:
    """`read_flows` for an Arrow table. Messages count its rows from 1."""
    return read_flows([Source("the table", Path(), table)], options, need_periods=need_periods)


def history_of(periods: Iterable[StreamPeriod], options: FileOptions) -> FlowHistory:
    """Sort and sum pieces of periods that come in any order, within --since and --until."""
    zeros = ((*piece, np.zeros(len(piece[2].counts), np.int32)) for piece in periods)
    chunks = (Chunk([stream], same, [period], same, flows) for stream, period, flows, same in zeros)
    with plain_errors("the input"):
        return _sorted(chunks, options, pool_pairs=True)


def _sorted(
    chunks: Iterable[Chunk],
    options: FileOptions,
    pool_pairs: bool,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> FlowHistory:
    def counted() -> Iterator[Chunk]:
        for chunk in chunks:
            if len(chunk.flows.counts):
                history.rows += len(chunk.flows.counts)
                on_rows(history.rows)
                yield chunk

    with ExitStack() as on_failure:
        history = on_failure.enter_context(FlowHistory())
        history.fill(counted(), PeriodRange(options).holds, pool_pairs)
        on_failure.pop_all()
    return history


class _OrderFoundError(Exception):
    """A date has shown how to read earlier ones, so the reading must begin again."""


class _Reading:
    """One pass over the input."""

    def __init__(self, options: FileOptions, need_periods: bool):
        self._options, self._need_periods = options, need_periods
        self.remarks = Remarks(options.skip_bad_rows)
        self.has_periods = True
        self._is_first = True
        self._wide = WideReader(options, Totals(options.totals, self.remarks), need_periods)
        self._cleaner = Cleaner(options)

    def chunks(self, sources: list[Source]) -> Iterator[Chunk]:
        cleaner = self._cleaner
        for source in sources:
            with plain_errors(source.name):
                for table in open_tables(source, self.remarks, self._options):
                    for chunk in self._table_chunks(table):
                        if not cleaner.unclear_date:
                            yield from _as_declared(chunk, table.kind)
                        elif cleaner.periods.dates.order:
                            raise _OrderFoundError(cleaner.periods.dates.order)
        if cleaner.unclear_date:
            raise UserError(cleaner.unclear_date)

    def _table_chunks(self, table: Table) -> Iterator[Chunk]:
        options = self._options
        if not any(cell.strip() for _, cells in table.head for cell in cells):
            self.remarks.notes[f"{table.name} is empty"] += 1
            return
        # The numbers of typed formats reach the reader as text with a decimal point.
        counter = CountReader(options.decimal if table.separator else "point", table.separator)
        if not options.is_wide:
            long = LongReader(table, options, self._need_periods)
            batches, header = long.batches(), long.header
        elif table.may_be_wide:
            batches, header = self._wide.batches(table, counter), ["", ""]
        else:
            raise UserError(f"{table.name}: this format cannot be read with --wide")
        for batch in filter(attrgetter("size"), batches):
            self.has_periods &= "period" in batch.columns
            chunk = self._cleaner.clean(batch, table, counter, header)
            if not options.every:
                _refuse_events(batch, chunk, options)
            if self._is_first and chunk.periods and not options.date_format:
                self._note_numbers(chunk)
            yield chunk

    def _note_numbers(self, chunk: Chunk) -> None:
        self._is_first = False
        formats = {isinstance(p, int) and likely_format(p) for p in chunk.periods}
        if len(formats) == 1 and (pattern := formats.pop()):
            note = "the periods are read as numbers; if they are dates, give --date-format"
            self.remarks.notes[f"{note} {pattern}"] += 1


def _as_declared(chunk: Chunk, kind: str) -> Iterator[Chunk]:
    flows = chunk.flows
    if kind == "bip":  # both sides are numbered from 1
        sources, targets = (
            [f"row {n}" for n in flows.sources],
            [f"column {n}" for n in flows.targets],
        )
        chunk = replace(chunk, flows=replace(flows, sources=sources, targets=targets))
    yield chunk
    if kind == "sym":
        back = Flows(flows.targets, flows.sources, flows.columns, flows.rows, flows.counts)
        yield replace(chunk, flows=back)


def _refuse_events(batch: CellBatch, chunk: Chunk, options: FileOptions) -> None:
    """Events that are not pooled would each be a period, and the result would mean nothing."""
    times = [period for period in chunk.periods if isinstance(period, datetime)]
    is_timed = any(time.hour or time.minute or time.second for time in times)
    numbers = [] if options.date_format else [p for p in chunk.periods if isinstance(p, int)]
    if numbers and all(likely_format(number) == "epoch" for number in numbers):
        times = list(map(epoch_time, numbers))
        is_timed = any(time.second for time in times)
    moments = sorted(map(instant, times))
    gaps = {later - earlier for earlier, later in pairwise(moments)}
    is_uneven = len(gaps) > max(20, len(times) / 100) and gcd(*gaps) < 60e6
    if (is_uneven and len(times) > batch.size / 2) if "count" in batch.columns else is_timed:
        raise UserError(
            f"{batch.place(0)}: the rows look like single events, each with its time; say how "
            "long a period is, such as --every 1h, or give --period-column none for one graph"
        )
