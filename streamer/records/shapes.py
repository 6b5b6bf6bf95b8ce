"""The fields of a record. Decoding straight into these types refuses a wrong shape at once."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from flowshift.streamer.records.limits import MAX_NODES, MAX_PARTS

PartNumber = Annotated[int, Meta(ge=1, le=MAX_PARTS)]
Period = Annotated[str, Meta(max_length=64)] | int
Names = Annotated[list[str | int], Meta(max_length=MAX_NODES)]


class Flow(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    source: str | int
    target: str | int
    count: float


class Heading(Struct):
    period: Period


class JsonRecord(Struct, omit_defaults=True):
    period: Period
    part: PartNumber | None = None
    parts: PartNumber | None = None
    flows: list[Flow] | None = None
    sources: Names | None = None
    targets: Names | None = None
    matrix: Raw = Raw()  # left as text until its size has been checked


class PackedNumbers(Struct, array_like=True, forbid_unknown_fields=True):
    """Little-endian numbers: unsigned integers (u) or floats (f), of so many bytes each."""

    type: Literal["u1", "u2", "u4", "u8", "f4", "f8"]
    data: bytes


class BinaryRecord(Struct, omit_defaults=True):
    """A MessagePack map: `counts[k]` went from `sources[rows[k]]` to `targets[columns[k]]`."""

    version: Literal[1]
    period: Period
    sources: Names
    targets: Names
    rows: PackedNumbers
    columns: PackedNumbers
    counts: PackedNumbers
    part: PartNumber | None = None
    parts: PartNumber | None = None
