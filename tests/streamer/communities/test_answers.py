import csv
import io
import random

import networkx as nx
import pytest
from pydantic import TypeAdapter

from flowshift.core import Flows
from flowshift.streamer.communities.answers import Answers
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import Changes, Communities
from flowshift.streamer.errors import UserError

NAMES = ["=1+1", "-2", "@x", '<a href="x">&', "a;=b", "福島", "01", "two\nlines", "bell\x07"]


def cliques(*groups):
    return Flows.from_triples((a, b, 1) for g in groups for a in g for b in g if a != b)


def members(answer):
    return [{member["name"] for member in each["members"]} for each in answer["communities"]]


def test_the_answer_adds_up():
    pairs = [("a", "b", 5), ("b", "a", 4), ("c", "d", 3), ("d", "c", 2), ("a", "c", 1)]
    graph = Flows.from_triples([*pairs, ("idle", "a", 0)])
    answer = Answers().communities(graph, Query(max_edges=1))
    assert TypeAdapter(Communities).validate_python(answer, strict=True) == answer
    assert (answer["node_count"], answer["pair_count"], answer["total"]) == (4, 5, 15)
    assert answer["modularity"] == pytest.approx(14 / 15 - (10 * 9 + 5 * 6) / 15**2)
    first = answer["communities"][0]
    assert [first[key] for key in ("id", "size", "sent", "received", "inside")] == [1, 2, 10, 9, 9]
    assert first["members"][0] == {"name": "a", "role": "node", "sent": 6, "received": 4}
    assert answer["links"] == [{"source": 1, "target": 2, "count": 1}]
    assert answer["edges"] == [{"source": "a", "target": "b", "count": 5}]

    short = Answers().communities(graph, Query(max_communities=1, max_members=1, max_edges=9))
    assert (members(short), short["links"], short["edges"]) == ([{"a"}], [], [])
    assert (short["community_count"], short["communities"][0]["size"]) == (2, 2)


@pytest.mark.parametrize(
    ("pairs", "kind", "reason", "nodes"),
    [
        ("ab ba bc", "directed", "2 of 2 senders also receive", 3),
        ("ax by", "bipartite", "no sender is also a receiver", 4),
        ("ax by co oz", "bipartite", "only 1 of 4 senders also receive", 8),
        ("", "bipartite", "no sender is also a receiver", 0),
    ],
)
def test_the_kind_is_chosen_and_explained(pairs, kind, reason, nodes):
    answer = Answers().communities(Flows.from_triples((*p, 1) for p in pairs.split()), Query())
    assert (answer["kind"], answer["kind_reason"], answer["node_count"]) == (kind, reason, nodes)


def test_the_order_of_the_flows_changes_nothing():
    pairs = [(*edge, 1) for edge in nx.gnm_random_graph(60, 200, seed=1, directed=True).edges]
    orders = pairs, random.Random(0).sample(pairs, len(pairs))
    first, second = (Answers().export([Flows.from_triples(each)], Query()) for each in orders)
    assert first == second


def test_changes_name_communities_and_nodes():
    before = cliques("abcdefgh", "ijklm", "nopq", "rs")
    after = cliques("abcde", "fgh", "ijkl", "mnopqz", "xy")
    answers = Answers()
    changes = answers.changes(before, after, Query())
    assert TypeAdapter(Changes).validate_python(changes, strict=True) == changes
    assert changes["summary"] == (
        "1 community split, 1 community appeared, 1 community vanished, "
        "1 node moved, 3 nodes joined, 2 nodes left"
    )
    assert changes["changes"][0] == {"kind": "split", "before": [1], "after": [2, 4]}
    assert members(answers.communities(after, Query()))[1::2] == [set("abcde"), set("fgh")]
    assert changes["moved"] == [{"name": "m", "role": "node", "before": 2, "after": 1}]
    assert answers.changes(after, after, Query())["summary"] == "The communities are the same"

    table = answers.export([before, after], Query(format="csv", max_members=0)).decode()
    rows = list(csv.reader(io.StringIO(table)))
    assert (len(rows), rows[-1]) == (7, ["s", "node", "left", "4", ""])


def test_csv_holds_every_name_and_no_formula():
    table = Answers().export([cliques(NAMES)], Query(format="csv")).decode()
    names = {row["name"] for row in csv.DictReader(io.StringIO(table))}
    assert names == {"'=1+1", "'-2", "'@x", *NAMES[3:]}


@pytest.mark.parametrize("kind", ["directed", "undirected", "bipartite"])
@pytest.mark.parametrize(("form", "read"), [("gexf", nx.read_gexf), ("graphml", nx.read_graphml)])
def test_graph_files_read_back_with_the_same_modularity(kind, form, read):
    pairs = [(a, b, 1 + len(a)) for part in (NAMES[:5], NAMES[4:]) for a in part for b in part]
    flows, answers = Flows.from_triples(pairs), Answers()
    graph = read(io.BytesIO(answers.export([flows], Query(kind=kind, format=form))))
    assert {label for _, label in graph.nodes(data="label")} == {*NAMES[:-1], "bell\ufffd"}
    groups = nx.utils.groups(dict(graph.nodes(data="community"))).values()
    expected = answers.communities(flows, Query(kind=kind))["modularity"]
    assert nx.community.modularity(graph, groups) == pytest.approx(expected)


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(UserError, match="6 pairs, over the limit"):
        Answers(max_xml_pairs=5).export([cliques("abc")], Query(format="gexf"))
    with pytest.raises(UserError, match="json or csv"):
        Answers().export([cliques("ab")] * 2, Query(format="gexf"))
