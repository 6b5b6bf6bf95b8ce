"""CSV and its kin, a block of lines at a time. `csv` says what a block holds, and Arrow is a
quicker way to the same cells where its rows are regular."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats.dialect import FIELDS, find_dialect, names_in
from flowshift.streamer.files.formats.streams import SMALL_BLOCK, Block, read_blocks, read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import HEAD_ROWS, CellBatch, Remarks, Row, Source, Table

MAX_COLUMNS = 100_000

_NFDUMP_SUMMARY = re.compile(
    rb"^(No match(ing|ed) flows\W*\n)?Summary(\W*\nflows\Wbytes\Wpackets.*\n.*"
    rb"|: total flows: .*(\n(Time window|Total \w+ processed|Sys): .*)*)",
    re.MULTILINE,
)


class DelimitedTable(Table):
    separator: str

    def __init__(self, source: Source, remarks: Remarks, options: FileOptions) -> None:
        super().__init__(source, remarks)
        self._encoding = options.encoding
        lines = list(islice(read_lines(source, options.encoding), HEAD_ROWS))
        self._dialect = dialect = find_dialect(lines, options)
        self.separator, self.unset, self.kind = dialect.separator, dialect.unset, dialect.kind
        self.has_named_columns = dialect.header is not None

    def rows(self) -> Iterator[Row]:
        if header := self._dialect.header:
            yield header[0], list(header[1])
        blocks = self._blocks(header[0] + 1 if header else 1, SMALL_BLOCK)
        for block in blocks:
            yield from self._parse(block, blocks)

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[CellBatch]:
        first = self.head[skip:] or list(islice(self.rows(), skip, skip + 1))
        blocks = self._blocks(first[0][0]) if first else iter([])
        for block in blocks:
            if cells := self._regular(block[1], width, wanted):
                columns = {at: cells[str(at)].chunk(0) for at in wanted}
                yield CellBatch(columns, len(cells), partial(self._find, block))
            else:
                yield from self._gather(self._parse(block, blocks), width, wanted)

    def _blocks(self, start: int, size: int = 0) -> Iterator[Block]:
        """From line `start` on. What is no data is left empty, so the rest keeps its numbers."""
        marks = self._dialect.comments.encode()
        for line, data in read_blocks(self.source, self._encoding, size):
            if line < start:
                *above, data = data.split(b"\n", start - line)
                line += len(above)
            if any(mark in data for mark in marks):
                comment = partial(self._comment, line)
                data = re.sub(rb"\n[ \t]*([%b].*)" % marks, comment, b"\n" + data)[1:]
            if self._dialect.has_summary and b"Summary" in data:
                data = _NFDUMP_SUMMARY.sub(lambda match: b"\n" * match[0].count(b"\n"), data)
            if line >= start:
                yield line, data.replace(b"\t", b" ") if self.separator == " " else data

    def _comment(self, line: int, match: re.Match[bytes]) -> bytes:
        header, text = self._dialect.header, match[1].decode()
        if header and FIELDS.match(text) and names_in(text, self.separator) != header[1]:
            line += match.string.count(b"\n", 0, match.start())
            raise UserError(f"{self.place(line)}: the fields change here; give each log as a file")
        return b"\n"

    def _parse(self, block: Block, later: Iterator[Block]) -> Iterator[Row]:
        """A block's rows, and those of later ones for as long as a quoted cell joins them."""
        done = 0  # lines

        def lines() -> Iterator[str]:
            for _, data in chain([block], later):
                text = io.StringIO(data.decode())
                yield from map(_unpadded, text) if self.separator == " " else text
                if done == reader.line_num:
                    return
            raise UserError(
                f"{self.place(block[0] + done)}: a quote opens here and is never closed"
            )

        quote = '"' if self._dialect.has_quotes else None
        reader = csv.reader(
            lines(), delimiter=self.separator, skipinitialspace=True, quotechar=quote
        )
        try:
            for cells in reader:
                line, done = block[0] + done, reader.line_num
                if len(cells) > MAX_COLUMNS:
                    raise UserError(
                        f"{self.place(line)}: it is over the limit of {MAX_COLUMNS:,} columns"
                    )
                if cells:
                    yield line, cells
        except csv.Error as error:
            place = self.place(block[0] + done)
            raise UserError(f"{place}: {error}; is a quote left open?") from None

    def _regular(self, data: bytes, width: int, wanted: Sequence[int]) -> pa.Table | None:
        """The block's cells, if Arrow reads them as `csv` would."""
        is_quoted = self._dialect.has_quotes and b'"' in data
        names = list(map(str, range(width)))
        read = names if self.separator == " " else [names[at] for at in {*wanted, width - 1}]
        settings = (
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=self.separator, quote_char=is_quoted and '"'),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(read, pa.string()),
                include_columns=read,
            ),
        )
        try:
            cells = arrow_csv.read_csv(pa.BufferReader(data), *settings).combine_chunks()
        except pa.ArrowInvalid:
            return None
        is_uneven = self.separator == " " and not all(map(_is_filled, cells.columns))
        return None if is_uneven or (is_quoted and _has_odd_quotes(cells, names[-1])) else cells

    def _find(self, block: Block, row: int) -> str:
        return self.place(next(islice(self._parse(block, iter([])), row, None))[0])


def _unpadded(line: str) -> str:
    return line.strip() + "\n"


def _is_filled(column: pa.ChunkedArray) -> bool:
    """To Arrow, two spaces have a cell between them."""
    return bool(pc.min(pc.binary_length(column)).as_py())


def _has_odd_quotes(cells: pa.Table, last: str) -> bool:
    """Arrow keeps a quote that follows a space, and lets one left open swallow the block's end."""
    return any("\n" in cell for cell in cells[last][-1:].to_pylist()) or any(
        b'"' in column.chunk(0).buffers()[2].to_pybytes()
        and pc.any(pc.match_substring_regex(column, '^ +"')).as_py()
        for column in cells.columns
    )
