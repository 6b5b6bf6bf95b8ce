"""One instance on one core, live, with many 1-minute streams of 300 pairs that know their week.

A minute's periods all become readable at once, and the last on each partition holds a change. The
delay runs from then until the last of those alerts is readable. Minutes follow without a pause.

A few streams are learned here, and their state is copied under the other names. That of `--streams`
has a short journal and history, to be quick to load. That of `--aged` has both at full length.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from daemon_site import broker_address, disk_mebibytes, mebibytes, scratch_site
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from flowshift.core import Detector, DetectorSettings, Flows
from flowshift.streamer.kafka import chunks
from flowshift.streamer.pipeline.driver import Driver, LiveDriver, Sink
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.store.entries import packed
from flowshift.streamer.store.keys import key_of, parse_key
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.storages import RecordedStorage
from flowshift.streamer.store.tables import Store

PAIRS, SIDE, PARTITIONS, ORIGINALS = 300, 30, 4, 16
WEEK_AND_A_DAY, SHORT, LONG = 8 * 1440, 32, 600
NOW = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=30)
RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.divmod(np.sort(RANDOM.choice(SIDE * SIDE, PAIRS, replace=False)), SIDE)
RATES, NAMES = RANDOM.lognormal(3, 1, PAIRS), [f"service-{number}" for number in range(SIDE)]


def period(minute, surge=1):
    """Minute 0 is the first that the daemon gets."""
    rates = RATES * (1 + 0.5 * np.sin(minute * 2 * np.pi / 1440))
    counts = RANDOM.poisson(np.where(ROWS < SIDE / 4, surge, 1) * rates)
    return NOW + timedelta(minutes=minute), Flows.from_arrays(NAMES, NAMES, ROWS, COLUMNS, counts)


class History(Sink):
    def __init__(self, recorder):
        self.add = recorder.record


def renamed(snapshot, name):
    detector = Detector.from_bytes(snapshot)
    detector.stream = name
    return detector.to_bytes()


def originals(folder, is_aged):
    """The entries of a few streams, which differ in the time since their last snapshot."""
    journalled, retention = LONG if is_aged else SHORT, Retention()
    with closing(Store(Path(folder) / "all")) as store, closing(Store(Path(folder) / "1")) as first:
        recorder = Recorder(first, retention)
        learner = Driver(Detector(stream="s"), History(recorder) if is_aged else Sink())
        for minute in range(-WEEK_AND_A_DAY - journalled, -journalled):
            learner.push(*period(minute))
        recorder.commit()
        for name in map(str, range(ORIGINALS)):
            recorder = Recorder(store, retention)
            for key in map(parse_key, first.keys(0)):
                if key.kind in ("scores", "status"):
                    recorder.put(key.kind, name, key.item, first.get(0, "/".join(key)))
            recorder.put("detector", name, "", renamed(learner.detector.to_bytes(), name))
            recorder.commit()
            storage = RecordedStorage(recorder, name, partial(store.get, 0))
            given = DetectorSettings(), MemoryLimit(0), History(recorder), retention.journal
            driver = LiveDriver(storage, name, *given)
            driver.resume()
            for minute in range(-journalled, 0):
                when, flows = period(minute)
                driver.push(when, flows, when.timestamp() + 60)
            driver.save()
            recorder.commit()
            yield {parse_key(key): store.get(0, key) for key in store.keys_of(0, name)}


def write_state(site, streams, is_aged):
    """Returns its size."""
    with site.admin() as admin:
        wanted = {"num_partitions": PARTITIONS, "configs": {"cleanup.policy": "compact"}}
        admin.create_topics({site.state_topic: wanted}, wait_for_metadata=True)
    size = 0
    with tempfile.TemporaryDirectory() as folder, producer(site) as state:
        for first, entries in enumerate(originals(folder, is_aged)):
            shared = {key: packed(value) for key, value in entries.items()}
            for stream in range(first, streams, ORIGINALS):
                for key, value in shared.items():
                    own = value
                    if key.kind == "snapshot":
                        own = packed(renamed(entries[key], f"s{stream}"))
                    size += len(own)
                    for place, chunk in chunks.split(key_of(key.kind, f"s{stream}", key.item), own):
                        state.send(site.state_topic, chunk, place, partition=stream % PARTITIONS)
                state.flush()
    return size


def producer(site, **options):
    return KafkaProducer(bootstrap_servers=site.address, batch_size=1 << 19, **options)


def cpu_seconds(instance):
    fields = Path(f"/proc/{instance.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Feed:
    def __init__(self, site, streams, is_binary):
        self._site, self._streams, self._is_binary, self._minute = site, streams, is_binary, 0
        self._input = producer(site, transactional_id=site.topic, transaction_timeout_ms=600_000)
        self._input.init_transactions()
        self._alerts = KafkaConsumer(
            bootstrap_servers=site.address, isolation_level="read_committed", fetch_max_wait_ms=50
        )
        self._alerts.assign([TopicPartition(site.alerts_topic, 0)])
        self._alerts.seek_to_beginning()

    def minute(self, instance):
        """The alert's delay, and the daemon's CPU seconds."""
        minute, self._minute = self._minute, self._minute + 1
        changed = range(minute * PARTITIONS, (minute + 1) * PARTITIONS)
        usual, surge = (
            encode_period(*period(minute, surge), binary=self._is_binary)[0] for surge in (1, 4)
        )
        sent_at = int((NOW.timestamp() + 60 * minute + 60) * 1000)
        self._input.begin_transaction()
        for stream in sorted(range(self._streams), key=changed.__contains__):
            value, key = surge if stream in changed else usual, f"s{stream}".encode()
            self._input.send(self._site.topic, value, key, None, stream % PARTITIONS, sent_at)
        self._input.flush()
        due, cpu, started = {f"s{n}" for n in changed}, cpu_seconds(instance), time.perf_counter()
        self._input.commit_transaction()
        while due:
            assert instance.process.poll() is None and time.perf_counter() - started < 1800
            for records in self._alerts.poll(100).values():
                due -= {each.key.decode() for each in records if b'"kind":"change"' in each.value}
        delay = time.perf_counter() - started
        self._site.drain()
        return delay, cpu_seconds(instance) - cpu

    def close(self):
        self._input.close()
        self._alerts.close()


def measure(site, streams, is_aged, arguments):
    size = write_state(site, streams, is_aged)
    print(
        f"\n{streams:,} streams, {'whole' if is_aged else 'short'} history, "
        f"{size / streams / 1e6:.2f} MB of state each, stream_memory {arguments.stream_memory}",
        flush=True,
    )
    one_core = "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])\n"
    instance, feed = site.instance(), None

    def start(what):
        nonlocal feed
        started = time.perf_counter()
        instance.start(one_core, forked=False, stream_memory=arguments.stream_memory)
        instance.wait(lambda: instance.get("/readyz").status_code == 200, 1800)
        ready, cpu = time.perf_counter() - started, cpu_seconds(instance)
        feed = feed or Feed(site, streams, arguments.binary)
        delay, more = feed.minute(instance)
        print(
            f"{what}: ready after {ready:.0f} s ({cpu:.0f} s of CPU), "
            f"and all loaded {delay:.0f} s later ({more:.0f} s of CPU)",
            flush=True,
        )

    start("takeover")
    instance.wait(lambda: not instance.rows("SELECT 1 FROM unread_scores LIMIT 1"), 1800)
    written = sum(site.ends(site.state_topic).values())
    delays, cpu = np.array([feed.minute(instance) for _ in range(arguments.minutes)]).T
    written = (sum(site.ends(site.state_topic).values()) - written) / arguments.minutes
    loaded = int(instance.metric("loaded_streams"))
    assert instance.metric("periods_total") == streams * (arguments.minutes + 1)
    print(
        f"live: alert after {np.median(delays):.1f} s, at worst {delays.max():.1f} s (target 15); "
        f"{cpu.mean() / streams * 1000:.2f} ms of CPU and {written / streams:.1f} records "
        f"a period\npeak {mebibytes(instance, 'VmHWM'):,.0f} MiB (target 4,096), {loaded:,} "
        f"streams in memory at {instance.metric('loaded_streams_bytes') / loaded / 1e6:.2f} MB "
        f"each, SQLite {disk_mebibytes(instance):,.0f} MiB",
        flush=True,
    )
    if is_aged:
        instance.stop()
        start("restart")
    feed.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--aged", type=int, default=250, help="streams of a second run")
    parser.add_argument("--minutes", type=int, default=4)
    parser.add_argument("--stream-memory", default="3400MiB")
    parser.add_argument("--binary", action="store_true", help="records, in the place of JSON")
    arguments = parser.parse_args()
    with broker_address() as address:
        for streams, is_aged in ((arguments.streams, False), (arguments.aged, True)):
            if streams:
                with scratch_site(address, PARTITIONS) as site:
                    measure(site, streams, is_aged, arguments)


if __name__ == "__main__":
    main()
