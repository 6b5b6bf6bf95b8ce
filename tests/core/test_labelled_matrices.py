import numpy as np
import pandas as pd
import polars as pl
import pytest

from flowshift.core import FlowError, Flows, find_communities
from flowshift.core.data.flows import POOLED

TRIPLES = [("b", "x", 3), ("a", "y", 2), ("a", "x", 1)]
LONG = pd.DataFrame(TRIPLES, columns=["source", "target", "count"])
PIVOTED = LONG.pivot(index="source", columns="target", values="count")


def triples(flows):
    pairs = zip(flows.rows, flows.columns, flows.counts, strict=True)
    return sorted((flows.sources[i], flows.targets[j], n) for i, j, n in pairs if n)


@pytest.mark.parametrize(
    "matrix",
    [
        PIVOTED,
        PIVOTED.astype("Int64"),
        PIVOTED.reset_index(),
        LONG.pivot(index="source", columns="target"),
        pl.from_pandas(LONG).pivot("target", index="source"),
        Flows.from_triples(TRIPLES).to_matrix(),
    ],
)
def test_a_matrix_keeps_its_labels(matrix):
    assert triples(Flows.from_matrix(matrix)) == sorted(TRIPLES)


def test_given_names_come_before_a_frame_s_own():
    assert Flows.from_matrix(PIVOTED, "pq").sources == ("p", "q")


@pytest.mark.parametrize("frame", [LONG, pl.from_pandas(LONG)])
def test_a_long_frame_is_no_matrix(frame):
    with pytest.raises(FlowError, match="`detect`"):
        Flows.from_matrix(frame)


def groups(found):
    return {frozenset(np.array(found.nodes)[found.labels == k]) for k in set(found.labels)}


@pytest.mark.parametrize("extra", [[], [("a", "only receives", 1)]])
def test_rows_and_columns_are_matched_by_name(extra):
    pairs = [(a, b, 5) for group in ("abc", "def") for a in group for b in group if a != b]
    flows = Flows.from_triples([("f", "a", 1), *pairs, *extra])
    frame = pd.DataFrame(flows.to_matrix().toarray(), flows.sources, flows.targets)
    for given in (flows, flows.to_matrix(), frame):
        found = find_communities(given)
        assert (found.kind, found.nodes[:6]) == ("directed", flows.sources)
        assert {group - {"only receives"} for group in groups(found)} == {
            *map(frozenset, ["abc", "def"])
        }


def test_a_square_matrix_of_different_things_is_bipartite():
    assert find_communities(PIVOTED).kind == "bipartite"
    assert find_communities(PIVOTED).nodes == ["a", "b", "x", "y"]
    assert len(find_communities(PIVOTED, "directed").labels) == 2
    assert find_communities(Flows.from_matrix(np.ones((3, 4))).to_matrix()).kind == "bipartite"


def test_pooled_nodes_tie_nothing_together():
    pairs = [("a", "x", 1), ("b", "y", 1), (POOLED, "x", 99), (POOLED, "y", 99)]
    found = find_communities(Flows.from_triples(pairs))
    assert groups(found) == {frozenset("ax"), frozenset("by"), frozenset([POOLED])}
