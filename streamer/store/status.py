"""Where a stream stands, and the stored form of that."""

from dataclasses import dataclass, field, fields
from typing import Any

import msgspec

from flowshift.streamer.pipeline.formats import decode, encode


@dataclass
class Status:
    """A row of `streams`, after the name and the partition. New fields go at the end."""

    periods: int = 0
    last_period: int | str | None = None
    last_instant: int | None = None
    warm_up: float = 0.0
    segment: int | None = None
    segment_start: int | str | None = None
    season: str | None = None
    period_step: int | None = None
    score: float | None = None
    total: float | None = None
    updated_at: float | None = None  # the clock, when the last period was taken in
    changed_at: float | None = None  # the clock at the last change that was not reverted
    alerted_at: float | None = None  # the same, of those that were not history
    error: str | None = None  # why the stream is stopped
    failure: str | None = None  # why its model last failed
    failed_at: float | None = None
    failed_period: int | str | None = None
    is_live: bool | None = None  # its last period was not history
    silence: str | None = None  # the id of the `silent` alert that its next period will end
    # By id, the changes that may yet be reverted: the clock, and whether it was news.
    changes: dict[str, tuple[float, bool]] = field(default_factory=dict)
    open_alerts: list[str] = field(default_factory=list)  # of any kind
    waits: list[int] = field(default_factory=list)  # seconds between its latest arrivals

    @property
    def step_seconds(self) -> float | None:
        """Numbered periods have no length."""
        is_dated = isinstance(self.last_period, str)
        return self.period_step / 1e6 if is_dated and self.period_step else None


FIELDS = [each.name for each in fields(Status)]
JSON_FIELDS = "changes", "open_alerts", "waits"  # which their columns hold as text


def status_entry(status: Status) -> bytes:
    return encode([*vars(status).values()])


def status_in(entry: bytes) -> dict[str, Any]:
    """By name. Release 0.1 wrote JSON, with fewer fields."""
    if entry.startswith(b"{"):
        return {"open_alerts": [], **msgspec.json.decode(entry)}
    return dict(zip(FIELDS, decode(entry, list[Any], "its status"), strict=False))
