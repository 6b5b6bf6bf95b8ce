"""`flowshift status`: the page's overview, in a terminal."""

import argparse
import json
import sys
from typing import Any

from flowshift.streamer.text import printable
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments

_FIRST_STREAMS = 50
_PAGE_SIZE = 1000
_STYLES = {
    "stopped": "bold red",
    "changed": "red",
    "silent": "yellow",
    "warming_up": "dim",
    "steady": "green",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", help="show only streams with this in their name")
    add_daemon_arguments(parser)
    parser.add_argument(
        "--all", action="store_true", help=f"list every stream, not the first {_FIRST_STREAMS}"
    )
    parser.add_argument("--json", action="store_true", help="write every stream as a line of JSON")


def run(arguments: argparse.Namespace) -> int:
    client, wants_all = DaemonClient(arguments.url), arguments.all or arguments.json
    wanted = {"search": arguments.search, "limit": _PAGE_SIZE if wants_all else _FIRST_STREAMS}
    page = client.get("/api/streams", **wanted).json()
    for offset in range(_PAGE_SIZE, page["total"] if wants_all else 0, _PAGE_SIZE):
        page["items"] += client.get("/api/streams", offset=offset, **wanted).json()["items"]

    if arguments.json:
        for stream in page["items"]:
            print(json.dumps(stream))
    else:
        _show(page)
    for address in page["unreachable"]:
        problem = f"the instance at {printable(address)} does not answer; its streams are missing"
        print(f"flowshift: {problem}", file=sys.stderr)
    return 1 if page["unreachable"] else 0


def _show(page: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # one line for each stream, as grep expects
    table = Table(
        Column("Stream", overflow="fold"),
        Column("State", no_wrap=True),
        Column("Last period", no_wrap=True),
        Column("Score", justify="right", no_wrap=True),
        Column("Latest event", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for stream in page["items"]:
        state, scores = stream["state"], stream["recent_scores"]
        progress = f" {int(100 * stream['warm_up'])}%" if state == "warming_up" else ""
        table.add_row(
            Text(printable(stream["name"])),
            Text(state.replace("_", " ") + progress, _STYLES[state]),
            "" if stream["last_period"] is None else str(stream["last_period"]),
            f"{scores[-1]:,.1f}" if scores and scores[-1] is not None else "",
            Text(printable(_news(stream))),
        )
    if table.rows:
        with console.capture() as captured:
            console.print(table)
        print(*map(str.rstrip, captured.get().splitlines()), "", sep="\n")
    counts = [f"{n:,} {state.replace('_', ' ')}" for state, n in page["states"].items() if n]
    print(f"Streams: {', '.join(counts) or 'none yet'}.")
    if page["total"] > len(table.rows):
        print(f"The first {len(table.rows)} of {page['total']:,} are shown; --all lists the rest.")
    elif counts and not page["total"]:
        print("None has that in its name.")


def _news(stream: dict[str, Any]) -> str:
    failure, event = stream.get("failure"), stream["last_event"]
    if stream["error"]:
        return str(stream["error"])
    if failure and failure["is_latest"]:
        return str(failure["summary"])
    return f"{event['period']}: {event['summary']}" if event else ""
