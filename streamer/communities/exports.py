"""Files for other programs: CSV for spreadsheets, GEXF and GraphML for Gephi."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from flowshift.streamer.communities.grouping import Grouping
from flowshift.streamer.communities.shapes import Changes
from flowshift.streamer.text import spreadsheet_text

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def members_csv(grouping: Grouping) -> bytes:
    network = grouping.network
    sent, received = network.sent.tolist(), network.received.tolist()
    rows = (
        (network.names[node], network.roles[node], label + 1, sent[node], received[node])
        for label, members in enumerate(grouping.members())
        for node in members
    )
    return _csv(("name", "role", "community", "sent", "received"), rows)


def changes_csv(changes: Changes) -> bytes:
    groups = {"moved": changes["moved"], "joined": changes["joined"], "left": changes["left"]}
    rows = (
        (node["name"], node["role"], what, node["before"], node["after"])
        for what, nodes in groups.items()
        for node in nodes
    )
    return _csv(("name", "role", "change", "before", "after"), rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """A row starts with a name, the only cell that holds users' text."""
    text = io.StringIO()
    # Quoted, because where the separator is a semicolon, one in a bare name would start a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows((spreadsheet_text(name), *rest) for name, *rest in rows)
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
        )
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
