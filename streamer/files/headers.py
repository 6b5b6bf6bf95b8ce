"""The header of a matrix: where it is, which columns are keys, and the names of the others."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Self

from flowshift.streamer.errors import UserError
from flowshift.streamer.files.columns import Positions, find_column, fold, is_asked_for
from flowshift.streamer.files.counts import looks_like_count
from flowshift.streamer.files.dates import looks_like_date
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import Table, tidy


@dataclass(frozen=True)
class Header:
    corner: list[str]  # the cells above the key columns
    keys: dict[str, Positions]  # label, and perhaps period and stream
    names: list[str]
    positions: list[int]
    unbroken: int  # how many names come before the first blank column

    def key(self, role: str, cells: list[str]) -> str:
        return " ".join(cells[at] for at in self.keys.get(role, ()) if at < len(cells)).strip()

    def values(self, cells: list[str]) -> list[str]:
        return [cells[at] if at < len(cells) else "" for at in self.positions]

    def renamed(self, cells: list[str]) -> Self:
        """The same keys, with the names in this row."""
        start = len(self.corner)
        positions = [at for at in range(start, len(cells)) if cells[at]]
        unbroken = sum(at == positions[0] + k for k, at in enumerate(positions))
        names = [cells[at] for at in positions]
        return replace(self, names=names, positions=positions, unbroken=unbroken)

    def comes_again(self, cells: list[str]) -> bool:
        """Whether this row heads a further matrix, whose nodes may differ a little."""
        start = len(self.corner)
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
    for at, (line, cells) in enumerate(rows[:-1]):
        below = [row for _, row in rows[at + 1 : at + 6]]
        header = _as_header(cells, below[0], options)
        if header and _fits(header, below, [row for _, row in rows[at + 1 :]]):
            return line, header
    raise UserError(
        f"{table.name}: found no matrix: it needs a row of distinct names, with rows below it that "
        "each have a name and counts. Column options must name columns at its left"
    )


def _as_header(cells: list[str], below: list[str], options: FileOptions) -> Header | None:
    label = "target" if options.rows_are_targets else "source"
    # A node may be called Day or Stream, so only columns at the left are keys by their name.
    keys: dict[str, Positions] = {}
    for role in ("period", "stream", label):
        names = list(map(fold, cells if options.column(role) else cells[:3]))
        if found := find_column(role, names, options):
            keys["label" if role == label else role] = found[0]
        elif is_asked_for(role, options):
            return None
    start = max((max(positions) + 1 for positions in keys.values()), default=0)
    start += "label" not in keys
    # Further keys have no name above them, or words below them.
    while start < min(len(cells), len(below)) and (
        not cells[start] or ("label" not in keys and _is_word(below[start]) and start < 4)
    ):
        start += 1
    taken = {at for positions in keys.values() for at in positions}
    free = [at for at in range(min(start, len(below))) if at not in taken and below[at]]
    dated = [at for at in free[: None if "label" in keys else -1] if looks_like_date(below[at])]
    if "period" not in keys and not options.period_column and dated:
        keys["period"] = (dated[0],)
    keys.setdefault("label", (free[-1] if free else start - 1,))
    return Header(cells[:start], keys, [], [], 0).renamed(cells) if any(cells[start:]) else None


def _fits(header: Header, below: list[list[str]], all_below: list[list[str]]) -> bool:
    names = header.names[: header.unbroken]
    values = [value for value in header.values(below[0])[: header.unbroken] if value]
    if len(set(names)) < len(names) or 2 * sum(map(looks_like_count, values)) < max(len(values), 1):
        return False
    # A title is narrower than the counts below it; one unnamed column may be their total.
    end = header.positions[0] + header.unbroken
    if len(list(takewhile(looks_like_count, below[0][end:]))) > 1:
        return False
    if not all(map(looks_like_count, names)):
        return not looks_like_date(header.key("label", below[0]))
    # Numbers may be the names of zones, or the first row of a matrix that has no header.
    corner = header.key("label", header.corner)
    labels = {header.key("label", row) for row in all_below}
    is_titled = not corner or any(sign in corner for sign in "/\\") or fold(corner) in _AXES
    return is_titled or len(labels.intersection(names)) > min(len(names), len(labels)) / 2


def _is_word(cell: str) -> bool:
    return bool(cell) and not looks_like_count(cell)


_AXES = {"source", "src", "from", "origin", "target", "dst", "to", "destination", "zone", "id"}
