"""What raw events mean: their streams, periods, nodes and weights. This is the hot path."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from math import gcd
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.data.flows import MAX_COUNT
from flowshift.core.data.periods import format_period
from flowshift.core.errors import FlowError
from flowshift.streamer.common.buckets import SECOND, Buckets, clock_time
from flowshift.streamer.raw.batch import EventBatch, Problems, mapped
from flowshift.streamer.raw.fields import FieldReader
from flowshift.streamer.raw.measures import stream_of
from flowshift.streamer.raw.partials import PeriodSpan
from flowshift.streamer.raw.prefixes import Prefixes
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.raw.times import all_epoch_seconds, epoch_seconds, text_seconds
from flowshift.streamer.raw.unsent import Group, UnsentEvents
from flowshift.streamer.records.names import DEFAULT_STREAM, clean_names

# How far an exporter's clock may run ahead of Kafka's.
MAX_AHEAD_SECONDS = 3600
# Sums of weights must stay below the limit on a count.
MAX_WEIGHT = MAX_COUNT / 1e12
_REMEMBERED = 200_000
_LONGEST_REMEMBERED = 64

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Columns = dict[str, list[Any]]
# Gives each event's arrival, from their origins and their times as they are written.
Arrivals = Callable[[list[int], list[Any]], list[int]]


class FutureEventError(FlowError):
    """An event is dated well after it reached Kafka."""


class Added(NamedTuple):
    origins: list[int]  # of every event, readable or not
    skipped: int
    problems: list[tuple[int, FlowError]]  # with their origins


class _Memo(dict[Key, Value], Generic[Key, Value]):
    """A cache whose hits cost one dict lookup."""

    def __init__(self, work_out: Callable[[Key], Value]) -> None:
        self._work_out = work_out

    def __missing__(self, key: Key) -> Value:
        value = self._work_out(key)
        if len(self) >= _REMEMBERED:
            self.clear()
        if not (isinstance(key, str) and len(key) > _LONGEST_REMEMBERED):
            self[key] = value
        return value


class RawEventReader:
    """Shared by the partitions of one process, for the sake of its caches."""

    def __init__(self, settings: RawSettings, default_stream: str = DEFAULT_STREAM) -> None:
        self.settings = settings
        self._default_stream = default_stream
        self._buckets = Buckets(settings.every, settings.timezone)
        names = settings.source, settings.target, settings.stream, *settings.skip
        types: dict[Any, Any] = dict.fromkeys([*names, *settings.exporter_fields], str | int)
        types |= dict.fromkeys([*settings.weights.values(), settings.sampling_rate], float)
        types[settings.time] = str | int | float
        self.fields = FieldReader({key: kind for key, kind in types.items() if type(key) is str})

        self._skips = {name: {*skip, *map(str, skip)} for name, skip in settings.skip.items()}
        lengths = settings.ipv4_prefix, settings.ipv6_prefix, settings.prefix_lengths
        self._prefixes = None if lengths == (None, None, {}) else Prefixes(*lengths)
        self._nodes = _Memo(partial(self._node, "source"))
        self._streams = _Memo(self._stream_names)
        self._texts = _Memo(partial(text_seconds, zone=self._buckets.zone))
        # Clocks differ from UTC by whole quarter hours, so no period begins inside a grain.
        self._grain = gcd(self._buckets.seconds, 900)
        self._spans = _Memo(self._span)

    def add(self, sums: UnsentEvents, batch: EventBatch, arrivals_of: Arrivals) -> Added:
        columns, origins, problems = batch.table()
        every_origin, readable = origins + [origin for origin, _ in batch.unreadable], len(origins)
        for name, values in self._skips.items():
            if not values.isdisjoint(columns[name]):
                kept = [value not in values for value in columns[name]]
                columns = {key: list(compress(column, kept)) for key, column in columns.items()}
                rows = enumerate(compress(range(len(origins)), kept))
                problems = {row: problems[old] for row, old in rows if old in problems}
                origins = list(compress(origins, kept))
        if origins:
            self._add(sums, columns, arrivals_of(origins, columns[self.settings.time]), problems)
        found = [(origins[row], problems[row]) for row in sorted(problems)]
        return Added(every_origin, readable - len(origins), batch.unreadable + found)

    def _add(
        self, sums: UnsentEvents, columns: Columns, arrivals: list[int], problems: Problems
    ) -> None:
        settings, grain = self.settings, self._grain
        seconds = self._all_seconds(columns[settings.time], arrivals, problems)
        amounts = self._amounts(columns, problems)
        sources, targets = (
            mapped(partial(self._node, side), columns[field], problems, self._nodes.__getitem__)
            for side, field in (("source", settings.source), ("target", settings.target))
        )
        size, rate = len(arrivals), settings.sampling_rate
        streams = columns[settings.stream] if settings.stream else [self._default_stream] * size
        stated = columns[rate] if isinstance(rate, str) else [None] * size
        groups: Iterable[Group] = zip(
            mapped(self._streams.__getitem__, streams, problems),
            [None if second is None else self._spans[second // grain] for second in seconds],
            arrivals,
            [None if each is None else not each for each in stated],
            *(columns[name] for name in settings.exporter_fields),
            strict=True,
        )
        if problems:
            good = [row not in problems for row in range(len(arrivals))]
            groups, amounts = compress(groups, good), amounts[:, good]
            sources, targets = list(compress(sources, good)), list(compress(targets, good))
        sums.add(groups, sources, targets, amounts)

    def seconds(self, time: str | float | None, arrival: int) -> int:
        if time is None:
            raise _missing("time", self.settings.time)
        if not isinstance(time, str):
            return epoch_seconds(time)
        first, second = self._texts[time]
        # In the hour that the clock repeats, only the time of arrival tells which one is meant.
        repeat = second - first
        return second if second - repeat // 10 <= arrival < second + repeat else first

    def _all_seconds(self, times: list[Any], arrivals: list[int], problems: Problems) -> list[Any]:
        with suppress(TypeError, ValueError):
            if max(seconds := all_epoch_seconds(times)) <= min(arrivals) + MAX_AHEAD_SECONDS:
                return seconds
        return mapped(self._past_seconds, list(zip(times, arrivals, strict=True)), problems)

    def _past_seconds(self, time_and_arrival: tuple[Any, int]) -> int:
        seconds, arrival = self.seconds(*time_and_arrival), time_and_arrival[1]
        if seconds <= arrival + MAX_AHEAD_SECONDS:
            return seconds
        dated, came = (clock_time(time * SECOND, self._buckets.zone) for time in (seconds, arrival))
        raise FutureEventError(
            f"the event is dated {dated}, but arrived at {came}; "
            "check the sender's clock and raw.timezone"
        )

    def _amounts(self, columns: Columns, problems: Problems) -> Floats:
        """The stated rates, then each measure's weights times their rates."""
        rate, weights = self.settings.sampling_rate, self.settings.weights
        amounts = np.ones((1 + len(weights), len(columns[self.settings.time])))
        if isinstance(rate, str):  # the merging stage knows what a 0 stands for
            amounts[0] = [each or 0.0 for each in columns[rate]]
        rates = np.where(amounts[0] == 0, 1, amounts[0]) * (rate if isinstance(rate, float) else 1)
        for products, (name, field) in zip(amounts[1:], weights.items(), strict=True):
            with np.errstate(all="ignore"):
                products[:] = rates * np.array(columns[field], float) if field else rates
            is_good = (rates > 0) & (products >= 0) & (products <= MAX_WEIGHT)
            for row in np.flatnonzero(~is_good).tolist():
                problem = f"the weight times its sampling rate must be from 0 to {MAX_WEIGHT:g}"
                missing = _missing(f"measures.{name}" if name else "weight", field)
                is_missing = field and columns[field][row] is None
                problems.setdefault(row, missing if is_missing else FlowError(problem))
        return amounts

    def _span(self, grain: int) -> PeriodSpan:
        start = self._buckets.start(grain * self._grain * SECOND)
        name = str(format_period(self._buckets.name(start)))
        return PeriodSpan(start // SECOND, self._buckets.end(start) // SECOND, name)

    def _node(self, side: str, value: str | int | None) -> str:
        prefix = self._prefixes.node(value) if self._prefixes and isinstance(value, str) else None
        return prefix or _name(value, side, getattr(self.settings, side))

    def _stream_names(self, value: str | int | None) -> Sequence[str]:
        name = _name(value, "stream", self.settings.stream)
        return (*clean_names([stream_of(name, each) for each in self.settings.weights], "stream"),)


def _name(value: str | int | None, side: str, field: str | None) -> str:
    if value is None:
        raise _missing(side, field)
    return clean_names([value], side)[0]


def _missing(setting: str, field: str | None) -> FlowError:
    return FlowError(f"the event has no field {field!r}, which raw.{setting} names")
