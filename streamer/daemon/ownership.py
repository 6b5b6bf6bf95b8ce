"""Which streams a partition has, kept in step with the directory, and giving streams up."""

import logging
import time
from functools import partial

from flowshift.streamer.daemon.directory import directory_key
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.publisher import Publisher
from flowshift.streamer.daemon.routing import Router
from flowshift.streamer.daemon.streams import Streams
from flowshift.streamer.kafka.stage import State
from flowshift.streamer.pipeline.journal import MISSING
from flowshift.streamer.store.keys import HISTORY, parse_key

log = logging.getLogger(__name__)

_ANNOUNCE_SECONDS = 3.0


class Ownership:
    def __init__(
        self,
        instance: Instance,
        state: State,
        streams: Streams,
        router: Router,
        publisher: Publisher,
    ) -> None:
        self._instance, self._directory = instance, instance.directory
        self._partition, self._streams, self._router = state.partition, streams, router
        self._publisher, self._outbox = publisher, publisher.outbox
        self._listed = self._directory.streams_on(state.partition)
        self._resets_made: dict[str, int] = {}  # until the directory shows that they are
        self._take_stock(state)
        self._announce()

    def tick(self) -> bool:
        """Returns whether there are streams to give up."""
        is_listed = self._directory.owners.get(self._partition) == self._instance.address
        if not is_listed and time.monotonic() - self._announced_at > _ANNOUNCE_SECONDS:
            self._announce()  # another instance had the partition for a while
        return bool(self._resets() or self._lost_contests() or self._streams.expiring)

    def checkpoint(self) -> None:
        """Streams are forgotten only here, so that no record of theirs is taken in half way."""
        streams = self._streams
        for name, home in self._lost_contests().items():
            if name not in streams.unborn:
                log.error("Stream %r began on two partitions; %d gives way", name, self._partition)
            self._forget(name, home)
        for name, offset in self._resets().items():
            log.warning("Stream %r is reset", name)
            self._publish(directory_key("reset", self._partition, name), None)
            self._resets_made[name] = offset
            self._publisher.withdraw_all(name, "the stream is reset")
            self._forget(name)
        if expired := streams.expiring - self._router.waiting.streams.keys():
            log.warning("%d silent streams make way for new ones", len(expired))
            self._outbox.after_commit(partial(self._instance.metrics.expired.inc, len(expired)))
        for name in expired:
            self._publisher.withdraw_all(name, "the stream has made way for new ones")
            self._forget(name)
        streams.expiring.clear()
        for name in streams.known ^ self._listed:
            value = b"1" if name in streams.known else None
            self._publish(directory_key("stream", self._partition, name), value)
        self._listed = set(streams.known)

    def _take_stock(self, state: State) -> None:
        """Find the streams that are here, and stop those that should be and are not."""
        store, streams, partition = self._instance.store, self._streams, self._partition
        with_state = {
            key.stream
            for kind in ("head", "detector")
            for key in store.keys_of_kind(partition, kind)
        }
        streams.known = self._listed | store.streams_in(partition)
        streams.unborn = {
            name
            for name in self._router.waiting.streams.keys() - with_state
            if all(key.startswith("record/") for key in store.keys_of(partition, name))
        }
        at_home = {n for n in streams.known if self._directory.home(n) in (None, partition)}
        if state.restored:
            store.rebuild(partition, at_home)
            store.commit()
        causes = dict.fromkeys(at_home - with_state - streams.unborn, MISSING)
        for text, problem in store.problems(partition).items():
            if (key := parse_key(text)) and key.kind not in (*HISTORY, "record"):
                causes[key.stream] = problem
        for name, cause in causes.items():
            streams.stop(name, cause)

    def _lost_contests(self) -> dict[str, int]:
        """The streams that began here and, a little earlier, on another partition."""
        contested = self._directory.contested & self._streams.known
        homes = {name: self._directory.home(name) for name in contested}
        return {n: home for n, home in homes.items() if home not in (None, self._partition)}

    def _resets(self) -> dict[str, int]:
        asked = self._directory.resets[self._partition].items()
        return {name: offset for name, offset in asked if self._resets_made.get(name) != offset}

    def _forget(self, name: str, home: int | None = None) -> None:
        self._router.forget(name, home)
        self._streams.forget(name)

    def _announce(self) -> None:
        """Urgent, as the other instances send requests to the last owner until they read it."""
        self._announced_at = time.monotonic()
        key, address = directory_key("owner", self._partition), self._instance.address.encode()
        self._outbox.send(self._directory.topic, key, address, partition=0, urgent=True)

    def _publish(self, key: bytes, value: bytes | None) -> None:
        self._outbox.send(self._directory.topic, key, value, partition=0)
