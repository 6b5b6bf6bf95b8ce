import json

import networkx as nx
import numpy as np
import pytest
import webbench

from flowshift.core import Flows
from flowshift.streamer.cli.main import main
from flowshift.streamer.records.sums import sum_flows

NAMES = [f"n{node:02}" for node in range(12)]


def matrices():
    """Two groups of six for 40 periods. Then the first splits in two, and so it stays."""
    random = np.random.default_rng(0)
    for period in range(50):
        groups = np.repeat([0, 0 if period < 40 else 1, 2], [3, 3, 6])
        sizes = np.bincount(groups)[groups]
        yield random.poisson(np.where(groups[:, None] == groups, 600 / sizes, 2))


def bursts():
    """The split lasts for only two periods, twice over."""
    tables = list(matrices())
    return tables[:30] + tables[40:42] + tables[:20] + tables[42:44] + tables[20:30]


def write(path, tables):
    rows = [
        f"{period},{NAMES[source]},{NAMES[target]},{count}"
        for period, matrix in enumerate(tables)
        for (source, target), count in np.ndenumerate(matrix)
    ]
    path.write_text("\n".join(["period,source,target,count", *rows]))
    return path


@pytest.fixture(scope="module")
def flow_file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("flows") / "flows.csv", matrices())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    path = tmp_path_factory.mktemp("state") / "streams.sqlite"
    webbench.record(path, webbench.run("eu/west", matrices(), NAMES, periods=range(50)))
    with webbench.serving(path) as url:
        yield url


@pytest.fixture
def karate(tmp_path):
    nx.write_edgelist(nx.karate_club_graph(), tmp_path / "karate.txt", data=False)
    return tmp_path / "karate.txt"


@pytest.fixture
def communities(capsys):
    def run(*words, status=0):
        assert main(["communities", *map(str, words)]) == status
        return capsys.readouterr()

    return run


def sizes(output):
    return sorted(each["size"] for each in json.loads(output.out)["communities"])


def test_an_edge_list(communities, karate):
    lines = communities(karate, "--kind", "undirected").out.splitlines()
    assert lines[0] == "4 communities of 34 nodes, undirected modularity 0.4198 (as asked)"
    assert lines[3].split()[:2] in (["1", "11"], ["1", "12"])
    assert "more" in lines[3]
    assert "more" not in communities(karate, "--kind", "undirected", "--all").out
    assert "--kind undirected" in communities(karate).err


def test_the_output_s_ending_picks_the_format(communities, karate, tmp_path):
    communities(karate, "--kind", "undirected", "-o", tmp_path / "out.GEXF")
    assert nx.is_isomorphic(nx.read_gexf(tmp_path / "out.GEXF"), nx.karate_club_graph())


def test_names_stay_text_in_a_terminal(communities, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,weight\n\x1b[2Ja,[bold]x,2\nb,y,1\n")
    output = communities(tmp_path / "edges.csv").out
    assert r"\x1b[2Ja -> [bold]x" in output
    assert "bipartite" in output


def test_segments_of_a_flow_file(communities, flow_file):
    latest = communities(flow_file, "--json")
    assert (sizes(latest), latest.err.splitlines()[-1]) == ([3, 3, 6], "Segment 2: 40 to 49")
    assert sizes(communities(flow_file, "--json", "--segment", 1)) == [6, 6]
    whole = json.loads(communities(flow_file, "--json", "--segment", "all").out)
    assert whole["total"] == sum(matrices()).sum()
    assert communities(flow_file, "--compare").out.startswith("1 community split\n")
    assert "merged" in communities(flow_file, "--segment", 1, "--compare", 2).out


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--segment 1",
        "--compare",
        "--over-time",
        "--format csv",
        "--kind bipartite --segment open",
    ],
)
def test_a_daemon_answers_as_the_file_does(communities, flow_file, daemon, words):
    assert communities("--url", daemon, *words.split()) == communities(flow_file, *words.split())


def spans(output):
    answer = json.loads(output.out)
    return [tuple(answer[side]["span"].values()) for side in ("before", "after")]


def test_a_burst_is_compared_with_the_time_before_it(communities, tmp_path):
    file = write(tmp_path / "flows.csv", bursts())
    webbench.record(tmp_path / "store", webbench.run("s", bursts(), NAMES, periods=range(64)))
    with webbench.serving(tmp_path / "store") as url:
        for source in ([file], ["--url", url]):
            first, second = (
                communities(*source, "--json", "--compare", "--segment", n) for n in "23"
            )
            assert spans(first) == [(1, 0, 29, 30), (2, 30, 31, 2)]
            assert spans(second) == [(1, 0, 51, 50), (3, 52, 53, 2)]
            assert json.loads(first.out)["before"]["total"] == sum(bursts()[:30]).sum()
            assert "Segment 1: 0 to 29" in first.err
            steps = json.loads(communities(*source, "--json", "--over-time").out)["steps"]
            assert [step["segment"] for step in steps] == [1, 2, 1, 3, 1]
            assert [len(step["communities"]) for step in steps] == [2, 3, 2, 3, 2]
            assert len({each["id"] for step in steps for each in step["communities"]}) == 3


def test_two_ranges_or_two_files_are_compared(communities, flow_file, tmp_path):
    ranges = communities(flow_file, "--before", "..20", "--after", "45..")
    assert ranges.out.splitlines()[:2] == [
        "1 community split",
        "Before: 0 to 19 (20 periods). After: 45 to 49 (5 periods)",
    ]
    quiet = communities(flow_file, "--before", "..20", "--after", "20..40")
    assert quiet.out.startswith("The communities are the same")
    later = write(tmp_path / "later.csv", list(matrices())[40:])
    assert communities(later, "--against", flow_file, "--before", "..40").out.startswith(
        "1 community split"
    )
    assert "will not write" in communities(flow_file, "--against", later, "-o", later, status=2).err


def test_a_move_is_told_with_both_communities(communities, tmp_path):
    for name, groups in (("before", ["abcde", "vwxyz"]), ("after", ["abcd", "vwxyze"])):
        rows = (
            f"{a},{b},{100 - 9 * ('e' in a + b)}\n" for g in groups for a in g for b in g if a != b
        )
        (tmp_path / f"{name}.csv").write_text("source,target,weight\n" + "".join(rows))
    output = communities(tmp_path / "after.csv", "--against", tmp_path / "before.csv").out
    assert "moved  e: #2 (a, b, c) -> #1 (v, w, x)" in output


def test_a_random_graph_is_called_one(communities, karate, tmp_path):
    nx.write_edgelist(nx.gnm_random_graph(200, 600, seed=0), tmp_path / "random.txt", data=False)
    assert "no more structure" in communities(tmp_path / "random.txt", "--kind", "undirected").out
    assert "no more structure" not in communities(karate, "--kind", "undirected").out


def test_a_daemon_s_refusals_are_passed_on(communities, daemon):
    assert "other" in communities("--url", daemon, "--stream", "other", status=2).err
    assert "earlier" in communities("--url", daemon, "--segment", 1, "--compare", status=2).err
    assert "need a FILE" in communities("--url", daemon, "--until", 5, status=2).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--segment 9", "no segment 9; the highest is 2"),
        ("--segment 1 --compare", "no segment comes before"),
        ("--compare --format gexf", "not gexf"),
        ("--before 1..5", "both --before and --after"),
        ("--before 1..5 --after 70..", "no period lies in the range 70.."),
        ("--before 1..5 --after 2024-01..", "not like the periods"),
        ("--compare --over-time", "give one of"),
        ("--against {} --segment 1", "--segment does not go with"),
        ("--over-time --format gexf", "not gexf"),
        ("--seconds 0", "above 0"),
        ("--seed -1", "--seed must be"),
        ("--url localhost:1", "either a FILE or"),
        ("-o {}", "will not write"),
    ],
)
def test_mistakes_are_named(communities, flow_file, words, message):
    assert message in communities(flow_file, *words.format(flow_file).split(), status=2).err


def test_a_file_must_have_what_is_asked_for(communities, karate, tmp_path):
    assert "no period column" in communities(karate, "--compare", status=2).err
    two = tmp_path / "two.csv"
    two.write_text("stream,period,source,target,count\na,1,x,y,1\nb,1,x,y,5\n")
    assert "name one with --stream, such as 'a', 'b'" in communities(two, status=2).err
    assert json.loads(communities(two, "--stream", "b", "--json").out)["total"] == 5


def test_a_long_history_is_summed_as_it_is_read():
    total = sum_flows(Flows.from_matrix(np.ones((300, 300))) for _ in range(40))
    assert len(total.counts) == 300**2
    assert (total.to_matrix().toarray() == 40).all()
