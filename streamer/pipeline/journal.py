"""A stream's saved form: a snapshot of its detector now and then, and the periods since.

    head               which snapshots there are, and how far the stream has come
    settings           those that the periods were scored with
    snapshot/COUNT     the detector after that many periods; the one after none is not written
    period/INSTANT     each period since the oldest snapshot

The oldest snapshot stays until a newer one is at least `REACH` periods behind the stream. So the
detector can always be had as it stood before any of those periods.
"""

import zlib
from bisect import bisect_left
from itertools import pairwise
from math import ceil, log2
from typing import Any, NamedTuple

import msgspec
from pydantic import ValidationError

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, instant
from flowshift.core.detector import Detector
from flowshift.core.errors import StateError
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.pipeline.formats import decode, encode
from flowshift.streamer.pipeline.leaps import Arrivals, Leap
from flowshift.streamer.pipeline.storage import JournalKind, Storage
from flowshift.streamer.records.decode import unpack_period
from flowshift.streamer.records.encode import pack_period
from flowshift.streamer.records.limits import REACH

MISSING = "its saved state is missing"

_USUAL_INTERVAL, _LONGEST_INTERVAL = 256, 512  # between snapshots; they bound the time to load
_OTHER_BYTES = 400  # that a live period writes beside itself, whatever its size
_USUAL_BYTES = 16_384  # of a period; of larger ones, as many fewer are kept to be asked about


class Sent(NamedTuple):
    period: Period
    flows: Flows
    at: float | None = None  # its record's time

    def go_to(self, detector: Detector) -> Result:
        return detector.update(self.period, self.flows, sent_at=self.at)


class Entry(msgspec.Struct, array_like=True):
    sent_at: float
    body: bytes

    @classmethod
    def of(cls, period: Period, flows: Flows, sent_at: float) -> "Entry":
        return cls(sent_at, pack_period(period, flows))

    def unpack(self) -> Sent:
        return Sent(*unpack_period(self.body), self.sent_at)


class Snapshot(msgspec.Struct, array_like=True):
    periods: int = 0
    last: int | None = None  # the instant of the last of them
    size: int = 0
    open_alerts: list[str] = []


class Head(msgspec.Struct, array_like=True):
    snapshots: list[Snapshot]
    periods: int = 0  # that are scored
    kept: int = 0  # in the journal, so that the loss of one is noticed
    leap: Leap | None = None  # of the newest period, while its date is in doubt
    arrivals: Arrivals = msgspec.field(default_factory=Arrivals)
    rewound_at: int = -REACH  # `periods`, when the stream last went back
    entry_bytes: int = 1  # about the size of a period


class Journal:
    """A period's `index` is its place among those that are kept, in the order of time."""

    def __init__(
        self, storage: Storage, stream: str, settings: DetectorSettings | None, depth: int = REACH
    ) -> None:
        """Without settings, those that the stream last ran with apply. `depth` periods are kept."""
        self._storage, self._stream, self._depth = storage, stream, depth
        self._phase = zlib.crc32(stream.encode())
        self.saved_settings = used = _settings_in(storage)
        self.settings = settings or used or DetectorSettings()
        if used and used.model != self.settings.model:
            raise StateError(
                f"it was learned with model {used.model!r}, not {self.settings.model!r}; "
                "set the model back, or reset the stream"
            )
        saved = storage.get("head")
        self.head = decode(saved, Head, "the journal") if saved else Head([Snapshot()])
        self.instants = sorted(map(int, storage.items("period"))) if saved else []
        if len(self.instants) != self.head.kept:
            raise StateError(MISSING)

    @property
    def base(self) -> Snapshot:
        return self.head.snapshots[0]

    @property
    def scored(self) -> int:
        """How many of the kept periods the detector has had."""
        return self.head.periods - self.base.periods

    @property
    def horizon(self) -> int | None:
        """The latest instant that is too long ago to go back to."""
        return self.instants[-REACH - 1] if len(self.instants) > REACH else self.base.last

    @property
    def far_enough(self) -> Snapshot:
        """The newest snapshot from which all that may be put right can be scored again."""
        count = self.head.periods - REACH
        return next((s for s in reversed(self.head.snapshots) if s.periods <= count), self.base)

    def is_judged_otherwise(self, earlier: DetectorSettings | None) -> bool:
        """Than with these settings, in the periods that may be put right."""
        if earlier is None or earlier == self.settings:
            return False
        if len(self.instants) < 2 or isinstance(self.entry(-1).unpack().period, int):
            return True
        first, last = (
            self.instants[self.far_enough.periods - self.base.periods :][:1],
            self.instants[-1],
        )
        step = min(after - before for before, after in pairwise(self.instants[-REACH:]))
        return self.settings.rules_differ_by(earlier, min([*first, last]), last + step)

    def index(self, at: int) -> int:
        return bisect_left(self.instants, at)

    def find(self, at: int) -> Entry | None:
        index = self.index(at)
        return self.entry(index) if self.instants[index : index + 1] == [at] else None

    def entry(self, index: int) -> Entry:
        return decode(self._read("period", self.instants[index]), Entry, "a saved period")

    def put(self, at: int, entry: Entry) -> None:
        index = self.index(at)
        if self.instants[index : index + 1] != [at]:
            self.instants.insert(index, at)
        self._storage.put("period", at, encode(entry))
        self.head.entry_bytes = (7 * self.head.entry_bytes + len(entry.body)) // 8

    def remove(self, index: int) -> None:
        self._storage.put("period", self.instants.pop(index), None)

    def detector_before(self, index: int) -> Detector:
        """A new detector, which has had every period before this one."""
        count = self.base.periods + index
        snapshot = next(each for each in reversed(self.head.snapshots) if each.periods <= count)
        if snapshot.periods:
            saved = self._read("snapshot", snapshot.periods)
            detector = Detector.from_bytes(saved, self.settings)
        else:
            detector = Detector(self.settings, stream=self._stream)
        for earlier in range(snapshot.periods - self.base.periods, index):
            self.entry(earlier).unpack().go_to(detector)
        return detector

    def begin_from(self, detector: Detector) -> None:
        """Start an empty journal from a detector that has learned without one."""
        self.head.snapshots, self.head.periods = [self._snapshot(detector)], detector.periods

    def rewind(self, index: int) -> Detector:
        """Undo the periods from this one on. They stay in the journal, to be scored again."""
        head = self.head
        count, head.rewound_at = self.base.periods + index, head.periods
        while head.snapshots[-1].periods > count:
            self._storage.put("snapshot", head.snapshots.pop().periods, None)
        # A stream that keeps going back would spoil each snapshot of its present. It gets one
        # here, on the way, from far enough behind.
        safe = min(index, len(self.instants) - REACH)
        if self._is_snapshot_due(self.base.periods + safe):
            head.snapshots.append(self._snapshot(self.detector_before(safe)))
        head.periods = count
        return self.detector_before(index)

    def tidy(self, detector: Detector) -> bool:
        """Call once all that can be scored is. Returns whether the oldest periods were let go."""
        head = self.head
        if head.periods - head.rewound_at >= REACH and self._is_snapshot_due(head.periods):
            head.snapshots.append(self._snapshot(detector))
        depth = max(self._depth * _USUAL_BYTES // max(head.entry_bytes, _USUAL_BYTES), REACH)
        if len(head.snapshots) < 2 or head.periods - head.snapshots[1].periods < depth:
            return False
        oldest = head.snapshots.pop(0)
        self._storage.put("snapshot", oldest.periods, None)
        for _ in range(self.base.periods - oldest.periods):
            self.remove(0)
        return True

    def save(self) -> None:
        self.head.kept = len(self.instants)
        self._storage.put("head", "", encode(self.head))
        if self.saved_settings != self.settings:
            self._storage.put("settings", "", encode(self.settings.model_dump(mode="json")))
            self.saved_settings = self.settings

    def _is_snapshot_due(self, periods: int) -> bool:
        """Each stream has its own place in the round, or all would be due in the same minute."""
        last = self.head.snapshots[-1]
        every, earliest = _snapshot_interval(last.size, self.head.entry_bytes), last.periods + REACH
        return periods >= earliest + (self._phase - earliest) % every

    def _snapshot(self, detector: Detector) -> Snapshot:
        last = None if detector.last_period is None else instant(detector.last_period)
        size = self._storage.put("snapshot", detector.periods, detector.to_bytes())
        return Snapshot(detector.periods, last, size, detector.open_alerts)

    def _read(self, kind: JournalKind, item: int) -> bytes:
        if saved := self._storage.get(kind, item):
            return saved
        raise StateError(MISSING)


def _snapshot_interval(snapshot_bytes: int, period_bytes: int) -> int:
    """Snapshots cost about as much as the periods between them, but never so much that all
    writes come to four times the input. A power of two, so that small changes do not move it.
    For the very smallest periods no spacing achieves that, and a long one only slows rewinds.

    >>> [_snapshot_interval(50_000, size) for size in (10_000, 1000, 300, 200)]
    [32, 64, 256, 512]
    >>> _snapshot_interval(10_000, 120)
    128
    """
    as_large = min(snapshot_bytes / max(period_bytes, 1), _USUAL_INTERVAL)
    affordable = snapshot_bytes / max(2.5 * period_bytes - _OTHER_BYTES, 0.7 * period_bytes, 1)
    return min(1 << ceil(log2(max(as_large, affordable, REACH))), _LONGEST_INTERVAL)


def _settings_in(storage: Storage) -> DetectorSettings | None:
    if not (saved := storage.get("settings")):
        return None
    try:
        return DetectorSettings.model_validate(decode(saved, dict[str, Any], "its settings"))
    except ValidationError as error:
        raise StateError("it was saved with settings that this release does not know") from error
