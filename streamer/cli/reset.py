"""`flowshift reset`: forget a stream on purpose."""

import argparse

from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.common.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("streams", metavar="STREAM", nargs="*", help="streams to forget")
    parser.add_argument("--all", action="store_true", help="forget every stream of the group")
    parser.add_argument(
        "--wait",
        metavar="SECONDS",
        type=float,
        default=10,
        help="how long to wait for a running daemon to do it (default: 10)",
    )
    add_settings_arguments(parser, "bootstrap_servers", "topic", "group")


def run(arguments: argparse.Namespace) -> int:
    if bool(arguments.streams) == arguments.all:
        raise UserError("name the streams to reset, or else give --all")
    settings = settings_from(arguments)

    from flowshift.streamer.daemon.resets import reset_streams

    outcomes = reset_streams(settings, arguments.streams, arguments.wait)
    for name, is_done in outcomes.items():
        print(f"{name!r} {'is reset' if is_done else 'will be reset when a daemon next has it'}")
    if not outcomes:
        print("There are no streams.")
    return 0
