"""Answers as lines of text for a terminal. Names come last, so their width upsets no column."""

from collections.abc import Iterable, Iterator, Sequence

from flowshift.streamer.communities.shapes import Changes, Communities, Member, NodeChange, Side
from flowshift.streamer.text import printable

_MEASURES = {
    "directed": "directed modularity",
    "bipartite": "bipartite (Barber's) modularity",
    "undirected": "undirected modularity",
}


def communities_table(answer: Communities) -> Iterator[str]:
    count, listed = answer["community_count"], answer["communities"]
    yield (
        f"{count:,} {'community' if count == 1 else 'communities'} of {answer['node_count']:,} "
        f"nodes, {_MEASURES[answer['kind']]} {answer['modularity']:.4f} ({answer['kind_reason']})"
    )
    rows = []
    for community in listed:
        flow = community["sent"] + community["received"]
        shares = flow / (2 * answer["total"]), 2 * community["inside"] / flow
        members = _members(community["members"], community["size"])
        rows.append((community["id"], community["size"], *(f"{s:.1%}" for s in shares), members))
    yield from _columns(("Community", "Nodes", "Flow", "Inside", "Members, heaviest first"), rows)
    yield from _rest(count - len(listed), "communities")


def changes_table(answer: Changes) -> Iterator[str]:
    before, after = answer["before"], answer["after"]
    yield answer["summary"]
    yield (
        f"Communities {before['community_count']:,} -> {after['community_count']:,}, "
        f"{_MEASURES[answer['kind']]} {before['modularity']:.4f} -> {after['modularity']:.4f} "
        f"({answer['kind_reason']})"
    )
    earlier, later = _outlines(before), _outlines(after)
    rows = []
    for change in answer["changes"]:
        sides = (earlier, change["before"]), (later, change["after"])
        texts = (" + ".join(side.get(id_, f"#{id_}") for id_ in ids) for side, ids in sides)
        rows.append((change["kind"], " -> ".join(filter(None, texts))))
    yield from _columns(("Change", "Before -> after"), rows)
    unlisted = (side["community_count"] - len(side["communities"]) for side in (before, after))
    if any(unlisted):
        yield "\nSmall communities may be left out; --all lists them."

    nodes = [*answer["moved"], *answer["joined"], *answer["left"]]
    moves = [(node["before"] or "-", node["after"] or "-", _node(node)) for node in nodes]
    yield from _columns(("Before", "After", "Node"), moves)
    total = answer["moved_count"] + answer["joined_count"] + answer["left_count"]
    yield from _rest(total - len(nodes), "nodes")


def _members(members: list[Member], size: int) -> str:
    senders = [printable(member["name"]) for member in members if member["role"] != "target"]
    receivers = [printable(member["name"]) for member in members if member["role"] == "target"]
    text = ", ".join(senders) + (f" -> {', '.join(receivers)}" if receivers else "")
    return text.lstrip() + (f" and {size - len(members):,} more" if size > len(members) else "")


def _outlines(side: Side) -> dict[int, str]:
    outlines = {}
    for community in side["communities"]:
        leaders, more = community["leaders"], community["size"] - len(community["leaders"])
        names = printable(", ".join(leaders)) + (f" and {more:,} more" if more else "")
        outlines[community["id"]] = f"#{community['id']} ({names})"
    return outlines


def _node(node: NodeChange) -> str:
    return printable(node["name"]) + ("" if node["role"] == "node" else f" ({node['role']})")


def _columns(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    if cells:
        cells.insert(0, list(titles))
        widths = [max(len(row[column]) for row in cells) for column in range(len(titles) - 1)]
        yield ""
        for row in cells:
            yield "  ".join([*map(str.rjust, row, widths), row[-1]])


def _rest(count: int, what: str) -> Iterator[str]:
    if count:
        yield f"\n{count:,} more {what} are left out; --all lists them."
