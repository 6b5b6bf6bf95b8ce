import itertools
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from flowshift.core import FlowError, find_communities
from flowshift.core.communities import stopping

KARATE = nx.to_scipy_sparse_array(nx.karate_club_graph(), weight=None)
METHODS = ["default", "idwoa", "dwoa"]
edge_lists = st.lists(
    st.tuples(st.integers(0, 14), st.integers(0, 14), st.floats(0.001, 1000)),
    min_size=1,
    max_size=50,
)


def groups(nodes, labels):
    return [{n for n, own in zip(nodes, labels, strict=True) if own == k} for k in set(labels)]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(edges=edge_lists, form=st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph]))
def test_modularity_is_networkx_s_and_communities_are_connected(method, edges, form):
    graph = form()
    graph.add_node("alone")
    graph.add_weighted_edges_from(edges)
    found = find_communities(graph, method=method, seconds=0.005)
    communities = groups(graph, found.labels)
    assert found.modularity == pytest.approx(nx.community.modularity(graph, communities), abs=1e-9)
    assert all(nx.is_connected(graph.subgraph(each).to_undirected()) for each in communities)
    assert set(found.labels) == set(range(len(communities)))


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
@pytest.mark.parametrize("seed", range(8))
def test_the_default_finds_the_optimum_that_brute_force_does(kind, seed):
    random = np.random.default_rng(seed)
    shape = (3, 4) if kind == "bipartite" else (7, 7)
    matrix = random.exponential(size=shape) * (random.random(shape) < 0.45)
    matrix = matrix + matrix.T if kind == "undirected" else matrix
    surplus = matrix / matrix.sum() - np.outer(matrix.sum(1), matrix.sum(0)) / matrix.sum() ** 2

    def quality(labels):
        labels = np.asarray(labels)
        return surplus[labels[: shape[0], None] == labels[-shape[1] :]].sum()

    best = max(map(quality, itertools.product(*(range(node + 1) for node in range(7)))))
    found = find_communities(matrix, kind)
    assert quality(found.labels) == pytest.approx(best) == found.modularity


def test_karate_reaches_its_proved_optimum():
    assert round(find_communities(KARATE).modularity, 4) == 0.4198


def test_the_paper_s_variant_reaches_it_too_and_plain_dwoa_falls_short():
    runs = (find_communities(KARATE, method="idwoa", seed=seed) for seed in range(30))
    assert any(round(found.modularity, 4) == 0.4198 for found in runs)
    assert 0.2 < find_communities(KARATE, method="dwoa").modularity < 0.41


def test_the_default_beats_louvain_where_structure_is_weak():
    graph = nx.barabasi_albert_graph(400, 3, seed=1)
    peers = (nx.community.louvain_communities(graph, seed=seed) for seed in range(5))
    best = max(nx.community.modularity(graph, peer) for peer in peers)
    assert find_communities(graph).modularity > best + 0.01


def test_planted_groups_are_recovered_heaviest_first():
    sizes = [20, 60, 40]
    graph = nx.random_partition_graph(sizes, 0.5, 0.01, seed=2)
    labels = find_communities(nx.to_numpy_array(graph, nodelist=range(120))).labels
    assert labels.tolist() == np.repeat([2, 0, 1], sizes).tolist()


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_gives_one_answer(method):
    graph = nx.gnm_random_graph(60, 200, seed=0)
    first, second = (find_communities(graph, seed=5, method=method) for _ in range(2))
    assert first.labels.tolist() == second.labels.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_the_search_stops_before_its_time_is_up(method, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(stopping, "thread_time", clock.__next__)
    found = find_communities(KARATE, method=method, seconds=30)
    assert 30 <= next(clock) <= 45  # the last few readings only confirm that time is up
    assert len(found.labels) == 34


def test_the_smallest_budget_still_gives_communities():
    assert find_communities(KARATE, seconds=1e-9).modularity > 0.35


def test_a_first_call_on_any_graph_loads_every_kernel():
    program = """
import networkx, numpy
from flowshift.core import find_communities
from flowshift.core.communities import graph, moves
kernels = [k for m in (graph, moves) for k in vars(m).values() if hasattr(k, "signatures")]
find_communities(numpy.ones((4, 4)))
loaded = [len(kernel.signatures) for kernel in kernels]
find_communities(networkx.les_miserables_graph())
find_communities(numpy.tri(9, 30, dtype="f4"), seconds=0.1)
assert len(kernels) > 5 and loaded == [len(kernel.signatures) for kernel in kernels]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("matrix", "labels", "modularity"),
    [
        (np.zeros((0, 0)), [], 0),
        (np.zeros((0, 2)), [0, 1], 0),
        (np.zeros((3, 3)), [0, 1, 2], 0),
        (nx.Graph(), [], 0),
        (nx.empty_graph(2), [0, 1], 0),
        ([[7]], [0], 0),
        (np.diag([1, 0, 3]), [1, 2, 0], 0.375),
        ([[0, 0, 0], [0, 0, 1], [0, 1, 0]], [1, 0, 0], 0),
    ],
)
def test_graphs_with_little_in_them(matrix, labels, modularity, method):
    found = find_communities(matrix, method=method, seconds=0.05)
    assert (found.labels.tolist(), found.modularity) == (labels, pytest.approx(modularity))


@pytest.mark.parametrize(
    "convert",
    [
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.lil_array,
        lambda matrix: matrix.toarray().astype(bool),
        lambda matrix: matrix.astype(np.uint8) * np.uint8(200),
        lambda matrix: matrix * 1e-300,
        lambda matrix: matrix * 1e29,
    ],
)
def test_neither_the_form_nor_the_unit_matters(convert):
    assert find_communities(convert(KARATE)).modularity == pytest.approx(0.41979, abs=1e-5)


def test_the_caller_s_matrix_is_left_alone():
    matrix = sparse.csr_array(([2.0, 0.0, 1.0, 4.0], [1, 0, 1, 0], [0, 3, 4]))
    find_communities(matrix)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([2, 0, 1, 4], [1, 0, 1, 0])


def test_the_kind_follows_the_input():
    inputs = [[0, 1], [1, 0]], [[0, 1], [2, 0]], [[1, 1]], nx.path_graph(2), nx.DiGraph([(0, 1)])
    kinds = [find_communities(each).kind for each in inputs]
    assert kinds == ["undirected", "directed", "bipartite", "undirected", "directed"]


def test_a_bipartite_networkx_graph_gets_barber_s_modularity():
    found = find_communities(nx.davis_southern_women_graph(), kind="bipartite")
    assert found.modularity == pytest.approx(0.345537, abs=1e-6)


@pytest.mark.parametrize(
    ("matrix", "kind", "message"),
    [
        ([[0, -1], [-1, 0]], None, "from '0' to '1' is -1"),
        ([[np.nan]], None, "is nan"),
        (sparse.csr_array([[np.inf]]), None, "is inf"),
        ([[1j]], None, "real numbers"),
        ([1, 2], None, "two dimensions"),
        (np.ones((2, 3)), "directed", "square"),
        ([[0, 1], [2, 0]], "undirected", "symmetric"),
        (nx.Graph([("a", "b", {"weight": -2})]), None, "from 'a' to 'b' is -2"),
        (nx.Graph([("a", "b", {"weight": "2"})]), None, "real numbers"),
        (nx.path_graph(3), "bipartite", "bipartite=0 or 1"),
    ],
)
def test_bad_graphs_are_refused(matrix, kind, message):
    with pytest.raises(FlowError, match=message):
        find_communities(matrix, kind)


@pytest.mark.parametrize(
    "option", [{"kind": "tripartite"}, {"method": "leiden"}, {"seconds": 0}, {"seconds": np.nan}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        find_communities(KARATE, **option)
