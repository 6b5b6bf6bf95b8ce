"""What a release stored must open in every later one. The files are never rewritten."""

import gzip
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from worlds import SEASONAL, days, draw, eventful, events, rates, scaled, seasonal, watch

from flowshift.core import Detector, Segment

SAVED = Path(__file__).parent / "saved"
TAKEN = 51  # periods of `eventful(0)`, the last of which opens a burst


def stored(name):
    return gzip.decompress((SAVED / f"{name}.gz").read_bytes())


@pytest.mark.parametrize("model", ["default", "paper"])
def test_a_detector_of_format_1_carries_on(model):
    detector, matrices = Detector.from_bytes(stored(f"{model}-detector-1")), eventful(0)
    periods = days(len(matrices))
    assert (detector.periods, detector.last_period) == (TAKEN, periods[TAKEN - 1])

    results = [
        detector.update(*each) for each in zip(periods[TAKEN:], matrices[TAKEN:], strict=True)
    ]

    unbroken = watch(matrices, periods, model=model)[TAKEN:]
    assert [e.id for e in events(results)] == [e.id for e in events(unbroken)] != []


def test_an_incident_of_format_1_is_ended_and_its_segments_stay_whole():
    detector, matrices = Detector.from_bytes(stored("default-detector-1")), eventful(0)
    (open_alert,) = detector.open_alerts
    assert detector.segment.graph.counts.sum() == matrices[TAKEN - 1].sum()
    periods = days(len(matrices))
    results = [detector.update(periods[k], matrices[k]) for k in (TAKEN, TAKEN + 1)]
    assert [event.resolves for event in events(results)] == [open_alert]
    resumed = sum(matrices[30:50]) + matrices[TAKEN + 1]
    assert (detector.segment.number, detector.segment.graph.counts.sum()) == (2, resumed.sum())


@pytest.mark.parametrize("name", SEASONAL)
def test_a_stream_of_format_1_with_a_rhythm_carries_on_quietly_and_still_sees(name):
    periods, matrices = seasonal(name)
    migrated = Detector.from_bytes(stored(f"{name}-detector-1"))
    detector, taken = Detector.from_bytes(migrated.to_bytes()), migrated.periods
    results = [
        detector.update(*each) for each in zip(periods[taken:], matrices[taken:], strict=True)
    ]
    assert [event.period for event in events(results)] == [periods[-1]]


def test_a_model_of_format_1_that_was_not_a_number_says_so_and_learns_again():
    detector, usual = Detector.from_bytes(stored("failed-detector-1")), rates(0, (10, 10))
    start, taken = detector.last_period, detector.segment.periods
    matrices = draw(0, [usual] * 40 + [scaled(usual, np.s_[0], 0)])
    results = [
        detector.update(start + timedelta(minutes=5 * k), m) for k, m in enumerate(matrices, 1)
    ]
    assert [bool(result.failure) for result in results] == [True] + [False] * 40
    assert [event.detected_at for event in events(results)] == [results[-1].period]
    assert results[-1].closed[0].periods == taken + 40


def test_a_segment_of_format_1_opens():
    segment = Segment.from_bytes(stored("segment-1"))
    assert (segment.number, segment.start, segment.end) == (1, days(1)[0], days(30)[-1])
    assert segment.graph.counts.sum() == sum(eventful(0)[:30]).sum()
