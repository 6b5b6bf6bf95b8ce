"""One thing that somebody has told the daemon, and the detector's rules that it stands for."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from flowshift.core.data.periods import Period
from flowshift.core.events import Event, Move
from flowshift.core.explain.sentences import names_in_words, period_in_words
from flowshift.core.rules import Expected, Quiet, literally, matcher
from flowshift.streamer.common.errors import UserError


class Feedback(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    id: str = Field(default_factory=lambda: secrets.token_hex(5))
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    summary: str
    note: str = ""
    quiet: tuple[Quiet, ...] = ()
    expected: tuple[Expected, ...] = ()
    stream: str | None = None  # of the alert that was marked
    alert: str | None = None

    @classmethod
    def of_window(cls, window: Quiet, note: str) -> Self:
        streams = "All streams" if window.streams == ("*",) else names_in_words(window.streams)
        nodes = f", for {names_in_words(window.nodes)}" if window.nodes else ""
        span = f"from {period_in_words(window.start)} to {period_in_words(window.end)}"
        return cls(summary=f"{streams}: quiet {span}{nodes}", note=note, quiet=(window,))

    @classmethod
    def of_alert(cls, alert: Event, moves: Sequence[Move], start: Period, note: str) -> Self:
        """`moves` are those of its whole incident."""
        if alert.kind == "silent":
            raise UserError(
                "A silence cannot be marked. Start a quiet window, or reset an ended stream."
            )
        if alert.kind == "reverted":
            raise UserError(f"That event ends an alert. Mark the alert itself, {alert.resolves}.")
        if not moves:
            raise UserError("That alert is from release 0.1, which kept too little to know it by.")
        scope = {"streams": (literally(alert.stream),), "start": start, "closes": alert.detected_at}
        return cls(
            summary=f"{alert.stream}: expected: {alert.summary}",
            note=note,
            expected=tuple(dict.fromkeys(Expected.of(move, **scope) for move in moves)),
            stream=alert.stream,
            alert=alert.id,
        )

    def applies_to(self, stream: str) -> bool:
        return self.stream == stream or any(matcher(each.streams)(stream) for each in self.quiet)

    def has_ended(self, now: datetime) -> bool:
        """Only a window of times does."""
        ends = [window.span(UTC)[1] for window in self.quiet if not isinstance(window.end, int)]
        return bool(ends) and max(ends) < now.timestamp() * 1e6
