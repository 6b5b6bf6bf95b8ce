"""Raw events through the whole daemon, beside a kafka-python loop that only polls and parses.

The daemon's CPU time runs until every event is in a period that the detector has scored. Its
wall time runs until the raw topic is committed, as the rest is waiting for periods to close.
"""

import argparse
import json
import time

import numpy as np
import orjson
from daemon_site import bare_loop, broker_address, scratch_site
from kafka import KafkaProducer, TopicPartition

PARTITIONS, PERIODS, START = 6, 20, 1_717_243_200
# About as many other fields as goflow2 writes.
PADDING = {f"unused_field_{n}": [0, "00:00:00:00:00:00", 64500, []][n % 4] for n in range(38)}
CASES = {
    "short events, 50 x 50 nodes": {"nodes": 50, "streams": 1, "padding": {}},
    "200 thin streams (mostly scoring)": {
        "nodes": 50,
        "streams": 200,
        "padding": {},
    },
    "NetFlow, 60,000 addresses by /24": {"nodes": 60_000, "streams": 4, "padding": PADDING},
}


def events(count, nodes, streams, padding):
    random = np.random.default_rng(0)
    ends = (nodes * random.random((count, 2)) ** 2).astype(int).tolist()
    spread = 256 if nodes < 256 else 1
    for number, pair in enumerate(ends):
        source, target = (f"10.0.{n * spread // 256}.{n * spread % 256}" for n in pair)
        event = {
            "time": (START + 60 * PERIODS * number // count) * 10**9 + number,
            "router": f"r{number % streams}",
            "source": source,
            "target": target,
            "bytes": 40 + number % 1400,
            "rate": 100,
        }
        yield orjson.dumps(event | padding)


def daemon(site, topic, values):
    instance = site.start().ready()
    # In one transaction, so that the daemon sees nothing until all is there.
    options = {"transactional_id": topic, "batch_size": 1 << 18, "linger_ms": 50}
    producer = KafkaProducer(bootstrap_servers=site.address, **options)
    producer.init_transactions()
    producer.begin_transaction()
    for number, value in enumerate(values):
        producer.send(topic, value, partition=number // 7 % PARTITIONS)
    producer.flush()
    ends, group = site.ends(topic), f"{site.group}-split"

    def is_read():
        time.sleep(0.05)
        done = admin.list_group_offsets(group)[group]
        return all(done[TopicPartition(topic, n)].offset >= end for n, end in ends.items())

    def is_used():
        time.sleep(0.5)  # scrapes cost the daemon time too
        return instance.metric("raw_events_total", outcome="used") == len(values)

    with site.admin() as admin:
        wall, cpu = time.perf_counter(), instance.metric("process_cpu_seconds_total")
        producer.commit_transaction()
        instance.wait(is_read)
        wall = time.perf_counter() - wall
    instance.wait(is_used)
    site.drain()
    cpu = instance.metric("process_cpu_seconds_total") - cpu
    producer.close()
    return wall, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000)
    parser.add_argument("--case", type=int, choices=range(len(CASES)), default=len(CASES) - 1)
    arguments = parser.parse_args()
    count, (case, shape) = arguments.events, list(CASES.items())[arguments.case]
    with broker_address() as address, scratch_site(address) as site:
        topic = f"{site.topic}-events"
        raw = {"topic": topic, "every": "1m", "idle": 3, "ipv4_prefix": 24}
        raw |= {"stream": "router", "weight": "bytes", "sampling_rate": "rate"}
        site.settings["raw"] = json.dumps(raw)
        with site.admin() as admin:
            admin.create_topics({topic: {"num_partitions": PARTITIONS}})
        ours = daemon(site, topic, list(events(count, **shape)))
        print(f"{case}; {count:,} events; events a second of wall time, and of CPU time")
        print(f"{'flowshift':12}" + "".join(f"{count / each:12,.0f}{'':8}" for each in ours))
        for parser_name, parse in ("bare, json", json.loads), ("bare, orjson", orjson.loads):
            bare = bare_loop(address, topic, PARTITIONS, count, parse, max_poll_records=2000)
            pairs = zip(bare, ours, strict=True)
            cells = (f"{count / peer:12,.0f} ({peer / own:4.2f}x)" for peer, own in pairs)
            print(f"{parser_name:12}" + "".join(cells))


if __name__ == "__main__":
    main()
