"""From a batch of cells to flows. Blank rows and totals go, and a bad cell is named by its line."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ints
from flowshift.core.data.flows import Flows
from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.cells import distinct_texts, plain_counts
from flowshift.streamer.files.counts import CountReader
from flowshift.streamer.files.dates import AmbiguousDateError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.pages import Chunk
from flowshift.streamer.files.period_cells import PeriodReader
from flowshift.streamer.files.table import (
    COMMENT_MARKS,
    NO_VALUE,
    AmbiguousError,
    CellBatch,
    Constant,
    Table,
)
from flowshift.streamer.files.totals import TOTAL_WORDS
from flowshift.streamer.records.limits import MAX_NAME_LENGTH
from flowshift.streamer.records.names import DEFAULT_STREAM, clean_names, take_pairs, used_names

_ERRORS = "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!"
_PLACEHOLDERS = dict.fromkeys(_ERRORS, "is a spreadsheet's error") | {
    "": "is missing",
    NO_VALUE: "is a formula with no stored value; open the workbook in a spreadsheet and save it",
}
_RULES = {"-" * length for length in range(1, 100)}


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
                if text in _PLACEHOLDERS:
                    raise ValueError(_PLACEHOLDERS[text])
                self.values[code] = reader(text)
            except (ValueError, AmbiguousError) as fault:
                self.faults[code] = fault.with_traceback(None)

    def filled(self) -> Flags:
        return ~self._rows([code for code, text in enumerate(self.texts) if not text])

    def starting(self, marks: tuple[str, ...]) -> Flags:
        return self._rows([code for code, text in enumerate(self.texts) if text.startswith(marks)])

    def among(self, words: set[str]) -> Flags:
        """The rows that have one of these words, whatever its case and with or without colons."""
        found = words.intersection(self._folded)
        return self._rows(
            [at for at, text in enumerate(self._folded if found else ()) if text in found]
        )

    def faulty(self, kind: type[Exception]) -> Flags:
        return self._rows([code for code, fault in self.faults.items() if isinstance(fault, kind)])

    def describe(self, batch: CellBatch, rows: Flags) -> str:
        """The fault in the first of these rows."""
        row = int(rows.argmax())
        text, fault = self.texts[self.codes[row]], self.faults[self.codes[row]]
        shown = "" if text in ("", NO_VALUE) else f" {text[:60]!r}"
        return f"{batch.place(row)}: the {self.role}{shown} {fault}"

    @cached_property
    def _folded(self) -> list[str]:
        return [text.casefold().strip(":") for text in self.texts]

    def _rows(self, codes: list[int]) -> Flags:
        return np.isin(self.codes, codes) if codes else np.zeros(len(self.codes), np.bool_)


class Cleaner:
    def __init__(self, options: FileOptions) -> None:
        self._options = options
        self.periods = PeriodReader(options)
        self.unclear_date: str | None = None  # the first date that waits for the order to be known
        self._numbered: dict[str, bool] = {}
        self._totals = {name.casefold() for name in options.totals} or TOTAL_WORDS
        # A matrix's totals are gone before its cells are read.
        if "none" in options.totals or options.is_wide:
            self._totals = set()

    def clean(
        self, batch: CellBatch, table: Table, counter: CountReader, header: list[str]
    ) -> Chunk:
        sources, targets = (
            _names(end, *distinct_texts(batch.columns[end], batch.size), table.unset)
            for end in ("source", "target")
        )
        streams, periods = self._streams(batch), self._periods(batch, table)
        counts, count_cells = _counts(batch, counter)
        columns = [periods, sources, targets, streams, *count_cells]

        is_total = self._is_total(batch, periods, sources, targets)
        if (is_void := sources.among(_RULES)).any():  # a ruled line, or a log's "no data"
            is_void &= targets.among(_RULES)
        for rows, what in ((is_total, "of totals"), (is_void, "that have dashes for both ends")):
            if rows.any():
                table.remarks.notes[f"left out the rows {what}"] += 1
        keep = ~(is_total | is_void | _is_filler(batch, columns, header))
        if self._options.stream:
            [wanted] = clean_names([self._options.stream], "stream")
            keep &= np.array([name == wanted for name in streams.values])[streams.codes]
        self._refuse(batch, table, [cells for cells in columns if cells.faults], keep)
        self._check_kinds(batch, streams, periods, keep)

        flows = Flows(sources.values, targets.values, sources.codes, targets.codes, counts)
        if keep.all():
            return Chunk(streams.values, streams.codes, periods.values, periods.codes, flows)
        return Chunk(
            *used_names(streams.values, streams.codes[keep]),
            *used_names(periods.values, periods.codes[keep]),
            take_pairs(flows, keep),
        )

    def _streams(self, batch: CellBatch) -> _Cells:
        texts, codes = distinct_texts(batch.columns.get("stream", Constant("")), batch.size)
        unnamed = (None if any(texts) else self._options.stream) or DEFAULT_STREAM
        return _names("stream", [text or unnamed for text in texts], codes)

    def _periods(self, batch: CellBatch, table: Table) -> _Cells:
        if "period" not in batch.columns:
            return _Cells("period", [""], np.zeros(batch.size, np.int32), [0])
        cells = _Cells("period", *self.periods.texts(batch.columns["period"], batch.size))
        while True:
            order = self.periods.dates.order
            cells.read(lambda text: self.periods.read(text, table.days_late))
            if self.periods.dates.order == order:  # or a date has shown how to read earlier ones
                return cells

    def _is_total(
        self, batch: CellBatch, periods: _Cells, sources: _Cells, targets: _Cells
    ) -> Flags:
        in_period, in_source, in_target = (
            c.among(self._totals) for c in (periods, sources, targets)
        )
        # In an otherwise complete row, Total could be a node's real name.
        for cells, other, found in ((sources, targets, in_source), (targets, sources, in_target)):
            if found.any() and not self._options.totals:
                unclear = found & ~in_period & ~periods.faulty(ValueError) & other.filled()
                for row in unclear.nonzero()[0].tolist():
                    name = cells.texts[cells.codes[row]]
                    raise UserError(
                        f"{batch.place(row)}: is the {cells.role} {name!r} a total? "
                        f"Leave it out with --totals {name!r}, or keep it with --totals none"
                    )
        return in_period | in_source | in_target

    def _refuse(self, batch: CellBatch, table: Table, columns: list[_Cells], keep: Flags) -> None:
        """Clears `keep` for the rows that a fault spoils. Raises unless they may be passed over."""
        for cells in columns:
            if (bad := cells.faulty(ValueError) & keep).any():
                table.remarks.bad_rows(partial(cells.describe, batch, bad), int(bad.sum()))
                keep &= ~bad
        for cells in columns:
            if (waiting := cells.faulty(AmbiguousDateError) & keep).any():
                self.unclear_date = self.unclear_date or cells.describe(batch, waiting)
                keep &= ~waiting
            if (unclear := cells.faulty(AmbiguousError) & keep).any():
                raise UserError(cells.describe(batch, unclear))

    def _check_kinds(self, batch: CellBatch, streams: _Cells, periods: _Cells, keep: Flags) -> None:
        """A stream's periods are all numbers or all times."""
        kinds = np.array([isinstance(period, int) for period in periods.values])
        fits = (self._numbered.setdefault(name, kinds[0]) == kinds[0] for name in streams.values)
        if keep.all() and kinds.all() == kinds.any() and all(fits):
            return  # the usual case needs no pass over the rows
        rows = keep.nonzero()[0]
        _, firsts = np.unique((2 * streams.codes + kinds[periods.codes])[rows], return_index=True)
        for row in sorted(rows[firsts].tolist()):
            stream, code = streams.values[streams.codes[row]], periods.codes[row]
            if self._numbered.setdefault(stream, kinds[code]) != kinds[code]:
                raise UserError(
                    f"{batch.place(row)}: the period {periods.texts[code]!r:.60} does not go with "
                    "the earlier ones: a stream has either numbers or dates "
                    "(--date-format says which)"
                )


def _names(role: str, texts: list[str], codes: Ints, unset: Collection[str] = ()) -> _Cells:
    def read(text: str) -> str:
        if text in unset:
            raise ValueError("is this file's sign for no value")
        try:
            return clean_names([text], role)[0]
        except FlowError:
            raise ValueError(f"is over the limit of {MAX_NAME_LENGTH:,} characters") from None

    cells = _Cells(role, texts, codes)
    with suppress(FlowError):
        if {*_PLACEHOLDERS, *unset}.isdisjoint(texts):
            cells.values = clean_names(texts, role)
    if not cells.values:
        cells.read(read)
    return cells


def _counts(batch: CellBatch, counter: CountReader) -> tuple[Floats, list[_Cells]]:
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


def _is_filler(batch: CellBatch, columns: list[_Cells], header: list[str]) -> Flags:
    """Blank rows, comments, and the header again where files were joined."""
    _, sources, targets, *_ = columns
    real = {role for role, column in batch.columns.items() if not isinstance(column, Constant)}
    columns = [cells for cells in columns if cells.role in real - {"stream"}]
    is_odd = np.logical_or.reduce([cells.faulty(Exception) for cells in columns])
    is_bare = not real & {"period", "count"}  # so that any two words pass for a flow
    is_filler: Flags = is_odd | is_bare
    if not is_filler.any():
        return is_filler
    is_like = columns[0].starting(("# ", "% "))
    if is_odd.any():
        has_count = "count" in real - {cells.role for cells in columns}  # in every row
        filled = np.sum([cells.filled() for cells in columns], axis=0) + has_count
        marks = [cells.starting(COMMENT_MARKS) for cells in columns]
        is_like |= (filled == 0) | ((filled == 1) & np.logical_or.reduce(marks))
    if all(header):
        names = [name.casefold().strip(":") for name in header]
        in_source, in_target = sources.among({names[0]}), targets.among({names[1]})
        if is_odd.any() or (in_source == in_target).all():  # or nodes have those names
            is_like |= in_source & in_target
    is_filler &= is_like
    return is_filler
