from dataclasses import replace

import numpy as np
import pytest

from flowshift.core import Flows
from flowshift.streamer.simulation.changes import draw_change
from flowshift.streamer.simulation.paper_sets import RATES, paper_set
from flowshift.streamer.simulation.scenarios import CHANGES, PAPER_SETS, SCENARIOS
from flowshift.streamer.simulation.traffic import simulate

LOUD = replace(SCENARIOS["counts"], rate=1e6, periods=80)


def table(stream):
    return np.array([flows.counts for flows in stream.flows])


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_seed_fixes_the_stream(name):
    scenario = replace(SCENARIOS[name], periods=40)
    first, again, other = (table(simulate(scenario, seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len(first) == 40 and first.min() >= 0 and first.any(axis=1).all()


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("seed", range(3))
def test_the_flows_move_exactly_where_the_truth_says(kind, seed):
    stream = simulate(LOUD, seed, changes=3, kinds=[kind])
    roots = np.sqrt(table(stream))  # Poisson noise is then about 0.5 for every pair
    moved = np.flatnonzero(np.abs(np.diff(roots, axis=0)).max(axis=1) > 6) + 1
    ends = [change.last + 1 for change in stream.changes if change.last]
    assert moved.tolist() == sorted([change.first for change in stream.changes] + ends)
    assert len(ends) == (3 if kind == "burst" else 0)


@pytest.mark.parametrize(("kind", "kept_axes"), [("reroute", [1]), ("swap", [0, 1])])
def test_totals_are_kept(kind, kept_axes):
    random = np.random.default_rng(0)
    before = random.lognormal(0, 1, (12, 9))
    factors, _ = draw_change(kind, Flows.from_matrix(before), 2.0, random)
    after = before * factors.reshape(before.shape)
    assert np.abs(after - before).sum() > 0.02 * before.sum()
    for axis in kept_axes:
        assert after.sum(axis) == pytest.approx(before.sum(axis))


@pytest.mark.parametrize(
    ("name", "least", "most"), [("timetable", 0, 0.1), ("counts", 0.9, 1.1), ("depots", 2, 100)]
)
def test_noise_is_below_at_or_above_poisson(name, least, most):
    counts = table(simulate(replace(SCENARIOS[name], rhythm=0), changes=0))
    assert least < counts.var(axis=0).sum() / counts.mean(axis=0).sum() < most


def test_the_rhythm_follows_the_calendar_across_missing_days():
    stream = simulate(replace(LOUD, rhythm=0.3, gaps=0.2), changes=0)
    assert (stream.periods[-1] - stream.periods[0]).days > len(stream.periods)
    totals = table(stream).sum(axis=1)
    weekends = [day.weekday() >= 5 for day in stream.periods]
    assert (totals < 0.9 * totals.max()).tolist() == weekends


def test_changes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="room for 7 changes"):
        simulate(LOUD, changes=8)
    with pytest.raises(ValueError, match="no outage"):
        simulate(replace(LOUD, sources=2, targets=2), changes=4, kinds=["outage"])


@pytest.mark.parametrize("name", PAPER_SETS)
def test_the_papers_sets_change_in_periods_11_and_21(name):
    stream = paper_set(name, 0)
    assert [stream.periods[change.first] for change in stream.changes] == [11, 21]
    means = table(stream).reshape(3, 10, 20, 20).mean(axis=1)
    misfit = [[np.abs(mean - rates).mean() for rates in RATES[name]] for mean in means]
    assert np.argmin(misfit, axis=1).tolist() == [0, 1, 2]
