"""A real Apache Kafka broker on loopback, fetched from Maven. Run as a script to try things on."""

import argparse
import base64
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from programs import free_port

KAFKA_VERSION = "4.1.1"
SASL_USER, SASL_PASSWORD = "flowshift", "a-test-password"

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flowshift"
_ARTEFACTS = [
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),
]
# A small heap and the quick compiler only: start-up time matters more here than peak speed.
_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


class BrokerUnavailableError(Exception):
    pass


def fetch_jars():
    """The folder of Kafka's jars, resolved by Maven the first time."""
    jars = _CACHE / f"kafka-{KAFKA_VERSION}"
    for program in ["java"] if jars.exists() else ["java", "mvn"]:
        if not shutil.which(program):
            raise BrokerUnavailableError(f"Kafka needs Java 17 and Maven; {program} is missing")
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers all ask at once
        if not jars.exists():
            _fetch_into(jars)
    return jars


def _fetch_into(jars):
    print(f"Fetching Apache Kafka {KAFKA_VERSION} into {jars}", file=sys.stderr)
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, name, version in _ARTEFACTS
    )
    with tempfile.TemporaryDirectory(dir=_CACHE) as work:
        Path(work, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId>"
            "<artifactId>broker</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        _run(["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"], work)
        Path(work, "jars").rename(jars)


def _run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise BrokerUnavailableError(f"{command[0]} failed: {(done.stdout + done.stderr)[-2000:]}")


class Broker:
    """One node with a plain listener, `address`, and one for TLS with SASL, `secure_address`."""

    def __init__(self, folder, port=None, join_delay_ms=3000):
        self.folder = Path(folder)
        self.address = f"127.0.0.1:{port or free_port()}"
        self.secure_address = f"127.0.0.1:{free_port()}"
        self.certificate = self.folder / "certificate.pem"
        self._java = [*_JAVA, "-cp", f"{fetch_jars()}/*"]
        self._process = None
        self._join_delay_ms = join_delay_ms
        self._make_certificate()
        (self.folder / "server.properties").write_text(self._properties())
        cluster = base64.urlsafe_b64encode(b"f" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        storage = ["format", "--standalone", "-t", cluster, "-c", "server.properties"]
        _run([*self._java, "kafka.tools.StorageTool", *storage], self.folder)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("a") as output:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        deadline = time.monotonic() + 180
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise BrokerUnavailableError(f"Kafka did not start: {log.read_text()[-2000:]}")
            time.sleep(0.2)

    def stop(self, how=signal.SIGKILL):
        self._process.send_signal(how)
        self._process.wait()

    def _answers(self):
        try:
            socket.create_connection(self.address.split(":"), timeout=1).close()
            KafkaAdminClient(bootstrap_servers=self.address).close()
        except (OSError, KafkaError):
            return False
        return True

    def _make_certificate(self):
        if not shutil.which("openssl"):
            raise BrokerUnavailableError("the broker's certificate needs openssl")
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem"
        subject = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        _run(["openssl", *request.split(), *subject.split()], self.folder)
        key = (self.folder / "key.pem").read_text()
        (self.folder / "keystore.pem").write_text(key + self.certificate.read_text())

    def _properties(self):
        controller = f"127.0.0.1:{free_port()}"
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": controller,
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 2,
            "group.initial.rebalance.delay.ms": self._join_delay_ms,
            # Short waits, so that tests can see compaction, expiry and a restart happen.
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            # The plain listener may do anything; the SASL user needs ACLs.
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{login} user_{SASL_USER}="{SASL_PASSWORD}";'
            ),
        }
        return "".join(f"{name}={value}\n" for name, value in properties.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, port) as broker:
            print(
                f"Kafka is at {broker.address}. Ctrl-C stops it and deletes its data.", flush=True
            )
            signal.pause()
    except BrokerUnavailableError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
