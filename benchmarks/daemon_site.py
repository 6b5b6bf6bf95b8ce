"""What the daemon's benchmarks share. TEST_KAFKA=HOST:PORT uses a broker that is running."""

import os
import re
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from broker import Broker
from daemons import Site


@contextmanager
def broker_address():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        yield os.environ.get("TEST_KAFKA") or stack.enter_context(Broker(folder)).address


@contextmanager
def scratch_site(address, partitions=1):
    """With the default settings. Its topics are deleted afterwards."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        with Site(address, name, folder, partitions, session_timeout=10) as site:
            yield site
        with site.admin() as admin:
            admin.delete_topics([topic for topic in admin.list_topics() if topic.startswith(name)])


def mebibytes(instance, field):
    status = Path(f"/proc/{instance.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def disk_mebibytes(instance):
    return sum(file.stat().st_size for file in instance.state_dir.iterdir()) / 2**20


def bare_loop(address, topic, partitions, count, parse, **more):
    """Wall and CPU seconds for kafka-python to poll this many records, and parse them."""
    options = {
        "max_partition_fetch_bytes": 4 << 20,
        "metrics_enabled": False,
        "enable_auto_commit": False,
    }
    with KafkaConsumer(bootstrap_servers=address, **options, **more) as consumer:
        consumer.assign([TopicPartition(topic, number) for number in range(partitions)])
        consumer.seek_to_beginning()
        wall, cpu = time.perf_counter(), time.process_time()
        while count > 0:
            for batch in consumer.poll(100).values():
                count -= len(batch)
                for record in batch:
                    parse(record.value)
        return time.perf_counter() - wall, time.process_time() - cpu
