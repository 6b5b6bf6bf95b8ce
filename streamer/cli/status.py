"""`flowshift status`: the page's overview, in a terminal."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from flowshift.streamer.common.json_text import json_line
from flowshift.streamer.common.text import printable
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments

if TYPE_CHECKING:
    from rich.table import Table

_FIRST_ROWS = 50
_PAGE_SIZE = 1000
_UNITS = ("days", 86_400), ("h", 3600), ("min", 60), ("s", 1)
_STYLES = {
    "critical": "bold red",
    "warning": "yellow",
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
        "--all", action="store_true", help=f"list everything, not the first {_FIRST_ROWS}"
    )
    parser.add_argument("--json", action="store_true", help="write every stream as a line of JSON")


def run(arguments: argparse.Namespace) -> int:
    client, wants_all = DaemonClient(arguments.url), arguments.all or arguments.json

    def listed(path: str) -> Any:
        wanted = {"search": arguments.search, "limit": _PAGE_SIZE if wants_all else _FIRST_ROWS}
        page = client.get(path, **wanted).json()
        for offset in range(_PAGE_SIZE, page["total"] if wants_all else 0, _PAGE_SIZE):
            page["items"] += client.get(path, offset=offset, **wanted).json()["items"]
        return page

    streams = listed("/api/streams")
    if arguments.json:
        for stream in streams["items"]:
            print(json_line(stream))
    else:
        _show_open(listed("/api/incidents"), arguments.search)
        _show_streams(streams)
    sys.stdout.flush()
    for problem in client.get("/api/health").json()["problems"]:
        print(f"flowshift: {printable(problem)}", file=sys.stderr)
    return 1 if streams["unreachable"] else 0


def _show_open(page: dict[str, Any], search: str | None) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        Column("Severity", no_wrap=True),
        Column("Open for", no_wrap=True),
        Column("Stream", overflow="fold"),
        Column("Alert", no_wrap=True),
        Column("Incident", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for incident in page["items"]:
        severity = incident["severity"]
        table.add_row(
            Text(severity, _STYLES[severity]),
            _duration(incident),
            *(Text(printable(incident[name])) for name in ("stream", "alert", "summary")),
        )
    counts = (
        f"{page['total']:,}, of which {page['critical']:,} critical" if page["total"] else "none"
    )
    print(f"Open incidents{' that match' if search else ''}: {counts}.\n")
    _print_table(table, page["total"])


def _show_streams(page: dict[str, Any]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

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
    _print_table(table, page["total"])
    counts = [f"{n:,} {state.replace('_', ' ')}" for state, n in page["states"].items() if n]
    print(f"Streams: {', '.join(counts) or 'none yet'}.")
    if counts and not page["total"]:
        print("None has that in its name.")


def _print_table(table: "Table", total: int) -> None:
    from rich.console import Console

    if not table.rows:
        return
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # one line for each row, as grep expects
    with console.capture() as captured:
        console.print(table)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")
    if total > len(table.rows):
        print(f"The first {len(table.rows)} of {total:,} are shown; --all lists the rest.")
    print()


def _duration(incident: dict[str, Any]) -> str:
    length = incident["duration"]
    if incident["unit"] == "periods":
        return f"{length:,.0f} period{'s' * (length != 1)}"
    unit, size = next(each for each in _UNITS if length >= 2 * each[1] or each[1] == 1)
    return f"{length // size:,.0f} {unit}"


def _news(stream: dict[str, Any]) -> str:
    failure, event = stream.get("failure"), stream["last_event"]
    if stream["error"]:
        return str(stream["error"])
    if failure and failure["is_latest"]:
        return str(failure["summary"])
    return f"{event['period']}: {event['summary']}" if event else ""
