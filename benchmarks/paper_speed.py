"""Times `--model paper` beside GraphScope, in CPU time on one core.

python benchmarks/paper_speed.py [--seed N] [--only WORD]
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from graphscope import GraphScope
from scipy import sparse
from update_speed import steady

from flowshift.core import Detector, DetectorSettings, Flows
from flowshift.core.data.pair_table import PairTable
from flowshift.core.paper.model import PaperModel
from flowshift.streamer.simulation.paper_sets import paper_set
from flowshift.streamer.simulation.scenarios import SCENARIOS
from flowshift.streamer.simulation.traffic import simulate

UNTIMED = 3  # periods at the start of each stream
REPEATS, ENOUGH = 7, 1.0  # the least of so many runs counts, or of those that fit in these seconds


def blocks(side: int, groups: int, seed: int, rate: float = 12) -> Iterator[sparse.csr_array]:
    """Poisson counts in blocks of one rate: what both GraphScope and the paper's model assume."""
    random = np.random.default_rng(seed)
    rows, columns = random.integers(groups, size=(2, side))
    rates = random.uniform(rate / 12, rate, (groups, groups))[rows][:, columns]
    while True:
        yield sparse.csr_array(random.poisson(rates).astype(float))


def regrouped(side: int, groups: int, seed: int, every: int) -> Iterator[sparse.csr_array]:
    """Blocks whose groups and rates are all drawn anew, every so many periods."""
    return chain.from_iterable(islice(blocks(side, groups, seed + k), every) for k in range(99))


def streams(seed: int) -> dict[str, tuple[Callable[[], Iterator], int]]:
    """How to make each, and how many of its periods are timed."""

    def simulated(name: str) -> Callable[[], Iterator]:
        return lambda: iter(simulate(SCENARIOS[name], seed).flows)

    return {
        "20 x 20, 3 x 3 blocks": (lambda: blocks(20, 3, seed), 200),
        "300 x 300, 6 x 6 blocks": (lambda: blocks(300, 6, seed), 10),
        "47 x 47, uneven nodes": (lambda: steady(2_000, 47, seed), 40),
        "80 x 80, uneven and sparse": (lambda: steady(2_000, 80, seed), 8),
        "100 x 100 blocks, 3 changes": (lambda: regrouped(100, 4, seed, 50), 197),
        "paper-1, 2 changes": (lambda: iter(paper_set("paper-1", seed).flows), 27),
        "simulate counts": (simulated("counts"), 200),
        "simulate commuters": (simulated("commuters"), 60),
        "60 x 60, 10 x 10 blocks": (lambda: blocks(60, 10, seed), 100),
        "600 x 600, sparse blocks": (lambda: blocks(600, 4, seed, rate=0.3), 30),
        "200 x 200, one rate": (lambda: blocks(200, 1, seed), 30),
        "150 x 150 blocks, 1 change": (lambda: regrouped(150, 8, seed, 200), 397),
        "40 x 40 blocks, 9 changes": (lambda: regrouped(40, 5, seed, 30), 297),
        "30 x 30 blocks, 1 change": (lambda: regrouped(30, 6, seed, 500), 997),
        "simulate depots": (simulated("depots"), 60),
        "simulate timetable": (simulated("timetable"), 200),
    }


def paper() -> Callable[[object], bool]:
    detector = Detector(DetectorSettings(model="paper"))
    return lambda matrix: bool(detector.update(detector.periods, matrix).events)


def model_alone() -> Callable[[object], bool]:
    """The work that GraphScope does: no calendar, no closed segment and no alert to explain."""
    table = PairTable()
    model = PaperModel(table)

    def update(matrix) -> bool:
        table.enter(flows_of(matrix))
        if change := model.judge(None).change:
            table.begin_segment(1)
        return bool(change)

    return update


def flows_of(matrix) -> Flows:
    return matrix if isinstance(matrix, Flows) else Flows.from_matrix(matrix)


def graphscope() -> Callable[[object], bool]:
    baseline = GraphScope()
    return lambda matrix: baseline.update(flows_of(matrix)) > 0


def timed(method: Callable, sample: list) -> tuple[float, int]:
    """Milliseconds a period, and the alarms."""
    update = method()
    for matrix in sample[:UNTIMED]:
        update(matrix)
    started = time.process_time()
    alarms = sum(map(update, sample[UNTIMED:]))
    return 1e3 * (time.process_time() - started) / (len(sample) - UNTIMED), alarms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the streams with this in their name")
    arguments = parser.parse_args()
    methods = graphscope, paper, model_alone
    for method in methods:  # compiles the kernels
        timed(method, list(islice(regrouped(20, 3, 0, 5), 12)))
    print("ms a period, and how many times as fast as GraphScope (target: 2x)")
    print(f"{'stream':28} periods  alarms GraphScope {'Detector.update':>18} {'model alone':>18}")
    for name, (make, periods) in streams(arguments.seed).items():
        if arguments.only not in name:
            continue
        sample, runs, started = list(islice(make(), UNTIMED + periods)), [], time.process_time()
        while len(runs) < REPEATS and time.process_time() - started < ENOUGH:
            runs.append([timed(method, sample) for method in methods])
        (theirs, their_alarms), *ours = map(min, zip(*runs, strict=True))
        figures = " ".join(f"{spent:9.3f} {theirs / spent:7.2f}x" for spent, _ in ours)
        alarms = f"{their_alarms}, {ours[0][1]}"
        print(f"{name:28} {periods:7} {alarms:>7} {theirs:10.3f} {figures}", flush=True)


if __name__ == "__main__":
    main()
