"""Periods out of order, corrected and misdated, against a detector that got them in order."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from unittest.mock import patch

import numpy as np
import pytest
from traffic import matrices, still_open

from flowshift.core import Detector, DetectorSettings, Flows, Result, StateError
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit, memory_for
from flowshift.streamer.pipeline.storage import MemoryStorage
from flowshift.streamer.records.limits import REACH

NOW = datetime(2024, 6, 5, 12, tzinfo=UTC)
FLOWS = [Flows.from_matrix(matrix) for _, matrix in matrices("s", 150, size=6)]
QUIET, LOUD = FLOWS[:40], FLOWS[40:60]


def scaled(flows, factor):
    counts = np.round(flows.counts * factor)
    return Flows(flows.sources, flows.targets, flows.rows, flows.columns, counts)


class Run:
    def __init__(self, memory=1 << 30):
        self.storage, self.room = MemoryStorage(), MemoryLimit(memory)
        self.events, self.refused, self.taken = [], [], 0
        self.pipeline = LivePipeline(self.storage, "s", DetectorSettings(), self.room)

    def push(self, periods, sent=NOW):
        for period, flows in periods:
            self._note(self.pipeline.push(period, flows, sent.timestamp()))
        return self

    def reload(self, **settings):
        self.pipeline.save()
        self.pipeline = LivePipeline(self.storage, "s", DetectorSettings(**settings), self.room)
        self._note(self.pipeline.resume())
        return self

    def adopt(self, **settings):
        self._note(self.pipeline.adopt(DetectorSettings(**settings)))
        return self

    def agrees_with(self, periods):
        return self.pipeline.detector.to_bytes() == in_order(periods)[0].to_bytes()

    def _note(self, outcomes):
        for outcome in outcomes:
            if isinstance(outcome, Result):
                self.events += [event.to_dict() for event in outcome.events]
            else:
                self.refused.append((outcome.period, outcome.reason))
        self.taken, self.pipeline.taken = self.taken + self.pipeline.taken, 0


def in_order(periods):
    detector = Detector(stream="s")
    results = [detector.update(*each) for each in periods]
    return detector, [event.to_dict() for result in results for event in result.events]


def gist(alerts):
    return Counter((alert["kind"], alert["detected_at"]) for alert in alerts)


@pytest.mark.parametrize("seed", range(8))
def test_any_disorder_within_reach_ends_as_the_right_periods_in_order_would(seed):
    chance, periods, records = (
        random.Random(seed),
        list(enumerate(FLOWS[: 90 + 8 * (seed % 8)])),
        [],
    )
    for period, flows in periods:
        due = period + (chance.uniform(0, 12) if chance.random() < 0.15 and period > 3 else 0)
        records.append((due, period, flows))
        if chance.random() < 0.08:
            wrong = chance.choice([scaled(flows, 0.3), scaled(flows, 3), *FLOWS[35:45], flows])
            records.append((min(period, due - 0.01), period, wrong))
        if chance.random() < 0.02 and 3 < period < 80:
            records.append((period + 0.5, period + 10 ** chance.randint(3, 9), QUIET[0]))
    steady, moved = Run(), Run()
    for _, *record in sorted(records, key=lambda each: each[0]):
        steady.push([record])
        moved.push([record])
        if chance.random() < 0.1:
            moved.reload()

    detector, expected = in_order(periods)
    assert moved.events == steady.events
    assert moved.agrees_with(periods)
    assert all(why == "copy" or period > 999 for period, why in moved.refused)
    assert max(Counter(event["id"] for event in moved.events).values()) == 1
    # An alert whose incident has become the normal gets no end, and is not raised again.
    unsettled = [alert for alert in expected if alert["id"] in detector.open_alerts]
    assert gist(unsettled) <= gist(still_open(moved.events)) <= gist(still_open(expected))
    told = gist(event for event in moved.events if event["kind"] != "reverted")
    assert gist(event for event in expected if event["kind"] != "reverted") <= told


def test_periods_in_order_raise_just_what_a_bare_detector_does():
    run = Run().push(enumerate(FLOWS))
    assert (run.events, run.taken) == (in_order(enumerate(FLOWS))[1], len(FLOWS))
    assert len(run.storage.items("snapshot")) <= 2 <= len(run.events)


def test_streams_that_began_together_take_their_snapshots_at_different_times():
    taken = Counter()
    for name in "abcdefghijkl":
        storage = MemoryStorage()
        pipeline = LivePipeline(storage, name, DetectorSettings(), MemoryLimit(0))
        for period, flows in enumerate(FLOWS[: 2 * REACH]):
            list(pipeline.push(period, flows, 0))
        taken.update(storage.items("snapshot"))
    assert taken.total() == 12 and max(taken.values()) <= 2


def test_a_correction_closes_the_alert_that_only_the_partial_period_caused():
    run = Run().push([*enumerate(QUIET[:39]), (39, scaled(QUIET[39], 0.3))])
    assert [alert["kind"] for alert in still_open(run.events)] == ["volume"]
    run.push([(39, QUIET[39])])
    assert still_open(run.events) == [] and "withdrawn" in run.events[-1]["summary"]
    assert run.agrees_with(enumerate(QUIET)) and run.refused == []


def test_a_correction_pages_again_only_if_it_tells_another_story():
    run = Run().push([*enumerate(QUIET), (40, LOUD[0]), (40, LOUD[1])])
    assert [event["kind"] for event in run.events] == ["change"]
    run = Run().push([*enumerate(QUIET), (40, scaled(QUIET[0], 0.3)), (40, scaled(QUIET[0], 3))])
    fell, _, rose = run.events
    assert "fell" in fell["summary"] and "rose" in rose["summary"]
    assert still_open(run.events) == [rose]


def test_an_incident_that_a_wrong_period_closed_is_raised_again_and_ends_once():
    run = Run().push(enumerate([*QUIET, *LOUD[:3], *QUIET[:4]]))
    assert run.events and still_open(run.events) == []
    run.push(enumerate(LOUD[3:7], 43))
    assert [alert["kind"] for alert in still_open(run.events)] == ["change"]
    assert still_open(run.reload().push(enumerate(QUIET[:5], 47)).events) == []


@pytest.mark.parametrize("count", range(60, 150, 13))
def test_the_reach_is_the_same_wherever_the_snapshots_fall(count):
    run = Run().push(enumerate(FLOWS[:count]))
    run.push(
        [(count - REACH - 1, QUIET[0]), (count - REACH, QUIET[0]), (count - 1, FLOWS[count - 1])]
    )
    assert run.refused == [(count - REACH - 1, "late"), (count - 1, "copy")]
    assert run.agrees_with((dict(enumerate(FLOWS[:count])) | {count - REACH: QUIET[0]}).items())


def test_a_stream_that_corrects_every_period_keeps_a_short_journal():
    run = Run()
    for period in range(330):
        run.push([(period, QUIET[period % 40]), (max(period - 3, 0), QUIET[period % 39])])
        if run.pipeline.journal.base.periods:
            break
    assert 0 < run.pipeline.journal.base.periods <= period + 1 - REACH


def test_of_two_versions_the_one_sent_later_stands():
    run = Run().push(enumerate(QUIET)).push([(39, LOUD[0])], NOW - timedelta(seconds=1))
    assert (run.refused, run.events) == ([(39, "repeated")], [])


def test_a_period_of_another_type_and_dates_years_ahead_are_refused():
    absurd = [date(2128, 1, day) for day in (1, 2, 3)]
    good = [date(2024, 5, day) for day in (1, 2, 3)]
    run = Run().push((period, QUIET[0]) for period in [*good[:2], *absurd, 7, good[2]])
    assert run.refused == [*((period, "future") for period in absurd), (7, "invalid")]
    assert run.agrees_with((period, QUIET[0]) for period in good)


@pytest.mark.parametrize("place", [0, 1, 2, 3, 38])
@pytest.mark.parametrize("ahead", [timedelta(hours=8), timedelta(days=365)])
@pytest.mark.parametrize("is_live", [False, True])
def test_one_wrong_date_costs_that_record_alone(place, ahead, is_live):
    story = [*QUIET, *FLOWS[60:80], *FLOWS[100:120], *[scaled(LOUD[0], 20)] * 4]
    periods = [(NOW + timedelta(minutes=5 * n), flows) for n, flows in enumerate(story)]
    wrong, run = periods[place][0] + ahead, Run()
    for number, (period, flows) in enumerate(periods):
        sent = period + timedelta(minutes=5) if is_live else NOW + timedelta(days=2)
        run.push([(wrong, LOUD[0])] * (number == place) + [(period, flows)], sent)
    assert run.refused == [(wrong, "future")]
    assert run.agrees_with(periods)
    expected = in_order(periods)[1]
    assert still_open(run.events) == still_open(expected) != []
    assert run.events == expected or not is_live


def test_a_date_that_is_a_little_ahead_does_not_end_the_incident_before_it():
    periods = list(enumerate(FLOWS[:55]))
    run = Run().push([*periods[:39], (50, QUIET[0]), *periods[39:49]])
    assert run.events == in_order(periods[:49])[1] != []
    assert run.push(periods[49:]).agrees_with(periods)
    assert run.events == in_order(periods)[1]


def test_the_first_period_after_a_real_silence_is_scored_at_once():
    run = Run()
    for minutes in (0, 1, 2, 3, 5000):
        period = NOW + timedelta(minutes=minutes)
        run.push([(period, QUIET[0])], period + timedelta(minutes=1))
    assert run.pipeline.detector.periods == 5


@pytest.mark.parametrize("seed", range(20))
def test_periods_in_order_are_all_taken_in_whatever_their_gaps(seed):
    chance = random.Random(seed)
    days = np.cumsum([chance.choice([1, 1, 1, 2, 30, 400]) for _ in range(30)] + [1]).tolist()
    periods = [(date(2015, 1, 1) + timedelta(day), QUIET[0]) for day in days]
    run = Run().push(periods)
    assert (run.refused, run.taken) == ([], len(periods)) and run.agrees_with(periods)


@pytest.mark.parametrize("is_correction", [False, True])
def test_a_period_that_makes_the_detector_throw_costs_that_period_alone(is_correction):
    update, poison = Detector.update, scaled(QUIET[0], 1000)

    def throwing(detector, period, flows, **more):
        result = update(detector, period, flows, **more)
        return 1 / 0 if flows.counts.max() > 10_000 else result

    periods = [each for each in enumerate(FLOWS[:70]) if each[0] != 44 or is_correction]
    with patch.object(Detector, "update", throwing):
        run = Run().push([*periods[:46], (44, poison), *periods[46:]]).reload()
    assert (run.refused, run.taken) == ([(44, "failed")], len(periods))
    assert run.agrees_with(periods) and run.events == in_order(periods)[1]


def test_other_settings_close_and_raise_alerts_so_that_none_is_left_behind():
    run = Run().push(enumerate([*QUIET, *LOUD[:3]]))
    assert still_open(run.reload(min_effect=50).events) == [] != run.events
    assert [alert["kind"] for alert in still_open(run.reload().events)] == ["change"]
    with pytest.raises(StateError, match="set the model back"):
        run.reload(model="paper")


def test_a_period_that_is_lost_from_the_journal_is_noticed():
    run = Run().push(enumerate(QUIET))
    run.storage.put("period", 35, None)
    with pytest.raises(StateError, match="missing"):
        run.reload()


def test_a_period_too_large_for_the_memory_is_refused_and_the_stream_goes_on():
    run = Run(64 << 20).push([(0, QUIET[0]), (1, Flows.from_matrix(np.ones((400, 400))))])
    assert run.push([(2, QUIET[2])]).refused == [(1, "too_large")]
    assert run.agrees_with([(0, QUIET[0]), (2, QUIET[2])])


@pytest.mark.parametrize(("nodes", "pairs"), [(200, 40_000), (20_000, 20_000)])
def test_a_detector_grows_by_no_more_than_is_allowed_for(nodes, pairs):
    """Past the first few thousand nodes, whose rhythms are a fixed cost."""

    def grown(times):
        names, detector = [f"n{number}" for number in range(nodes * times)], Detector()
        cells = np.arange(pairs * times)
        ends = cells % len(names), (cells // len(names) + cells) % len(names)
        for hour in range(18):
            counts = np.random.default_rng(hour).poisson(20, len(cells))
            flows = Flows.from_arrays(names, names, *ends, counts)
            detector.update(NOW + timedelta(hours=hour), flows)
        return np.array([detector.nbytes, memory_for(flows)])

    actual, allowed = grown(2) - grown(1)
    assert allowed / 3 < actual < allowed + 8000 * 400


@pytest.mark.parametrize("change", [Run.adopt, Run.reload])
def test_a_new_rule_scores_again_only_if_it_reaches_back_and_can_be_undone(change):
    days = [NOW - timedelta(days=50 - number) for number in range(50)]
    run = Run().push(zip(days, FLOWS, strict=False))
    (alert,) = run.events
    assert change(run, quiet=[{"start": NOW, "end": NOW + timedelta(days=1)}]).pipeline.rewinds == 0
    assert still_open(change(run, quiet=[{"start": days[38], "end": NOW}]).events) == []
    (again,) = still_open(change(run).events)
    assert (again["summary"], again["id"] != alert["id"]) == (alert["summary"], True)
    assert run.agrees_with(zip(days, FLOWS, strict=False))
