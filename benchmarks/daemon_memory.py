"""The daemon's memory: over a long stream whose nodes come and go, with many streams, and
with the largest periods that it takes.
"""

import argparse
import time

import numpy as np
from daemon_site import broker_address, disk_mebibytes, mebibytes, scratch_site

from flowshift.core import Flows
from flowshift.streamer.pipeline.memory import PAIR_BYTES, MemoryLimit
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.settings import Settings


def churn(site, periods):
    """Twenty lasting senders, and ten that each send for ten periods and never again."""
    random, instance = np.random.default_rng(0), site.start(forked=False)
    rates = np.repeat([30.0, 1.0], [20, 10])[:, None] * np.ones(20)

    def value(period):
        senders = [*range(20), *(f"guest-{period + n}" for n in range(10))]
        flows = Flows.from_matrix(random.poisson(rates), senders)
        return encode_period(period, flows, binary=True)[0]

    print(f"{'periods':>10}{'resident MiB':>14}{'detector KiB':>14}{'SQLite MiB':>12}")
    for part in np.array_split(np.arange(periods), 10):
        site.send("s", map(value, part.tolist()))
        site.drain(600)
        instance.wait_for("periods_total", part[-1] + 1)
        held = instance.metric("loaded_streams_bytes") / 1024
        resident = mebibytes(instance, "VmRSS")
        print(
            f"{part[-1] + 1:10,}{resident:14.0f}{held:14.0f}{disk_mebibytes(instance):12.1f}",
            flush=True,
        )


def many(site, streams, periods):
    random = np.random.default_rng(0)
    for period in range(periods):
        flows = Flows.from_matrix(random.poisson(30, (50, 50)))
        values = encode_period(
            f"{np.datetime64('2024-01-01T00:00') + 60 * period}", flows, binary=True
        )
        for stream in range(streams):
            site.send(f"s{stream}", values, wait=False)
        site.flush()
    print(f"\n{streams:,} hourly streams of 50 x 50, {periods} periods each")
    for what in ("catching up", "restoring to an empty disk"):
        started, instance = time.perf_counter(), site.start(forked=False).ready()
        site.drain(3600)
        instance.wait_for("streams", streams)
        held = disk_mebibytes(instance)
        print(
            f"{what}: {time.perf_counter() - started:.0f} s, "
            f"peak {mebibytes(instance, 'VmHWM'):.0f} MiB, SQLite {held:.0f} MiB, "
            f"{instance.metric('loaded_streams'):.0f} streams in memory, "
            f"{instance.metric('commit_duration_seconds_sum'):.1f} s in commits",
            flush=True,
        )
        instance.stop()


def largest(site, periods=70):
    """Three streams take turns, so one is loaded, rewound and saved while others have state."""
    random, limit = np.random.default_rng(0), MemoryLimit(Settings().stream_memory)
    side = int((limit.for_period / PAIR_BYTES) ** 0.5) - 2
    instance = site.start(forked=False)
    order = [("a", hour) for hour in range(periods)]
    order += [(stream, hour) for hour in range(periods - 2, periods + 2) for stream in "bca"]
    for count, (stream, hour) in enumerate(order, 1):
        rates = np.full((side, side), 20.0)
        rates[: side // 3] *= 5 if hour >= periods - 4 else 1
        when = f"{np.datetime64('2024-01-01T00:00') + 60 * hour}"
        site.send(
            stream, encode_period(when, Flows.from_matrix(random.poisson(rates)), binary=True)
        )
        instance.wait(lambda count=count: instance.metric("periods_total") == count, 600)
    print(
        f"\nthree streams of {side * side:,} pairs: peak {mebibytes(instance, 'VmHWM'):.0f} MiB, "
        f"{instance.metric('rewinds_total'):.0f} rewinds"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--periods", type=int, default=20_000, help="of the long stream")
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--stream-periods", type=int, default=15, help="of each of those")
    parser.add_argument("--largest", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    with broker_address() as address:
        if arguments.periods:
            with scratch_site(address) as site:
                churn(site, arguments.periods)
        if arguments.streams:
            with scratch_site(address) as site:
                many(site, arguments.streams, arguments.stream_periods)
        if arguments.largest:
            with scratch_site(address) as site:
                largest(site)


if __name__ == "__main__":
    main()
