"""The TREE paper's experiment: benefit, FAR and memory of GraphScope, `paper` and the default.

python benchmarks/paper_experiment.py [--runs N] [--keep SHARE] [--data FOLDER]

--keep drops all but that share of the events, which weakens every change. FOLDER holds
japan-migration.
"""

import argparse
import gc
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from detection_cases import match, recorded
from graphscope import GraphScope

from flowshift.core import Detector, DetectorSettings
from flowshift.streamer.simulation.paper_sets import paper_set
from flowshift.streamer.simulation.scenarios import PAPER_SETS

TOLERANCE = 3
JAPAN_MONTHS = 81  # as in the paper
TRACED_RUNS = 3  # tracing memory is slow, and runs hardly differ in it


def run_graphscope(periods, resumes: bool = True):
    """The alarms, and a function that counts the last segment's blocks."""
    baseline = GraphScope(resumes)
    alarms = [at for at, (_, flows) in enumerate(periods) if baseline.update(flows) > 0]
    return alarms, lambda: baseline.blocks


def run_flowshift(periods, model: str):
    detector = Detector(DetectorSettings(model=model))
    kinds = ({event.kind for event in detector.update(*period).events} for period in periods)
    alarms = [at for at, raised in enumerate(kinds) if "change" in raised]
    return alarms, lambda: len(detector.segment.partition)


METHODS = {
    "GraphScope": run_graphscope,
    "GraphScope, afresh": partial(run_graphscope, resumes=False),
    "paper": partial(run_flowshift, model="paper"),
    "default": partial(run_flowshift, model="default"),
}


def peak_kib(method, periods) -> float:
    """The most that a run has allocated at once, the kernels' arrays included."""
    gc.collect()
    tracemalloc.start()
    method(periods)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1024


def report(title: str, runs: list, changes: list) -> None:
    """FAR is the mean of the runs' shares of false alarms; a run with no alarm has none."""
    for name, method in METHODS.items():
        alarms, counters = zip(*map(method, runs), strict=True)
        matches = [match(changes, each, TOLERANCE, TOLERANCE - 1) for each in alarms]
        benefits = np.mean(
            [[0 if d is None else 1 - d / TOLERANCE for d in delays] for delays, _ in matches],
            axis=0,
        )
        far = np.mean([len(m[1]) / max(len(a), 1) for m, a in zip(matches, alarms, strict=True)])
        memory = np.median([peak_kib(method, periods) for periods in runs[:TRACED_RUNS]])
        count, each = np.mean([len(a) for a in alarms]), " ".join(f"{b:.2f}" for b in benefits)
        figures = f"{benefits.mean():8.2f} {each:>12} {far:6.2f} {count:7.2f} {memory:9.0f}"
        # The default model keeps no partition: it codes departures from a forecast.
        blocks = "-" if name == "default" else f"{np.mean([size() for size in counters]):.1f}"
        print(f"{title:16} {name:18} {figures} {blocks:>7}", flush=True)
        if len(runs) == 1:
            print(f"{'':17}alarms: {' '.join(str(runs[0][at][0])[:7] for at in alarms[0])}")


def thinned(stream, keep: float, seed: int) -> list:
    random = np.random.default_rng(seed)
    return [
        (period, replace(flows, counts=random.binomial(flows.counts.astype(int), keep) * 1.0))
        for period, flows in zip(stream.periods, stream.flows, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--keep", type=float, default=1.0)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    print(f"{'':37}benefit  each change    FAR  alarms  peak KiB  blocks")
    for name in PAPER_SETS:
        streams = [paper_set(name, seed) for seed in range(arguments.runs)]
        runs = [thinned(stream, arguments.keep, seed) for seed, stream in enumerate(streams)]
        report(name, runs, streams[0].changes)
    if arguments.data:
        japan = recorded(arguments.data / "japan-migration")
        report(japan.name, [list(islice(japan.flows(), JAPAN_MONTHS))], japan.changes)


if __name__ == "__main__":
    main()
