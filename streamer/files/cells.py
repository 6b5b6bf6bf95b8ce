"""A column as its distinct values, so that each spelling is read once however often it occurs."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowshift.core.data.arrays import Floats, Ints, Longs
from flowshift.core.data.flows import MAX_COUNT
from flowshift.streamer.common.buckets import EARLIEST, LATEST
from flowshift.streamer.common.epochs import epoch_unit
from flowshift.streamer.files.dates import is_unix_time
from flowshift.streamer.files.table import Column, Constant, cell_text
from flowshift.streamer.records.names import number_names


def distinct_texts(column: Column, size: int) -> tuple[list[str], Ints]:
    """The texts in a column, and for each row the number of its text."""
    values: list[Any]
    if isinstance(column, Constant):
        values, codes = [column.value], np.zeros(size, np.int32)
    elif isinstance(column, list):
        values, codes = number_names(column)
    elif pa.types.is_dictionary(column.type):  # which may hold texts that no row has
        encoded = pc.dictionary_encode(column.indices, null_encoding="encode")
        values, codes = (
            column.dictionary.take(encoded.dictionary).to_pylist(),
            _numpy(encoded.indices),
        )
    else:
        stored = getattr(column, "storage", column)  # of an extension type, such as UUID
        encoded = pc.dictionary_encode(stored, null_encoding="encode")
        values, codes = _values(encoded.dictionary.view(column.type)), _numpy(encoded.indices)
    if not {str}.issuperset(map(type, values)):
        values = list(map(cell_text, values))
    return [text.strip().removeprefix("\ufeff") for text in values], codes  # `tidy`, but quicker


def decoded(column: Column) -> Column:
    """With its values in place of their numbers in a dictionary."""
    if isinstance(column, pa.Array) and pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    return column


def plain_counts(column: Column, decimal_point: bool) -> Floats | None:
    """The column as counts, if they are all valid and written as a program writes them."""
    if isinstance(column, list) and {int, float}.issuperset(map(type, column)):
        with suppress(OverflowError):
            return _in_range(np.array(column, np.float64))
    if isinstance(column := decoded(column), pa.Array) and not column.null_count:
        with suppress(pa.ArrowException):
            # Digits alone mean the same with either decimal mark.
            if decimal_point or pc.all(pc.ascii_is_decimal(column)).as_py():
                return _in_range(_numpy(column.cast(pa.float64(), safe=False)))
    return None


def coarse_times(column: Column, grain: int) -> tuple[list[str], Ints] | None:
    """`distinct_texts` for ISO or Unix times, each cut down to a grain of so many microseconds.

    Nearly every event has a time of its own, and this spares reading them one by one.
    """
    if isinstance(column, list):
        with suppress(pa.ArrowException, OverflowError):
            column = pa.array(column)
    found = _instants(column) if isinstance(column, pa.Array) and not column.null_count else None
    if found is None or not EARLIEST <= found[0].min() <= found[0].max() <= LATEST:
        return None
    moments, suffix = found
    grains, codes = np.unique(moments // grain, return_inverse=True)
    texts = np.datetime_as_string((grains * grain).astype("datetime64[us]")).tolist()
    return [text + suffix for text in texts], codes.astype(np.int32)


def without_seconds(column: Column) -> Column:
    """Times in any spelling, cut to the minute, which leaves far fewer to read."""
    if isinstance(column, pa.Array) and pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, r"( \d\d?:\d\d):[0-5]\d([.,]\d+)?", r"\1")
    return column


def join_columns(columns: Sequence[Column]) -> Column:
    """One column of the cells of several, as for a date and a time."""
    if len(columns) == 1:
        return columns[0]
    lists = [column if isinstance(column, list) else _values(column) for column in columns]
    return [" ".join(map(cell_text, cells)) for cells in zip(*lists, strict=True)]


def _instants(column: pa.Array) -> tuple[Longs, str] | None:
    """Microseconds since 1970, and Z if they are UTC and not some clock's time."""
    if pa.types.is_timestamp(column.type):
        return _microseconds(column), "Z" if column.type.tz else ""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                column[:1].cast(pa.timestamp("ns", zone))  # a cast that fails on every row is slow
                return _instants(column.cast(pa.timestamp("ns", zone)))
    for kind in () if pa.types.is_temporal(column.type) else (pa.int64(), pa.float64()):
        with suppress(pa.ArrowException):
            column[:1].cast(kind)
            numbers = _numpy(column.cast(kind))
            low, high = numbers.min(), numbers.max()
            if is_unix_time(low) and high < 2**62 and (unit := epoch_unit(low)) == epoch_unit(high):
                moments = numbers // 1000 if unit == 1 else numbers * (unit // 1000)
                return moments.astype(np.int64), "Z"
    return None


def _microseconds(column: pa.Array) -> Longs:
    whole = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    moments: Longs = _numpy(whole.cast(pa.int64()))
    return moments


def arrow_texts(column: pa.Array) -> list[str]:
    return list(map(cell_text, _values(column)))


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type) and (column.type.tz or "").startswith(("+", "-")):
        # Older versions of Arrow cannot spell a time at a fixed offset.
        zone, unit = column.type.tz, column.type.unit
        shift = np.timedelta64(datetime.strptime(zone, "%z").utcoffset())
        ticks = column.view(pa.int64()).to_pylist()
        return [None if n is None else f"{np.datetime64(n, unit) + shift}{zone}" for n in ticks]
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    return values


def _numpy(column: pa.Array) -> Any:
    # Arrow's own to_numpy loads pandas wherever that is installed, which takes half a second.
    return np.from_dlpack(column)


def _in_range(counts: Floats) -> Floats | None:
    return counts if ((counts >= 0) & (counts <= MAX_COUNT)).all() else None
