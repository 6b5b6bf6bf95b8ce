"""Excel workbooks: a table for each sheet that is read."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from flowshift.streamer.errors import UserError
from flowshift.streamer.files.dates import find_period
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import Remarks, Row, Source, Table, cell_text

MAX_WORKBOOK_BYTES = 2**30  # unpacked


class SheetTable(Table):
    row_word = "row"

    def __init__(self, source: Source, remarks: Remarks, worksheet: Any) -> None:
        super().__init__(source, remarks)
        self.sheet = worksheet.title
        self._worksheet = worksheet
        worksheet.reset_dimensions()  # some programs save a wrong size, which would cut rows off

    def rows(self) -> Iterator[Row]:
        with _reading(self.name):
            for line, values in enumerate(self._worksheet.iter_rows(values_only=True), 1):
                if values:
                    yield line, list(map(cell_text, values))


def open_sheets(source: Source, remarks: Remarks, options: FileOptions) -> Iterator[Table]:
    with source.path.open("rb") as file, _reading(source.name):
        if sum(member.file_size for member in ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
            raise UserError(
                f"{source.name}: unpacked, it is over the limit of {MAX_WORKBOOK_BYTES:,} bytes; "
                "save it as CSV"
            )
        # openpyxl warns of every style and extension that it does not keep.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            tables = [SheetTable(source, remarks, sheet) for sheet in workbook.worksheets]
            yield from _choose(tables, options.sheet, source)


def _choose(tables: list[SheetTable], wanted: str | None, source: Source) -> list[SheetTable]:
    if wanted is not None:
        chosen = [table for table in tables if str(table.sheet).lower() == wanted.lower()]
    else:
        filled = [table for table in tables if any(any(cells) for _, cells in table.head)]
        chosen = list(filter(_has_table, filled)) or filled
        for table in set(filled) - set(chosen):
            table.remarks.notes[f"passed over the sheet {table.sheet!r}, which has no table"] += 1
        if len(chosen) > 1 and not all(find_period(str(table.sheet)) for table in chosen):
            chosen = []
    if not chosen:
        names = ", ".join(repr(table.sheet) for table in tables)
        raise UserError(f"{source.name}: choose one of its sheets with --sheet: {names:.300}")
    return chosen


def _has_table(sheet: Table) -> bool:
    """As against a few lines of notes."""
    return sum(sum(map(bool, cells)) > 2 for _, cells in sheet.head) > 1


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, zlib or XML raise
        raise UserError(f"{name}: this is not a readable xlsx workbook ({error!r:.200})") from None
