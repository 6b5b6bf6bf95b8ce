"""The flags that stand for settings. Light enough for `--help`, which must not load pydantic."""

import argparse
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from flowshift.streamer.web.links import DEFAULT_LISTEN

if TYPE_CHECKING:
    from flowshift.streamer.settings import Settings

# Each setting's placeholder, purpose and default.
FLAGS = {
    "bootstrap_servers": ("HOST:PORT", "Kafka brokers, with commas between", "localhost:9092"),
    "topic": ("TOPIC", "topic that holds the periods", "flows"),
    "group": ("GROUP", "consumer group; its instances share the streams", "flowshift"),
    "alerts_topic": ("TOPIC", "topic that events go to", "flowshift-alerts"),
    "listen": ("HOST:PORT", "address of the page, the API and metrics", DEFAULT_LISTEN),
    "state_dir": ("DIR", "folder for the local cache", "flowshift-state"),
    "prime": ("FILE", "history that warms up new streams", None),
}


def add_settings_arguments(parser: argparse.ArgumentParser, *names: str) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        type=Path,
        default=os.environ.get("FLOWSHIFT_CONFIG") or None,
        help="TOML settings, which FLOWSHIFT_* variables and flags override",
    )
    for name in names:
        placeholder, purpose, default = FLAGS[name]
        text = f"{purpose} (default: {default})" if default else purpose
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=placeholder, help=text)
    parser.set_defaults(setting_flags=names)


def settings_from(arguments: argparse.Namespace) -> "Settings":
    """Also sets up logging."""
    from flowshift.streamer.settings import load_settings

    flags = {name: getattr(arguments, name) for name in arguments.setting_flags}
    given = {name: value for name, value in flags.items() if value is not None}
    settings = load_settings(arguments.config, given)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("flowshift").setLevel(settings.log_level.upper())
    # The client's own debug messages hold whole requests, passwords among them.
    is_verbose = settings.log_level == "debug"
    logging.getLogger("kafka").setLevel(logging.INFO if is_verbose else logging.CRITICAL)
    return settings
