import csv
import io
import random

import networkx as nx
import pytest
from pydantic import TypeAdapter

from flowshift.core import Flows, Segment
from flowshift.core.data.flows import POOLED
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.communities.answers import Answers
from flowshift.streamer.communities.dated import Chronicle, Dated, order_of
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import Changes, Communities, Lineage
from flowshift.streamer.communities.tables import communities_table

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
    assert 0 < first["members"][0].pop("firmness") < 1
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
    route = {"before": 2, "after": 1, "before_name": "i, j, k", "after_name": "m, n, o"}
    assert changes["moved"] == [{"name": "m", "role": "node", **route}]
    assert answers.changes(after, after, Query())["summary"] == "The communities are the same"

    table = answers.export([before, after], Query(format="csv", max_members=0)).decode()
    rows = list(csv.reader(io.StringIO(table)))
    assert (len(rows), rows[-1]) == (7, ["s", "node", "left", "4", "", "r, s", ""])


def test_a_comparison_has_the_kind_of_the_later_graph_and_says_so():
    before, after = cliques("abc", "def"), Flows.from_triples([("a", "x", 1), ("d", "y", 1)])
    changes = Answers().changes(before, after, Query())
    assert changes["kind"] == Answers().communities(after, Query())["kind"] == "bipartite"
    assert "the earlier graph would be directed" in changes["kind_reason"]


def test_every_mover_among_the_listed_members_is_named():
    groups = [[f"{group}{node:02}" for node in range(20)] for group in "abc"]
    later = [groups[k][:16] + groups[k - 1][16:] for k in range(3)]
    changes = Answers().changes(cliques(*groups), cliques(*later), Query(max_members=3))
    assert (changes["moved_count"], len(changes["moved"])) == (12, 3)
    listed = set.union(*members(Answers().communities(cliques(*later), Query(max_members=3))))
    assert {name for name, _ in changes["moved_members"]} == {n for n in listed if n[1:] >= "16"}
    assert len(changes["moved_members"]) == 6


def test_pooled_flow_is_shown_and_is_in_no_community():
    graph = Flows.from_triples([("a", "x", 3), ("b", "y", 2), (POOLED, "x", 9), (POOLED, "y", 6)])
    answer = Answers().communities(graph, Query())
    assert (answer["total"], answer["pooled"]) == (20, 15)
    assert members(answer) == [set("ax"), set("by")]
    assert "75.0% of its flow, 15," in "".join(communities_table(answer))
    rows = list(
        csv.DictReader(io.StringIO(Answers().export([graph], Query(format="csv")).decode()))
    )
    assert sum(float(row["sent"]) for row in rows) == 20
    assert (rows[-1]["name"], rows[-1]["community"]) == (POOLED, "")
    exported = nx.read_gexf(io.BytesIO(Answers().export([graph], Query(format="gexf"))))
    assert sum(sent for _, sent in exported.nodes(data="sent")) == 20


def test_a_community_s_name_is_no_formula():
    before, after = cliques(["=a", "=b"], "cd"), cliques("cd")
    table = Answers().export([before, after], Query(format="csv")).decode()
    assert next(csv.DictReader(io.StringIO(table)))["before_name"] == "'=a, =b"


def chronicle(*graphs, order=None):
    segments = {n: Dated.of(Segment(n, n, n, 1, graph)) for n, graph in enumerate(graphs, 1)}
    return Chronicle(segments, order or list(segments))


def test_ids_last_through_a_split_a_merge_and_an_absence():
    first, second, third = "abcdefgh", "ijklmn", "opqrs"
    graphs = (
        cliques(first, second, third),
        cliques("abcde", "fgh", second + "tuv"),
        cliques(first, second + "tuv", third),
    )
    lineage = Answers().lineage(chronicle(*graphs), Query())
    assert TypeAdapter(Lineage).validate_python(lineage, strict=True) == lineage
    assert [{c["id"]: c["name"][0] for c in step["communities"]} for step in lineage["steps"]] == [
        {"A": "a", "B": "i", "C": "o"},
        {"A": "a", "B": "i", "D": "f"},
        {"A": "a", "B": "i", "C": "o"},
    ]
    (back,) = (ribbon for ribbon in lineage["steps"][2]["ribbons"] if ribbon["before"] == "D")
    assert (back["after"], back["nodes"], back["is_uncertain"]) == ("A", 3, False)
    assert back["shares"] == pytest.approx([6 / 98, 21 / 148])
    table = Answers().export(chronicle(*graphs), Query(format="csv")).decode()
    assert [row[2:] for row in csv.reader(io.StringIO(table)) if row[0] == "f"] == [
        ["1", "A"],
        ["2", "D"],
        ["3", "A"],
    ]
    short = Answers().lineage(chronicle(*graphs), Query(max_communities=1))
    assert (short["community_count"], len(short["communities"])) == (4, 1)


def test_a_segment_that_resumes_comes_again():
    assert order_of({1: None, 2: 1, 3: 1, 4: 3}, last=1) == [1, 2, 1, 3, 4, 1]
    assert order_of({4: 3, 5: 4}, last=5) == [4, 5]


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
