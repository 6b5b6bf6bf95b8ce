"""Files for other programs: CSV for spreadsheets, GEXF and GraphML for Gephi."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from flowshift.core.data.flows import POOLED
from flowshift.streamer.common.text import spreadsheet_text
from flowshift.streamer.communities.changes import Pairing
from flowshift.streamer.communities.grouping import Grouping
from flowshift.streamer.communities.lineage import Families

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


Rows = tuple[tuple[str, ...], Iterable[Sequence[Any]]]  # the header, and the rows


def member_rows(grouping: Grouping) -> Rows:
    network, pooled = grouping.network, grouping.network.pooled
    figures = np.column_stack([network.sent, network.received, grouping.firmness]).tolist()
    rows = (
        (network.names[node], network.roles[node], label + 1, *figures[node])
        for label, members in enumerate(grouping.members())
        for node in members
    )
    header = "name", "role", "community", "sent", "received", "firmness"
    return header, chain(rows, [(POOLED, "node", None, pooled, pooled, None)] if pooled else [])


def change_rows(pairing: Pairing) -> Rows:
    groups = {"moved": pairing.comparison.moved, "joined": pairing.joined, "left": pairing.left}
    ends = itemgetter("before", "after", "before_name", "after_name")
    rows = (
        (node["name"], node["role"], what, *ends(node))
        for what, nodes in groups.items()
        for node in pairing.listed(nodes, None)
    )
    return ("name", "role", "change", "before", "after", "before_name", "after_name"), rows


def family_rows(families: Families) -> Rows:
    rows = (
        (*node, number, ids[label])
        for number, ids in families.ids.items()
        for grouping in [families.groupings[number]]
        for node, label in zip(grouping.network.nodes, grouping.labels.tolist(), strict=True)
    )
    return ("name", "role", "segment", "community"), rows


def as_csv(table: Rows) -> bytes:
    text = io.StringIO()
    # Quoted, because where the separator is a semicolon, one in a bare name would start a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(table[0])
    for row in table[1]:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode()


def graph_file(grouping: Grouping, form: Literal["gexf", "graphml"]) -> bytes:
    """Nodes are numbered, since a source and a target may share a name; the name is the label."""
    import networkx  # deferred: slow to import, and only these formats need it

    network = grouping.network
    graph: networkx.Graph[int] = (
        networkx.Graph() if network.kind == "undirected" else networkx.DiGraph()
    )
    for node, label in enumerate(grouping.labels.tolist()):
        graph.add_node(
            node,
            label=_NOT_XML.sub("\ufffd", network.names[node]),
            role=network.roles[node],
            community=label + 1,
            sent=network.sent.item(node),
            received=network.received.item(node),
            firmness=grouping.firmness.item(node),
        )
    if pooled := network.pooled:
        graph.add_node(len(graph), label=POOLED, role="node", sent=pooled, received=pooled)
    pairs = network.sources.tolist(), network.targets.tolist(), network.counts.tolist()
    for source, target, count in zip(*pairs, strict=True):
        other_way = graph.get_edge_data(source, target, {"weight": 0.0})["weight"]
        graph.add_edge(source, target, weight=count + other_way)
    file = io.BytesIO()
    if form == "gexf":
        networkx.write_gexf(graph, file)
    else:
        networkx.write_graphml(graph, file, named_key_ids=True)
    return file.getvalue()
