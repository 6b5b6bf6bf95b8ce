"""From a batch of cells to flows. Blank rows and totals go, and a bad cell is named by its line."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowshift.core.arrays import Flags, Floats, Ints
from flowshift.core.errors import FlowError
from flowshift.core.flows import Flows
from flowshift.streamer.errors import UserError
from flowshift.streamer.files.cells import distinct_texts, plain_counts
from flowshift.streamer.files.counts import CountReader
from flowshift.streamer.files.dates import AmbiguousDateError
from flowshift.streamer.files.history import Chunk
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.period_cells import PeriodReader
from flowshift.streamer.files.table import COMMENT_MARKS, AmbiguousError, Batch, Constant, Remarks
from flowshift.streamer.files.totals import TOTAL_WORDS
from flowshift.streamer.records.limits import MAX_NAME_LENGTH
from flowshift.streamer.records.names import DEFAULT_STREAM, clean_names, take_pairs, used_names


@dataclass
class _Cells:
    """One column: its distinct texts, what each means or what is wrong with it, and their rows."""

    role: str
    texts: list[str]
    codes: Ints
    values: list[Any] = field(default_factory=list)
    faults: dict[int, Exception] = field(default_factory=dict)

    def read(self, reader: Callable[[str], Any]) -> None:
        self.values, self.faults = [0] * len(self.texts), {}
        for code, text in enumerate(self.texts):
            try:
                if not text:
                    raise ValueError("is missing")
                self.values[code] = reader(text)
            except (ValueError, AmbiguousError) as fault:
                self.faults[code] = fault.with_traceback(None)

    def where(self, test: Callable[[str], object]) -> Flags:
        return self._rows([code for code, text in enumerate(self.texts) if test(text)])

    def faulty(self, kind: type[Exception]) -> Flags:
        return self._rows([code for code, fault in self.faults.items() if isinstance(fault, kind)])

    def describe(self, batch: Batch, row: int) -> str:
        text, fault = self.texts[self.codes[row]], self.faults[self.codes[row]]
        shown = f" {text[:60]!r}" if text else ""
        return f"{batch.place(row)}: the {self.role}{shown} {fault}"

    def _rows(self, codes: list[int]) -> Flags:
        return np.isin(self.codes, codes) if codes else np.zeros(len(self.codes), np.bool_)


class Cleaner:
    def __init__(self, options: FileOptions, remarks: Remarks) -> None:
        self._options = options
        self._remarks = remarks
        self.periods = PeriodReader(options)
        self.unclear_date: str | None = None  # the first date that waits for the order to be known
        self._numbered: dict[str, bool] = {}
        self._totals = {name.casefold() for name in options.totals} or TOTAL_WORDS
        if "none" in options.totals:
            self._totals = set()

    def clean(self, batch: Batch, counter: CountReader, header: tuple[str, ...]) -> Chunk:
        sources, targets = self._names(batch, "source"), self._names(batch, "target")
        streams, periods = self._streams(batch), self._periods(batch)
        counts, count_cells = self._counts(batch, counter)
        columns = [periods, sources, targets, streams, *count_cells]

        keep = ~self._is_total(batch, periods, sources, targets)
        if any(cells.faults for cells in columns):
            keep &= ~_is_filler(batch, periods, sources, targets, count_cells, header)
        if self._options.stream:
            [wanted] = clean_names([self._options.stream], "stream")
            keep &= np.array([name == wanted for name in streams.values])[streams.codes]
        for cells in columns:
            if cells.faults:
                keep &= ~self._refuse(batch, cells, keep)

        self._check_kinds(batch, streams, periods, keep)

        flows = Flows(sources.values, targets.values, sources.codes, targets.codes, counts)
        if keep.all():
            return Chunk(streams.values, streams.codes, periods.values, periods.codes, flows)
        return Chunk(
            *used_names(streams.values, streams.codes[keep]),
            *used_names(periods.values, periods.codes[keep]),
            take_pairs(flows, keep),
        )

    def _names(self, batch: Batch, role: str) -> _Cells:
        return _read_names(_Cells(role, *distinct_texts(batch.columns[role], batch.size)))

    def _streams(self, batch: Batch) -> _Cells:
        texts, codes = distinct_texts(batch.columns.get("stream", Constant("")), batch.size)
        unnamed = (None if any(texts) else self._options.stream) or DEFAULT_STREAM
        return _read_names(_Cells("stream", [text or unnamed for text in texts], codes))

    def _periods(self, batch: Batch) -> _Cells:
        if "period" not in batch.columns:
            return _Cells("period", [""], np.zeros(batch.size, np.int32), [0])
        cells = _Cells("period", *self.periods.texts(batch.columns["period"], batch.size))
        order = self.periods.dates.order
        cells.read(self.periods.read)
        if self.periods.dates.order != order:  # a later date has shown how to read earlier ones
            cells.read(self.periods.read)
        return cells

    def _counts(self, batch: Batch, counter: CountReader) -> tuple[Floats, list[_Cells]]:
        if "count" not in batch.columns:
            return np.ones(batch.size), []
        column = batch.columns["count"]
        if (counts := plain_counts(column, counter.reads_plainly)) is not None:
            if not counter.style and (counts != counts.round()).any():
                counter.style = "point"  # so that later batches are held to it
            return counts, []
        cells = _Cells("count", *distinct_texts(column, batch.size))
        counter.learn(cells.texts)
        cells.read(counter.read)
        return np.array(cells.values, np.float64)[cells.codes], [cells]

    def _is_total(self, batch: Batch, periods: _Cells, sources: _Cells, targets: _Cells) -> Flags:
        in_period, in_source, in_target = (
            cells.where(lambda text: text.casefold().rstrip(":") in self._totals)
            for cells in (periods, sources, targets)
        )
        is_total: Flags = in_period | in_source | in_target
        if not is_total.any():
            return is_total
        # In an otherwise complete row, Total could be a node's real name.
        for cells, other, found in ((sources, targets, in_source), (targets, sources, in_target)):
            unclear = found & ~in_period & ~periods.faulty(ValueError) & other.where(bool)
            if unclear.any() and not self._options.totals:
                row = int(unclear.argmax())
                name = cells.texts[cells.codes[row]]
                raise UserError(
                    f"{batch.place(row)}: is the {cells.role} {name!r} a total? "
                    f"Leave it out with --totals {name!r}, or keep it with --totals none"
                )
        self._remarks.notes["left out the rows of totals"] += 1
        return is_total

    def _check_kinds(self, batch: Batch, streams: _Cells, periods: _Cells, keep: Flags) -> None:
        """A stream's periods are all numbers or all times."""
        kinds = np.array([isinstance(period, int) for period in periods.values])
        if keep.all() and kinds.all() == kinds.any():  # the usual case needs no pass over the rows
            kind = bool(kinds[0])
            if all(self._numbered.setdefault(name, kind) == kind for name in streams.values):
                return
        rows = keep.nonzero()[0]
        codes = streams.codes[rows]
        is_number = kinds[periods.codes[rows]]
        expected = np.zeros(len(streams.values), np.bool_)
        expected[codes[::-1]] = is_number[::-1]  # each stream's first row is written last
        for code in np.bincount(codes).nonzero()[0].tolist():
            expected[code] = self._numbered.setdefault(streams.values[code], expected[code])
        if (odd := is_number != expected[codes]).any():
            row = int(rows[odd.argmax()])
            raise UserError(
                f"{batch.place(row)}: the period {periods.texts[periods.codes[row]]!r:.60} "
                "does not go with the earlier ones: a stream has either numbers or dates "
                "(--date-format says which)"
            )

    def _refuse(self, batch: Batch, cells: _Cells, keep: Flags) -> Flags:
        """The rows that this column spoils. Raises unless they may be passed over."""
        waiting = cells.faulty(AmbiguousDateError) & keep
        if waiting.any() and not self.unclear_date:
            self.unclear_date = cells.describe(batch, int(waiting.argmax()))
        unclear = cells.faulty(AmbiguousError) & keep & ~waiting
        if unclear.any():
            raise UserError(cells.describe(batch, int(unclear.argmax())))
        bad = cells.faulty(ValueError) & keep
        if bad.any():
            self._remarks.bad_rows(lambda: cells.describe(batch, int(bad.argmax())), int(bad.sum()))
        return bad | waiting


def _read_names(cells: _Cells) -> _Cells:
    def read(text: str) -> str:
        try:
            return clean_names([text], cells.role)[0]
        except FlowError:
            raise ValueError(f"is over the limit of {MAX_NAME_LENGTH:,} characters") from None

    try:
        cells.values = clean_names(cells.texts, cells.role)
    except FlowError:
        cells.read(read)
    return cells


def _is_filler(
    batch: Batch,
    periods: _Cells,
    sources: _Cells,
    targets: _Cells,
    counts: list[_Cells],
    header: tuple[str, ...],
) -> Flags:
    """Blank rows, comments, and the header again."""
    columns = [sources, targets, *counts]
    if not isinstance(batch.columns.get("period"), Constant):
        columns.append(periods)
    filled = sum(cells.where(bool).astype(np.int8) for cells in columns)
    marked = np.logical_or.reduce(
        [c.where(lambda text: text.startswith(COMMENT_MARKS)) for c in columns]
    )
    is_filler: Flags = (filled == 0) | ((filled == 1) & marked)
    if "count" in batch.columns and not counts:  # every row has a count, so none is blank
        is_filler[:] = False
    if all(header):
        source, target = (name.casefold() for name in header)
        is_filler |= sources.where(lambda text: text.casefold() == source) & targets.where(
            lambda text: text.casefold() == target
        )
    return is_filler
