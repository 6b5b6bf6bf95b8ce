"""A daemon's lag on a real broker: at a steady input, then with community requests back to back.

Each request has a new seed, so none comes from the cache. They take turns among JSON, GEXF and
comparisons, on an open and a closed segment. Exits with 1 if lag grows by a second's input.
"""

import argparse
import itertools
import sys
import threading
import time
from collections import Counter

import httpx
import numpy as np
from daemon_site import broker_address, scratch_site

from flowshift.core import Flows
from flowshift.streamer.records.encode import encode_period

REQUESTS = [
    ("open/communities", {}),
    ("1/communities", {"format": "gexf"}),
    ("open/communities/changes", {}),
]


def records(nodes: int):
    """Ten groups, until a block quadruples at period 60."""
    random = np.random.default_rng(0)
    groups = random.integers(10, size=nodes)
    rates = np.where(groups[:, None] == groups, 20.0, 5.0)
    for period in itertools.count():
        if period == 60:
            rates[: nodes // 4, : nodes // 4] *= 4
        flows = Flows.from_matrix(random.poisson(rates))
        yield encode_period(period, flows, binary=True)


def ask(url: str, seeds, stop: threading.Event, statuses: Counter) -> None:
    with httpx.Client(base_url=f"{url}/api/streams/s/segments/", timeout=120) as client:
        for seed, (path, options) in zip(seeds, itertools.cycle(REQUESTS)):
            try:
                statuses[client.get(path, params={"seed": seed + 1, **options}).status_code] += 1
            except httpx.TransportError as error:
                statuses[type(error).__name__] += 1
            if stop.is_set():
                return


def feed(site, daemon, periods, rate: int, seconds: int) -> list[float]:
    """Each second, the periods that have been sent but not yet detected and committed."""
    lags, sent, start = [], daemon.metric("periods_total"), time.monotonic()
    for count in range(1, rate * seconds + 1):
        site.send("s", next(periods), wait=False)
        if count % rate == 0:
            lags.append(sent + count - daemon.metric("periods_total"))
        time.sleep(max(0, start + count / rate - time.monotonic()))
    print(f"sent {rate * seconds / (time.monotonic() - start):.0f} periods a second, ", end="")
    daemon.wait_for("periods_total", sent + rate * seconds)
    return lags


def show(title: str, lags: list[float]) -> float:
    first, last = np.mean(lags[: len(lags) // 3]), np.mean(lags[-len(lags) // 3 :])
    print(
        f"{title}: lag {first:.0f} in the first third, {last:.0f} in the last, most {max(lags):.0f}"
    )
    return last


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--rate", type=int, default=50, help="periods a second")
    parser.add_argument("--seconds", type=int, default=18, help="of each phase")
    parser.add_argument("--clients", type=int, default=3)
    parser.add_argument("--search", type=float, default=0.25, help="CPU seconds for a search")
    arguments = parser.parse_args()
    periods, clients = records(arguments.nodes), arguments.clients
    with broker_address() as address, scratch_site(address) as site:
        for values in itertools.islice(periods, 80):
            site.send("s", values)
        daemon = site.start(communities__seconds=arguments.search).ready()
        daemon.wait_for("periods_total", 80)
        assert daemon.get("/api/streams/s/segments/1/communities", timeout=120).is_success
        pace = site, daemon, periods, arguments.rate, arguments.seconds
        quiet = show("no requests", feed(*pace))

        stop, statuses = threading.Event(), Counter()
        askers = [
            threading.Thread(
                target=ask, args=(daemon.url, itertools.count(n, clients), stop, statuses)
            )
            for n in range(clients)
        ]
        for asker in askers:
            asker.start()
        try:
            busy = show(f"{clients} clients", feed(*pace))
        finally:
            stop.set()
            for asker in askers:
                asker.join()
        daemon.stop()
    print(f"answers by status: {dict(statuses)}")
    sys.exit(busy > quiet + arguments.rate or set(statuses) != {200})


if __name__ == "__main__":
    main()
