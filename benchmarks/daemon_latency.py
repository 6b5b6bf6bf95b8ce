"""From record produced to alert readable, at light load, beside a bare transactional relay."""

import argparse
import multiprocessing
import random
import time

import numpy as np
from daemon_site import broker_address, scratch_site
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period

STEADY_PERIODS = 40


def relay(address, source, target):
    """The least that any exactly-once program must do."""
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "group_id": source}
    consumer = KafkaConsumer(source, bootstrap_servers=address, **options)
    producer = KafkaProducer(
        bootstrap_servers=address, transactional_id=source, retry_backoff_ms=10
    )
    producer.init_transactions()
    while True:
        for partition, records in consumer.poll(1000).items():
            producer.begin_transaction()
            for record in records:
                producer.send(target, record.value, record.key)
            offsets = {partition: OffsetAndMetadata(records[-1].offset + 1, "", -1)}
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.commit_transaction()


def measure(site, count, value):
    """The first record only wakes everything up."""
    options = {"isolation_level": "read_committed", "enable_auto_commit": False}
    with KafkaConsumer(bootstrap_servers=site.address, **options) as consumer:
        consumer.assign([TopicPartition(site.alerts_topic, 0)])
        consumer.seek_to_beginning()
        times = []
        for number in range(count + 1):
            time.sleep(random.uniform(0.02, 0.1))
            key, started, seen = f"s{number}".encode(), time.perf_counter(), []
            site.send(key, [value], wait=False)
            while key not in seen:
                assert time.perf_counter() - started < 120, "no alert came"
                seen = [record.key for batch in consumer.poll(1000).values() for record in batch]
            times.append(1000 * (time.perf_counter() - started))
    return "".join(f"{each:8.0f}" for each in np.percentile(times[1:], [50, 90, 99, 100]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=150)
    count = parser.parse_args().alerts
    counts = np.random.default_rng(0).poisson(30, (STEADY_PERIODS + 1, 50, 50))
    counts[-1, :10, :10] *= 4
    *steady, change = (
        encode_period(period, Flows.from_matrix(matrix), binary=period < STEADY_PERIODS)[0]
        for period, matrix in enumerate(counts)
    )
    print(f"{count} alerts, 50 x 50, ms{'p50':>8}{'p90':>8}{'p99':>8}{'max':>8}")
    with broker_address() as address:
        with scratch_site(address) as site:
            for number in range(count + 1):
                site.send(f"s{number}", steady)
            site.start()
            site.drain()
            print(f"{'flowshift':23}{measure(site, count, change)}", flush=True)
        with scratch_site(address) as site:
            with site.admin() as admin:
                admin.create_topics([site.alerts_topic], wait_for_metadata=True)
            route = address, site.topic, site.alerts_topic
            peer = multiprocessing.get_context("spawn").Process(
                target=relay, args=route, daemon=True
            )
            peer.start()
            print(f"{'bare relay':23}{measure(site, count, change)}")
            peer.kill()


if __name__ == "__main__":
    main()
