"""What all of an instance's partitions share."""

import logging
import time
from dataclasses import dataclass, field

from flowshift.core.settings import DetectorSettings
from flowshift.streamer.daemon.directory import Directory
from flowshift.streamer.daemon.streams import Streams
from flowshift.streamer.feedback.rules import LiveRules
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.metrics import Metrics

log = logging.getLogger(__name__)

_WARNING_SECONDS = 3600


@dataclass
class Instance:
    settings: Settings
    store: Store
    primer: Store | None
    directory: Directory
    metrics: Metrics
    address: str
    link_base: str
    partitions: dict[int, Streams] = field(default_factory=dict)  # that it holds
    assigned: frozenset[int] = frozenset()  # those too that it is still restoring
    _searched_in_vain_at: float = float("-inf")
    _warned_at: float = float("-inf")

    @property
    def loaded_bytes(self) -> int:
        return sum(each.nbytes for each in self.partitions.values())

    @property
    def rules(self) -> LiveRules:
        return self.directory.rules

    def settings_of(self, stream: str) -> DetectorSettings:
        return self.rules.apply_to(self.settings.detector, stream)

    def owner(self, stream: str) -> str | None:
        """The address of the other instance that has the stream, if one has."""
        home = self.directory.home(stream)
        return None if home is None else self._other_owners().get(home)

    def is_restoring(self, stream: str) -> bool:
        """Or waiting to be, before the group has been joined."""
        home = self.directory.home(stream)
        return home is not None and home not in self.partitions and not self.owner(stream)

    def note_assignment(self, partitions: set[int]) -> None:
        self.assigned = frozenset(partitions)

    def peers(self) -> list[str]:
        return sorted(set(self._other_owners().values()))

    def refuses_new_streams(self) -> str | None:
        """Why, if it does. At the limit, streams that have gone silent make way first."""
        if self._is_full() and time.monotonic() - self._searched_in_vain_at > 1:
            expiring = sum(len(each.expiring) for each in self.partitions.values())
            for name, number in self.store.abandoned(
                time.time(), expiring + MAX_STREAMS // 100 + 1
            ):
                if streams := self.partitions.get(number):
                    streams.expire(name)
            if self._is_full():
                self._searched_in_vain_at = time.monotonic()
        return f"an instance holds at most {MAX_STREAMS:,} streams" if self._is_full() else None

    def make_room(self, needed: int) -> None:
        while self.loaded_bytes + needed > self.settings.stream_memory:
            held = [
                (*each.first_to_leave(), n) for n, each in self.partitions.items() if each.loaded
            ]
            if not held:
                return
            _, name, number = max(held)
            self.partitions[number].put_away(name)
            if time.monotonic() - self._warned_at > _WARNING_SECONDS:
                self._warned_at = time.monotonic()
                log.warning(
                    "stream_memory is full with %d streams; others are loaded for each period, "
                    "which is much slower",
                    sum(len(each.loaded) for each in self.partitions.values()) + 1,
                )

    def _is_full(self) -> bool:
        partitions = self.partitions.values()
        return sum(len(each.known) - len(each.expiring) for each in partitions) >= MAX_STREAMS

    def _other_owners(self) -> dict[int, str]:
        """The directory names a partition's last owner until the new one has committed."""
        owners = self.directory.owners.copy().items()
        return {n: url for n, url in owners if url != self.address and n not in self.assigned}
