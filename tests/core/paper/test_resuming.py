import numpy as np
import pytest
from worlds import events, watch

from flowshift.core import Detector, DetectorSettings
from flowshift.core.paper import model


def regrouping(seed, side=24, rate=8.0, periods=12):
    """Blocks, then other blocks, then those with a fifth of the flow."""
    random = np.random.default_rng(seed)
    means = random.uniform(rate / 20, rate, (3, 3))
    first, second = (means[np.ix_(*random.integers(3, size=(2, side)))] for _ in range(2))
    return [random.poisson(each) for each in (first, second, second / 5) for _ in range(periods)]


def found(matrices):
    return [(e.period, e.score) for e in events(watch(matrices, model="paper"))]


@pytest.mark.parametrize("seed", range(12))
def test_resuming_raises_the_alarms_that_a_search_in_every_period_does(seed, monkeypatch):
    matrices = regrouping(seed, rate=(2.0, 8.0, 200.0)[seed % 3])
    resumed = found(matrices)
    monkeypatch.setattr(model, "DEVIATIONS", np.inf)
    assert resumed == found(matrices) != []


@pytest.mark.parametrize("seed", range(4))
def test_a_lumpy_period_does_not_hide_the_changes_after_it(seed, monkeypatch):
    matrices = regrouping(seed, side=60, rate=1.0)
    random = np.random.default_rng(seed)
    matrices[10] = random.poisson(np.mean(matrices[:10], axis=0) * random.gamma(0.5, 2, (60, 60)))
    resumed = found(matrices)
    monkeypatch.setattr(model, "DEVIATIONS", np.inf)
    assert resumed == found(matrices) != []


def test_few_trees_are_grown_while_the_segments_fits(monkeypatch):
    grow, grown = model.grow_tree, []
    monkeypatch.setattr(model, "grow_tree", lambda *given: grown.append(given) or grow(*given))
    assert found(regrouping(0, side=60, periods=50)[:50]) == []
    assert len(grown) <= 5


def test_an_estimate_is_near_the_score_that_a_search_gives(monkeypatch):
    matrices = regrouping(1, side=60)[:12]
    estimates = [result.score for result in watch(matrices, model="paper")]
    monkeypatch.setattr(model, "DEVIATIONS", np.inf)
    scores = [result.score for result in watch(matrices, model="paper")]
    assert estimates != scores
    assert estimates == pytest.approx(scores, abs=4 * 60)


def test_saving_changes_no_score_while_pairs_and_nodes_arrive():
    matrices = [m[: 20 + at // 9] for at, m in enumerate(regrouping(2, rate=3.0))]
    detector, scores = Detector(DetectorSettings(model="paper")), []
    for period, matrix in enumerate(matrices):
        result = detector.update(period, matrix)
        assert not result.failure
        scores.append(result.score)
        detector = Detector.from_bytes(detector.to_bytes())
    assert scores == [result.score for result in watch(matrices, model="paper")]


@pytest.mark.parametrize(("factor", "severity"), [(1.2, "warning"), (5, "critical")])
def test_severity_follows_the_share_of_the_flow_that_moved(factor, severity):
    usual = np.full((10, 10), 1000.0)
    later = usual * np.where(np.arange(10) < 3, factor, 1)
    matrices = np.random.default_rng(0).poisson([usual] * 5 + [later])
    assert [event.severity for event in events(watch(matrices, model="paper"))] == [severity]
