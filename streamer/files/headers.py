"""The header of a matrix: where it is, which columns are keys, and the names of the others."""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Self

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.columns import Positions, find_column, fold, is_asked_for
from flowshift.streamer.files.counts import looks_like_count
from flowshift.streamer.files.dates import looks_like_date
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import Table, tidy

_AXES = {"source", "src", "from", "origin", "target", "dst", "to", "destination", "zone", "id"}


@dataclass(frozen=True)
class Header:
    corner: list[str]  # the cells above the key columns
    keys: dict[str, Positions]  # label, and perhaps period and stream
    names: list[str] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    unbroken: int = 0  # how many names come before the first blank column
    has_unnamed: bool = False  # counts go on for a column after those names
    has_no_corner: bool = False  # as R writes it: the names begin above the keys

    def key(self, role: str, cells: list[str]) -> str:
        return " ".join(cells[at] for at in self.keys.get(role, ()) if at < len(cells)).strip()

    def values(self, cells: list[str]) -> list[str]:
        return [cells[at] if at < len(cells) else "" for at in self.positions]

    def renamed(self, cells: list[str]) -> Self:
        """The same keys, with the names in this row."""
        start, cells = len(self.corner), [*[""] * self.has_no_corner, *cells, ""]
        positions = [at for at in range(start, len(cells)) if cells[at]]
        unbroken = sum(at == positions[0] + k for k, at in enumerate(positions))
        if self.has_unnamed:
            positions.insert(unbroken, positions[0] + unbroken)
            unbroken += 1
        names = [cells[at] for at in positions]
        return replace(self, names=names, positions=positions, unbroken=unbroken)

    def comes_again(self, cells: list[str]) -> bool:
        """Whether this row heads a further matrix, whose nodes may differ a little."""
        start, cells = len(self.corner), [""] * self.has_no_corner + cells
        has_date = "period" not in self.keys and looks_like_date(self.corner[0])
        if cells[:start] != self.corner and not (has_date and looks_like_date(cells[0])):
            return False
        names = set(filter(None, cells[start:]))
        shared = names.intersection(self.names)
        return len(shared) > min(len(names), len(self.names)) / 2


def find_header(table: Table, options: FileOptions) -> tuple[int, Header]:
    """The first row of distinct names that has counts below them, and its line."""
    rows = [(line, [tidy(cell) for cell in cells]) for line, cells in table.head]
    rows = [(line, cells) for line, cells in rows if any(cells[1:])]
    role = "target" if options.rows_are_targets else "source"
    for at, (line, cells) in enumerate(rows[:-1]):
        below = [row for _, row in rows[at + 1 :]]
        has_no_corner = len(cells) == len(below[0]) - 1 and cells[0] == below[0][0]
        header = _as_header([""] * has_no_corner + cells, below, role, options)
        if not (header and _fits(header, below)):
            continue
        if options.column(role) or _has_names(header, below):
            return line, replace(header, has_no_corner=has_no_corner)
        raise UserError(
            f"{table.place(line)}: the matrix needs names above and beside its counts; "
            f"if the numbers there are names, give --{role}-column 1"
        )
    raise UserError(
        f"{table.name}: found no matrix: it needs a row of distinct names, with rows below it that "
        "each have a name and counts. Column options must name columns at its left"
    )


def _as_header(
    cells: list[str], rows: list[list[str]], label_role: str, options: FileOptions
) -> Header | None:
    # A node may be called Day or Stream, so only columns at the left are keys by their name.
    keys: dict[str, Positions] = {}
    below = rows[0]
    for role in ("period", "stream", label_role):
        names = list(map(fold, cells if options.column(role) else cells[:3]))
        if found := find_column(role, names, options):
            keys["label" if role == label_role else role] = found[0]
        elif is_asked_for(role, options):
            return None
    start = max((max(positions) + 1 for positions in keys.values()), default=0)
    start += "label" not in keys
    # Further keys have no name above them, or words below them.
    while start < min(len(cells), len(below)) and (
        not cells[start] or ("label" not in keys and start < 4 and _has_words(rows, start))
    ):
        start += 1
    if not any(cells[start:]):
        return None
    taken = {at for positions in keys.values() for at in positions}
    free = [at for at in range(min(start, len(below))) if at not in taken and below[at]]
    dated = [at for at in free[: None if "label" in keys else -1] if looks_like_date(below[at])]
    if "period" not in keys and not options.period_column and dated:
        keys["period"] = (dated[0],)
    keys.setdefault("label", (free[-1] if free else start - 1,))
    header = Header(cells[:start], keys).renamed(cells)
    # A title is narrower than the counts below it, but one unnamed column may be their total.
    unnamed = len(list(takewhile(looks_like_count, below[start + header.unbroken :])))
    return None if unnamed > 1 else replace(header, has_unnamed=bool(unnamed)).renamed(cells)


def _fits(header: Header, below: list[list[str]]) -> bool:
    names, label = header.names[: header.unbroken], header.key("label", below[0])
    if len(set(names)) < len(names) or looks_like_date(label):
        return False
    first, *later = (list(filter(None, header.values(row)[: header.unbroken])) for row in below[:2])
    counts = sum(map(looks_like_count, first))
    # Mostly words make a second header, or else counts with faults, which must be reported.
    is_header = _is_axis(label) or any(header.key("label", row) in first for row in below[1:])
    is_faulty = (
        counts and label and not is_header and later and all(map(looks_like_count, later[0]))
    )
    return 2 * counts >= max(len(first), 1) or bool(is_faulty)


def _is_axis(cell: str) -> bool:
    return not _AXES.isdisjoint(re.split(r"\W+", fold(cell)))


def _has_names(header: Header, below: list[list[str]]) -> bool:
    """Numbers at the top or the side may be zones, or the counts of a matrix that has no names."""
    names, labels = set(filter(None, header.names)), {header.key("label", row) for row in below}
    corner = header.key("label", header.corner)
    return (
        not (all(map(looks_like_count, names)) or all(map(looks_like_count, labels)))
        or not corner
        or _is_axis(corner)
        or (not looks_like_count(corner) and len(labels & names) > min(len(names), len(labels)) / 2)
    )


def _has_words(rows: list[list[str]], at: int) -> bool:
    """As against counts, though the first of them be mistyped."""
    cells = [row[at] for row in rows if at < len(row) and row[at]]
    is_led = bool(rows[0][at]) and not looks_like_count(cells[0])
    return is_led and 2 * sum(map(looks_like_count, cells)) < len(cells)
