"""Three instances under one fault after another, while their streams keep changing."""

import json
import random
import shutil
import signal
import threading
import time
import zlib
from collections import Counter, defaultdict
from itertools import islice, zip_longest

from daemons import wait_until
from kafka.partitioner.default import murmur2
from traffic import expected_alerts, lazy_values, still_open

from flowshift.core import DetectorSettings, Result
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.storage import MemoryStorage
from flowshift.streamer.records.decode import decode_record

STREAMS, PARTITIONS = 24, 4
KINDS = [
    *("kill", "wipe", "stall", "starve", "leave_and_join", "kill_in_a_transaction"),
    *("restart_broker", "add_a_partition", "switch_partitioner", "reorder_and_correct"),
]
_PARTITIONERS = [lambda key: murmur2(key) & 0x7FFFFFFF, zlib.crc32]  # Java's, and librdkafka's


class Feed(threading.Thread):
    """Streams are staggered, so that some alert is nearly always on its way."""

    def __init__(self, site, seed, pace):
        super().__init__(daemon=True)
        self.site, self.chance, self.pace = site, random.Random(seed), pace
        self.streams = {f"s{n}": lazy_values(f"s{n}", 10**9, size=6) for n in range(STREAMS)}
        self.right, self.sent = defaultdict(list), defaultdict(list)
        self.routing = _PARTITIONERS[0], PARTITIONS
        self.unruly_ticks = 0
        self.enough = threading.Event()

    def run(self):
        routing = self.routing
        while not self.enough.wait(self.pace):
            if routing != self.routing:
                self.site.flush()  # as one producer stops before the next starts
                time.sleep(0.002)
                routing = self.routing
            for number, (stream, records) in enumerate(self.streams.items()):
                is_unruly = self.unruly_ticks and self.right[stream] and self.chance.random() < 0.2
                count = 4 if is_unruly else 1 if self.right[stream] else 40 + number
                batch = list(islice(records, count))
                self.right[stream] += batch
                batch = self._disordered(batch) if is_unruly else batch
                partition = routing[0](stream.encode()) % routing[1]
                self.site.send(stream, batch, partition, wait=False)
                self.sent[stream] += batch
            self.unruly_ticks -= bool(self.unruly_ticks)

    def _disordered(self, batch):
        partial = json.loads(self.chance.choice(batch))
        del partial["flows"][12:]
        return [json.dumps(partial).encode(), *self.chance.sample(batch, len(batch))]


class Faults:
    def __init__(self, site, broker, feed, chance):
        self.site, self.broker, self.feed, self.chance = site, broker, feed, chance
        self.instances = [site.start() for _ in range(3)]
        self.session = site.settings["session_timeout"]

    def kill(self, instance):
        instance.stop(signal.SIGKILL)
        instance.start()

    def wipe(self, instance):
        instance.stop(signal.SIGKILL)
        shutil.rmtree(instance.state_dir, ignore_errors=True)
        instance.start()

    def stall(self, instance):
        instance.process.send_signal(signal.SIGSTOP)
        time.sleep(self.session * self.chance.uniform(1.2, 2))
        instance.process.send_signal(signal.SIGCONT)

    def starve(self, instance):
        """A thirtieth of a core, as under a container's limit, through a rebalance."""
        other = self.chance.choice([each for each in self.instances if each is not instance])
        rebalance = threading.Thread(target=self.kill, args=(other,))
        rebalance.start()
        end = time.monotonic() + 1.5 * self.session
        while time.monotonic() < end:
            instance.process.send_signal(signal.SIGSTOP)
            time.sleep(0.12)
            instance.process.send_signal(signal.SIGCONT)
            time.sleep(0.004)
        rebalance.join()

    def leave_and_join(self, instance):
        # One that the last fault started has yet to install its handler for the signal.
        instance.wait(lambda: instance.get("/healthz").status_code == 200)
        assert instance.stop() == 0
        time.sleep(self.chance.uniform(0, 1))
        self.instances[self.instances.index(instance)] = self.site.start()

    def kill_in_a_transaction(self, instance):
        instance.stop()
        step = self.chance.choice(["send_offsets_to_transaction", "commit_transaction"])
        instance.start(f"""
import os, kafka
step, calls = kafka.KafkaProducer.{step}, iter(range(2))
kafka.KafkaProducer.{step} = lambda *a: step(*a) if next(calls, None) is not None else os._exit(9)
""")
        assert instance.process.wait(180) == 9
        instance.start()

    def restart_broker(self, _instance):
        self.broker.stop(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))
        self.broker.start()

    def add_a_partition(self, _instance):
        partitioner, count = self.feed.routing
        self.site.add_partitions(count + 1)
        self.feed.routing = partitioner, count + 1

    def switch_partitioner(self, _instance):
        partitioner, count = self.feed.routing
        self.feed.routing = _PARTITIONERS[partitioner is _PARTITIONERS[0]], count

    def reorder_and_correct(self, _instance):
        self.feed.unruly_ticks = 10

    def wait_for_progress(self):
        """So that each fault strikes a group at work."""

        def periods():
            return [float(each.metric("periods_total")) for each in self.instances]

        before = periods()
        for instance in self.instances:
            instance.wait(lambda: any(map(float.__gt__, periods(), before)), 300)

    def periods(self):
        """Of each stream, as the page shows them."""
        reply = self.instances[0].get("/api/streams", params={"limit": STREAMS})
        return {s["name"]: s["periods"] for s in reply.json()["items"]} if reply.is_success else {}


def undisturbed(stream, records):
    pipeline = LivePipeline(MemoryStorage(), stream, DetectorSettings(), MemoryLimit(0))
    outcomes = [o for r in map(decode_record, records) for o in pipeline.push(r.period, r.flows, 0)]
    events = [e.to_dict() for each in outcomes if isinstance(each, Result) for e in each.events]
    return json.loads(json.dumps(events))


def run_faults(site, broker, count, seed, pace=0.15, say=lambda _: None):
    """Raises AssertionError if an alert is lost or doubled, or a stream stalls."""
    chance, feed = random.Random(seed), Feed(site, seed, pace)
    faults = Faults(site, broker, feed, chance)
    feed.start()
    plan = [kind for _ in range(count) for kind in chance.sample(KINDS, len(KINDS))][:count]
    for number, kind in enumerate(plan, 1):
        faults.wait_for_progress()
        time.sleep(chance.uniform(0, 0.5))
        say(f"{number} {kind}")
        getattr(faults, kind)(chance.choice(faults.instances))
    wait_until(lambda: not feed.unruly_ticks)
    assert feed.is_alive()
    feed.enough.set()
    feed.join()
    site.flush()
    periods = {stream: len(records) for stream, records in feed.right.items()}
    wait_until(lambda: faults.periods() == periods, 300)
    site.drain()

    found = defaultdict(list)
    for record in site.read(site.alerts_topic):
        found[record.key.decode()].append(json.loads(record.value))
    for stream in feed.streams:
        events, in_order = found[stream], expected_alerts(stream, feed.right[stream])
        # The feed has stopped, so one stream may rightly fall silent while another catches up.
        if (events[-1]["kind"], events[-1]["period"]) == ("silent", periods[stream] - 1):
            events.pop()
        for got, wanted in zip_longest(events, undisturbed(stream, feed.sent[stream])):
            assert got == wanted, f"{stream} raised\n{got}\nin the place of\n{wanted}"
        assert len({event["id"] for event in events}) == len(events), stream
        assert _alerts(still_open(events)) <= _alerts(in_order) <= _alerts(events), stream
    assert site.reasons() == []
    for each in faults.instances:
        assert each.process.poll() is None and "Traceback" not in each.log
    events = [event for each in found.values() for event in each]
    return {
        "faults": dict(Counter(plan)),
        "periods": sum(periods.values()),
        "events": len(events),
        "withdrawn": sum(event["score"] == 0 for event in events),
        "aborted": len(site.read(site.alerts_topic, "read_uncommitted")) - len(events),
        "forwarded": len(site.read(site.forwarded_topic)),
    }


def _alerts(events):
    return {(e["kind"], e["detected_at"]) for e in events if e["kind"] != "reverted"}
