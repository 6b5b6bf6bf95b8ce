"""A counter's raw samples. Times are milliseconds since 1970, here and throughout the package."""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from flowshift.core.data.arrays import Floats, Longs
from flowshift.core.data.flows import MAX_COUNT

SECOND, MINUTE = 1000, 60_000

Labels = dict[str, str]

_SERIES_AT_ONCE = 200  # few enough for their text to stay in the processor's cache
_ONE_ON_A_LINE = bytes.maketrans(b",", b"\n")


class Series(msgspec.Struct):
    metric: Labels
    values: msgspec.Raw = msgspec.Raw(b"[]")  # a native histogram has none


class QueryResult(msgspec.Struct):
    result: list[Series]


class Samples(NamedTuple):
    """All that were taken up to `end`, since the last such stretch. Each series has some."""

    labels: list[Labels]
    lengths: Longs
    times: Longs  # one series after another, each in order
    values: Floats
    end: int


def samples_between(series: list[Series], start: int, end: int) -> Samples:
    """Those after `start` and up to `end`: servers differ on whether a range holds its edges."""
    counted: list[int] = []
    parts = [np.empty(0)]
    for first in range(0, len(series), _SERIES_AT_ONCE):
        texts = [bytes(each.values) for each in series[first : first + _SERIES_AT_ONCE]]
        counted += (counts := [text.count(b"[") - 1 for text in texts])
        parts += [_numbers(b",".join(texts))] if any(counts) else []
    times = np.concatenate([np.rint(part[::2] * SECOND).astype(np.int64) for part in parts])
    values = np.concatenate([part[1::2] for part in parts])
    kept = (times > start) & (times <= end) & (values >= 0) & (values <= MAX_COUNT)
    lengths = np.array(counted, np.int64)
    dropped = np.searchsorted(lengths.cumsum(), np.flatnonzero(~kept), side="right")
    lengths -= np.bincount(dropped, minlength=len(series))
    labels = [series[number].metric for number in np.flatnonzero(lengths).tolist()]
    return Samples(labels, lengths[lengths > 0], times[kept], values[kept], end)


def _numbers(pairs: bytes) -> Floats:
    """Read as a column of CSV, which spares Python an object for each."""
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pairs.translate(_ONE_ON_A_LINE, b'[]" \t\r\n')),
        pyarrow.csv.ReadOptions(column_names=["number"], use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types={"number": pa.float64()}),
    )
    numbers: Floats = table["number"].to_numpy()
    return numbers
