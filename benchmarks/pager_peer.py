"""Incidents found and pages a week, beside river's Page-Hinkley test on every node.

python benchmarks/pager_peer.py [--seeds N ...]

The worlds are those of tests/support/operations.py whose periods are minutes or seconds. The peer
gets help that flowshift does not: each node's daily and weekly rhythm and its noise are taken from
the whole stream, alarms within an hour count as one, and only an incident's first alarm counts.
"""

import argparse
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import product
from types import SimpleNamespace

import numpy as np
from pager import tally, watched, worlds
from peers import PageHinkleyOnNodes

DELTAS, THRESHOLDS = (1.5, 3, 6), (4, 16, 64)


def readings(world) -> np.ndarray:
    """Each regular node's flow and partners, and the total, in deviations from their rhythm."""
    counts = world.counts
    series = [each.sum(axis) for each in (counts, counts > 0) for axis in (2, 1)]
    for at, triples in world.extra.items():
        for source, target, count in triples:
            axis, name = (1, target) if source.startswith("new") else (0, source)
            series[axis][at, int(name[1:])] += count
            series[2 + axis][at, int(name[1:])] += 1
    roots = np.sqrt(np.column_stack([*series, series[0].sum(1)]))
    slots = np.array([period.hour + 24 * (period.weekday() >= 5) for period in world.periods])
    for slot in np.unique(slots):
        roots[slots == slot] -= np.median(roots[slots == slot], axis=0)
    noise = np.diff(roots, axis=0).std(axis=0) / np.sqrt(2)
    return roots[:, noise > 0] / noise[noise > 0]


def peer_pages(world, values: np.ndarray, delta: float, threshold: float) -> list:
    tests = PageHinkleyOnNodes(values.shape[1], delta=delta, threshold=threshold)
    hour = timedelta(hours=1) // (world.periods[1] - world.periods[0])
    alarms, pages = np.flatnonzero([tests.update(row) for row in values]), []
    for incident in world.incidents:
        is_during = (alarms >= incident.start) & (alarms < (incident.end or incident.start) + hour)
        pages += alarms[is_during][:1].tolist()
        alarms = alarms[~is_during]
    others = [-hour]
    for at in alarms.tolist():
        others += [at] * (at - others[-1] >= hour)
    page = {"kind": "change", "escalates": None, "summary": ""}
    return [(at, SimpleNamespace(id=str(at), **page)) for at in sorted(pages + others[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52, 53])
    sums = defaultdict(Counter)
    for world in worlds(parser.parse_args().seeds):
        if world.periods[1] - world.periods[0] > timedelta(hours=1):
            continue
        sums["flowshift"].update(tally(world, watched(world)))
        values = readings(world)
        for delta, threshold in product(DELTAS, THRESHOLDS):
            pages = peer_pages(world, values, delta, threshold)
            sums[f"river, delta {delta}, threshold {threshold}"].update(tally(world, pages))
    print(f"{'':32} incidents  found  other pages: in the first 8 days, then a week")
    for name, each in sums.items():
        pages = each["early"] / each["streams"], each["later"] / each["weeks"]
        print(f"{name:32} {each['incidents']:9} {each['found']:6} {pages[0]:9.1f} {pages[1]:9.2f}")


if __name__ == "__main__":
    main()
