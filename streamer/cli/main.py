"""Picks the subcommand. Only that one's module is imported, which keeps `--help` quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from flowshift.core.data.interrupts import safe_interrupts
from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.common.errors import UserError

# Each module has `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "demo": "watch a year of New York flights, with no broker",
    "run": "watch the streams of a Kafka topic",
    "replay": "run the detector over history",
    "why": "say why a period raised an alert, or did not",
    "quiet": "tell a running daemon to raise nothing for a while",
    "expect": "mark an alert as expected, so that it pages no more",
    "rules": "list or undo quiet windows and expected alerts",
    "pull": "turn a Prometheus counter into a flow file, or follow it into a topic",
    "publish": "send a flow file to a Kafka topic",
    "status": "show the streams of a running daemon",
    "communities": "find the communities of a graph or a segment",
    "simulate": "write a made-up stream with known changes",
    "reset": "forget a stream, so that it starts afresh",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowshift", description="Watch flow networks and say what moved."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name == chosen:
            module = import_module(f"flowshift.streamer.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(words[0] if words else None)
    arguments = parser.parse_args(words)
    if arguments.version:
        print("flowshift", import_module("importlib.metadata").version("flowshift"))
        return 0
    if "run" not in arguments:
        parser.print_help()
        return 2
    try:
        with safe_interrupts():
            return int(arguments.run(arguments))
    except (UserError, FlowError, StateError) as error:
        print(f"flowshift: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python's last flush must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
