"""`flowshift run`: the daemon."""

import argparse

from flowshift.streamer.cli.options import FLAGS, add_settings_arguments, settings_from
from flowshift.streamer.common.signals import exit_on_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings_arguments(parser, *FLAGS)


def run(arguments: argparse.Namespace) -> int:
    exit_on_signals()
    settings = settings_from(arguments)

    from flowshift.streamer.daemon.service import run_daemon

    run_daemon(settings)
    return 0
