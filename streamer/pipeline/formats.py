"""The stored forms of the daemon's small records: a version and MessagePack, or JSON for events."""

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from flowshift.core.errors import StateError
from flowshift.core.events import Event, Move
from flowshift.core.explain.sentences import subject_of

VERSION = 1

Content = TypeVar("Content")


def encode(content: Any) -> bytes:
    return bytes([VERSION]) + msgspec.msgpack.encode(content)


def decode(data: bytes, kind: type[Content], what: str) -> Content:
    if data[:1] > bytes([VERSION]):
        raise StateError(f"{what} is in format {data[0]}; this release reads {VERSION}")
    try:
        return msgspec.msgpack.decode(memoryview(data)[1:], type=kind)
    except msgspec.DecodeError as error:
        raise StateError(f"{what} is damaged ({error})") from error


def event_content(event: Event) -> dict[str, Any]:
    """The alert, with what is too bulky to be sent."""
    return {
        "alert": event.to_dict(),
        "heat_map": event.heat_map and event.heat_map.to_dict(),
        "moves": [list(move) for move in event.moves],
        "subject": subject_of(event.moves[0]) if event.moves else None,
    }


def event_in(entry: bytes) -> Event:
    """Without its heat map. One that release 0.1 raised has no moves."""
    data = msgspec.json.decode(entry)
    moves = [Move(*move) for move in data.get("moves", ())]
    return replace(Event.from_dict(data["alert"]), moves=moves)
