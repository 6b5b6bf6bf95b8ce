"""`flowshift why`: observed against expected in one period, and why it did or did not alert."""

import argparse
from typing import TYPE_CHECKING, Any

from flowshift.core.data.periods import parse_period
from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.cli.reading import read_aloud
from flowshift.streamer.cli.tuning import tune_for_a_short_life
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.json_text import json_line
from flowshift.streamer.common.progress import say
from flowshift.streamer.common.text import printable
from flowshift.streamer.files.options import add_file_arguments, file_options
from flowshift.streamer.web.client import DaemonClient, add_daemon_arguments

if TYPE_CHECKING:
    from flowshift.core.answer import Question
    from flowshift.core.data.periods import Period
    from flowshift.streamer.pipeline.asking import Reply


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="history to replay; without it, ask the daemon")
    add("--topic", dest="kafka_topic", metavar="TOPIC", help="replay this topic in place of files")
    add(
        "--at", metavar="PERIOD", help="a period, or a time within one (default: the daemon's last)"
    )
    add("--source", metavar="NAME", help="ask about this sender, in place of the total")
    add("--target", metavar="NAME", help="ask about this receiver; with --source, about the pair")
    add("--json", action="store_true", help="print one object")
    add_daemon_arguments(parser)
    add_settings_arguments(parser, "bootstrap_servers")
    add_file_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    tune_for_a_short_life()
    if sum(map(bool, (arguments.files, arguments.kafka_topic, arguments.url))) > 1:
        raise UserError("give only one of a FILE, a --topic and a daemon's --url")
    found = (
        _of_history(arguments)
        if arguments.files or arguments.kafka_topic
        else _of_daemon(arguments)
    )
    print(
        json_line(found) if arguments.json else printable(f"{found['period']}: {found['reason']}")
    )
    return 0


def _of_daemon(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = settings_from(arguments)
    token = settings.web.token.get_secret_value() if settings.web.token else None
    client = DaemonClient(arguments.url or settings.web.instance_url or settings.listen, token)
    question = {name: getattr(arguments, name) for name in ("at", "source", "target")}
    return dict(
        client.get_stream(client.chosen_stream(arguments.stream), "/why", **question).json()
    )


def _of_history(arguments: argparse.Namespace) -> dict[str, Any]:
    from flowshift.core.answer import Question
    from flowshift.streamer.common.compiling import prepare_kernels

    if arguments.at is None:
        raise UserError("name a period with --at")
    at, question = parse_period(arguments.at), Question(arguments.source, arguments.target)
    prepare_kernels(say)
    return (_of_files if arguments.files else _of_topic)(arguments, at, question).to_dict()


def _of_files(arguments: argparse.Namespace, at: "Period", question: "Question") -> "Reply":
    from flowshift.core.detector import Detector
    from flowshift.streamer.pipeline.asking import ask_history
    from flowshift.streamer.pipeline.journal import Sent

    settings = settings_from(arguments)
    with read_aloud(arguments.files, file_options(arguments), raw=settings.raw) as history:
        if len(history.streams) != 1:
            raise UserError(f"there are {len(history.streams):,} streams; choose one with --stream")
        periods = (Sent(period, flows) for period, flows in history.periods_of(history.streams[0]))
        detector = Detector(settings.detector, stream=history.streams[0])
        return ask_history(detector, periods, at, question)


def _of_topic(arguments: argparse.Namespace, at: "Period", question: "Question") -> "Reply":
    """The periods go into a journal as they did in the daemon, until none can come before `at`."""
    from dataclasses import replace

    from flowshift.core.data.periods import instant_in
    from flowshift.streamer.pipeline.asking import ask_journal
    from flowshift.streamer.pipeline.driver import LiveDriver, Sink
    from flowshift.streamer.pipeline.storage import MemoryStorage
    from flowshift.streamer.records.limits import REACH
    from flowshift.streamer.replay.topic import TopicPeriods

    settings, name = settings_from(arguments), arguments.stream or "default"
    own, passed = settings.detector.for_stream(name), 0
    with TopicPeriods(
        settings, arguments.kafka_topic, replace(file_options(arguments), stream=name)
    ) as topic:
        driver = LiveDriver(MemoryStorage(), name, own, topic.limit, Sink(), 2 * REACH)
        for _, period, flows, sent_at in topic.read(say, lambda _: None):
            driver.push(period, flows, sent_at)
            passed += instant_in(own.zone, period) > instant_in(own.zone, at)
            if passed >= REACH - 1:
                break
    return ask_journal(driver.journal, at, question)
