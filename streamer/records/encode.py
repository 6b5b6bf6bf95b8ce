"""From a period and its flows to the values of one record or several."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, format_period, parse_period
from flowshift.core.errors import FlowError
from flowshift.streamer.records.limits import MAX_PARTS, MAX_PERIOD_BYTES
from flowshift.streamer.records.names import check_size, clean_names, take_pairs
from flowshift.streamer.records.shapes import BinaryRecord, Flow, JsonRecord, PackedNumbers

# Brokers and clients refuse more than about 1 MB unless told otherwise; this leaves room for a key.
DEFAULT_RECORD_BYTES = 950_000


def encode_period(
    period: Period | str,
    flows: Flows,
    *,
    binary: bool = False,
    max_bytes: int = DEFAULT_RECORD_BYTES,
) -> list[bytes]:
    """The record values that carry this period: one, or its parts if one would be too large.

    >>> encode_period("2024-01-01", Flows.from_triples([("a", "x", 3)]))
    [b'{"period":"2024-01-01","flows":[["a","x",3]]}']
    """
    pairs = len(flows.counts)
    check_size(len(flows.sources), len(flows.targets), pairs)
    encode = _binary if binary else _json
    name, parts = format_period(parse_period(period)), 1
    while True:
        values = []
        for part in range(parts):
            piece = take_pairs(flows, slice(part * pairs // parts, (part + 1) * pairs // parts))
            clean_names([*piece.sources, *piece.targets], "node")  # refuse here, not on arrival
            numbering = {"part": part + 1, "parts": parts} if parts > 1 else {}
            values.append(encode(piece, period=name, **numbering))
        largest = max(map(len, values))
        if sum(map(len, values)) > MAX_PERIOD_BYTES:
            raise FlowError(f"period {name} is over the limit of {MAX_PERIOD_BYTES:,} bytes")
        if largest <= max_bytes:
            return values
        if parts >= min(pairs, MAX_PARTS):
            raise FlowError(f"period {name} does not fit {parts:,} records of {max_bytes:,} bytes")
        parts = min(int(1.1 * parts * largest / max_bytes) + 1, pairs, MAX_PARTS)


def pack_period(period: Period, flows: Flows, **numbering: int) -> bytes:
    """One binary record of any size, for `unpack_period`."""
    return _binary(flows, period=format_period(period), **numbering)


def _json(flows: Flows, **heading: Any) -> bytes:
    sources = map(flows.sources.__getitem__, flows.rows.tolist())
    targets = map(flows.targets.__getitem__, flows.columns.tolist())
    listed = list(map(Flow, sources, targets, _narrow(flows.counts).tolist()))
    return msgspec.json.encode(JsonRecord(flows=listed, **heading))


def _binary(flows: Flows, **heading: Any) -> bytes:
    record = BinaryRecord(
        version=1,
        sources=list(flows.sources),
        targets=list(flows.targets),
        rows=_pack(flows.rows),
        columns=_pack(flows.columns),
        counts=_pack(flows.counts),
        **heading,
    )
    return msgspec.msgpack.encode(record)


def _narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in the smallest type that holds them exactly."""
    largest = numbers.max(initial=0)
    if largest < 2**53:
        whole = numbers.astype(np.min_scalar_type(int(largest)))
        if np.array_equal(whole, numbers):
            return whole
    return numbers


def _pack(numbers: NDArray[Any]) -> PackedNumbers:
    narrow = _narrow(numbers)
    code: Any = narrow.dtype.str[1:]
    return PackedNumbers(code, narrow.astype(f"<{code}").tobytes())
