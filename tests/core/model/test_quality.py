"""A quick gate on detection quality. `benchmarks/pager.py` runs the same worlds on more seeds."""

from functools import partial

import numpy as np
import pytest
from operations import WORLDS, tally, watched, with_incidents

QUICK_WORLDS = WORLDS | {"ticks": partial(WORLDS["ticks"], days=3)}


@pytest.mark.parametrize(
    ("name", "least_found", "most_early", "most_later"),
    [("prefixes", 5, 3, 2), ("trickle", 6, 2, 3), ("ticks", 5, 4, 0), ("offices", 6, 12, 3)],
)
def test_incidents_are_found_named_and_closed_with_few_other_pages(
    name, least_found, most_early, most_later
):
    random = np.random.default_rng(7)
    world = with_incidents(QUICK_WORLDS[name](random), random)
    counts = tally(world, watched(world))
    assert counts["incidents"] == 7
    assert min(counts["found"], counts["named"], counts["closed"]) >= least_found, counts
    assert counts["early"] <= most_early, counts
    assert counts["later"] <= most_later, counts


def test_frequent_real_shifts_do_not_deafen_a_quarterly_stream():
    world = WORLDS["quarters"](np.random.default_rng(7))
    counts = tally(world, watched(world))
    assert counts["found"] >= 0.8 * counts["incidents"] > 8
    assert counts["later"] <= 2
