"""The stored form of detectors and segments: a JSON header, raw arrays and a checksum."""

import json  # msgspec has no NaN, which a failed model holds, and no lone surrogates
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from flowshift.core.errors import StateError

FORMAT_VERSIONS = {"detector": 2, "segment": 1}

_PREFIX = struct.Struct("<8sIQ")  # kind, version, length of the header
_CHECKSUM = struct.Struct("<I")


def pack(kind: str, content: dict[str, Any]) -> bytes:
    """`content` holds JSON values and numpy arrays, nested freely."""
    buffers: list[bytes] = []

    def set_aside(array: np.ndarray[Any, Any]) -> dict[str, Any]:
        buffers.append(array.tobytes())
        return {"$array": array.dtype.str, "shape": array.shape}

    header = json.dumps(content, default=set_aside, separators=(",", ":")).encode()
    parts = [_PREFIX.pack(kind.encode(), FORMAT_VERSIONS[kind], len(header)), header, *buffers]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


@contextmanager
def unpacked(kind: str, data: bytes) -> Iterator[dict[str, Any]]:
    """The content that `pack` was given, and its `format`. A gap in it is a `StateError` too."""
    body = memoryview(data)[: -_CHECKSUM.size]
    if len(body) < _PREFIX.size or body[:8] != kind.encode().ljust(8, b"\0"):
        raise StateError(f"this is not a saved {kind}")
    _, version, header_length = _PREFIX.unpack_from(body)
    if version > FORMAT_VERSIONS[kind]:
        raise StateError(
            f"the saved {kind} has format {version}, which is newer than this release's "
            f"{FORMAT_VERSIONS[kind]}; upgrade flowshift"
        )
    if _CHECKSUM.pack(zlib.crc32(body)) != data[-_CHECKSUM.size :]:
        raise StateError(f"the saved {kind} is damaged: its checksum does not match")
    position = _PREFIX.size + header_length

    def take_up(entry: dict[str, Any]) -> Any:
        nonlocal position
        if "$array" not in entry:
            return entry
        array = np.ndarray(entry["shape"], entry["$array"], body, position).copy()
        position += array.nbytes
        return array

    try:
        content = json.loads(bytes(body[_PREFIX.size : position]), object_hook=take_up)
        yield {**content, "format": version}
    except (KeyError, TypeError, IndexError, json.JSONDecodeError) as error:
        raise StateError(f"the saved {kind} is damaged: {error!r}") from error


class Saved:
    """A part of the detector whose state is the attributes named in `saved`."""

    saved: tuple[str, ...] = ()

    def save(self) -> dict[str, Any]:
        return {name: _saved(getattr(self, name)) for name in self.saved}

    def load(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            part = getattr(self, name)
            if isinstance(part, Saved):
                part.load(state[name])
            else:
                is_named = hasattr(part, "_asdict")
                setattr(self, name, type(part)(**state[name]) if is_named else state[name])


def _saved(part: Any) -> Any:
    if isinstance(part, Saved):
        return part.save()
    return part._asdict() if hasattr(part, "_asdict") else part
