"""From a caller's frame to Arrow, and from rows back to a frame of the caller's library."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from html import escape
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from flowshift.core.data.periods import format_period
from flowshift.core.errors import FlowError

Frame = Any  # of pandas, Polars or Arrow


def to_arrow(frame: Frame) -> tuple[pa.Table, nw.Implementation]:
    if is_pandas_series(frame):  # as `groupby(...).size()` gives
        frame = frame.to_frame("count" if frame.name is None else frame.name)
    if is_pandas_dataframe(frame):
        return _from_pandas(frame), nw.Implementation.PANDAS
    wrapped = nw.from_native(frame, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame):
        raise FlowError(f"expected a pandas or Polars frame, not a {type(frame).__name__}")
    return wrapped.to_arrow(), wrapped.implementation


def _from_pandas(frame: Any) -> pa.Table:
    """An index counts as columns, unless it only numbers the rows."""
    index, columns = frame.index, [(str(name), column) for name, column in frame.items()]
    if any(index.names) or index.dtype.kind not in "iu":
        levels = (index.get_level_values(level) for level in range(index.nlevels))
        named = [(str(level.name or "index"), level.to_series()) for level in levels]
        columns[:0] = [each for each in named if each[0] not in frame.columns]
    return pa.table([_column(column) for _, column in columns], [name for name, _ in columns])


def _column(column: Any) -> pa.Array:
    if str(column.dtype).startswith("period["):
        column = column.dt.start_time
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # cells of several types, which a file has as text
        return pa.array(column.astype(str).where(column.notna()), from_pandas=True)


def from_rows(
    header: Sequence[str], rows: Iterable[Sequence[Any]], library: nw.Implementation
) -> Frame:
    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    table = pa.table([_array(cells) for cells in columns], list(header))
    if library is nw.Implementation.PANDAS:
        return table.to_pandas(date_as_object=False)
    return nw.from_arrow(table, backend=library).to_native()  # type: ignore[arg-type]


def _array(cells: Sequence[Any]) -> pa.Array:
    """Streams are independent, so their periods may be of different kinds."""
    kinds = set(map(type, cells))
    if kinds <= {type(None)}:
        return pa.array(cells, pa.string())
    if int in kinds and kinds & {date, datetime}:
        cells = [str(format_period(cell)) for cell in cells]
    elif kinds == {date, datetime}:
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return pa.array(cells)


def as_html(lines: Iterable[str], *frames: Frame, most: int = 12) -> str:
    """The first line is the title. Long frames are cut short, and say so."""
    title, *notes = map(escape, lines)
    parts = [f"<p><strong>{title}</strong>{''.join(f'<br>{note}' for note in notes)}</p>"]
    for frame in (nw.from_native(each, eager_only=True) for each in frames):
        if len(frame):
            rows = (_html_row("td", row) for row in frame.head(most).rows())
            parts.append(f"<table>{_html_row('th', frame.columns)}{''.join(rows)}</table>")
        if len(frame) > most:
            parts.append(f"<p>The first {most} of {len(frame):,} rows.</p>")
    # Jupyter would read what lies between two dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_row(tag: str, cells: Iterable[Any]) -> str:
    texts = []
    for cell in cells:
        style = "text-align: left" + ("" if isinstance(cell, str) else "; white-space: nowrap")
        texts.append(f'<{tag} style="{style}">{escape(_text(cell))}</{tag}>')
    return f"<tr>{''.join(texts)}</tr>"


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)
