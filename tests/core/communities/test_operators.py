import networkx as nx
import numpy as np
import pytest

from flowshift.core.communities import paper
from flowshift.core.communities.arcs import build_graph, read_arcs
from flowshift.core.communities.graph import contract, modularity, shared_parts
from flowshift.core.communities.moves import gather, move_nodes
from flowshift.core.communities.pod import cross, draw_move
from flowshift.core.communities.propagation import importance_order, propagate


def ids(*labels):
    return np.array(labels, np.uint32)


def searched(network, kind=None):
    return build_graph(read_arcs(network, kind)[0])[0]


@pytest.fixture(params=range(5))
def case(request):
    random = np.random.default_rng(request.param)
    graph = searched(random.exponential(size=(40, 40)) * (random.random((40, 40)) < 0.1))
    return graph, random.integers(5, size=graph.size, dtype=np.uint32), random


def test_contraction_keeps_modularity(case):
    graph, labels, random = case
    parts, count = shared_parts(graph, labels, labels)
    coarse = random.integers(3, size=count, dtype=np.uint32)
    expected = modularity(graph, coarse[parts])
    assert modularity(contract(graph, parts, count), coarse) == pytest.approx(expected)


def test_moves_only_gain_and_end_where_no_node_can_gain(case):
    graph, labels, _ = case
    before = modularity(graph, labels)
    while move_nodes(graph, labels, 1):
        assert modularity(graph, labels) > before
        before = modularity(graph, labels)
    for node, label in np.ndindex(graph.size, graph.size):
        moved = labels.copy()
        moved[node] = label
        assert modularity(graph, moved) <= before + 1e-9


def test_moves_along_a_chain_of_rising_weights_stay_in_proportion_to_it():
    chain = nx.Graph((node, node + 1, {"weight": 1.01**node}) for node in range(3000))
    graph = searched(chain)
    assert move_nodes(graph, graph.singletons(), 1) < 40 * graph.size


def test_gathered_groups_are_connected_and_stay_inside_communities(case):
    graph, labels, _ = case
    parts, count = gather(graph, labels, 1)
    assert shared_parts(graph, parts, labels)[1] == count < graph.size


def test_the_paper_s_formulas():
    whale, prey = ids(1, 8), ids(4, 2)
    assert paper.encircle(whale, prey, 0.5, 1.5).tolist() == [4 - 0.5 * 5, 2 - 0.5 * 5]
    radius = -np.exp(0.5)
    assert paper.spiral(whale, prey, 0.5) == pytest.approx([3 * radius + 4, 6 * radius + 2])
    assert paper.clone_counts(20) == [4, 2, 1, 1]


def test_crossover_copies_one_community_whole():
    random = np.random.default_rng(0)
    children = {tuple(cross(ids(0, 0, 1, 1), ids(2, 3, 3, 2), random)) for _ in range(20)}
    assert children == {(2, 0, 1, 2), (0, 2, 2, 1)}


def test_crossover_ends_halfway_through():
    random = np.random.default_rng(0)
    early, late = ({draw_move(random, at)[0] for _ in range(100)} for at in (0, 0.5))
    assert (early - late, late) == ({"crossover"}, {"encircle", "spiral"})


def test_a_clone_has_up_to_half_of_its_nodes_in_one_community():
    random = np.random.default_rng(0)
    sizes = {np.bincount(paper.mutate(ids(*range(12)), random)).max() for _ in range(200)}
    assert sizes == {2, 3, 4, 5, 6, 7}  # the label's owner may be one more


def test_propagation_finds_cliques():
    graph = searched(nx.caveman_graph(3, 6))
    labels = propagate(graph, graph.singletons(), np.random.default_rng(0)).reshape(3, 6)
    assert (labels == labels[:, :1]).all()


@pytest.mark.parametrize(("cycle", "bipartite"), [(3, False), (4, True)])
def test_of_equal_degrees_the_clustered_come_first(cycle, bipartite):
    graph = searched(nx.disjoint_union(nx.cycle_graph(8), nx.cycle_graph(cycle)))
    order = importance_order(graph, bipartite, np.random.default_rng(0))
    assert set(order[:cycle]) == set(range(8, 8 + cycle))
