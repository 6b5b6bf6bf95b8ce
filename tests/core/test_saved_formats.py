"""What a release stored must open in every later one. The files are never rewritten."""

import gzip
from pathlib import Path

import pytest
from worlds import days, eventful, events, watch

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


def test_a_segment_of_format_1_opens():
    segment = Segment.from_bytes(stored("segment-1"))
    assert (segment.number, segment.start, segment.end) == (1, days(1)[0], days(30)[-1])
    assert segment.graph.counts.sum() == sum(eventful(0)[:30]).sum()
