"""`flowshift rules`: list or undo the quiet windows and expected alerts of a running daemon."""

import argparse
from typing import Any
from urllib.parse import quote

from flowshift.streamer.common.json_text import json_line
from flowshift.streamer.common.text import printable
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments

_ALL = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--undo", metavar="ID", help="remove this rule")
    add("--json", action="store_true", help="write each rule as a line of JSON")
    add("--toml", action="store_true", help="write them all as settings, for `replay --config`")
    parser.add_argument("--all", action="store_true", help="also list windows that are over")
    add_daemon_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    client = DaemonClient(arguments.url)
    if arguments.undo:
        client.send("DELETE", f"/api/rules/{quote(arguments.undo.strip(), safe='')}")
        print("Undone.")
        return 0
    page = client.get("/api/rules", limit=_ALL, ended=arguments.all or arguments.toml)
    rules = page.json()["items"]
    written = _as_toml if arguments.toml else json_line if arguments.json else _line
    for rule in rules:
        print(written(rule))
    if not (rules or arguments.toml or arguments.json):
        print("There are no quiet windows or expected alerts.")
    return 0


def say_added(rule: dict[str, Any]) -> None:
    print(printable(rule["summary"]), f"To undo: flowshift rules --undo {rule['id']}", sep="\n")


def _line(rule: dict[str, Any]) -> str:
    return printable(f"{rule['id']}  {rule['summary']}" + (rule["note"] and f" ({rule['note']})"))


def _as_toml(rule: dict[str, Any]) -> str:
    import tomli_w  # deferred: only this needs it

    tables = (
        f"[[{kind}]]\n{tomli_w.dumps(each)}"
        for kind, some in rule["settings"].items()
        for each in some
    )
    return "\n".join([f"# {_line(rule)}", *tables])
