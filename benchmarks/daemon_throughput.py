"""The daemon catching up, transactions on, beside a kafka-python loop that polls and parses.

The time runs from when the input becomes readable until all of it is committed. Each stream ends
in a change, as an alert is committed at once and a quiet end would wait for the next commit. The
first two periods are not timed, as a new stream waits a second for the other partitions.
"""

import argparse
import json
import time
from itertools import chain

import msgspec
import numpy as np
from daemon_site import bare_loop, broker_address, scratch_site
from daemons import wait_until
from kafka import KafkaProducer

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period

OPENING = 2


def records(pairs, streams, periods, binary):
    random, side = np.random.default_rng(0), round((2 * pairs) ** 0.5)
    rows, columns = np.divmod(np.sort(random.choice(side * side, pairs, replace=False)), side)
    names = [f"node-{number}" for number in range(side)]
    rates = 5 + random.lognormal(3, 0.7, pairs)
    for period in range(-OPENING, periods):
        surge = np.where((rows < side / 4) & (columns < side / 4) & (period == periods - 1), 4, 1)
        flows = Flows.from_arrays(names, names, rows, columns, random.poisson(rates * surge))
        values = encode_period(period, flows, binary=binary)
        yield [(stream, value) for stream in range(streams) for value in values]


def daemon(site, partitions, instances, streams, opening, sent, periods):
    """Wall seconds, CPU seconds, and seconds spent in commits and in updates."""
    running = [site.start() for _ in range(instances)]
    for each in running:
        each.wait(
            lambda each=each: each.get("/metrics").text.count("_records{") * instances == partitions
        )
        each.wait(lambda each=each: each.metric("commit_duration_seconds_count"))

    def wait_for(count):
        wait_until(lambda: sum(each.metric("periods_total") for each in running) == count, 600)

    for stream, value in opening:
        site.send(f"s{stream}", [value], stream % partitions)
    wait_for(OPENING * streams)

    def spent():
        names = (
            "process_cpu_seconds_total",
            "commit_duration_seconds_sum",
            "update_duration_seconds_sum",
        )
        return np.array([sum(each.metric(name) for each in running) for name in names])

    # In one transaction, so that the daemon sees nothing until all is there.
    options = {"transactional_id": site.topic, "transaction_timeout_ms": 600_000}
    with KafkaProducer(bootstrap_servers=site.address, batch_size=1 << 19, **options) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for stream, value in sent:
            producer.send(site.topic, value, f"s{stream}".encode(), partition=stream % partitions)
        producer.flush()
        before, started = spent(), time.perf_counter()
        producer.commit_transaction()
        wait_for(OPENING * streams + periods)
        seconds = time.perf_counter() - started
    assert not any(each.metric("rejected_records_total") for each in running)
    return seconds, *(spent() - before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=100_000, help="active pairs in a period")
    parser.add_argument("--streams", type=int, default=2)
    parser.add_argument("--periods", type=int, default=60, help="of each stream")
    parser.add_argument("--instances", type=int, default=1, choices=[1, 2])
    arguments = parser.parse_args()
    total, partitions = arguments.streams * arguments.periods, 2
    print(f"{arguments.streams} streams, {arguments.periods} periods of {arguments.pairs:,} pairs")
    print(f"{'periods a second of':28}{'wall':>10}{'CPU':>10}")

    def show(what, wall, cpu, note=""):
        print(f"{what:28}{total / wall:10,.1f}{total / cpu:10,.1f}  {note}", flush=True)

    with broker_address() as address:
        for form in ("JSON", "binary"):
            streams, is_binary = arguments.streams, form == "binary"
            batches = list(records(arguments.pairs, streams, arguments.periods, is_binary))
            opening, sent = list(chain(*batches[:OPENING])), list(chain(*batches[OPENING:]))
            for instances in range(1, arguments.instances + 1):
                with scratch_site(address, partitions) as site:
                    wall, cpu, commits, updates = daemon(
                        site, partitions, instances, streams, opening, sent, total
                    )
                    busy = wall * instances
                    shares = f"commits {commits / busy:.0%}, updates {updates / busy:.0%}"
                    show(f"flowshift x{instances}, {form}", wall, cpu, shares)
                    parsers = {"json": json.loads, "msgspec": msgspec.json.decode}
                    for name, parse in parsers.items() if form == "JSON" and instances == 1 else ():
                        show(
                            f"bare loop, {name}",
                            *bare_loop(address, site.topic, partitions, len(sent), parse),
                        )


if __name__ == "__main__":
    main()
