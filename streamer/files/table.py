"""What every kind of file offers: rows of text to look at, and batches of columns to read fast."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from flowshift.streamer.common.errors import UserError

BATCH_ROWS = 100_000
COMMENT_MARKS = ("#", "%")
HEAD_ROWS = 100  # the header must be among these

NO_VALUE = "=?"  # stands for a formula that has no stored value

Row = tuple[int, list[str]]  # its line, and its cells
Column = Any  # a list, an Arrow array or a Constant


class AmbiguousError(Exception):
    """A value that can be read in two ways. The message names the option that settles it."""


class Constant(NamedTuple):
    """A column that has one value."""

    value: Any


@dataclass(frozen=True)
class CellBatch:
    columns: dict[Any, Column]  # by position as a table yields them, by role after that
    size: int
    place: Callable[[int], str]  # where a row is, for a message; may be slow


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it
    path: Path
    table: Any = None  # an Arrow table that stands in for the file

    def __str__(self) -> str:
        return self.name


@dataclass
class Remarks:
    """What the user should hear about the reading."""

    skip_bad_rows: bool = False
    notes: Counter[str] = field(default_factory=Counter)
    skipped: int = 0
    first_skipped: str = ""

    def bad_rows(self, describe_first: Callable[[], str], count: int = 1) -> None:
        if not self.skip_bad_rows:
            raise UserError(f"{describe_first()} (--skip-bad-rows leaves such rows out)")
        self.first_skipped = self.first_skipped or describe_first()
        self.skipped += count

    def lines(self) -> list[str]:
        skipped = f"skipped {self.skipped:,} bad rows, the first at {self.first_skipped}"
        return [*self.notes, skipped] if self.skipped else list(self.notes)


class Table(ABC):
    row_word = "line"
    has_named_columns = False  # the first row is a header for certain
    may_be_wide = True
    kind = "asym"  # or, where the file says so, `sym` (undirected) or `bip` (two sets of nodes)
    unset: frozenset[str] = frozenset()  # what the file writes for a name that it lacks
    days_late = 0  # how much later than most a workbook starts to count its dates
    separator: str | None = None
    sheet: str | None = None

    def __init__(self, source: Source, remarks: Remarks) -> None:
        self.source = source
        self.remarks = remarks

    @property
    def name(self) -> str:
        return self.source.name if self.sheet is None else f"{self.source.name} [{self.sheet}]"

    @cached_property
    def head(self) -> list[Row]:
        return list(islice(self.rows(), HEAD_ROWS))

    def place(self, line: int) -> str:
        return f"{self.name}, {self.row_word} {line}"

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row from the start, each time that it is called."""

    def batches(self, skip: int, width: int, wanted: Sequence[int]) -> Iterator[CellBatch]:
        """The wanted columns of a table `width` wide, after its first `skip` rows."""
        return self._gather(islice(self.rows(), skip, None), width, wanted)

    def _gather(
        self, rows: Iterable[Row], width: int, wanted: Sequence[int]
    ) -> Iterator[CellBatch]:
        fitted = (
            (line, [cells[position] for position in wanted])
            for line, cells in rows
            if len(cells) == width or self._fit(line, cells, width)
        )
        while chunk := list(islice(fitted, BATCH_ROWS)):
            columns = {at: [cells[k] for _, cells in chunk] for k, at in enumerate(wanted)}
            yield CellBatch(columns, len(chunk), self._placer([line for line, _ in chunk]))

    def _fit(self, line: int, cells: list[str], width: int) -> bool:
        if any(map(str.strip, cells[width:])):
            problem = f"it has {len(cells)} cells, but the table has {width} columns"
            self.remarks.bad_rows(lambda: f"{self.place(line)}: {problem}")
            return False
        cells += [""] * (width - len(cells))
        return True

    def _placer(self, lines: Sequence[int]) -> Callable[[int], str]:
        return lambda row: self.place(lines[row])


def tidy(cell: str) -> str:
    """A cell without its padding, or the byte-order mark that joining files leaves in it."""
    return cell.strip().removeprefix("\ufeff")


def cell_text(value: object) -> str:
    """A typed value as a text file would have it."""
    if type(value) is str or type(value) is int:
        return str(value)
    if value is None or value != value:  # pandas writes NaN for what is missing
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):
        return str(int(value)) if value == int(value) else f"{value:f}".rstrip("0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


@contextmanager
def unreadable(name: str, form: str) -> Iterator[None]:
    """For libraries that pass on whatever zip, zlib, XML or their own code raise."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{name}: this is not a readable {form} ({error!r:.200})") from None
