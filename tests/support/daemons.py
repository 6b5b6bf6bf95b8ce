"""Real `flowshift run` processes on a real broker."""

import json
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch as patched

import httpx
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    NotCoordinatorError,
)
from programs import free_port
from prometheus_client.parser import text_string_to_metric_families

from flowshift.streamer.kafka.repairs import repair_client
from flowshift.streamer.store.tables import connect_read_only

repair_client()  # the tests read compacted topics too

_HTTP = httpx.Client(trust_env=False, timeout=20)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return value


class _Forked:
    """As much of Popen as tests use, for a child of the fork server."""

    def __init__(self, *arguments):
        import warm_daemon

        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["warm_daemon"])
        with patched.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            multiprocessing.forkserver.ensure_running()
        self._child = context.Process(target=warm_daemon.run, args=arguments)
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, seconds):
        wait_until(lambda: self.poll() is not None, seconds)
        return self.poll()


class Instance:
    """One daemon. `patch` is Python that runs in its process first, to bring a fault about."""

    def __init__(self, folder, settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        self.state_dir = self.folder / "state"
        self.url = f"http://127.0.0.1:{free_port()}"
        self.settings = settings | {"state_dir": self.state_dir, "listen": self.url[7:]}
        self.process = None

    def start(self, patch="", forked=True, **settings):
        chosen = self.settings | settings
        variables = {f"FLOWSHIFT_{name.upper()}": str(value) for name, value in chosen.items()}
        program = f"{patch}\nfrom flowshift.streamer.cli.main import main\n"
        program += "raise SystemExit(main(['run']))"
        (self.folder / "log").touch()
        if forked:
            self.process = _Forked(program, variables, self.folder / "log")
            return self
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program], env=os.environ | variables, stdout=log, stderr=log
            )
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path, **options):
        try:
            return _HTTP.get(self.url + path, **options)
        except httpx.TransportError:
            return httpx.Response(599)

    def metric(self, name, **labels):
        """The sum of the matching samples."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name in (name, f"flowshift_{name}")
            and labels.items() <= sample.labels.items()
        )

    def wait(self, condition, seconds=120):
        def holds():
            assert self.process.poll() is None, "the daemon has exited"
            return condition()

        return wait_until(holds, seconds)

    def wait_for(self, name, value, **labels):
        self.wait(lambda: self.metric(name, **labels) >= value)
        assert self.metric(name, **labels) == value

    def ready(self):
        self.wait(lambda: self.get("/readyz").status_code == 200)
        return self

    def rows(self, query):
        with closing(connect_read_only(self.state_dir / "streams.sqlite")) as connection:
            return connection.execute(query).fetchall()


class Site:
    """An input topic, and the instances of one group that read it."""

    def __init__(self, address, name, folder, partitions=1, **settings):
        self.address, self.topic, self.group = address, name, name
        self.alerts_topic, self.dead_letters = f"{name}-alerts", f"{name}-dead-letters"
        self.state_topic, self.directory = f"{name}-{name}-state", f"{name}-{name}-directory"
        self.forwarded_topic = f"{name}-{name}-forwarded"
        self.instances = []
        self.settings = {
            "bootstrap_servers": address,
            "topic": name,
            "group": name,
            "alerts_topic": self.alerts_topic,
            "session_timeout": 3,
        } | settings
        self._folder = Path(folder)
        with self.admin() as admin:
            admin.create_topics({name: {"num_partitions": partitions}}, wait_for_metadata=True)
        self._producer = KafkaProducer(
            bootstrap_servers=address, metadata_max_age_ms=500, reconnect_backoff_max_ms=500
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for instance in self.instances:
            if instance.process:
                instance.stop(signal.SIGKILL)
                if failure:
                    print(f"--- {instance.folder}\n{instance.log[-6000:]}")
        self._producer.close()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def _consumer(self, **options):
        return KafkaConsumer(bootstrap_servers=self.address, enable_auto_commit=False, **options)

    def instance(self):
        self.instances.append(Instance(self._folder / str(len(self.instances)), self.settings))
        return self.instances[-1]

    def start(self, patch="", **settings):
        """An instance with an empty disk."""
        return self.instance().start(patch, **settings)

    def send(self, stream, values, partition=0, topic=None, wait=True):
        key = stream.encode() if isinstance(stream, str) else stream
        wait_until(lambda: partition in self._producer.partitions_for(topic or self.topic))
        sent = [self._producer.send(topic or self.topic, v, key, None, partition) for v in values]
        for each in sent * wait:
            each.get(120)

    def add_partitions(self, total):
        with self.admin() as admin:
            admin.create_partitions({self.topic: total})
        wait_until(lambda: len(self._producer.partitions_for(self.topic)) == total)

    def flush(self):
        self._producer.flush(120)

    def command(self, *words):
        flags = ["--bootstrap-servers", self.address, "--topic", self.topic]
        command = [sys.executable, "-m", "flowshift.streamer", *map(str, words), *flags]
        variables = os.environ | {"FLOWSHIFT_GROUP": self.group}
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def read(self, topic, isolation_level="read_committed"):
        options = {"isolation_level": isolation_level, "fetch_max_wait_ms": 20}
        with self._consumer(**options) as consumer:
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, records = self.ends(topic), []
            while any(consumer.position(each) < ends[each.partition] for each in partitions):
                records += [record for batch in consumer.poll(50).values() for record in batch]
            return records

    def ends(self, topic):
        with self._consumer() as consumer:
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            return {each.partition: end for each, end in consumer.end_offsets(partitions).items()}

    def alerts(self, stream):
        records = self.read(self.alerts_topic)
        return [json.loads(record.value) for record in records if record.key == stream.encode()]

    def reasons(self):
        headers = [dict(record.headers) for record in self.read(self.dead_letters)]
        return [each["flowshift-reason"].decode() for each in headers]

    def drain(self, seconds=120):
        """Wait until all the input is committed."""
        ends = self.ends(self.topic)

        def is_drained():
            offsets = admin.list_group_offsets(self.group)[self.group]
            done = {source.partition: each.offset for source, each in offsets.items()}
            return all(done.get(number, 0) >= end for number, end in ends.items())

        with self.admin() as admin:
            _ask_coordinator(is_drained, seconds)

    def set_offsets(self, offsets):
        def are_set():
            admin.alter_group_offsets(self.group, offsets)
            return admin.list_group_offsets(self.group)[self.group] == offsets

        with self.admin() as admin:
            _ask_coordinator(are_set)


def _ask_coordinator(condition, seconds=120):
    def holds():
        try:
            return condition()
        except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
            return False  # a new broker is still making its offsets topic

    wait_until(holds, seconds)
