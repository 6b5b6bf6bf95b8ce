"""`flowshift pull`: turn a Prometheus counter into a flow file, or follow it into a topic."""

import argparse
import threading
from typing import TYPE_CHECKING

from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.progress import progress, say
from flowshift.streamer.common.signals import exit_on_signals

if TYPE_CHECKING:
    from flowshift.streamer.prometheus.settings import PrometheusSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Flags override the [prometheus] settings. Keep secrets off the command line, in "
        "FLOWSHIFT_PROMETHEUS__TOKEN or FLOWSHIFT_PROMETHEUS__PASSWORD."
    )
    parser.add_argument("url", nargs="?", metavar="URL", help="such as http://localhost:9090")
    add_settings_arguments(parser, "bootstrap_servers")

    add = parser.add_argument_group("what to count", "repeat a label to join several").add_argument
    add("--metric", metavar="COUNTER", help="its name, perhaps with filters in braces")
    for role, purpose in {"source": "sender", "target": "receiver", "stream": "stream"}.items():
        add(f"--{role}-label", action="append", metavar="LABEL", help=f"names the {purpose}")
    add("--filter", action="append", metavar="FILTER", help="such as env=prod or 'code!~5..'")

    add = parser.add_argument_group("when", "TIME is a date, a time, or an age").add_argument
    add("--every", metavar="LENGTH", help="length of a period (default: 5m)")
    add("--since", metavar="TIME", help="start here (default: 14d; live, 30 periods ago)")
    add("--until", metavar="TIME", help="stop before this period (default: now)")
    add("--timezone", metavar="ZONE", help="clock of the periods and of TIME (default: UTC)")
    add("--delay", metavar="LENGTH", help="wait after a period's end (default: 30s)")

    add = parser.add_argument_group("where to").add_mutually_exclusive_group().add_argument
    add("-o", "--output", default="-", metavar="FILE", help="CSV, JSON Lines or Parquet")
    add("--topic", metavar="TOPIC", help="send the periods here, and follow live unless --until")

    add = parser.add_argument_group("logging in").add_argument
    add("--token-file", metavar="FILE", help="holds a bearer token")
    add("--username", metavar="NAME", help="for basic authentication")
    add("--tenant", metavar="NAME", help="for Mimir, Cortex and Thanos")
    add("--ca-file", metavar="FILE", help="certificates to trust")


def run(arguments: argparse.Namespace) -> int:
    from flowshift.streamer.prometheus.flow_file import write_flow_file
    from flowshift.streamer.prometheus.pulling import PastPull, follow, send
    from flowshift.streamer.prometheus.settings import parse_time

    if arguments.topic is not None:
        from flowshift.streamer.producer import FlowProducer

        arguments.setting_flags += ("topic",)
    settings = settings_from(arguments)
    prometheus = _with_flags(settings.prometheus, arguments)
    if arguments.topic and arguments.until is None:
        exit_on_signals()
        with FlowProducer(settings, settings.topic) as producer:
            follow(prometheus, producer, threading.Event())
        return 0

    try:
        until = parse_time("now" if arguments.until is None else arguments.until)
    except ValueError as error:
        raise UserError(f"--until: {error}") from None
    backtest = PastPull(prometheus, until)
    with progress("Pulling", backtest.length, "periods") as show:
        batches, periods = backtest.batches(show), backtest.periods
        if arguments.topic:
            with FlowProducer(settings, settings.topic) as producer:
                for readings in batches:
                    send(producer, readings, periods)
        else:
            write_flow_file(arguments.output, batches, periods, bool(prometheus.stream_label))
    for line in backtest.summary():
        say(line)
    return 0


def _with_flags(section: "PrometheusSettings", flags: argparse.Namespace) -> "PrometheusSettings":
    from pydantic import ValidationError

    from flowshift.streamer.common.validation import mistakes

    kind = type(section)
    given = {n: v for n, v in vars(flags).items() if n in kind.model_fields and v is not None}
    # Dropping the file's own filters would count what it leaves out, such as each request twice.
    given["filter"] = [*section.filter, *given.get("filter", [])]
    try:
        merged = kind.model_validate(section.model_dump(exclude_unset=True) | given)
    except ValidationError as error:
        problems = (f"{_flag(name)}{message}" for name, message in mistakes(error).items())
        raise UserError("; ".join(problems)) from None
    if merged.missing:
        raise UserError(f"give {', '.join(_flag(name)[:-2] for name in merged.missing)}")
    return merged


def _flag(setting: str) -> str:
    name = setting.partition(".")[0].replace("_", "-")
    return {"": "", "url": "URL: "}.get(name, f"--{name}: ")
