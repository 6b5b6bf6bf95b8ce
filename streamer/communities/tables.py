"""Answers as lines of text for a terminal. Names come last, so their width upsets no column."""

from collections.abc import Iterable, Iterator, Sequence

from flowshift.streamer.common.text import printable
from flowshift.streamer.communities.shapes import (
    Changes,
    Communities,
    CommunityMember,
    ComparedGraph,
    Lineage,
    NodeChange,
    Span,
)

LOOSE = 0.5  # a firmness below this is marked, here and in static/bubbles.js
_MEASURES = {
    "directed": "directed modularity",
    "bipartite": "bipartite (Barber's) modularity",
    "undirected": "undirected modularity",
}
_CHANCE = "has no more structure than the same flows shuffled at random"


def communities_table(answer: Communities) -> Iterator[str]:
    count, listed = answer["community_count"], answer["communities"]
    yield from communities_heading(answer)
    rows = []
    for community in listed:
        flow = community["sent"] + community["received"]
        shares = flow / (2 * answer["total"]), 2 * community["inside"] / flow
        members = _members(community["members"], community["size"])
        rows.append((community["id"], community["size"], *(f"{s:.1%}" for s in shares), members))
    yield from _columns(("Community", "Nodes", "Flow", "Inside", "Members, heaviest first"), rows)
    loose = [
        f"{printable(member['name'])} {member['firmness']:.2f}"
        for community in listed
        for member in community["members"]
        if member["firmness"] < LOOSE
    ]
    if loose:
        yield f"\nOf those, noise could put these elsewhere (firmness, 0 to 1): {', '.join(loose)}"
    yield from _rest(count - len(listed), "communities")


def communities_heading(answer: Communities) -> Iterator[str]:
    count = answer["community_count"]
    yield (
        f"{count:,} {'community' if count == 1 else 'communities'} of {answer['node_count']:,} "
        f"nodes, {_MEASURES[answer['kind']]} {answer['modularity']:.4f} ({answer['kind_reason']})"
    )
    yield from _caveats(answer, "The graph")


def changes_table(answer: Changes) -> Iterator[str]:
    before, after = answer["before"], answer["after"]
    yield from changes_heading(answer)
    yield from _columns(("Change", "Before -> after"), change_lines(answer))
    unlisted = (side["community_count"] - len(side["communities"]) for side in (before, after))
    if any(unlisted):
        yield "\nSmall communities may be left out; --all lists them."

    groups = {"moved": answer["moved"], "joined": answer["joined"], "left": answer["left"]}
    moves = [(what, _route(node)) for what, nodes in groups.items() for node in nodes]
    yield from _columns(("Change", "Node: before -> after"), moves)
    total = answer["moved_count"] + answer["joined_count"] + answer["left_count"]
    yield from _rest(total - len(moves), "nodes")


def changes_heading(answer: Changes) -> Iterator[str]:
    before, after = answer["before"], answer["after"]
    yield answer["summary"]
    if before["span"] and after["span"]:
        yield f"Before: {span_text(before['span'])}. After: {span_text(after['span'])}"
    yield (
        f"Communities {before['community_count']:,} -> {after['community_count']:,}, "
        f"{_MEASURES[answer['kind']]} {before['modularity']:.4f} -> {after['modularity']:.4f} "
        f"({answer['kind_reason']})"
    )
    if unsure := answer["uncertain_count"]:
        nodes = "1 node is" if unsure == 1 else f"{unsure:,} nodes are"
        yield f"{nodes} grouped differently, but by no more than noise could explain."
    yield from _caveats(before, "The earlier graph")
    yield from _caveats(after, "The later graph")


def change_lines(answer: Changes) -> Iterator[tuple[str, str]]:
    earlier, later = _outlines(answer["before"]), _outlines(answer["after"])
    for change in answer["changes"]:
        sides = (earlier, change["before"]), (later, change["after"])
        texts = [" + ".join(side.get(id_, f"#{id_}") for id_ in ids) for side, ids in sides]
        yield change["kind"], " -> ".join(text or "none" for text in texts)


def lineage_table(answer: Lineage) -> Iterator[str]:
    yield from lineage_heading(answer)
    families = [(each["id"], printable(each["name"])) for each in answer["communities"]]
    yield from _columns(("Id", "Heaviest members, at its largest"), families)
    yield from _rest(answer["community_count"] - len(families), "communities")
    for step in answer["steps"]:
        title = f"Segment {step['segment']} resumed" if step["resumed"] else span_text(step)
        yield f"\n{title[0].upper()}{title[1:]}" + (
            f": {step['summary']}" if step["summary"] else ""
        )
        yield "  " + "  ".join(f"{each['id']} {each['share']:.0%}" for each in step["communities"])


def lineage_heading(answer: Lineage) -> Iterator[str]:
    count, segments = answer["community_count"], len({step["segment"] for step in answer["steps"]})
    yield (
        f"{count:,} {'community' if count == 1 else 'communities'} in {segments:,} "
        f"{'segment' if segments == 1 else 'segments'}, by {_MEASURES[answer['kind']]} "
        f"({answer['kind_reason']})"
    )
    if answer["segments_left_out"]:
        yield f"There was no room for {answer['segments_left_out']:,} earlier segments."


def span_text(span: Span) -> str:
    segment = f"segment {span['segment']}, " if span["segment"] else ""
    periods = f"{span['periods']:,} {'period' if span['periods'] == 1 else 'periods'}"
    return f"{segment}{span['start']} to {span['end']} ({periods})"


def _caveats(side: Communities | ComparedGraph, subject: str) -> Iterator[str]:
    if side["node_count"] and not side["beats_chance"]:
        yield f"{subject} {_CHANCE}."
    if side["pooled"]:
        yield (
            f"{subject} has {side['pooled'] / side['total']:.1%} of its flow, {side['pooled']:,.0f}"
            ", with light, short-lived nodes that were pooled. That is in no community."
        )


def _members(members: list[CommunityMember], size: int) -> str:
    senders = [printable(member["name"]) for member in members if member["role"] != "target"]
    receivers = [printable(member["name"]) for member in members if member["role"] == "target"]
    text = ", ".join(senders) + (f" -> {', '.join(receivers)}" if receivers else "")
    return text.lstrip() + (f" and {size - len(members):,} more" if size > len(members) else "")


def _outlines(side: ComparedGraph) -> dict[int, str]:
    outlines = {}
    for community in side["communities"]:
        leaders, more = community["leaders"], community["size"] - len(community["leaders"])
        names = printable(", ".join(leaders)) + (f" and {more:,} more" if more else "")
        outlines[community["id"]] = f"#{community['id']} ({names})"
    return outlines


def _route(node: NodeChange) -> str:
    role = "" if node["role"] == "node" else f" ({node['role']})"
    ends = (node["before"], node["before_name"]), (node["after"], node["after_name"])
    texts = (f"#{id_} ({name})" if id_ else "none" for id_, name in ends)
    return printable(f"{node['name']}{role}: {' -> '.join(texts)}")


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
