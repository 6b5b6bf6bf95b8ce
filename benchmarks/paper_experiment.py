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
from flowshift.core.tree.search import grow_tree
from flowshift.streamer.simulation.paper_sets import paper_set
from flowshift.streamer.simulation.scenarios import PAPER_SETS

TOLERANCE = 3
JAPAN_MONTHS = 81  # as in the paper
COLUMNS = {
    "Data": 7,
    "Method": 18,
    "Benefit": 17,
    "FAR": 4,
    "Alarms": 6,
    "Peak KiB": 8,
    "Blocks": 6,
}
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
    return alarms, lambda: leaves(detector.segment)


def leaves(segment) -> int:
    """Of the whole tree, whereas `Segment.partition` is cut off."""
    graph = segment.graph
    shape = len(graph.sources), len(graph.targets)
    return len(grow_tree(shape, graph.rows, graph.columns, graph.counts, segment.periods).cells)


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
        each = f" ({', '.join(f'{b:.2f}' for b in benefits)})" * (len(changes) > 1)
        # The default model keeps no partition: it codes departures from a forecast.
        blocks = "" if name == "default" else f"{np.mean([size() for size in counters]):.1f}"
        count = np.mean([len(raised) for raised in alarms])
        figures = f"{benefits.mean():.2f}{each}", f"{far:.2f}", f"{count:.2f}", f"{memory:.0f}"
        show(title, name, *figures, blocks)


def show(*cells: str) -> None:
    """As a row of a Markdown table."""
    padded = (cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)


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
    show(*COLUMNS)
    show(*("-" * width for width in COLUMNS.values()))
    for name in PAPER_SETS:
        streams = [paper_set(name, seed) for seed in range(arguments.runs)]
        runs = [thinned(stream, arguments.keep, seed) for seed, stream in enumerate(streams)]
        report(name, runs, streams[0].changes)
    if arguments.data:
        japan = recorded(arguments.data / "japan-migration")
        months = list(islice(japan.flows(), JAPAN_MONTHS))
        report("Japan", [months], japan.changes)
        print("\nAlarms on Japan's migration")
        for name, method in METHODS.items():
            print(f"{name}: {' '.join(f'{months[at][0]:%Y-%m}' for at in method(months)[0])}")


if __name__ == "__main__":
    main()
