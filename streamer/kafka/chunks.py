"""State entries as records of a compacted topic. A value of any size is cut into chunks.

Chunk `n` of an entry has the key `n/entry`. Chunk 0 is written last, and starts with the
manifest: the format's version and the number of chunks. The value has a checksum of its own.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator

from flowshift.core.errors import StateError

CHUNK_BYTES = 512 << 10

_VERSION = 2
_MANIFESTS = {1: struct.Struct("<BI4x"), _VERSION: struct.Struct("<BH")}  # 1 had a second checksum


def split(key: str, value: bytes | None, old_size: int = 0) -> Iterator[tuple[bytes, bytes | None]]:
    """The records that put `value` in the place of one of `old_size` bytes."""
    count = 0 if value is None else _chunk_count(len(value))
    for number in range(count, _chunk_count(old_size)):
        yield f"{number}/{key}".encode(), None
    if value is not None:
        for number in range(1, count):
            start = number * CHUNK_BYTES
            yield f"{number}/{key}".encode(), value[start : start + CHUNK_BYTES]
        manifest = _MANIFESTS[_VERSION].pack(_VERSION, count)
        yield f"0/{key}".encode(), manifest + value[:CHUNK_BYTES]


def _chunk_count(size: int) -> int:
    return max(-(-size // CHUNK_BYTES), 1)


class Joiner:
    """Reads such records back, in the topic's order."""

    def __init__(self) -> None:
        self._chunks: defaultdict[str, dict[int, bytes]] = defaultdict(dict)

    def add(
        self, record_key: bytes | None, chunk: bytes | None
    ) -> tuple[str, bytes | StateError | None] | None:
        """The entry that this record completes, if any.

        An error need not be final: compaction takes the chunks of an outdated value one by one.
        """
        number, _, key = (record_key or b"").decode(errors="replace").partition("/")
        if not (key and number.isascii() and number.isdecimal() and len(number) < 10):
            return None
        if int(number) > 0:
            if chunk is not None:
                self._chunks[key][int(number)] = chunk
            return None
        rest = self._chunks.pop(key, {})
        return key, None if chunk is None else _join(chunk, rest)


def _join(first: bytes, rest: dict[int, bytes]) -> bytes | StateError:
    if first and first[0] not in _MANIFESTS:
        return StateError(f"the saved state is in format {first[0]}; this release reads {_VERSION}")
    if not first or len(first) < (manifest := _MANIFESTS[first[0]]).size:
        return StateError("the saved state is damaged (its manifest is cut short)")
    _, count = manifest.unpack_from(first)
    if missing := next((number for number in range(1, count) if number not in rest), None):
        return StateError(f"the saved state is damaged (chunk {missing} of {count} is missing)")
    return b"".join([first[manifest.size :], *(rest[number] for number in range(1, count))])
