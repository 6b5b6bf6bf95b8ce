"""Excel workbooks: a table for each sheet that is read."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.dates import find_period
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import (
    NO_VALUE,
    Remarks,
    Row,
    Source,
    Table,
    cell_text,
    unreadable,
)

MAX_WORKBOOK_BYTES = 2**30  # unpacked

_FORMULA = re.compile(rb"f(?<=[<:]f)[ />]")
_BARE_FORMULA = re.compile(rb"f(?<=[</:]f)(>|/>| [^<>]*/>)\s*<(?!(\w+:)?v[^<>/]*>[^<])")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')  # XlsxWriter then stores a 0


class SheetTable(Table):
    row_word = "row"

    def __init__(self, source: Source, remarks: Remarks, views: list[Any], blanks: list[Any]):
        """The sheet with its values and, if some may be `blanks`, again with its formulas."""
        super().__init__(source, remarks)
        self.sheet = views[0].title
        self.days_late = 1462 if views[0].parent.epoch.year == 1904 else 0
        self._views, self._blanks = views, blanks
        for view in views:
            view.reset_dimensions()  # some programs save a wrong size, which would cut rows off

    def rows(self) -> Iterator[Row]:
        rows = self._views[0].iter_rows(values_only=True)
        if self._views[1:]:
            rows = map(self._marked, *(view.iter_rows() for view in self._views))
        with unreadable(self.name, "xlsx workbook"):
            for line, values in enumerate(rows, 1):
                if values:
                    yield line, list(map(cell_text, values))

    def _marked(self, cells: list[Any], written: list[Any]) -> list[Any]:
        return [
            NO_VALUE
            if formula.data_type == "f" and cell.data_type == "n" and cell.value in self._blanks
            else cell.value
            for cell, formula in zip(cells, written, strict=True)
        ]


def open_sheets(source: Source, remarks: Remarks, options: FileOptions) -> Iterator[Table]:
    with ExitStack() as stack, unreadable(source.name, "xlsx workbook"):
        file = stack.enter_context(source.path.open("rb"))
        archive = ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UserError(
                f"{source.name}: unpacked, it is over the limit of {MAX_WORKBOOK_BYTES:,} bytes; "
                "save it as CSV"
            )
        # openpyxl warns of every style and extension that it does not keep.
        warnings.filterwarnings("ignore", module="openpyxl")
        blanks = _unworked_values(archive)
        views = [
            stack.enter_context(closing(load_workbook(file, True, data_only=data_only))).worksheets
            for data_only in ([True, False] if blanks else [True])
        ]
        tables = [SheetTable(source, remarks, list(v), blanks) for v in zip(*views, strict=True)]
        yield from _choose(tables, options.sheet, source)


def _unworked_values(archive: ZipFile) -> list[Any]:
    """What a formula that was never calculated holds here; nothing, if there can be none.

    To openpyxl such a cell is blank, and a second reading to tell them apart doubles the time.
    """
    if _holds(archive, "workbook.xml", _NEVER_CALCULATED):
        return [None, 0] if _holds(archive, "worksheets/", _FORMULA) else []
    return [None] if _holds(archive, "worksheets/", _BARE_FORMULA) else []


def _holds(archive: ZipFile, part: str, pattern: re.Pattern[bytes]) -> bool:
    for name in (name for name in archive.namelist() if part in name):
        with archive.open(name) as member:
            data = b""
            while more := member.read(2**22):
                if pattern.search(data := data[-1000:] + more):
                    return True
    return False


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
