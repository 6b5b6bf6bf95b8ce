"""The fault run. FAULTS=60 SEED=1 gives the long version."""

import os
import random
import shutil
import signal
import threading
import time
from collections import Counter, defaultdict
from itertools import islice

import orjson
import pytest
from traffic import expected_alerts, lazy_values

FAULTS, SEED = int(os.environ.get("FAULTS", 6)), int(os.environ.get("SEED", 0))
STREAMS, PARTITIONS, SESSION_SECONDS = 24, 6, 2


class Faults:
    def __init__(self, site, broker, chance):
        self.site, self.broker, self.chance = site, broker, chance
        self.instances = [site.start() for _ in range(3)]

    def kill(self, instance):
        instance.stop(signal.SIGKILL)
        instance.start()

    def wipe(self, instance):
        instance.stop(signal.SIGKILL)
        shutil.rmtree(instance.state_dir, ignore_errors=True)
        instance.start()

    def stall(self, instance):
        instance.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS * self.chance.uniform(1.2, 2.5))
        instance.process.send_signal(signal.SIGCONT)

    def leave_and_join(self, instance):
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

    def wait_for_progress(self):
        """So that each fault strikes a group at work."""

        def commits():
            return [each.metric("commit_duration_seconds_count") for each in self.instances]

        before = commits()
        for instance in self.instances:
            instance.wait(lambda: any(map(float.__gt__, map(float, commits()), before)), 180)


@pytest.mark.timeout(300 + 60 * FAULTS)
def test_no_alert_is_lost_or_doubled(own_broker, new_site):
    site = new_site(own_broker.address, partitions=PARTITIONS, session_timeout=SESSION_SECONDS)
    chance = random.Random(SEED)
    streams = {f"s{n}": lazy_values(f"s{n}", 10**9, size=6) for n in range(STREAMS)}
    enough, sent = threading.Event(), defaultdict(list)

    def feed():
        """Streams are staggered, so that some alert is nearly always on its way."""
        while not enough.wait(0.15):
            for number, (stream, records) in enumerate(streams.items()):
                batch = list(islice(records, 1 if sent[stream] else 40 + number))
                site.send(stream, batch, number % PARTITIONS, wait=False)
                sent[stream] += batch

    feeder = threading.Thread(target=feed, daemon=True)
    faults = Faults(site, own_broker, chance)
    feeder.start()
    kinds = ["kill", "wipe", "stall", "leave_and_join", "kill_in_a_transaction", "restart_broker"]
    plan = [kind for _ in range(FAULTS) for kind in chance.sample(kinds, len(kinds))][:FAULTS]
    for kind in plan:
        faults.wait_for_progress()
        time.sleep(chance.uniform(0, 0.5))
        getattr(faults, kind)(chance.choice(faults.instances))
    assert feeder.is_alive()
    enough.set()
    feeder.join()
    site.flush()
    site.drain(300)

    found = defaultdict(list)
    for record in site.read(site.alerts_topic):
        found[record.key.decode()].append(orjson.loads(record.value))
    for stream, records in sent.items():
        assert found[stream] == expected_alerts(stream, records)
    assert site.reasons() == []
    assert all(
        each.process.poll() is None and "Traceback" not in each.log for each in faults.instances
    )
    alerts = sum(map(len, found.values()))
    aborted = len(site.read(site.alerts_topic, "read_uncommitted")) - alerts
    periods = sum(map(len, sent.values()))
    print(f"\n{dict(Counter(plan))}: {periods} periods, {alerts} alerts, {aborted} aborted")
    assert alerts >= STREAMS
