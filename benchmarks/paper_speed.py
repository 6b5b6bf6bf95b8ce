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
    }


def paper() -> Callable[[object], bool]:
    detector = Detector(DetectorSettings(model="paper"))
    return lambda matrix: bool(detector.update(detector.periods, matrix).events)


def graphscope() -> Callable[[object], bool]:
    baseline = GraphScope()
    return lambda m: baseline.update(m if isinstance(m, Flows) else Flows.from_matrix(m)) > 0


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
    for method in (paper, graphscope):  # compiles the kernels
        timed(method, list(islice(regrouped(20, 3, 0, 5), 12)))
    print("ms a period, and alarms (target: 2x as fast as GraphScope)")
    print(f"{'stream':32} {'periods':>7} {'paper':>13} {'GraphScope':>13}")
    for name, (make, periods) in streams(arguments.seed).items():
        if arguments.only not in name:
            continue
        sample, runs, started = list(islice(make(), UNTIMED + periods)), [], time.process_time()
        while len(runs) < REPEATS and time.process_time() - started < ENOUGH:
            runs.append((timed(paper, sample), timed(graphscope, sample)))
        ours, theirs = map(min, zip(*runs, strict=True))
        figures = " ".join(f"{spent:9.3f} {alarms:3}" for spent, alarms in (ours, theirs))
        print(
            f"{name:32} {len(sample) - UNTIMED:7} {figures} {theirs[0] / ours[0]:6.2f}x", flush=True
        )


if __name__ == "__main__":
    main()
