import numpy as np
import pytest
from worlds import draw, rates, scaled, watch

from flowshift.core import Detector, Flows, Segment
from flowshift.core.data import forgotten
from flowshift.core.data import pair_table as table
from flowshift.core.data.flows import POOLED


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(table, "SPARE_PAIRS", 0)
    monkeypatch.setattr(table, "PAIRS_PER_ACTIVE_PAIR", 1.5)
    monkeypatch.setattr(forgotten, "LEAST_ROOM", 200)


def passing_senders(periods=160):
    """Steady pairs with two bursts and a lasting change, among senders that are seen once."""
    random = np.random.default_rng(0)
    for period in range(periods):
        means = np.full((6, 6), 500.0)
        means[:2, :2] *= 4 if period in (60, 61, 62, 90) else 1
        means[4:, 4:] *= 4 if period >= 120 else 1
        steady = [(f"s{i}", f"t{j}", n) for (i, j), n in np.ndenumerate(random.poisson(means))]
        passing = [(f"c{period}-{k}", f"t{k % 6}", 1 + random.poisson(1)) for k in range(30)]
        yield Flows.from_triples([*steady, *passing, ("giant", "t0", 90 * (period == 3))])


def sent(graph, name):
    return graph.counts[graph.rows == list(graph.sources).index(name)].sum()


def test_forgetting_loses_no_flow_and_pools_the_lightest(little_room):
    detector, segments, periods = Detector(), {}, list(passing_senders())
    for period, flows in enumerate(periods):
        for closed in detector.update(period, flows).closed:
            segments[closed.number] = closed
            if earlier := closed.interrupted:
                assert earlier.end < closed.start
        if period % 7 == 0:
            detector = Detector.from_bytes(detector.to_bytes())
        segments[detector.segment.number] = detector.segment
        kept = sum(segment.graph.counts.sum() for segment in segments.values())
        assert kept == sum(each.counts.sum() for each in periods[: period + 1])
    first = segments[1].graph
    assert len(segments) == 4
    assert segments[4].graph.counts.sum() == sum(each.counts.sum() for each in periods[120:])
    assert len(first.sources) < 400
    assert sent(first, POOLED) > 5000
    assert sent(first, "giant") == 90
    assert POOLED not in first.targets
    assert len(set(zip(first.rows, first.columns, strict=True))) == len(first.counts)


def test_a_burst_keeps_the_segment_that_it_interrupted_as_it_was():
    usual = rates(0, (10, 10))
    matrices = draw(0, [usual] * 40 + [scaled(usual, np.s_[:2, :2], 5)] * 2 + [usual] * 10)
    _, burst = (closed for result in watch(matrices) for closed in result.closed)
    earlier = Segment.from_bytes(burst.to_bytes()).interrupted
    assert (earlier.number, earlier.periods, earlier.end) == (1, 40, 39)
    assert earlier.graph.counts.sum() == sum(matrices[:40]).sum()


def test_a_graph_of_the_same_nodes_on_both_sides_lists_them_in_one_order():
    detector = Detector()
    detector.update(0, Flows.from_triples([("b", "a", 1)]))
    detector.update(1, Flows.from_triples([("a", "b", 2)]))
    graph = detector.segment.graph
    assert graph.sources == graph.targets == ["b", "a"]
    assert graph.to_matrix().toarray().tolist() == [[0, 1], [2, 0]]
