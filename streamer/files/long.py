"""Long tables: a row for each flow or event."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.cells import join_columns
from flowshift.streamer.files.columns import (
    ENDS,
    Positions,
    find_column,
    fold,
    has_ends,
    is_asked_for,
    note_named_period,
    period_in_name,
    value_in_path,
)
from flowshift.streamer.files.counts import looks_like_count
from flowshift.streamer.files.dates import are_times, looks_like_date, looks_like_period
from flowshift.streamer.files.options import ROLES, FileOptions
from flowshift.streamer.files.table import CellBatch, Constant, Table, tidy

_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")


@dataclass
class _Layout:
    skip: int  # rows above the data
    header: list[str]  # blanks, if there is none
    columns: dict[str, Positions]


class LongReader:
    def __init__(self, table: Table, options: FileOptions, need_periods: bool) -> None:
        self._table = table
        self._options = options
        self._need_periods = need_periods
        self._head = [list(map(tidy, cells)) for _, cells in table.head]
        self._layout = self._find_layout()
        if not any(self._layout.header):
            self._check_guesses()
        self._constants: dict[str, Constant] = {}
        self._settle_missing()

    @property
    def header(self) -> list[str]:
        """The names above the sources and targets, which come again where files were joined."""
        return [self._layout.header[self._layout.columns[end][0]] for end in ENDS]

    def batches(self) -> Iterator[CellBatch]:
        layout = self._layout
        wanted = sorted({at for positions in layout.columns.values() for at in positions})
        for batch in self._table.batches(layout.skip, len(layout.header), wanted):
            columns = {
                role: join_columns([batch.columns[at] for at in positions])
                for role, positions in layout.columns.items()
            }
            yield CellBatch(self._constants | columns, batch.size, batch.place)

    def _find_layout(self) -> _Layout:
        head = self._head
        if self._table.has_named_columns:
            return self._named_layout(0, head[0])
        widths = [0 if _is_comment(cells) else sum(map(bool, cells)) for cells in head]
        usual = max(set(widths), key=lambda width: (width > 1, widths.count(width), width))
        first = next(at for at, width in enumerate(widths) if width >= usual)
        for at, cells in enumerate(head):
            if has_ends(cells, self._options):
                return self._named_layout(at, cells)
        # A row above the first full one may be data that lacks a cell, which must be noticed.
        for at, cells in enumerate(head[: first + 1]):
            if len(cells) >= usual and widths[at] > 1:
                layout = self._unnamed_layout(at, cells)
                if layout and (self._is_data(cells, layout) or self._options.no_header):
                    return layout
        return self._named_layout(first, head[first])

    def _named_layout(self, at: int, header: list[str]) -> _Layout:
        names = list(map(fold, header))
        columns: dict[str, Positions] = {}
        self._header_place = self._table.place(self._table.head[at][0] or 1)
        # Columns that the user chose come first, so that no other role takes them by name.
        for role in sorted(ROLES, key=lambda role: not self._options.column(role)):
            found = find_column(role, names, self._options)
            if not self._options.column(role):
                found = [positions for positions in found if positions not in columns.values()]
            if len(found) > 1:
                both = " or ".join(f"{header[p]!r} (column {p + 1})" for [p] in found)
                raise self._ask(role, f"the {role} could be {both}")
            if found:
                columns[role] = found[0]
            elif role in ENDS:
                raise self._ask(role, self._not_among(role, header), self._hint(names))
        return _Layout(at + 1, header, columns)

    def _unnamed_layout(self, at: int, cells: list[str]) -> _Layout | None:
        """With no header, the columns are those given by number, or else in the usual order."""
        self._header_place = self._table.place(self._table.head[at][0])
        width = max(position for position, cell in enumerate(cells, 1) if cell)
        blanks = [""] * len(cells)
        found = {role: find_column(role, blanks, self._options) for role in ROLES}
        columns = {role: positions[0] for role, positions in found.items() if positions}
        if not any(end in columns for end in ENDS):
            free = [at for at in range(width) if not any(at in p for p in columns.values())]
            has_period = len(free) + ("count" in columns) > 3 or (
                len(free) == 3 and looks_like_date(cells[free[0]])
            )
            roles = [role for role in ROLES[not has_period : 4] if role not in columns]
            places = zip(roles, free, strict=False) if width < 5 else ()
            columns |= {role: (at,) for role, at in places if not self._options.column(role)}
        if all(end in columns for end in ENDS):
            return _Layout(at, blanks, columns)
        if self._options.no_header:
            raise self._ask("source", "with no header, the columns must be given by number")
        return None

    def _is_data(self, cells: list[str], layout: _Layout) -> bool:
        cell = {role: " ".join(cells[p] for p in at) for role, at in layout.columns.items()}
        if "period" in cell:
            # Unless told, a leading integer may as well be a node as a period.
            text, is_told = cell["period"], bool(self._options.period_column)
            return (
                (looks_like_period(text) or are_times([text])) if is_told else looks_like_date(text)
            )
        if self._need_periods and not self._options.source_column:
            return False  # it could be a period, a source and a target
        return looks_like_count(cell.get("count", "")) or all(map(looks_like_count, cell.values()))

    def _check_guesses(self) -> None:
        """A column has its role from its place alone, unless its cells speak against that."""
        columns = self._layout.columns
        cells = {role: self._sample(at[0]) for role, at in columns.items()}
        is_told = any(map(self._options.column, columns))
        if columns["source"] == (1,) and not is_told and are_times(self._sample(3)):
            first = self._sample(0)
            if not (are_times(first) or any(map(looks_like_date, first))):
                raise self._ask("period", "column 4 looks like times, and column 1 does not")
        for role in (*ENDS, "count"):
            if role in cells and not self._options.column(role) and (what := _doubt(role, cells)):
                number = columns[role][0] + 1
                more = ", or give `none` there to count the rows" if role == "count" else ""
                if what == "times":
                    more += f". --period-column {number} with --every pools the times"
                raise self._ask(role, f"column {number} looks like {what}, not the {role}", more)

    def _sample(self, at: int) -> list[str]:
        """A column's first cells that are not blank."""
        return [
            row[at]
            for row in self._head[self._layout.skip :]
            if at < len(row) and row[at] and not _is_comment(row)
        ]

    def _settle_missing(self) -> None:
        columns, options = self._layout.columns, self._options
        for role in ("period", "stream", "count"):
            if role in columns:
                continue
            value = value_in_path(role, self._table, options) if role != "count" else None
            if value is None and is_asked_for(role, options):
                raise self._ask(role, self._not_among(role, self._layout.header))
            if value is None and role == "period" and self._need_periods:
                value = self._period_from_name()
            if value is not None:
                self._constants[role] = Constant(value)
        if "period" in columns and not options.period_column:
            self._check_periods_do_not_recur(columns["period"][0])
        if "count" not in columns and not options.count_column:
            self._check_rows_are_events()

    def _check_periods_do_not_recur(self, at: int) -> None:
        """Hour 7 of every day would silently be added up."""
        name = self._layout.header[at]
        is_small = any(cell.isdecimal() and len(cell) < 4 for cell in self._sample(at))
        if is_small and fold(name) in ("hour", "day", "week", "month"):
            problem = f"the numbers in {name!r} may be only a part of the period"
            raise self._ask("period", problem, ", joining columns as in year+month if need be")

    def _period_from_name(self) -> str:
        dates = [] if self._options.period_column else self._unused(looks_like_date)
        if dates:
            raise self._ask("period", f"no column is called period, though {dates[0]} has dates")
        if name := period_in_name(self._table):
            note_named_period(self._table, name)
            return name
        problem = self._not_among("period", self._layout.header)
        raise self._ask("period", f"{problem}, and the file's name has no date")

    def _check_rows_are_events(self) -> None:
        numbers = " or ".join(self._unused(looks_like_count)[:5])
        if numbers and not self._options.every:
            problem = f"no column is called count, though there are numbers in {numbers}"
            raise self._ask("count", problem, ", or give `none` there to count the rows")
        if numbers:
            note = f"each row counts as one; --count-column would add up {numbers} instead"
            self._table.remarks.notes[note] += 1

    def _unused(self, fits: Callable[[str], bool]) -> list[str]:
        """The columns without a role whose first cells mostly fit."""
        used = {at for positions in self._layout.columns.values() for at in positions}
        return [
            f"{name!r:.60}" if name else f"column {at + 1}"
            for at, name in enumerate(self._layout.header)
            if at not in used and 2 * sum(map(fits, cells := self._sample(at))) > len(cells)
        ]

    def _not_among(self, role: str, header: list[str]) -> str:
        wanted = " or ".join(self._options.column(role)) or role
        names = ", ".join(repr(name) for name in header if name)
        return f"there is no column {wanted}" + (f" among {names:.200}" if names else "")

    def _hint(self, names: list[str]) -> str:
        if "flows" in names or "matrix" in names:
            return ". A file has one flow in each row; whole periods are for Kafka records"
        return ", or give --wide for matrices or --no-header if that row is data"

    def _ask(self, role: str, problem: str, more: str = "") -> UserError:
        return UserError(f"{self._header_place}: {problem}; name it with --{role}-column{more}")


def _doubt(role: str, cells: dict[str, list[str]]) -> str | None:
    """What a column looks like, if not like its role."""
    texts, pairs = cells[role], list(zip(cells["source"], cells["target"], strict=False))
    if role == "count":
        # A log may count seconds from its start: they only rise, and pairs come again.
        steps = [int(text) for text in texts if text.isdecimal() and len(text) < 20]
        rises = len(set(steps)) > max(5, len(texts) / 2) and steps == sorted(steps)
        return "times" if are_times(texts) or (rises and len(set(pairs)) < len(pairs)) else None
    if len(set(texts)) == 1 and texts[0] in ("->", "--", "=>", "<->", ">"):
        return "an arrow"
    # Nodes may have such numbers too, but hardly in order and on one side alone.
    is_alone = not all(are_times(cells[end]) for end in ENDS)
    is_clock = all(_CLOCK.fullmatch(text) or looks_like_date(text) for text in texts)
    is_numbered = are_times(texts) and is_alone and texts == sorted(texts)
    return "times" if texts and (is_clock or is_numbered) else None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("# ", "% "))
