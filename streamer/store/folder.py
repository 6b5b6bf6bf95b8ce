"""The state folder: one instance at a time, and caches that can always be made again."""

import fcntl
import logging
import socket
import sqlite3
import uuid
from pathlib import Path
from typing import TypeVar

from flowshift.core.errors import StateError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.store.entries import Entries

log = logging.getLogger(__name__)

Cache = TypeVar("Cache", bound=Entries)


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (path / "instance").open("a+b")
        except OSError as error:
            raise UserError(f"cannot keep state in {path}: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            message = f"another flowshift is using {path}; give each its own --state-dir"
            raise UserError(message) from error
        if not self._lock.tell():
            self._lock.write(uuid.uuid4().bytes)
        self._lock.seek(0)
        # With the host's name, in case the folder was copied into a machine image.
        self.instance = f"{socket.gethostname()}-{self._lock.read(8).hex()}"

    def cache(self, kind: type[Cache], name: str) -> Cache:
        """Kafka has all that a cache holds, so one that cannot be read is replaced."""
        path = self.path / f"{name}.sqlite"
        try:
            return kind(path)
        except (sqlite3.DatabaseError, StateError) as error:
            log.warning("Replacing the cache %s: %s", path, error)
        return self.empty(kind, name)

    def empty(self, kind: type[Cache], name: str) -> Cache:
        for suffix in ("", "-wal", "-shm"):
            (self.path / f"{name}.sqlite{suffix}").unlink(missing_ok=True)
        return kind(self.path / f"{name}.sqlite")

    def close(self) -> None:
        self._lock.close()
