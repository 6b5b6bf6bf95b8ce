import gzip

import networkx as nx
import numpy as np
import pytest
from flow_files import read, write
from scipy import io, sparse

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats import graphs

WRITERS = [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek]


def edges(path, **options):
    return {key[2:]: n for key, n in read(path, need_periods=False, **options).items()}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_what_networkx_writes(tmp_path, writer, kind):
    graph = kind()
    graph.add_weighted_edges_from([("ash", "red oak", 2.5), ("red oak", "ölm", 3)] * 2)
    graph.add_edge("ölm", "ash")
    writer(graph, tmp_path / "graph")
    matrix, names = nx.to_numpy_array(graph), list(graph)
    expected = {(names[i], names[j]): n for (i, j), n in np.ndenumerate(matrix) if n}
    assert edges(tmp_path / "graph") == expected
    text = b"\xef\xbb\xbf" + (tmp_path / "graph").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "graph.gz").write_bytes(gzip.compress(text))
    assert edges(tmp_path / "graph.gz", no_header=True, skip_bad_rows=True) == expected


@pytest.mark.parametrize("field", ["integer", "real", "pattern"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market(tmp_path, field, symmetry):
    matrix = np.array([[1, 2, 0], [2, 0, 3], [0, 3, 0]])
    matrix = matrix.clip(max=1) if field == "pattern" else matrix
    expected = {(str(i + 1), str(j + 1)): n for (i, j), n in np.ndenumerate(matrix) if n}
    for form in [sparse.coo_array] if field == "pattern" else [sparse.coo_array, np.array]:
        io.mmwrite(tmp_path / "g.mtx", form(matrix), field=field, symmetry=symmetry)
        assert edges(tmp_path / "g.mtx") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 1", {"row 1>column 1": 1}),
        ("% bip positive\n% 1 1 1\n1 1 4 \n", {"row 1>column 1": 4}),
        ("% sym unweighted\n% 1 2 2\n1\t2\n", {"1>2": 1, "2>1": 1}),
        ("% asym posweighted\n1 2\t1.500\n", {"1>2": 1.5}),
        ("*Vertices 3\n*Arcs\n1 2 5 c Blue\n*Edges\n2 3\n", {"1>2": 5, "2>3": 1, "3>2": 1}),
        ('% x\n*Network n\n*vertices 3\n1 "a"\n*Arcslist\n1 2 3\n', {"a>2": 1, "a>3": 1}),
        ('*Vertices 2\n1 "a"\n2 "a"\n*Matrix\n0 4\n0 0\n', {"1>2": 4}),
        ("*Vertices 3 1\n1 a\n2 x\n3 y\n*Matrix\n0 4\n", {"a>y": 4}),
        (
            'Creator "x"\ngraph\n[ directed 1 node [ id 0 ] node [ id 1 ]\n'
            "edge [ source 0 target 1 value 2 ] edge [ source 0 target 1 value 3 ] ]",
            {"0>1": 5},
        ),
    ],
)
def test_forms_of_each_format(tmp_path, text, expected):
    found = edges(write(tmp_path / "graph", text))
    assert {">".join(pair): count for pair, count in found.items()} == expected


def test_konect_s_fourth_column_is_the_time(tmp_path):
    path = write(tmp_path / "out.x", "% asym positive\n1 2 3 1714557601\n1 2 4 1714657601\n")
    assert [(key[1], n) for key, n in read(path, every="1d").items()] == [
        ("2024-05-01", 3),
        ("2024-05-02", 4),
    ]


def test_an_edge_s_attributes_are_its_columns(tmp_path):
    nx.write_graphml(nx.DiGraph([("a", "b", {"trips": 4, "km": 9})]), tmp_path / "g")
    with pytest.raises(UserError, match="numbers in 'trips' or 'km'"):
        edges(tmp_path / "g")
    assert edges(tmp_path / "g", count_column=["trips"]) == {("a", "b"): 4}


BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "2 2 2\n1 2 1\n", "Matrix Market.*Truncated"),
        (BANNER + "2 2 1\n1 3 1\n", "Matrix Market.*Line 3"),
        (BANNER + "2 2 1\n1 2 -1\n", "the count '-1'"),
        (BANNER + "2 2 999999999999\n1 2 1\n", "limit of 20,000,000"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 2 1 1\n", "real numbers"),
        ("*Vertices 2\n*Edges\n1 2 many\n", "line 3: the count 'many'"),
        ("*Vertices 2\n*Edges\n1 2\n*Partition p\n*Vertices 2\n1\n2\n", "line 4: a Pajek"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "GML"),
        ("<graphml><graph>", "GraphML"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        edges(write(tmp_path / "graph", text))


def test_limits_and_options(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="Matrix Market"):
        edges(write(tmp_path / "bare.mtx", "2 2 1\n1 2 1\n"))
    path = write(tmp_path / "graph", BANNER + "2 2 1\n1 2 1\n")
    with pytest.raises(UserError, match="--wide"):
        edges(path, wide=True)
    monkeypatch.setattr(graphs, "MAX_GRAPH_SIZE", 10)
    with pytest.raises(UserError, match="limit of 10 bytes"):
        edges(path)
