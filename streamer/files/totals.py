"""Telling a matrix's totals from its nodes."""

from collections.abc import Callable, Sequence

import numpy as np

from flowshift.core.data.arrays import Flags, Floats
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.table import Remarks

TOTAL_WORDS = {
    *("total", "totals", "grand total", "subtotal", "sub-total", "row total", "column total"),
    *("gesamt", "summe", "insgesamt", "gesamtergebnis", "totaal", "totale", "total général"),
    *("итого", "всего", "合計", "総数", "総計", "合计", "总计", "합계"),
}


class Totals:
    """A total has a name that says so, or is at an edge and is the sum of the other rows.

    What a name is found to be in the first matrix, it stays: a node that once happens to equal
    the sum of the others is not dropped.
    """

    def __init__(self, named: Sequence[str], remarks: Remarks) -> None:
        self._named = {name.casefold() for name in named}
        self._remarks = remarks
        self._known: dict[tuple[str, str], bool] = {}

    def find(
        self, rows: list[str], columns: list[str], counts: Callable[[], Floats], place: str
    ) -> tuple[Flags, Flags]:
        """Which rows, and which columns, are totals."""
        row_flags, column_flags = self._by_name(rows), self._by_name(columns)
        if not self._named:
            self._by_sum("row", rows, row_flags, columns, counts, place)
            self._by_sum("column", columns, column_flags, rows, lambda: counts().T, place)
        for names, flags in ((rows, row_flags), (columns, column_flags)):
            for at in flags.nonzero()[0]:
                name = f"{names[at]!r:.60}" if names[at] else "the unnamed sums"
                self._remarks.notes[f"left out {name} as a total"] += 1
        return row_flags, column_flags

    def _by_name(self, names: list[str]) -> Flags:
        folded = [name.casefold().rstrip(":") for name in names]
        if self._named:
            return np.array([name in self._named - {"none"} for name in folded], np.bool_)
        # Pivot tables call a subtotal "North Total".
        found = [name in TOTAL_WORDS or name.endswith((" total", " subtotal")) for name in folded]
        return np.array(found, np.bool_)

    def _by_sum(
        self,
        side: str,
        names: list[str],
        flags: Flags,
        across: list[str],
        counts: Callable[[], Floats],
        place: str,
    ) -> None:
        for edge in (len(names) - 1, 0):
            key = side, names[edge]
            if flags[edge] or self._known.get(key) is False:
                continue
            others = ~flags
            others[edge] = False
            is_sum = _adds_up(counts()[edge], counts()[others])
            if key not in self._known:
                # A node is on both sides of a square matrix, and so is a total called All.
                is_shared = names[edge] in across and names[edge] not in (across[0], across[-1])
                has_evidence = others.sum() >= 2 and np.count_nonzero(counts()[edge]) >= 2
                self._known[key] = is_sum and bool(has_evidence) and not is_shared
            elif not is_sum:
                raise UserError(
                    f"{place}: the {side} {names[edge]!r:.60} was the sum of the others before, "
                    "but here it is not; name every total with --totals, or give --totals none"
                )
            flags[edge] = self._known[key]
        for name in names:
            self._known.setdefault((side, name), False)


def _adds_up(total: Floats, parts: Floats) -> bool:
    """Published figures are rounded one by one, so they may miss their total a little."""
    gaps = np.abs(total - parts.sum(axis=0))
    rounding = (len(parts) + 1) / 2 + 1e-9 * total
    return bool((gaps <= rounding).all() and gaps.sum() <= 0.02 * total.sum())
