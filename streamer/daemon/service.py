"""Wires the daemon together, starts its parts in order, and stops them."""

import gc
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from kafka.errors import KafkaError

from flowshift.streamer.alerts.worker import delivery_workers
from flowshift.streamer.common.compiling import prepare_kernels
from flowshift.streamer.common.errors import UnavailableError, UserError
from flowshift.streamer.common.signals import stop_on_signals
from flowshift.streamer.daemon.directory import Directory, directory_topic_of
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.priming import prime
from flowshift.streamer.daemon.stage import DetectionStage
from flowshift.streamer.feedback.rules import LiveRules
from flowshift.streamer.kafka.assignment import Job, state_topic_of
from flowshift.streamer.kafka.clients import (
    UnreachableError,
    check_connection,
    explain,
    new_consumer,
)
from flowshift.streamer.kafka.loop import TransactionalLoop
from flowshift.streamer.kafka.stage import Stage
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.prometheus.stage import PullStage
from flowshift.streamer.raw.stages import raw_stages
from flowshift.streamer.schemas.periods import WithSchemas
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.entries import Entries
from flowshift.streamer.store.folder import StateFolder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.metrics import Metrics
from flowshift.streamer.web.server import WebServer

log = logging.getLogger(__name__)

Sources = list[tuple[str, str, Stage]]
Worker = Callable[[threading.Event], None]


def run_daemon(settings: Settings) -> None:
    """Returns after SIGTERM or Ctrl-C, once the last commit is made."""
    try:
        with ExitStack() as stack:
            _Daemon(settings, stack).run()
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"the cache in {settings.state_dir} failed: {error}. Nothing is lost: once the disk is "
            "in order, delete the folder and start again"
        ) from error
    log.info("Stopped")


class _Daemon:
    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings, self._stop, self._stack = settings, threading.Event(), stack
        self._step = "starting"
        self._loops: list[TransactionalLoop] = []
        self._directory: Directory | None = None
        self._instance: Instance | None = None
        if settings.prime and not settings.prime.exists():
            raise UserError(f"there is no {settings.prime} to prime streams from")
        self._folder: StateFolder = self._kept(StateFolder(settings.state_dir))
        self._store: Store = self._kept(self._folder.cache(Store, "streams"))
        self._metrics = Metrics(self._store.path, settings.max_stream_series)
        self._pull: PullStage | None = None
        if settings.prometheus.is_used:
            self._pull = PullStage(settings.prometheus, settings.topic, self._metrics.registry)
        self._server = WebServer(settings.web_server)
        stack.callback(self._server.stop)

    def run(self) -> None:
        settings, stop, registry = self._settings, self._stop, self._metrics.registry
        answers = self._liveness, self._readiness, self._owner, self._peers, self._is_restoring
        given = settings.communities, self._rules, settings.detector.model
        self._server.start(Backend(self._store.path, registry, *answers, *given))
        log.info("Serving the page and the metrics at %s", self._server.url)
        deliveries = delivery_workers(
            settings.delivery,
            topic=settings.alerts_topic,
            group=settings.group,
            new_consumer=partial(new_consumer, settings),
            registry=registry,
        )
        directory, raw = self._connect()

        # All slow preparation comes before the group is joined, so none can cost a place in it.
        self._step = "compiling"
        prepare_kernels(log.info)
        primer = None
        if settings.prime:
            self._step = "priming"
            primer = self._kept(self._folder.empty(Store, "primed"))
            prime(settings.prime, primer, settings, directory.partitions)

        addresses = self._server.url, self._server.link_base
        instance = Instance(settings, self._store, primer, directory, self._metrics, *addresses)
        self._instance = instance
        self._loops = [
            TransactionalLoop(job, self._metrics.kafka) for job in self._jobs(instance, raw)
        ]
        gc.freeze()  # or each full collection would walk all of numba and FastAPI
        stop_on_signals(stop)
        _run_together([loop.run for loop in self._loops] + [each.run for each in deliveries], stop)

    def _connect(self) -> tuple[Directory, Sources]:
        """Waits for brokers that are not up yet."""
        while True:
            try:
                try:
                    check_connection(self._settings)
                    return self._prepare_topics()
                except KafkaError as error:
                    raise explain(self._settings, error) from error
            except UnreachableError as error:
                log.warning("Trying again: %s", error)
                self._step = "waiting for Kafka"
                time.sleep(1)

    def _prepare_topics(self) -> tuple[Directory, Sources]:
        settings, topics = self._settings, Topics(self._settings)
        partitions = topics.ensure(settings.topic)
        topics.ensure(settings.alerts_topic)
        topics.ensure(settings.dead_letters)
        topics.ensure_compacted(state_topic_of(settings.group, settings.topic), partitions)
        topics.ensure_compacted(directory_topic_of(settings), 1)
        self._directory = directory = self._directory or self._kept(Directory(settings))
        directory.catch_up(self._stop)
        stages: Sources = []
        if self._pull:
            topics.ensure(f"{settings.group}-prometheus", 1)
            stages.append((f"{settings.group}-prometheus", "pull", self._pull))
        if settings.raw:
            shared = topics, self._metrics.registry, settings.schema_registry
            stages += raw_stages(settings.raw, settings.topic, settings.group, *shared)
        return directory, stages

    def _jobs(self, instance: Instance, raw: Sources) -> Iterator[Job]:
        settings, detection = self._settings, DetectionStage(instance, self._stop)
        job = partial(Job, settings, settings.dead_letters, self._folder.instance)
        hooks = detection.do_chores, instance.note_assignment
        periods = WithSchemas(detection, settings.schema_registry)
        yield job(settings.topic, settings.group, periods, self._store, *hooks)
        for topic, suffix, stage in raw:
            cache = self._kept(self._folder.cache(Entries, suffix))
            yield job(topic, f"{settings.group}-{suffix}", stage, cache)

    def _kept(self, resource: Any) -> Any:
        return self._stack.enter_context(closing(resource))

    def _liveness(self) -> str | None:
        return next(filter(None, (loop.liveness() for loop in self._loops)), None)

    def _readiness(self) -> str | None:
        if self._stop.is_set() or not self._loops:
            return "stopping" if self._stop.is_set() else self._step
        return next(filter(None, (loop.readiness() for loop in self._loops)), None)

    def _rules(self) -> LiveRules:
        if not self._instance:
            raise UnavailableError(f"The daemon is {self._step}. Try again shortly.")
        return self._instance.rules

    def _owner(self, stream: str) -> str | None:
        return self._instance.owner(stream) if self._instance else None

    def _peers(self) -> list[str]:
        return self._instance.peers() if self._instance else []

    def _is_restoring(self, stream: str) -> bool:
        return not self._instance or self._instance.is_restoring(stream)


def _run_together(workers: Sequence[Worker], stop: threading.Event) -> None:
    """If one fails, all stop, and its error is raised."""
    with ThreadPoolExecutor(len(workers), "worker") as pool:
        running = [pool.submit(worker, stop) for worker in workers]
        for each in running:
            each.add_done_callback(lambda _: stop.set())
        while not stop.wait(1):  # a signal that another thread took is handled on waking
            pass
    for each in running:
        each.result()
