"""Where a stream's journal is kept, as the pipeline sees it."""

from typing import Literal, Protocol

import zstandard

JournalKind = Literal[
    "head", "settings", "snapshot", "period", "notices",
    "parts",  # of periods that are not whole yet
    "detector", "waiting",  # a stream without a journal: primed, replayed, or from release 0.1
]  # fmt: skip


class Storage(Protocol):
    """One stream's entries."""

    def get(self, kind: JournalKind, item: object = "") -> bytes | None: ...

    def put(self, kind: JournalKind, item: object, value: bytes | None) -> int:
        """None deletes the entry. Returns the bytes that the value takes as stored."""

    def items(self, kind: JournalKind) -> list[str]: ...


class MemoryStorage:
    """For a replay, which keeps nothing when it ends."""

    def __init__(self) -> None:
        self.entries: dict[tuple[JournalKind, str], bytes] = {}

    def get(self, kind: JournalKind, item: object = "") -> bytes | None:
        value = self.entries.get((kind, str(item)))
        return value and zstandard.decompress(value)

    def put(self, kind: JournalKind, item: object, value: bytes | None) -> int:
        if value is None:
            self.entries.pop((kind, str(item)), None)
            return 0
        self.entries[kind, str(item)] = stored = zstandard.compress(value, level=1)
        return len(stored)

    def items(self, kind: JournalKind) -> list[str]:
        return [item for other, item in self.entries if other == kind]
