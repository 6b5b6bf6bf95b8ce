"""CSV and its kin. Arrow reads for as long as the rows are regular, then `csv` takes over."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from flowshift.streamer.errors import UserError
from flowshift.streamer.files.formats.streams import open_bytes, read_lines
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import (
    COMMENT_MARKS,
    HEAD_ROWS,
    Batch,
    Remarks,
    Row,
    Source,
    Table,
)

MAX_COLUMNS = 100_000

_SEPARATORS = "\t;|,"  # in a tie the first wins, since commas are common in names and numbers
_BLOCK_BYTES = 2**21


class DelimitedTable(Table):
    separator: str

    def __init__(self, source: Source, remarks: Remarks, options: FileOptions) -> None:
        super().__init__(source, remarks)
        self._encoding = options.encoding
        self.separator = options.separator or _guess_separator(read_lines(source, self._encoding))

    def rows(self) -> Iterator[Row]:
        """Empty lines are no rows, as for Arrow, so that the two readers count alike."""
        ended = False

        def lines() -> Iterator[str]:
            nonlocal ended
            text = read_lines(self.source, self._encoding)
            yield from map(_single_spaced, text) if self.separator == " " else text
            ended = True

        reader = csv.reader(lines(), delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if ended:  # the reader looks past a line's end only from inside quotes
                    raise UserError(f"{self.place(line)}: a quote opens here and is never closed")
                if len(cells) > MAX_COLUMNS:
                    raise UserError(
                        f"{self.place(line)}: it is over the limit of {MAX_COLUMNS:,} columns"
                    )
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.place(line)}: {error}; is a quote left open?") from None

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[Batch]:
        if skip < len(self.head):
            with suppress(pa.ArrowInvalid, UnicodeError), open_bytes(self.source) as stream:
                for batch in self._open_arrow(stream, self.head[skip][0] - 1, width, wanted):
                    if _has_odd_quotes(batch) or (self.separator == " " and _is_uneven(batch)):
                        break
                    columns = {position: batch[str(position)] for position in wanted}
                    yield Batch(columns, len(batch), partial(self._find, skip))
                    skip += len(batch)
                else:
                    return
        yield from super().batches(skip, width, wanted)

    def _open_arrow(self, stream: Any, skip_lines: int, width: int, wanted: Sequence[int]) -> Any:
        checked = range(width) if self.separator == " " else [width - 1]
        read = [str(position) for position in sorted({*wanted, *checked})]
        return arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=[str(position) for position in range(width)],
                skip_rows=skip_lines,
                block_size=_BLOCK_BYTES,
                encoding=self._encoding.removesuffix("-sig"),  # Arrow drops the mark itself
                use_threads=False,
            ),
            arrow_csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(read, pa.string()), include_columns=read
            ),
        )

    def _find(self, before: int, row: int) -> str:
        return self.place(next(islice(self.rows(), before + row, None))[0])


def _has_odd_quotes(batch: pa.RecordBatch) -> bool:
    """Arrow keeps a quote that follows a space, and lets one left open swallow the file's end."""
    last_cells = batch.columns[-1][-1:].to_pylist()
    return any("\n" in cell or "\r" in cell for cell in last_cells) or any(
        b'"' in column.buffers()[2].to_pybytes()
        and pc.any(pc.match_substring_regex(column, '^ +"')).as_py()
        for column in batch.columns
    )


def _is_uneven(batch: pa.RecordBatch) -> bool:
    """To Arrow, each space is a separator, a tab is none, and there are no comments."""
    found = (pc.match_substring_regex(column, r"^$|^[#%]|\s") for column in batch.columns)
    return any(pc.any(flags).as_py() for flags in found)


def _single_spaced(line: str) -> str:
    text = line.strip()
    return "\n" if text.startswith(COMMENT_MARKS) else text.replace("\t", " ") + "\n"


def _guess_separator(lines: Iterable[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    sample = [line[:65_536] for line in islice(lines, HEAD_ROWS) if line.strip()]
    sample = [line for line in sample if not line.startswith(COMMENT_MARKS)] or sample

    def fit(separator: str) -> tuple[int, int]:
        reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(next(reader([line]))) for line in sample)
        return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))

    best = max(_SEPARATORS, key=fit)
    return " " if fit(best)[0] < fit(" ")[0] / 2 else best
