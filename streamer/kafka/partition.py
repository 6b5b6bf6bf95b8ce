"""One input partition at work: its task, its position, and what it has yet to commit."""

import uuid
from contextlib import suppress
from typing import NamedTuple

import msgspec
from kafka import OffsetAndMetadata

from flowshift.core.errors import StateError
from flowshift.streamer.kafka.stage import Outbox, State, Task
from flowshift.streamer.pipeline.formats import decode, encode
from flowshift.streamer.store.entries import Changes, pack

# Each commit has a stamp, which goes with the group's offset, the state and the local cache.
_STAMP_PREFIX = "flowshift:"
_COMMIT_KEY = "#commit"


def is_stamped(committed: OffsetAndMetadata | None) -> bool:
    """False for an offset that an operator set."""
    return committed is not None and (committed.metadata or "").startswith(_STAMP_PREFIX)


class Place(NamedTuple):
    topic_id: str
    position: int


def saved_place(state: State) -> Place | None:
    """The offset that the state goes with. Unlike the group's own, it never expires."""
    with suppress(StateError):
        if saved := state.get(_COMMIT_KEY):
            if saved.startswith(b"{"):  # release 0.1 wrote JSON
                return Place(**msgspec.json.decode(saved))
            return decode(saved, Place, "the offset")
    return None


class Partition:
    def __init__(
        self, task: Task, outbox: Outbox, place: Place, committed: OffsetAndMetadata | None
    ) -> None:
        self.task = task
        self.outbox = outbox
        self._topic_id, self.position = place
        self.committed = committed  # what the group held when this last looked, or wrote
        self.committed_position = place.position
        self.is_dirty = True  # the first commit says that the partition has a new owner
        self.unsaved: Changes = {}  # packed entries that Kafka has lost and the cache still had
        self.obstacle: str | None = None  # why the record at `position` cannot be read
        self.retry_at: float | None = None  # until then, the partition is paused for that record
        self._caught_up_at: float | None = None
        self._goal: tuple[float, int] | None = None

    @property
    def is_held(self) -> bool:
        return self.outbox.holds_input or self.retry_at is not None

    def advance(self, position: int) -> None:
        if position != self.position:
            self.position, self.is_dirty, self.obstacle = position, True, None

    def tick(self, asked_at: float, end: int | None) -> None:
        # An end is kept as the goal until it is reached, or a busy partition would reach none.
        if self._goal is None and end is not None:
            self._goal = asked_at, end
        if self._goal and self.position >= self._goal[1]:
            self._caught_up_at, self._goal = self._goal[0], None
        self.is_dirty |= self.task.tick(self._caught_up_at) or bool(self.outbox.records)

    def checkpoint(self) -> tuple[Changes, OffsetAndMetadata]:
        """The packed entries and the offset to commit."""
        changes = self.task.checkpoint()
        commit = {_COMMIT_KEY: encode(Place(self._topic_id, self.position))}
        offset = OffsetAndMetadata(self.position, _STAMP_PREFIX + uuid.uuid4().hex, -1)
        last = self.committed
        has_changed = changes or self.unsaved
        if last and is_stamped(last) and last.offset == self.position and not has_changed:
            # Work that another instance still has in hand stays good. Otherwise two could take
            # a slow period from each other for ever.
            offset = last
        return pack({**changes, **commit}), offset

    def settle(self, committed: OffsetAndMetadata) -> None:
        self.committed, self.committed_position = committed, committed.offset
        self.is_dirty, self.unsaved = False, {}
        for callback in self.outbox.callbacks:
            callback()
        self.outbox.clear()
