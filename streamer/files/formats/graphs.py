"""The formats of graph tools, each as a table of its edges. They are held in memory whole."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats.columnar import ArrowTable
from flowshift.streamer.files.formats.streams import read_blocks
from flowshift.streamer.files.table import Remarks, Row, Source, Table, cell_text, unreadable
from flowshift.streamer.records.limits import MAX_PAIRS

MAX_GRAPH_SIZE = 2**28  # bytes


class _EdgeTable(Table):
    has_named_columns = True
    may_be_wide = False
    edges: list[Row]

    def rows(self) -> Iterator[Row]:
        return iter(self.edges)


def open_graph(form: str, source: Source, remarks: Remarks, encoding: str) -> Table:
    data = bytearray()
    for _, block in read_blocks(source, encoding):
        data += block
        if len(data) > MAX_GRAPH_SIZE:
            raise UserError(
                f"{source.name}: it is over the limit of {MAX_GRAPH_SIZE:,} bytes for {form}; "
                "save its edges as CSV"
            )
    with unreadable(source.name, f"{form} file"):
        if form == "Matrix Market":
            return _matrix_market(bytes(data).strip() + b"\n", source, remarks)
        table = _EdgeTable(source, remarks)
        if form == "Pajek":
            table.edges = _pajek(data.decode(), table)
        else:
            table.row_word, table.edges = "edge", _networkx(data.decode(), form, table)
        return table


def _matrix_market(data: bytes, source: Source, remarks: Remarks) -> Table:
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    height, width, entries, _, field, _ = mminfo(io.BytesIO(data))
    if entries > MAX_PAIRS or field == "complex":
        raise ValueError(f"it must have real numbers, up to the limit of {MAX_PAIRS:,}")
    matrix = coo_array(mmread(io.BytesIO(data)))
    edges = {"source": matrix.row + 1, "target": matrix.col + 1, "count": matrix.data}
    table = ArrowTable(replace(source, table=pa.table(edges)), remarks)
    table.row_word, table.may_be_wide = "entry", False
    table.kind = "asym" if height == width else "bip"
    return table


def _networkx(text: str, form: str, table: Table) -> list[Row]:
    """The edges' attributes are the columns, so their roles are found as in any other table."""
    import networkx as nx

    if form == "GML":  # an edge that is repeated adds up, though the file does not announce any
        graph = nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), "id")
    else:
        xml = io.BytesIO(re.sub(r"^\s*<\?xml.*?\?>", "", text).encode())  # it is decoded already
        graph = nx.read_gexf(xml) if form == "GEXF" else nx.read_graphml(xml)
    table.kind = "asym" if graph.is_directed() else "sym"
    nodes = graph.nodes(data=True)
    names = _names({node: about.get("label", about.get("name")) for node, about in nodes})
    found = dict.fromkeys(key for *_, about in graph.edges(data=True) for key in about)
    keys = [key for key in found if key not in ("id", "key", "networkx_key", "label")]
    defaults = {"weight": 1, "value": 1} | graph.graph.get("edge_default", {})
    rows = [
        [names[one], names[other], *(cell_text(about.get(key, defaults.get(key))) for key in keys)]
        for one, other, about in graph.edges(data=True)
    ]
    return list(enumerate([["source", "target", *keys], *rows]))


def _pajek(text: str, table: Table) -> list[Row]:
    """networkx takes a list of neighbours for one weighted edge, and a bad weight for 1."""
    labels: dict[str, str] = {}
    edges: list[Row] = []
    sizes: list[int] = []
    section, row = "", 0
    lines = (line.strip().replace("\t", " ") for line in io.StringIO(text))
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("%"):
            continue
        first, *rest = next(csv.reader([line], delimiter=" ", skipinitialspace=True))
        found: list[list[str]] = []
        if first.startswith("*"):
            section, row = first.lower(), 0
            if section == "*vertices" and not sizes:
                sizes = [*map(int, rest), 0]  # of all, and of the first if there are two modes
            elif not re.fullmatch(r"\*(network|matrix|(arcs|edges)(list)?)", section):
                problem = f"a Pajek file of one network has no {first:.40} here"
                raise UserError(f"{table.place(number)}: {problem}")
        elif section == "*vertices":
            labels[first] = rest[0] if rest else first
        elif section == "*matrix":
            row += 1
            found = [[str(row), str(at), n] for at, n in enumerate([first, *rest], sizes[1] + 1)]
        elif section.endswith("list"):
            found = [[first, other, "1"] for other in rest]
        else:
            found = [[first, *(rest or [""]), "1"][:3]]
        if section.startswith("*edges"):
            found += [[other, one, weight] for one, other, weight in found]
        edges += [(number, edge) for edge in found]
    names = _names({end: end for _, edge in edges for end in edge[:2]} | labels)
    named = [(number, [names[one], names[other], weight]) for number, (one, other, weight) in edges]
    return [(0, ["source", "target", "weight"]), *named]


def _names(labels: dict[Any, Any]) -> dict[Any, str]:
    """Each node's label if that tells it from all the others, else each node's id."""
    names = {node: cell_text(label) for node, label in labels.items()}
    is_clear = len(set(filter(None, names.values()))) == len(names)
    return names if is_clear else {node: str(node) for node in labels}
