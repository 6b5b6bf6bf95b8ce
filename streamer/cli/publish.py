"""`flowshift publish`: send a flow file to a Kafka topic."""

import argparse
import math
import time
from itertools import groupby

from flowshift.core.data.periods import instant
from flowshift.streamer.cli.options import add_settings_arguments, settings_from
from flowshift.streamer.cli.reading import read_aloud
from flowshift.streamer.common.progress import progress, say
from flowshift.streamer.files.options import add_file_arguments, file_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a file, a folder, or - for a pipe"
    )
    add_settings_arguments(parser, "bootstrap_servers", "topic")
    parser.add_argument(
        "--pace",
        type=seconds,
        default=0.0,
        metavar="SECONDS",
        help="time between a stream's periods (default: 0, as fast as possible)",
    )
    parser.add_argument("--binary", action="store_true", help="send binary records, not JSON")
    add_file_arguments(parser)


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    from flowshift.streamer.producer import FlowProducer

    settings, sent = settings_from(arguments), 0
    # The whole file is checked first, so that a bad line does not leave half of it on the topic.
    with (
        read_aloud(arguments.files, file_options(arguments), raw=settings.raw) as history,
        FlowProducer(settings, settings.topic, binary=arguments.binary) as producer,
        progress("Publishing", len(history), "periods") as show,
    ):
        due = time.monotonic()
        for _, periods in groupby(history, lambda each: instant(each[1])):
            time.sleep(max(due - time.monotonic(), 0))
            due = max(due, time.monotonic() - arguments.pace) + arguments.pace
            for stream, period, flows in periods:
                producer.send(period, flows, stream)
                sent += 1
                show(sent)
    say(f"Sent {sent:,} periods in {producer.records:,} records to topic {settings.topic}.")
    return 0
