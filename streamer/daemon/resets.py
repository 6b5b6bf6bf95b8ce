"""Asks the daemon to forget streams. It need not be running: the request waits in Kafka."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing

from kafka.errors import KafkaError

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.daemon.directory import Directory, directory_key, directory_topic_of
from flowshift.streamer.kafka.clients import check_connection, explain, new_producer
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.records.names import clean_names
from flowshift.streamer.settings import Settings


def reset_streams(settings: Settings, names: Sequence[str], wait: float) -> dict[str, bool]:
    """No names means every stream. Says of each whether it was reset within `wait` seconds."""
    check_connection(settings)
    try:
        if not Topics(settings).partition_count(directory_topic_of(settings)):
            raise UserError(
                f"group {settings.group} has never read topic {settings.topic}; "
                "give the --group and --topic that the daemon runs with"
            )
        with closing(Directory(settings)) as directory:
            return _reset(settings, directory, clean_names(names, "stream"), wait)
    except KafkaError as error:
        raise explain(settings, error) from error


def _reset(
    settings: Settings, directory: Directory, names: list[str], wait: float
) -> dict[str, bool]:
    never = threading.Event()
    directory.catch_up(never)
    if unknown := [name for name in names if name not in directory.partitions]:
        raise UserError(f"group {settings.group} has no stream {unknown[0]!r}; nothing was reset")
    places = {name: directory.partitions[name] for name in names or sorted(directory.partitions)}
    with new_producer(settings) as producer:
        requests = [
            producer.send(directory.topic, b"1", directory_key("reset", number, name), partition=0)
            for name, partitions in places.items()
            for number in partitions
        ]
        for request in requests:
            request.get()
    directory.catch_up(never)
    deadline = time.monotonic() + wait
    while True:
        done = {
            name: all(name not in directory.resets[number] for number in partitions)
            for name, partitions in places.items()
        }
        if all(done.values()) or time.monotonic() > deadline:
            return done
        directory.read(timeout_ms=200)
