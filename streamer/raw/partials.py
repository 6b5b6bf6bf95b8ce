"""What `split` sends to `merge`. Times are whole seconds since 1970."""

from collections.abc import Iterable, Iterator
from typing import Literal
from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import replace

# Fixed, because a stream's open periods live with the partition that its name maps to.
PARTITIONS = 6
_RECORD_BYTES = 900_000


class PeriodSpan(Struct, array_like=True, frozen=True, cache_hash=True, gc=False):
    start: int
    end: int
    name: str  # as the detector will know the period


class Piece(Struct, array_like=True, gc=False):
    """The events of one stream and period that reached one partition in the same second."""

    stream: str
    span: PeriodSpan
    arrival: int
    events: int
    sources: list[str]
    targets: list[str]
    counts: list[float]
    exporter: str = ""  # a digest of the fields that name it
    rate: float | None = None  # the highest that the events state; if 0, they are not multiplied


class Partial(Struct):
    version: Literal[1]
    partition: int  # of the raw topic
    partitions: int
    mark: int | None  # all that reached the partition before this time has now been sent
    pieces: list[Piece]
    # The arrival from which the partition has been summed into each measure; 0 if always.
    measures: dict[str, int] = field(default_factory=lambda: {"": 0})


def partition_of(stream: str) -> int:
    return crc32(stream.encode()) % PARTITIONS


def in_records(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """The pieces in lists that each fit a record. There is always at least one list."""
    held: list[Piece] = []
    room = _RECORD_BYTES
    for whole in pieces:
        for piece, size in _cut(whole):
            if size > room:
                yield held
                held, room = [], _RECORD_BYTES
            held.append(piece)
            room -= size
    yield held


def _cut(piece: Piece) -> Iterator[tuple[Piece, int]]:
    text = "".join([piece.stream, *piece.sources, *piece.targets])
    size = len(text.encode()) + 15 * len(piece.counts) + 130
    if size <= _RECORD_BYTES:
        yield piece, size
        return
    half = len(piece.counts) // 2
    for part, events in (slice(half), half), (slice(half, None), piece.events - half):
        columns = {name: getattr(piece, name)[part] for name in ("sources", "targets", "counts")}
        yield from _cut(replace(piece, events=events, **columns))
