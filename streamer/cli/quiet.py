"""`flowshift quiet`: start a window in which a running daemon raises and learns nothing."""

import argparse

from flowshift.streamer.cli.rules import say_added
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("duration", nargs="?", metavar="LENGTH", help="such as 2h")
    add("--start", metavar="TIME", help="such as 2026-03-10T14:00Z (default: now)")
    add("--end", metavar="TIME", help="in place of a length")
    add(
        "--stream",
        dest="streams",
        action="append",
        metavar="GLOB",
        help="only these; may be repeated",
    )
    add("--node", dest="nodes", action="append", metavar="GLOB", help="only these; may be repeated")
    add("--note", metavar="TEXT", help="who and why")
    add_daemon_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.duration) == bool(arguments.end):
        raise UserError("give either a length, such as 2h, or an --end")
    fields = "duration", "start", "end", "streams", "nodes", "note"
    body = {name: value for name in fields if (value := getattr(arguments, name)) is not None}
    say_added(DaemonClient(arguments.url).send("POST", "/api/rules/quiet", body).json())
    return 0
