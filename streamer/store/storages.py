"""Places for one stream's entries, as a journal wants them."""

import sqlite3
from collections.abc import Callable

from flowshift.streamer.store.entries import packed, read_entry
from flowshift.streamer.store.keys import Kind, items_in, key_of
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import stream_keys


class RecordedStorage:
    """Writes wait in the recorder for the next commit, and are seen at once."""

    def __init__(
        self, recorder: Recorder, stream: str, committed: Callable[[str], bytes | None]
    ) -> None:
        self._recorder, self._stream, self._committed = recorder, stream, committed

    def get(self, kind: Kind, item: object = "") -> bytes | None:
        return self._recorder.read(key_of(kind, self._stream, item), self._committed)

    def put(self, kind: Kind, item: object, value: bytes | None) -> int:
        stored = None if value is None else packed(value)
        self._recorder.put(kind, self._stream, item, stored)
        return len(stored or b"")

    def items(self, kind: Kind) -> list[str]:
        return items_in(self._recorder.keys_of(self._stream), kind)


class CommittedStorage:
    """For a reader with a connection of its own."""

    def __init__(self, connection: sqlite3.Connection, partition: int, stream: str) -> None:
        self._connection, self._partition, self._stream = connection, partition, stream

    def get(self, kind: Kind, item: object = "") -> bytes | None:
        return read_entry(self._connection, self._partition, key_of(kind, self._stream, item))

    def put(self, kind: Kind, item: object, value: bytes | None) -> int:
        raise PermissionError("a reader cannot change a stream")

    def items(self, kind: Kind) -> list[str]:
        return items_in(stream_keys(self._connection, self._partition, self._stream), kind)
