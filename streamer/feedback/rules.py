"""All feedback, as one instance knows it."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import ValidationError

from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.feedback.entries import Feedback

log = logging.getLogger(__name__)

MOST_ENTRIES = 1000
MOST_BYTES = 200_000  # of one
_READ_BACK_SECONDS = 5

Publish = Callable[[str, bytes | None], None]


class LiveRules:
    """One thread calls `note`. Any may call the rest."""

    def __init__(self, publish: Publish | None = None) -> None:
        """`publish` must bring each entry to every instance's `note`. Without it, none leaves."""
        self.entries: dict[str, Feedback] = {}  # replaced whole, never changed
        self.version = 0
        self._publish = publish or self.note
        self._writing = threading.Lock()

    def note(self, name: str, value: bytes | None) -> None:
        entries = {key: entry for key, entry in self.entries.items() if key != name}
        try:
            entries |= {name: Feedback.model_validate_json(value)} if value else {}
        except ValidationError:
            log.error("Rule %.20s is damaged or from a newer release, and does not apply", name)
        self.entries = entries
        self.version += 1

    def apply_to(self, settings: DetectorSettings, stream: str) -> DetectorSettings:
        """The stream's own settings, with the feedback that concerns it."""
        own = settings.for_stream(stream)
        if not (entries := [entry for entry in self.entries.values() if entry.applies_to(stream)]):
            return own
        # The paper's model has no forecast to hold through a window.
        windows = (each for entry in entries for each in entry.quiet if own.model != "paper")
        marks = (each for entry in entries for each in entry.expected)
        rules = {"quiet": (*own.quiet, *windows), "expected": (*own.expected, *marks)}
        return own.model_copy(update=rules)

    def add(self, entry: Feedback) -> None:
        """A window that has ended is kept while there is room, as periods may be scored again."""
        value, now = entry.model_dump_json(exclude_none=True).encode(), datetime.now(UTC)
        if len(value) > MOST_BYTES:
            raise UserError(f"A rule may take {MOST_BYTES:,} bytes; use patterns for many names.")
        with self._writing:
            if len(self.entries) >= MOST_ENTRIES:
                ended = (name for name, each in self.entries.items() if each.has_ended(now))
                if not (oldest := next(ended, None)):
                    raise UserError(f"There are {MOST_ENTRIES:,} rules already. Undo some.")
                self._write(oldest, None)
            self._write(entry.id, value)

    def remove(self, name: str) -> None:
        with self._writing:
            self._write(name, None)

    def _write(self, name: str, value: bytes | None) -> None:
        """Waits a little to read it back, so that a list that is asked for next shows it."""
        self._publish(name, value)
        deadline = time.monotonic() + _READ_BACK_SECONDS
        while (name in self.entries) != bool(value) and time.monotonic() < deadline:
            time.sleep(0.02)
