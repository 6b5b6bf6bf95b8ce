"""A counter's periods, read from a server. A backtest is the first round of a live run."""

import copy
import threading
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from flowshift.core.data.periods import Period, instant_in
from flowshift.streamer.common.buckets import Buckets
from flowshift.streamer.prometheus.api import Api
from flowshift.streamer.prometheus.checks import checked_selector
from flowshift.streamer.prometheus.meter import Meter
from flowshift.streamer.prometheus.reader import Reader
from flowshift.streamer.prometheus.readings import PeriodReading
from flowshift.streamer.prometheus.samples import MINUTE, SECOND
from flowshift.streamer.prometheus.series import EVER, Names, Table
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.records.limits import REACH

MILLISECOND = timedelta(milliseconds=1)
REVISED_PERIODS = REACH - 2
_REREAD = 10 * MINUTE  # beyond `delay`, samples may take this long to reach the server


class Periods:
    """`Buckets`, in milliseconds."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self.buckets = Buckets(settings.every, settings.timezone)
        self.length = self.buckets.seconds * SECOND

    def start(self, moment: int) -> int:
        return self.buckets.start(moment * 1000) // 1000

    def after(self, moment: int) -> int:
        return self.buckets.end(self.start(moment) * 1000) // 1000

    def name(self, start: int) -> Period:
        return self.buckets.name(start * 1000)

    def first_from(self, time: date | timedelta, now: int) -> int:
        """The first period that starts at this time, or this long ago, or later."""
        if isinstance(time, timedelta):
            return self.after(max(now - time // MILLISECOND, 0) - 1)
        return self.after(instant_in(self.buckets.zone, time) // 1000 - 1)


class ReadingBatch(NamedTuple):
    readings: list[PeriodReading]
    open_from: int  # no period that starts before this will come, or come again


class Feed:
    def __init__(
        self, api: Api, settings: PrometheusSettings, since: int, stop: threading.Event
    ) -> None:
        self.open_from = since
        self.periods = Periods(settings)
        self.silent_targets = 0  # those that the latest period has estimates for
        self._api = api
        self._settings = settings
        self._stop = stop
        self._max_gap = settings.max_gap // MILLISECOND
        self._delay = settings.delay // MILLISECOND
        self._reader: Reader | None = None
        self.meter = Meter(Names(settings), self.periods.buckets, self._max_gap, since)
        self._settled = copy.copy(self.meter)  # with only the samples that are not read again

    def due_until(self, now: int) -> int:
        """The periods that start before this have had their `delay`."""
        return self.periods.start(now - self._delay)

    def read(self, now: int, until: int = EVER) -> Iterator[ReadingBatch]:
        """The open periods that start before `until`. The last batch's may yet change."""
        self.meter = meter = copy.copy(self._settled)
        until = min(until, self.due_until(now))
        end = min(now, until + meter.reach)
        reader = self._reader = self._reader or self._new_reader(min(end, until))
        unsettled: list[Meter] = []
        arrived = now - self._delay - _REREAD
        for limit in min(arrived, end), end:
            for samples in reader.stretches(meter.read_to, limit):
                meter.add(samples)
                final = min(self.periods.start(meter.read_to - meter.reach), until)
                if final > self.open_from:
                    readings = list(meter.readings(self.open_from, final))
                    self.open_from = final
                    yield ReadingBatch(readings, final)
                meter.forget(self.open_from)
                # After a silence, a backlog may fill in all that follows the latest sample.
                complete = max(meter.latest_sample - _REREAD // 2, arrived - self._max_gap)
                if limit <= arrived:
                    unsettled.append(copy.copy(meter))
                while unsettled and unsettled[0].read_to <= complete:
                    self._settled = unsettled.pop(0)
        if self._stop.is_set():
            return
        silent, self.silent_targets = None, 0
        if end < until + meter.reach:
            silent = self._silent_series(reader, meter)
            self.silent_targets = len(set(silent["target"][silent["time"] < until].tolist()))
        readings = list(meter.readings(self.open_from, until, silent))
        revised = min(max(REVISED_PERIODS * self.periods.length - _REREAD, 0), meter.reach)
        closed = self.periods.start(self._settled.read_to - revised)
        self.open_from = max(self.open_from, min(closed, until))
        yield ReadingBatch(readings, self.open_from)

    def _new_reader(self, end: int) -> Reader:
        start = min(self.open_from, end - self._max_gap)
        selector = checked_selector(self._api, self._settings, start, end)
        return Reader(self._api, selector, self._max_gap, self._stop)

    def _silent_series(self, reader: Reader, meter: Meter) -> Table:
        """Those whose scrapes fail, and those whose samples may be on their way."""
        failing = reader.failing_targets(max(meter.latest_sample, meter.read_to - self._max_gap))
        return meter.silent_series(failing | reader.current_targets(meter.read_to))
