"""The keys of a stream's entries. The name comes last, as it may hold any character."""

from typing import Literal, NamedTuple

Kind = Literal["status", "detector", "waiting", "scores", "event", "segment", "graph"]


class Key(NamedTuple):
    kind: str
    item: str
    stream: str


def key_of(kind: Kind, stream: str, item: object = "") -> str:
    return f"{kind}/{item}/{stream}"


def parse_key(key: str) -> Key | None:
    """None for an entry that belongs to no stream."""
    parts = key.split("/", 2)
    return Key(*parts) if len(parts) == 3 else None
