"""Bytes that a live stream writes to the daemon's own topics, for each byte of its input.

Each period gets a commit of its own, as it does live. Keys, values and headers count. The count
begins once the journal has its full length, and covers a whole round of snapshots.
"""

import argparse
import sys
import time
from datetime import datetime, timedelta

import numpy as np
from daemon_site import broker_address, scratch_site
from kafka.admin import ConfigResource

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period

TARGET = 4
CASES = [(6, False), (50, False), (6, True), (12, True), (50, True), (150, True)]
EAGER = "import flowshift.streamer.kafka.pace as p; p._USUAL_SECONDS = p._WORK_PER_COMMIT = 0"


def size(records):
    return sum(
        len(each.key or b"")
        + len(each.value or b"")
        + sum(len(k) + len(v) for k, v in each.headers)
        for each in records
    )


def measure(site, side, binary):
    """Bytes read and written in a period."""
    random, periods = np.random.default_rng(0), 512 if side < 12 else 256
    warm_up = 2 * periods + 100
    rates = random.lognormal(3, 1, (side, side))

    def send(hour):
        flows = Flows.from_matrix(random.poisson(rates))
        when = datetime(2024, 1, 1) + timedelta(hours=hour)
        site.send("s", encode_period(when, flows, binary=binary))

    def totals():
        own = site.state_topic, site.directory, site.alerts_topic, site.dead_letters
        return np.array([size(site.read(site.topic)), sum(size(site.read(each)) for each in own)])

    daemon = site.start(EAGER).ready()
    with site.admin() as admin:  # or compaction would hide some of what was written
        lazy = {"min.compaction.lag.ms": str(86_400_000)}
        admin.alter_configs([ConfigResource("TOPIC", site.state_topic, lazy)])
    for hour in range(warm_up):
        send(hour)
    daemon.wait_for("periods_total", warm_up)
    before = totals()
    for hour in range(warm_up, warm_up + periods):
        send(hour)
        while daemon.rows("SELECT periods FROM streams") != [(hour + 1,)]:
            assert daemon.process.poll() is None
            time.sleep(0.003)
    return (totals() - before) / periods


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    missed = False
    print(f"{'an hourly stream':22}{'read':>10}{'written':>10}{'ratio':>8}  (target {TARGET})")
    with broker_address() as address:
        for side, binary in CASES:
            with scratch_site(address) as site:
                read, written = measure(site, side, binary)
            what = f"{side} x {side}, {'binary' if binary else 'JSON'}"
            print(f"{what:22}{read:10,.0f}{written:10,.0f}{written / read:8.2f}", flush=True)
            missed |= written > TARGET * read
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
