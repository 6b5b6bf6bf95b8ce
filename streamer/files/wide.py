"""Wide tables: matrices with a row for each source and a column for each target.

A table may hold one matrix, several below one header with the period in a column, or several that
each have their own title and header.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.columns import note_named_period, period_in_name, value_in_path
from flowshift.streamer.files.counts import CountReader, looks_like_count
from flowshift.streamer.files.dates import find_period, looks_like_date
from flowshift.streamer.files.headers import Header, find_header
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import AmbiguousError, CellBatch, Constant, Row, Table, tidy
from flowshift.streamer.files.totals import Totals
from flowshift.streamer.records.limits import MAX_PAIRS
from flowshift.streamer.records.names import number_names


@dataclass(frozen=True, eq=False)
class _Block:
    """A header with the titles above it."""

    header: Header
    line: int
    titles: list[str]


@dataclass
class _Line:
    block: _Block
    number: int
    period: str
    stream: str
    label: str
    values: list[str] = field(repr=False)


class WideReader:
    """Reads the tables of one input, and remembers their totals and their periods."""

    def __init__(self, options: FileOptions, totals: Totals, need_periods: bool) -> None:
        self._options = options
        self._totals = totals
        self._need_periods = need_periods
        self._seen: dict[tuple[str | None, str | None], str] = {}
        self._stacked: tuple[Table, bool] | None = None

    def batches(self, table: Table, counter: CountReader) -> Iterator[CellBatch]:
        """One batch for each matrix."""
        lines = self._lines(table)
        for _, group in groupby(lines, lambda line: (line.block, line.stream, line.period)):
            matrix = []
            for line in group:
                matrix.append(line)
                if len(matrix) * len(line.values) > MAX_PAIRS:
                    raise UserError(
                        f"{table.place(line.number)}: the matrix is over the limit of "
                        f"{MAX_PAIRS:,} cells"
                    )
            yield self._batch(table, matrix, counter)

    def _lines(self, table: Table) -> Iterator[_Line]:
        block = None
        between: list[Row] = []  # rows without counts: titles, or the block's own bad rows
        first_line, header = find_header(table, self._options)
        period = stream = ""
        for number, raw in chain(table.rows(), [(0, [])]):
            cells = [tidy(cell) for cell in raw]
            if cells and (number == first_line or (block and header.comes_again(cells))):
                header = header.renamed(cells)
                titles = [" ".join(filter(None, row)) for _, row in between]
                block, between, period = _Block(header, number, [cells[0], *titles[::-1]]), [], ""
            elif number and not (block and any(map(looks_like_count, header.values(cells)))):
                between += [(number, cells)] if any(cells) else []
            elif block:
                # Words in place of counts are a fault, unless they are notes below the last row.
                is_row = any if number else all
                rows = [row for row in between if is_row(header.values(row[1]))]
                for line, row in [*rows, (number, cells)] if number else rows:
                    # Spreadsheets leave a merged or repeated key blank.
                    period = header.key("period", row) or period
                    stream = header.key("stream", row) or stream
                    label = header.key("label", row)
                    yield _Line(block, line, period, stream, label, header.values(row))
                between = []

    def _batch(self, table: Table, lines: list[_Line], counter: CountReader) -> CellBatch:
        first, names = lines[0], lines[0].block.header.names
        labels = [line.label for line in lines]
        cells = np.array([line.values for line in lines], object)
        texts, codes = number_names(cells.ravel().tolist())
        counter.learn(texts)

        @cache
        def counts() -> Floats:
            values = np.array([_count_or_zero(text, counter) for text in texts])
            return values[codes].reshape(cells.shape)

        total_rows, total_columns = self._totals.find(
            labels, names, counts, table.place(first.number)
        )
        _refuse_repeats(
            table, [line for line, out in zip(lines, total_rows, strict=True) if not out]
        )
        is_node = ~total_columns & _in_matrix(table, lines)
        rows, columns = ((cells != "") & ~total_rows[:, None] & is_node).nonzero()
        ends = np.array(labels, object)[rows].tolist(), np.array(names, object)[columns].tolist()
        sources, targets = ends[::-1] if self._options.rows_are_targets else ends
        found = {"source": sources, "target": targets, "count": cells[rows, columns].tolist()}

        def place(cell: int) -> str:
            name = names[columns[cell]]
            column = f"under {name!r:.60}" if name else "in a column that has no name"
            return f"{table.place(lines[rows[cell]].number)}, {column}"

        return CellBatch(found | self._keys(table, first), len(rows), place)

    def _keys(self, table: Table, first: _Line) -> dict[str, Constant]:
        block = first.block
        stream = first.stream or value_in_path("stream", table, self._options)
        period = first.period or None
        if "period" not in block.header.keys and self._need_periods:
            period = self._find_period(table, block)
            where = table.place(block.line)
            if (earlier := self._seen.setdefault((stream, period), where)) != where:
                raise UserError(
                    f"{where}: this matrix and the one at {earlier} are both for {period}; "
                    "give each its own date, in its file's name or in a title above it"
                )
        elif "period" in block.header.keys:
            period = first.period
        keys = {"period": period, "stream": stream}
        return {role: Constant(value) for role, value in keys.items() if value is not None}

    def _find_period(self, table: Table, block: _Block) -> str:
        # A title may well give the day of the export, so a table of one matrix goes by its name.
        titled = (title if looks_like_date(title) else find_period(title) for title in block.titles)
        in_title = next(filter(None, titled), None)
        in_name = period_in_name(table)
        found = (in_title or in_name) if self._is_stacked(table) else (in_name or in_title)
        # With no date anywhere, the periods may be numbered: matrix_07.csv, or "Week 7".
        names = block.titles[:2] if self._is_stacked(table) else [Path(table.source.name).stem]
        numbers = (re.findall(r"[0-9]+", name) for name in names)
        found = found or next((each[0] for each in numbers if len(each) == 1), None)
        if found is None:
            raise UserError(
                f"{table.place(block.line)}: the matrix has no period; put a date such as 2024-05 "
                "in the file's name or in a title above it, or name a --period-column"
            )
        note_named_period(table, found)
        return found

    def _is_stacked(self, table: Table) -> bool:
        if self._stacked is None or self._stacked[0] is not table:
            blocks = (line.block.line for line in self._lines(table))
            first = next(blocks)
            self._stacked = table, any(line != first for line in blocks)
        return self._stacked[1]


def _in_matrix(table: Table, lines: list[_Line]) -> list[bool]:
    """Which columns are not remarks, nor a side table past a blank column."""
    header, labels = lines[0].block.header, {line.label for line in lines}
    belongs = [at < header.unbroken for at in range(len(header.names))]
    last = [line.values[header.unbroken - 1] for line in lines]
    if any(last) and not any(map(looks_like_count, last)):
        belongs[header.unbroken - 1] = False
    belongs = [fits or name in labels for fits, name in zip(belongs, header.names, strict=True)]
    if not all(belongs):
        names = [name for fits, name in zip(belongs, header.names, strict=True) if not fits]
        table.remarks.notes[f"left out what is beside the matrix: {', '.join(names):.200}"] += 1
    return belongs


def _refuse_repeats(table: Table, lines: list[_Line]) -> None:
    """Adding up a second row of one name would merge matrices whose periods were not found."""
    first_lines: dict[str, int] = {}
    for line in lines:
        if line.label and first_lines.setdefault(line.label, line.number) != line.number:
            raise UserError(
                f"{table.place(line.number)}: {line.label!r:.60} already has a row in this matrix, "
                f"at {table.row_word} {first_lines[line.label]}; if the matrices are stacked, "
                "give each a header of its own, or name a --period-column or --stream-column"
            )


def _count_or_zero(text: str, counter: CountReader) -> float:
    """For finding totals. A bad cell is reported later, with its place."""
    try:
        return counter.read(text)
    except (ValueError, AmbiguousError):
        return 0.0
