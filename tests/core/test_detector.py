"""What holds for every model."""

from datetime import UTC, date, datetime

import numpy as np
import pytest
from scipy import sparse
from worlds import BLOCK, days, draw, eventful, events, rates, scaled, watch

from flowshift.core import Detector, DetectorSettings, Event, FlowError, Flows, Segment, StateError
from flowshift.core.errors import LatePeriodError, RepeatedPeriodError

every_model = pytest.mark.parametrize("model", ["default", "paper"])


def outcome(results):
    return [(result.score, result.events, result.segment) for result in results]


@every_model
def test_saving_and_restoring_at_every_period_changes_nothing(model):
    matrices = eventful(0)
    periods = days(len(matrices))
    saved, results = Detector(DetectorSettings(model=model)).to_bytes(), []
    for period, matrix in zip(periods, matrices, strict=True):
        detector = Detector.from_bytes(saved)
        results.append(detector.update(period, matrix))
        saved = detector.to_bytes()
    assert events(results, "change")
    assert outcome(results) == outcome(watch(matrices, periods, model=model))


@every_model
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_nodes_and_pairs_changes_nothing(model, seed):
    matrices, random, shuffled = eventful(seed), np.random.default_rng(seed), []
    for matrix in matrices:
        triples = [(i, j, matrix[i, j]) for i, j in zip(*np.nonzero(matrix), strict=True)]
        shuffled.append(Flows.from_triples([triples[k] for k in random.permutation(len(triples))]))
    periods = days(len(matrices))
    assert outcome(watch(shuffled, periods, model=model)) == outcome(
        watch(matrices, periods, model=model)
    )


@every_model
@pytest.mark.parametrize("seed", range(5))
def test_renaming_nodes_only_renames_the_events(model, seed):
    matrices, random = eventful(seed), np.random.default_rng(seed)
    names = [[f"n{k}" for k in random.permutation(size)] for size in matrices[0].shape]
    periods = days(len(matrices))
    plain = events(watch(matrices, periods, model=model))
    renamed = events(watch([Flows.from_matrix(m, *names) for m in matrices], periods, model=model))
    assert [(e.id, e.period) for e in renamed] == [(e.id, e.period) for e in plain] != []
    for before, after in zip(plain, renamed, strict=True):
        assert after.score == pytest.approx(before.score, rel=0.01, abs=0.2)
        for old, new in zip(before.blocks[:1], after.blocks[:1], strict=True):
            assert {names[0][int(name)] for name in old.sources} == set(new.sources)
            assert {names[1][int(name)] for name in old.targets} == set(new.targets)


@every_model
@pytest.mark.parametrize("cut", [10, 31, 51])
def test_no_result_depends_on_a_later_period(model, cut):
    first, second = eventful(0), eventful(0)[:cut] + eventful(1)[cut:]
    results = [watch(each, days(len(each)), model=model) for each in (first, second)]
    assert outcome(results[0][:cut]) == outcome(results[1][:cut])
    assert outcome(results[0]) != outcome(results[1])


@every_model
def test_segments_share_out_every_count(model):
    matrices, detector, segments = eventful(2), Detector(DetectorSettings(model=model)), {}
    for period, matrix in zip(days(len(matrices)), matrices, strict=True):
        segments |= {each.number: each for each in detector.update(period, matrix).closed}
    segments[detector.segment.number] = detector.segment
    total = np.zeros(matrices[0].shape)
    for graph in (segment.graph for segment in segments.values()):
        rows, columns = np.array(graph.sources, int), np.array(graph.targets, int)
        total[rows[graph.rows], columns[graph.columns]] += graph.counts
    assert len(segments) > 2
    assert (total == sum(matrices)).all()
    assert sum(segment.periods for segment in segments.values()) == len(matrices)


@every_model
def test_a_closed_segment_keeps_its_graph_and_partition(model):
    usual = scaled(np.full((10, 12), 20.0), np.s_[:5], 3)
    matrices = draw(0, [usual] * 20 + [scaled(usual, BLOCK, 4)], noise=0)
    (closed,) = watch(matrices, model=model)[-1].closed
    segment = Segment.from_bytes(closed.to_bytes())
    assert (segment.number, segment.start, segment.end, segment.periods) == (1, 0, 19, 20)
    assert (segment.graph.to_matrix().toarray() == sum(matrices[:20])).all()
    leaves = sorted((leaf.sources, round(leaf.rate / 20)) for leaf in segment.partition)
    assert leaves == [(list("01234"), 3), (list("56789"), 1)]


@every_model
def test_sparse_and_dense_matrices_agree(model):
    matrices = eventful(3)
    expected = outcome(watch(matrices, model=model))
    for form in (sparse.csr_array, sparse.coo_matrix, sparse.csc_array, np.ndarray.tolist):
        assert outcome(watch([form(matrix) for matrix in matrices], model=model)) == expected


@every_model
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("error")
def test_wild_streams_give_finite_scores_and_usable_events(model, seed):
    random, detector = np.random.default_rng(seed), Detector(DetectorSettings(model=model))
    steady = random.poisson(20, (6, 6)).astype(float)
    for period in days(70):
        shape = random.integers(1, 9, 2)
        wild = random.poisson(random.lognormal(0, 3, shape)) * 10.0 ** random.integers(-12, 13)
        matrix = [steady, wild, np.zeros(shape)][random.choice(3, p=[0.7, 0.25, 0.05])]
        result = detector.update(period, matrix)
        assert np.isfinite(result.score)
        for event in result.events:
            assert Event.from_dict(event.to_dict()) == event
            assert event.kind != "change" or np.isfinite(event.heat_map.expected).all()


@pytest.mark.parametrize(
    ("period", "matrix", "error", "cause"),
    [
        (5, [[1]], RepeatedPeriodError, "already counted"),
        (4, [[1]], LatePeriodError, "out of order"),
        (date(2024, 1, 1), [[1]], FlowError, "cannot mix"),
        ("soon", [[1]], FlowError, "not an ISO date"),
        ("1" * 30, [[1]], FlowError, "not an ISO date"),
        (6, [[1, -2]], FlowError, "from '0' to '1' is -2"),
        (6, [[np.nan]], FlowError, "is nan"),
        (6, [[np.inf]], FlowError, "is inf"),
        (6, [1, 2], FlowError, "two dimensions"),
        (6, [[1, 2], [3]], FlowError, "one length"),
        (6, [["1"]], FlowError, "real numbers"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(period, matrix, error, cause):
    detector = Detector()
    detector.update(5, [[1, 2]])
    before = detector.to_bytes()
    with pytest.raises(error, match=cause):
        detector.update(period, matrix)
    assert detector.to_bytes() == before


def test_an_id_does_not_depend_on_how_the_period_is_spelled():
    matrices = draw(0, [rates(0)] * 20 + [scaled(rates(0), BLOCK, 4)])
    midnights = [datetime(day.year, day.month, day.day, tzinfo=UTC) for day in days(21)]
    (by_date,), (by_time,) = (events(watch(matrices, each)) for each in (days(21), midnights))
    assert by_date.id == by_time.id


def test_damaged_or_newer_state_is_refused():
    detector = Detector()
    detector.update(0, [[1]])
    saved = detector.to_bytes()
    with pytest.raises(StateError, match="damaged"):
        Detector.from_bytes(saved[:-9])
    with pytest.raises(StateError, match="newer"):
        Detector.from_bytes(saved[:8] + b"\x63" + saved[9:])
    with pytest.raises(StateError, match="not a saved detector"):
        Detector.from_bytes(detector.segment.to_bytes())
    with pytest.raises(StateError, match="learned with model 'default'"):
        Detector.from_bytes(saved, DetectorSettings(model="paper"))


def test_new_settings_keep_what_was_learned():
    matrices, detector = draw(0, [rates(0)] * 30 + [scaled(rates(0), BLOCK, 4)]), Detector()
    for period, matrix in zip(days(30), matrices, strict=False):
        detector.update(period, matrix)
    resumed = Detector.from_bytes(detector.to_bytes(), DetectorSettings(season="none"))
    assert [event.kind for event in resumed.update(days(31)[-1], matrices[-1]).events] == ["change"]


def test_memory_stays_bounded_when_nodes_never_return():
    detector, random, sizes = Detector(), np.random.default_rng(0), []
    for period in range(240):
        sources = [*range(10), *(f"{period}-{k}" for k in range(30))]
        detector.update(period, random.poisson(5, (40, 20)), sources)
        sizes.append(len(detector.to_bytes()))
    assert max(sizes[160:]) < 1.1 * max(sizes[:80])
