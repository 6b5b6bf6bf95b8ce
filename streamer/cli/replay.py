"""`flowshift replay`: run the detector over files, or over a Kafka topic's past."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.cli.reading import read_aloud
from flowshift.streamer.cli.tuning import tune_for_a_short_life
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.progress import progress, say
from flowshift.streamer.files.options import FileOptions, add_file_arguments, file_options

if TYPE_CHECKING:
    from flowshift.core.settings import DetectorSettings
    from flowshift.streamer.pipeline.observers import Observer
    from flowshift.streamer.settings import Settings

_DETECTOR_FLAGS = (
    "model",
    "false_alert_every",
    "min_effect",
    "min_amount",
    "season",
    "period_length",
)
_SWEPT = "false_alert_every", "min_effect"
_MOST_VARIANTS = 36


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a file, a folder, or - for a pipe")
    add("--topic", dest="kafka_topic", metavar="TOPIC", help="read this topic in place of files")
    add("--jobs", type=int, metavar="N", help="use at most so many cores (default: all)")
    add_settings_arguments(parser, "bootstrap_servers")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="one event on each line, and nothing else")
    add("--scores", type=Path, metavar="FILE", help="write each period's score as CSV")
    add("--report", type=Path, metavar="FILE", help="write a page with charts, as one HTML file")
    add("--truth", metavar="FILE", help="compare the alerts with known incidents")
    add(
        "--tolerance",
        type=int,
        default=3,
        metavar="PERIODS",
        help="an alert finds an incident within its first so many periods (default: 3)",
    )

    add = parser.add_argument_group("detector").add_argument
    add("--model", choices=["default", "paper"], help="`paper` is TREE, for comparison")
    add(
        "--false-alert-every",
        metavar="TIME",
        help="sensitivity, as a time or a number of periods (default: the rarer of 30d and 1000); "
        "7d,30d,5000 compares three, and shows the first",
    )
    add(
        "--min-effect",
        metavar="SHARE",
        help="least rise or fall worth an alert (default: 0.1); 0.1,0.3 compares two",
    )
    add("--min-amount", metavar="FLOW", help="least flow that must move in a period (default: 0)")
    add("--season", metavar="PERIODS", help="length of the rhythm, `auto` (default) or `none`")
    add("--period-length", metavar="LENGTH", help="such as 5m (default: from the timestamps)")
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    tune_for_a_short_life()
    options = file_options(arguments)
    _check(arguments, options)
    has_variables = any(name.upper().startswith("FLOWSHIFT_") for name in os.environ)
    # The daemon's settings take a while to load, and most replays have none.
    needs_settings = arguments.config or arguments.kafka_topic or has_variables
    settings = settings_from(arguments) if needs_settings else None
    variants = list(_detector_settings(arguments, settings))

    from flowshift.streamer.pipeline.runner import Replay

    with ExitStack() as stack:
        observers = _comparison(arguments, options, variants)
        if settings and arguments.kafka_topic:
            from flowshift.streamer.replay.topic import TopicPeriods

            topic = stack.enter_context(TopicPeriods(settings, arguments.kafka_topic, options))
            replay = Replay(variants, _outputs(arguments, stack) + observers, say, topic.limit)
            with progress("Replaying", topic.records, "records", _has_bar(arguments)) as show:
                for arrival in topic.read(replay.refuse, show):
                    replay.push(*arrival)
        else:
            from flowshift.streamer.replay.scheduling import replay_history

            raw = settings.raw if settings else None
            history = stack.enter_context(read_aloud(arguments.files, options, raw=raw))
            replay = Replay(variants, _outputs(arguments, stack) + observers, say)
            with progress("Replaying", len(history), "periods", _has_bar(arguments)) as show:
                replay_history(history, replay, arguments.jobs, show)
        replay.finish()
    return 0


def _check(arguments: argparse.Namespace, options: FileOptions) -> None:
    if bool(arguments.files) == bool(arguments.kafka_topic):
        raise UserError("give either a FILE or a --topic to replay")
    of_layout = replace(options, stream=None, since=None, until=None, timezone="UTC")
    if arguments.kafka_topic and of_layout != FileOptions():
        raise UserError("the options for a file's layout and spelling do not apply to a --topic")
    if arguments.tolerance < 1:
        raise UserError("--tolerance must be 1 or more")
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UserError("--jobs must be 1 or more")
    taken = [Path(name) for name in (*arguments.files, arguments.truth, arguments.config) if name]
    for path in filter(None, (arguments.scores, arguments.report)):
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no folder {path.parent}")
        if any(path.resolve().is_relative_to(other.resolve()) for other in taken):
            raise UserError(f"will not write {path} over or among the files of this replay")
        taken.append(path)


def _detector_settings(
    arguments: argparse.Namespace, settings: "Settings | None"
) -> Iterator["DetectorSettings"]:
    """One for each combination of the settings that are compared."""
    from pydantic import ValidationError

    from flowshift.core.settings import DetectorSettings
    from flowshift.streamer.common.validation import mistakes

    values: dict[str, Any] = settings.detector.model_dump() if settings else {}
    flags = {name: getattr(arguments, name) for name in _DETECTOR_FLAGS}
    values |= {name: value for name, value in flags.items() if value is not None}
    swept = {name: flags[name].split(",") for name in _SWEPT if flags[name]}
    if prod(map(len, swept.values())) > _MOST_VARIANTS:
        raise UserError(f"at most {_MOST_VARIANTS} combinations of settings can be compared")
    for chosen in product(*swept.values()):
        choice = dict(zip(swept, map(str.strip, chosen), strict=True))
        try:
            yield DetectorSettings.model_validate(values | choice)
        except ValidationError as error:
            name, message = next(iter(mistakes(error).items()))
            flag = f"--{name.replace('_', '-')}: " if name else ""
            raise UserError(flag + message) from None


def _outputs(arguments: argparse.Namespace, stack: ExitStack) -> list["Observer"]:
    from flowshift.streamer.replay import outputs

    observers: list[Observer] = []
    if arguments.scores:
        observers.append(outputs.ScoreFile(arguments.scores, stack))
    if arguments.json:
        observers.append(outputs.JsonEvents())
    else:
        from flowshift.streamer.replay.terminal import EventTable

        observers.append(EventTable())
    if arguments.report:
        title = arguments.kafka_topic or ", ".join(Path(name).name for name in arguments.files)
        observers.append(outputs.ReportFile(arguments.report, title, stack))
    return observers


def _comparison(
    arguments: argparse.Namespace, options: FileOptions, variants: list["DetectorSettings"]
) -> list["Observer"]:
    if not arguments.truth and len(variants) == 1:
        return []

    from flowshift.streamer.replay.terminal import ComparisonTable
    from flowshift.streamer.replay.truth import Backtest, read_incidents

    incidents = read_incidents(arguments.truth, options) if arguments.truth else []
    backtest = Backtest(incidents, len(variants), arguments.tolerance, options)
    return [ComparisonTable(backtest, variants, to_stderr=arguments.json)]


def _has_bar(arguments: argparse.Namespace) -> bool:
    """Events that are printed as they come would tear the bar."""
    return not (arguments.json and sys.stdout.isatty())
