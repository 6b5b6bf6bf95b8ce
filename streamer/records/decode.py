"""From a record's value to a period and its flows. Every refusal is a FlowError with its reason."""

from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowshift.core.data.arrays import Floats
from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, instant, parse_period
from flowshift.core.errors import FlowError
from flowshift.streamer.records.limits import MAX_RECORD_BYTES
from flowshift.streamer.records.names import check_size, clean_names, join_flows, number_names
from flowshift.streamer.records.shapes import BinaryRecord, Flow, Heading, JsonRecord, PackedNumbers

_JSON = msgspec.json.Decoder(JsonRecord)
_MATRIX = msgspec.json.Decoder(list[list[float]])
_BINARY = msgspec.msgpack.Decoder(BinaryRecord)
# How a MessagePack map begins. No JSON text begins so.
_MAP_MARKERS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])


@dataclass(frozen=True)
class PeriodRecord:
    period: Period
    flows: Flows
    part: int = 1
    parts: int = 1


def decode_record(value: bytes | None) -> PeriodRecord:
    """Read a JSON or binary record.

    >>> decode_record(b'{"period": 7, "flows": [["a", "x", 3]]}').flows.counts
    array([3.])
    """
    fields = _parse(value)
    period = parse_period(fields.period)
    if (fields.part is None) != (fields.parts is None):
        raise FlowError("`part` and `parts` must come together")
    part, parts = fields.part or 1, fields.parts or 1
    if part > parts:
        raise FlowError(f"there is no part {part} of {parts}")
    flows = _json_flows(fields) if isinstance(fields, JsonRecord) else _binary_flows(fields)
    if any(len(set(names)) < len(names) for names in (flows.sources, flows.targets)):
        flows = join_flows([flows])
    return PeriodRecord(period, flows, part, parts)


def instant_of(value: bytes | None) -> int:
    """Of the record's period, without the cost of its flows. Zero for a bad record."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        if value:
            codec = msgspec.msgpack if value[0] in _MAP_MARKERS else msgspec.json
            heading = codec.decode(value.removeprefix(BOM_UTF8), type=Heading)
            return instant(parse_period(heading.period))
    return 0


def unpack_period(value: bytes) -> tuple[Period, Flows]:
    """What `pack_period` made of a period that has been checked already."""
    fields = _BINARY.decode(value)
    names = list(map(str, fields.sources)), list(map(str, fields.targets))
    arrays = map(_unpack, (fields.rows, fields.columns, fields.counts))
    return parse_period(fields.period), Flows.from_arrays(*names, *arrays)


def _parse(value: bytes | None) -> JsonRecord | BinaryRecord:
    if not value:
        raise FlowError("the record is empty")
    if len(value) > MAX_RECORD_BYTES:
        raise FlowError(
            f"the record has {len(value):,} bytes, over the limit of {MAX_RECORD_BYTES:,}; "
            "send the period in parts"
        )
    is_binary = value[0] in _MAP_MARKERS
    try:
        return _BINARY.decode(value) if is_binary else _JSON.decode(value.removeprefix(BOM_UTF8))
    except msgspec.ValidationError as error:
        raise FlowError(f"the record has the wrong shape: {error!s:.200}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        form = "MessagePack" if is_binary else "JSON"
        raise FlowError(f"the record is not {form}: {error!s:.200}") from None
    except RecursionError:
        raise FlowError("the record is nested too deeply") from None


def _json_flows(fields: JsonRecord) -> Flows:
    text = bytes(fields.matrix)
    has_matrix = text not in (b"", b"null")
    if fields.flows is not None and has_matrix:
        raise FlowError("the record has both `flows` and `matrix`")
    if fields.flows is not None:
        return _listed_flows(fields.flows)
    if fields.sources is None or fields.targets is None or not has_matrix:
        raise FlowError("the record needs `flows`, or else `sources`, `targets` and `matrix`")
    matrix = _matrix(text, len(fields.sources), len(fields.targets))
    rows, columns = matrix.nonzero()
    return _checked(fields.sources, fields.targets, rows, columns, matrix[rows, columns])


def _matrix(text: bytes, height: int, width: int) -> Floats:
    # Counting marks refuses a matrix that is too large before any memory is spent on it.
    if text.count(b"[") <= height + 1 and text.count(b",") <= height * max(width, 1):
        try:
            rows = _MATRIX.decode(text)
        except msgspec.DecodeError as error:
            raise FlowError(f"`matrix` must hold rows of numbers: {error!s:.200}") from None
        if len(rows) == height and all(len(row) == width for row in rows):
            counts = np.fromiter(chain.from_iterable(rows), np.float64, height * width)
            return counts.reshape(height, width)
    raise FlowError(
        f"`matrix` must have a row for each of the {height} sources, "
        f"and in it a count for each of the {width} targets"
    )


def _listed_flows(flows: list[Flow]) -> Flows:
    sources, rows = number_names([flow.source for flow in flows])
    targets, columns = number_names([flow.target for flow in flows])
    counts = np.fromiter([flow.count for flow in flows], np.float64, len(flows))
    return _checked(sources, targets, rows, columns, counts)


def _binary_flows(fields: BinaryRecord) -> Flows:
    arrays = map(_unpack, (fields.rows, fields.columns, fields.counts))
    with np.errstate(invalid="ignore"):  # widening a signalling NaN warns; it is refused next
        return _checked(fields.sources, fields.targets, *arrays)


def _unpack(packed: PackedNumbers) -> NDArray[Any]:
    try:
        return np.frombuffer(packed.data, f"<{packed.type}")
    except ValueError:
        size = len(packed.data)
        raise FlowError(f"{size:,} bytes are not a whole number of {packed.type} values") from None


def _checked(sources: list[str | int], targets: list[str | int], *arrays: NDArray[Any]) -> Flows:
    check_size(len(sources), len(targets), len(arrays[0]))
    names = clean_names(sources, "source"), clean_names(targets, "target")
    return Flows.from_arrays(*names, *arrays)
