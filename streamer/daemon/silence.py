"""Raises `silent` for the streams of a partition whose periods have stopped coming."""

import time
from collections.abc import Container
from datetime import UTC, datetime, timedelta, tzinfo
from math import inf

from flowshift.core.data.days_off import HOLIDAY, kind_of_day
from flowshift.core.data.durations import rough_duration
from flowshift.core.data.periods import Period, instant, parse_period
from flowshift.core.events import Event, event_id
from flowshift.core.explain.sentences import period_in_words
from flowshift.core.model.timing import time_to_become_normal
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.alerts.catching_up import Arrival
from flowshift.streamer.daemon import gaps
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.publisher import Publisher
from flowshift.streamer.raw.measures import has_ended
from flowshift.streamer.store.recorder import Recorder

_LOOK_SECONDS = 5.0
_WORK_SECONDS = 0.2  # at a stretch, so that the loop keeps turning
_BLIND_SECONDS = 30.0  # without catching up, after which producers too may have been cut off
_LONGEST_GRACE = 600.0


class SilenceWatch:
    def __init__(
        self, instance: Instance, partition: int, recorder: Recorder, publisher: Publisher
    ):
        self._instance, self._partition = instance, partition
        self._recorder, self._publisher = recorder, publisher
        self._caught_up_at = self._watching_since = self._looked_at = -inf
        # By stream and last update: when to look again. It holds for one version of the rules.
        self._not_before: dict[tuple[str, float], float] = {}
        self._rules_version = -1

    def tick(self, caught_up_at: float | None, arriving: Container[str]) -> bool:
        """Silence counts only up to the time at which all of the input had been read.

        Returns whether there is something to commit.
        """
        if (now := caught_up_at) is None:
            return False
        if now - self._caught_up_at > _BLIND_SECONDS:
            self._watching_since = now
        self._caught_up_at = now
        if now - self._looked_at < _LOOK_SECONDS:
            return False
        instance, deadline = self._instance, time.monotonic() + _WORK_SECONDS
        waiting = instance.store.waiting_since(self._partition, now - gaps.LEAST_PATIENCE)
        known = self._not_before if self._rules_version == instance.rules.version else {}
        self._not_before = {key: known.get(key, -inf) for key in waiting.items()}
        self._rules_version = instance.rules.version
        has_changed = False
        for key, not_before in self._not_before.items():
            name = key[0]
            if not_before <= now and name not in arriving and not self._recorder.has_changed(name):
                self._not_before[key] = self._look_at(name, now)
                has_changed |= self._recorder.has_changed(name)
                if time.monotonic() > deadline:
                    return has_changed
        self._looked_at = now
        return has_changed

    def _look_at(self, name: str, now: float) -> float:
        """Returns when to look again."""
        status = self._recorder.peek(name)
        assert status and status.updated_at and status.last_period is not None
        last, step = parse_period(status.last_period), status.step_seconds
        if not (patience := gaps.patience(step, status.waits)):
            return inf
        if status.silence:
            due = status.updated_at + patience + time_to_become_normal(step or patience)
            if due <= now:
                self._recorder.status(name).open_alerts.remove(status.silence)
            return due
        due = max(
            status.updated_at + patience, self._watching_since + min(patience, _LONGEST_GRACE)
        )
        if due > now:
            return due
        raw, streams = self._instance.settings.raw, self._instance.directory.partitions
        if raw and has_ended(name, raw.weights, streams):
            return inf
        settings = self._instance.settings_of(name)
        if step:
            due = status.updated_at + self._allowance(name, last, step, patience, settings)
        for window in settings.quiet:
            start, end = (at / 1e6 for at in window.span(settings.zone))
            if not (window.nodes or isinstance(window.start, int)) and start <= now:
                due = max(due, end + patience)
        if due <= now:
            self._raise(name, last, now - status.updated_at, Arrival(now, step=status.period_step))
        return due

    def _allowance(
        self, name: str, last: Period, step: float, patience: float, settings: DetectorSettings
    ) -> float:
        zone: tzinfo = UTC
        if isinstance(last, datetime) and last.tzinfo:
            zone = settings.zone if settings.timezone else last.tzinfo

        def is_holiday(at: float) -> bool:
            place = settings.holidays
            return bool(
                place and kind_of_day(place, datetime.fromtimestamp(at, zone).date()) == HOLIDAY
            )

        instants = self._instance.store.instants(name, instant(last) - gaps.MEMORY * 10**6)
        periods = [at / 1e6 for at in instants or [instant(last)]]
        return gaps.allowance(periods, step, patience, is_holiday)

    def _raise(self, name: str, last: Period, seconds: float, arrival: Arrival) -> None:
        status = self._recorder.status(name)
        length = rough_duration(timedelta(seconds=seconds))
        summary = f"No period has come for {length}, since that of {period_in_words(last)}"
        status.silence = event_id(name, "silent", instant(last))
        status.open_alerts.append(status.silence)
        segment = status.segment or 1
        event = Event(
            status.silence, name, "silent", last, last, 0, segment, summary, severity="critical"
        )
        self._recorder.keep(event)
        self._publisher.announce(event, arrival, is_open=True)
