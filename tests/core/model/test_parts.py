"""Each part against a plain reference."""

import numpy as np
import pytest
from scipy.signal import lfilter
from worlds import draw, rates

from flowshift.core import Detector, Flows
from flowshift.core.data.pair_table import PairTable
from flowshift.core.data.shorts import ONE, shortened, value_of
from flowshift.core.model import absence, kinds, pairs, slots
from flowshift.core.model.general import _nearest_middle, general_level
from flowshift.core.model.open_leaves import Reading, return_nats
from flowshift.core.model.peaks import Peaks
from flowshift.core.model.roster import FEWEST_SEATS, PARTNERS, Roster
from flowshift.core.model.scale import distance, shifted
from flowshift.core.model.steps import LOOK_BACK, Residuals, Steps, take
from flowshift.core.model.timing import timing_of
from flowshift.core.stream.calendar import MINUTE, Moment

seeds = pytest.mark.parametrize("seed", range(3))
values = np.vectorize(value_of)


@pytest.mark.parametrize("amount", [0, 3, 100, 1e9])
def test_the_scale_is_an_inverse_hyperbolic_sine_and_shifting_inverts_it(amount):
    start, end = 2 * np.arcsinh(np.sqrt((np.array([7, amount]) + 1) / 100))
    assert distance(7, amount, 100) == pytest.approx(end - start)
    low, high = shifted(amount, 100, 0.15)
    assert distance(amount, high, 100) == pytest.approx(0.15)
    assert low == 0 or distance(low, amount, 100) == pytest.approx(0.15)


def seated(table, roster, flows):
    table.enter(flows)
    return roster.enter()[0]


@seeds
def test_gauges_read_each_nodes_flow_and_partners(seed):
    matrix, table = np.random.default_rng(seed).poisson(1.0, (9, 8)) + np.eye(9, 8), PairTable()
    matrix[8, 0] += 1
    roster = Roster(table)
    readings = seated(table, roster, Flows.from_matrix(matrix))
    assert readings[:2].tolist() == [matrix.sum(), np.count_nonzero(matrix)]
    for axis, gauges in enumerate(roster.gauges):
        assert (readings[gauges] == matrix.sum(1 - axis)).all()
        assert (readings[gauges + 1] == np.count_nonzero(matrix, 1 - axis)).all()


def test_seats_are_bounded_and_go_to_regulars_and_to_each_periods_largest_newcomer():
    table = PairTable()
    roster = Roster(table)
    for period in range(100):
        strangers = [(f"{period}-{k}", "hub", 1 + 50 * (k == 7)) for k in range(30)]
        seated(table, roster, Flows.from_triples([("regular", "hub", 20), *strangers]))
        assert {"0regular", f"0{period}-7"} <= {*roster.names}
    assert np.count_nonzero(roster.sorts < PARTNERS) <= FEWEST_SEATS


@pytest.mark.parametrize(
    ("factors", "level"),
    [([1] * 9 + [500], 1), ([0.2] * 10, 0.2), ([0] * 5 + [1] * 5, 1), ([3] * 9 + [0], 3)],
)
def test_the_general_level_is_the_majoritys(factors, level):
    readings, ones = 1e4 * np.array(factors, float), np.ones(10)
    found = general_level(readings, ones / 10, 100 * ones, 0.001 * ones, 1e5, readings.sum())
    assert found == pytest.approx(1e5 * level, rel=0.02)


@seeds
def test_the_nearest_middle_is_a_weighted_quantile(seed):
    random = np.random.default_rng(seed)
    ratios, weights = random.lognormal(0, 2, 200), random.random(200)
    low, high = np.quantile(ratios, [0.3, 0.7], weights=weights, method="inverted_cdf")
    for start in (1e-3, 1.0, 1e3):
        found = _nearest_middle(ratios, weights, start)
        assert found == pytest.approx(np.clip(start, low, high), rel=0.02)


def test_a_short_cycle_keeps_only_its_shape():
    table = np.full((3, slots.KEPT, 3), ONE, np.int16)
    table[:, slots.MEAN] = np.vectorize(shortened)([[2, 0.5, 0.1], [2, 0.25, 1], [6, 0.5, 9]])
    slots.keep_shape(table)
    shapes = np.array([[1, 1, 0.1], [1, 0.5, 1], [3, 1, 9]])
    assert values(table[:, slots.MEAN]) == pytest.approx(shapes, 1e-3)


def test_a_slot_keeps_the_mean_and_what_it_has_seen_twice():
    table, turns = np.full((1, slots.KEPT, 1), ONE, np.int16), np.zeros(1, np.int64)
    current, seen = slots.BLANK[:, None].copy(), [2.0, 2.2, 2.1, 9.0, 2.0]
    for ratio in seen:
        current[slots.NOW] = current[slots.EXPECTED] = 1
        current[slots.OBSERVED] = current[slots.TOP] = current[slots.BOTTOM] = ratio
        slots.move(table, turns, current, 0, 0, 0, 1.0)
    agreed = [min(seen[:2])] * 2
    mean = np.mean([*agreed, *np.minimum(seen[2:], 4)])
    assert values(table[0, :, 0]) == pytest.approx([mean, 9.0, 2.2, 2.0, 2.0], 2e-3)


@seeds
def test_a_step_is_a_running_mean_less_a_slower_mean_of_that(seed):
    series, spans = np.random.default_rng(seed).normal(size=(200, 3)), np.geomspace(1, 24, 4)
    steps, rest = Steps(*np.zeros((2, 4, 3))), (np.zeros((2, 3)), np.zeros(3, np.int64))
    is_held = np.zeros(3, np.bool_)
    found = [take(steps, Residuals(row, row, *rest), is_held, spans, 0) for row in series]
    for number, span in enumerate(spans):
        mean = lfilter([1 / span], [1, 1 / span - 1], series, axis=0)
        gain = 1 / (LOOK_BACK * span)
        before = lfilter([0, gain], [1, gain - 1], mean, axis=0)
        assert np.array(found)[:, number] == pytest.approx(mean - before)


def test_a_node_is_away_only_once_it_has_a_habit_of_it():
    record, timing, away = absence.Absence(*np.zeros((3, 5))), timing_of(None, None), []
    shares, floors = np.full(5, 0.1), np.ones(5)
    for period in range(100):
        raw = np.where(np.arange(5) == 3, 100.0 * (period % 20 != 19), 100)
        roll = absence.call_roll(record, raw, shares, floors, 1000.0, 0.0)
        absence.learn(record, roll, raw, shares, roll.is_away, period + 1, timing)
        away += [period] * int(roll.is_away[3])
    assert away == [79, 99]


@pytest.mark.parametrize("heat", [1, 4, 20])
def test_peaks_bring_any_tail_back_within_the_budget(heat):
    random, peaks, timing = np.random.default_rng(0), Peaks(), timing_of(5 * MINUTE, None)
    kind, alerts = int(np.flatnonzero(kinds.IS_NODE)[0]), 0
    for period in range(20_000):
        bits = np.full(kinds.KINDS, heat * random.exponential(1 / np.log(2)))
        price = np.log2(timing.budget / peaks.stretch)
        peaks.enter(Moment())
        alerts += period > 200 and peaks.tempered(bits)[kind] > price
        peaks.learn(bits, price, timing)
    assert alerts <= 2 * 20_000 / timing.budget
    assert peaks.tempered(np.full(kinds.KINDS, 60.0 * heat))[kind] > price


def learned(matrices):
    detector = Detector()
    for period, matrix in enumerate(matrices):
        detector.update(period, matrix)
    detector._model.forecast.prepare()
    return detector._model.forecast


@seeds
@pytest.mark.parametrize("unit", [1, 1500])
def test_pairs_learn_their_shares_and_their_noise(seed, unit):
    usual = rates(seed)
    forecast = learned([unit * matrix for matrix in draw(seed, [usual] * 150, noise=0.2)])
    shares = forecast.pairs.level / forecast.pairs.level.sum()
    assert np.median(np.abs(np.log(shares / (usual / usual.sum()).ravel()))) < 0.04
    assert forecast.noise.quantum == pytest.approx(unit, rel=0.3)
    assert forecast.noise.square == pytest.approx(0.2**2, rel=0.3)


def test_a_pair_far_under_its_forecast_does_not_rise_with_its_nodes():
    """New partners make a node seem up in every period, which must not inflate its pairs."""
    forecast = learned(draw(0, [np.full((4, 4), 1000.0)] * 30))
    fit, levels = forecast.look(forecast.nothing).fit, forecast.parts.pairs
    counts = forecast.shares * np.float32(1.5 * fit.size)
    counts[0], before = 0, levels.level.copy()
    risen = fit._replace(
        counts=counts, effects=(np.full(4, 1.5, np.float32), np.ones(4, np.float32))
    )
    given = (
        forecast.shares,
        forecast.due.node_factors,
        np.zeros(16, np.float32),
        0.0,
        30,
        120.0,
        1.0,
    )
    pairs.learn(levels, forecast.table.grid, risen, *given)
    assert (levels.level > before).tolist() == [False] + [True] * 15


@seeds
def test_a_gauges_noise_is_that_of_its_readings(seed):
    random = np.random.default_rng(seed)
    factors = random.lognormal(0, [0.3] + [0.03] * 19, (400, 20))
    forecast = learned([1e4 * np.outer(row, np.ones(5)).round(2) for row in factors])
    deviations = np.sqrt(forecast.step_noise.spread[forecast.roster.gauges[0]])
    assert deviations[0] == pytest.approx(0.3, rel=0.3)
    assert np.median(deviations) == pytest.approx(0.03, rel=0.3)


def test_a_return_is_the_likelier_the_nearer_to_the_normal():
    nats = [return_nats(Reading(0, 0, 0, far, 0.01), 2.0) for far in (-1, 0, 0.5, 1, 2)]
    assert nats[0] == nats[1] > nats[2] > 0 > nats[3] > nats[4]
