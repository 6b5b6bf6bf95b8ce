"""`flowshift demo`: the daemon on real data, with nothing to set up."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.signals import exit_on_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings_arguments(parser, "listen")
    parser.add_argument(
        "--rate",
        type=float,
        default=20,
        help="days a second, lingering on each alert; or 0 for no pause (default: 20)",
    )
    parser.add_argument("--exit", action="store_true", help="stop serving after the last day")
    parser.add_argument(
        "--state-dir", metavar="DIR", type=Path, help="keep the state there, and carry on from it"
    )


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.rate == 0 or arguments.rate >= 0.001):
        raise UserError("--rate must be 0, or a number from 0.001 up")
    exit_on_signals()
    settings = settings_from(arguments)

    from flowshift.streamer.demo.play import play

    kept = arguments.state_dir
    with nullcontext(kept) if kept else TemporaryDirectory(prefix="flowshift-") as folder:
        play(settings, Path(folder), arguments.rate, arguments.exit)
    return 0
