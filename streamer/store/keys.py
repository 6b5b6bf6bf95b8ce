"""The keys of a stream's entries. The name comes last, as it may hold any character."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from flowshift.streamer.pipeline.storage import JournalKind

HistoryKind = Literal[
    "status", "scores", "score", "event", "segment", "graph",
    "track",  # an incident's leading flows against their forecast
    "replaced",  # a segment as it was before it resumed and ended again
]  # fmt: skip
HISTORY = get_args(HistoryKind)  # detection goes on without these
Kind = JournalKind | HistoryKind | Literal["record"]  # which waits for those of other partitions

ROWS_PER_BLOCK = 64  # of scores, and of a track


class Key(NamedTuple):
    kind: str
    item: str
    stream: str


def key_of(kind: Kind, stream: str, item: object = "") -> str:
    return f"{kind}/{item}/{stream}"


def items_in(keys: Iterable[str], kind: Kind) -> list[str]:
    return [key.split("/", 2)[1] for key in keys if key.startswith(f"{kind}/")]


def track_place(item: str) -> tuple[str, int]:
    """The alert's id, and the block: a track is cut where the scores are."""
    name, _, block = item.partition(".")
    return name, int(block)


def parse_key(key: str) -> Key | None:
    """None for an entry that belongs to no stream."""
    parts = key.split("/", 2)
    return Key(*parts) if len(parts) == 3 else None
