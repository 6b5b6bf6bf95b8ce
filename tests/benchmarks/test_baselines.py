"""A comparison is only worth something if the baseline works and the scoring is right."""

from importlib import import_module
from pathlib import Path

import networkx
import numpy as np
import pytest
from scipy import sparse

from flowshift.core import Flows
from flowshift.streamer.simulation.paper_sets import paper_set


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module


def test_graphscope_recovers_shuffled_groups(load):
    random = np.random.default_rng(0)
    planted = random.integers(4, size=60), random.integers(3, size=45)
    rates = np.array([[2, 9, 4], [9, 2, 2], [4, 4, 14], [14, 9, 1]])[planted[0]][:, planted[1]]
    baseline = load("graphscope").GraphScope()
    scores = [baseline.update(Flows.from_matrix(random.poisson(rates))) for _ in range(5)]
    assert max(scores) <= 0
    for found, true in zip(baseline.groups, planted, strict=True):
        assert np.array_equal(np.equal.outer(found, found), np.equal.outer(true, true))


def test_graphscope_finds_the_changes_of_a_direct_product(load):
    baseline, stream = load("graphscope").GraphScope(), paper_set("paper-3", 0)
    assert [at for at, flows in enumerate(stream.flows) if baseline.update(flows) > 0] == [10, 20]


@pytest.mark.parametrize(("shape", "values"), [((12, 7), 19), ((400, 150), 6)])
def test_lads_signature_is_the_laplacians_spectrum(load, shape, values):
    matrix = sparse.random_array(shape, density=0.2, format="csr", rng=0)
    graph = networkx.bipartite.from_biadjacency_matrix(matrix)
    top = networkx.laplacian_spectrum(graph)[::-1][:values]
    assert load("peers").lad_spectrum(matrix) == pytest.approx(top / np.linalg.norm(top), abs=1e-9)
