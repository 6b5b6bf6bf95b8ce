"""Times `Detector.update` beside its peers, and how its cost grows. CPU time on one core.

python benchmarks/update_speed.py [memory] [default] [growth]
"""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import cycle, islice, product
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from peers import PageHinkleyOnNodes, lad_spectrum, node_shares
from scipy import sparse

from flowshift.core import Detector
from flowshift.core.data.arrays import kernel
from flowshift.core.detector import compile_kernels

# Active pairs: nodes on each side, periods timed.
SIZES = {2_000: (47, 3_000), 10_000: (200, 100), 100_000: (1_000, 40), 1_000_000: (5_000, 16)}
SPREADS = {"even": 0.0, "log-normal": 1.0}  # of the nodes' sizes
PEER_PERIODS = 8  # the peers' cost is the same in every period


def steady(pairs: int, side: int, seed: int = 0, spread: float = 0.7) -> Iterator[sparse.csr_array]:
    """Overdispersed counts, about this many of them active, among nodes of log-normal size."""
    random = np.random.default_rng(seed)
    cells = np.sort(random.choice(side * side, min(int(1.08 * pairs), side * side), replace=False))
    rows, columns = np.divmod(cells, side)
    sizes = random.lognormal(0, spread, (2, side))
    rates = 8 * sizes[0, rows] * sizes[1, columns]
    starts = np.searchsorted(rows, np.arange(side + 1)).astype(np.int32)
    while True:
        counts = random.poisson(rates * random.uniform(0.6, 1.4, len(rates))).astype(float)
        matrix = sparse.csr_array((counts, columns.astype(np.int32), starts.copy()), (side, side))
        matrix.eliminate_zeros()
        yield matrix


@kernel
def bare_pass(starts, columns, counts, width):
    """The least that any detector must do: add up each node's flow."""
    by_row, by_column = np.zeros(len(starts) - 1), np.zeros(width)
    for row in range(len(by_row)):
        total = 0.0
        for pair in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            total += counts[pair]
            by_column[np.uint32(columns[pair])] += counts[pair]
        by_row[row] = total
    return by_row, by_column


def milliseconds(work: Callable, matrices) -> float:
    """The mean over the matrices, less the time to make them."""
    spent = []
    for matrix in matrices:
        started = time.process_time()
        work(matrix)
        spent.append(time.process_time() - started)
    return 1e3 * float(np.mean(spent))


def warmed_up(matrices: Iterator, step: timedelta | None = None) -> tuple[Detector, Callable]:
    """Without a step, periods are numbered."""
    detector, start = Detector(), datetime(2026, 2, 3)

    def update(matrix):
        detector.update(start + detector.periods * step if step else detector.periods, matrix)

    while detector.warm_up < 1 or detector.periods < 3:
        update(next(matrices))
    return detector, update


def default_model() -> None:
    print("Default model, ms a period after warm-up (target: 5x as fast as LAD)")
    names = "flowshift", "5 minutes", "LAD", "river", "bare pass"
    print(f"{'nodes':12} {'pairs':>10}", *(f"{name:>10}" for name in names), " as fast as LAD")
    for (nodes, spread), pairs in product(SPREADS.items(), (2_000, 100_000, 1_000_000)):
        side, periods = SIZES[pairs]
        matrices = steady(pairs, side, spread=spread)
        ours = [warmed_up(matrices, step)[1] for step in (None, timedelta(minutes=5))]
        sample = list(islice(matrices, periods))
        tests = PageHinkleyOnNodes(2 * side)
        peers = (
            lad_spectrum,
            lambda matrix, tests=tests: tests.update(node_shares(matrix)),
            lambda matrix: bare_pass(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1]),
        )
        for peer in peers:
            peer(sample[0])
        few = sample[: max(PEER_PERIODS, periods // 3)]
        spent = [milliseconds(update, sample) for update in ours]
        spent += [milliseconds(peer, few) for peer in peers]
        ratios = f" {spent[2] / spent[0]:.1f}x, {spent[2] / spent[1]:.1f}x"
        figures = (f"{each:10.3f}" for each in spent)
        print(f"{nodes:12} {sample[0].nnz:10,}", *figures, ratios, flush=True)


def memory() -> None:
    """Linux only."""

    def resident(field: str) -> float:
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    sample = list(islice(steady(1_000_000, SIZES[1_000_000][0]), 8))
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    detector, update = warmed_up(cycle(sample), timedelta(hours=1))
    for matrix in islice(cycle(sample), 3 * 168):
        update(matrix)
    print("Three weeks of an hourly stream of a million pairs, in MiB (target: 300)")
    print(f"The detector holds {detector.nbytes / 2**20:.0f}", end="; ")
    print(f"the process grew by {resident('VmHWM') - before:.0f} at its peak")


def growth() -> None:
    print("Ten times the work (target: at most 12x the time, and memory flat in periods)")

    def show(what: str, less: float, more: float, remark: str = "") -> None:
        print(f"{what:30} {less:9.2f} ms {more:9.2f} ms {more / less:5.1f}x  {remark}", flush=True)

    cost = {}
    for pairs in (10_000, 100_000, 1_000_000):
        side, periods = SIZES[pairs]
        matrices = steady(pairs, side)
        cost[pairs] = milliseconds(warmed_up(matrices)[1], islice(matrices, periods))
        if pairs // 10 in cost:
            show(f"{pairs // 10:,} to {pairs:,} pairs", cost[pairs // 10], cost[pairs])

    matrices = steady(2_000, 47)
    detector, update = warmed_up(matrices)
    first = 500 * milliseconds(update, islice(matrices, 500))
    early = detector.nbytes, len(detector.to_bytes())
    rest = 4_500 * milliseconds(update, islice(matrices, 4_500))
    late = detector.nbytes, len(detector.to_bytes())
    held, saved = (
        f"{a / 1024:.0f} to {b / 1024:.0f} KiB" for a, b in zip(early, late, strict=True)
    )
    show("500 to 5,000 periods", first, first + rest, f"memory {held}, saved state {saved}")

    def in_turn(count: int) -> float:
        streams = [steady(2_000, 47, seed) for seed in range(count)]
        updates = [warmed_up(matrices)[1] for matrices in streams]
        turns = [(u, next(m)) for _ in range(20) for u, m in zip(updates, streams, strict=True)]
        return count * milliseconds(lambda turn: turn[0](turn[1]), turns)

    show("10 to 100 streams, a period", in_turn(10), in_turn(100))


def main() -> None:
    parts = {"memory": memory, "default": default_model, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    compile_kernels()
    for name in chosen:
        parts[name]()
        print()


if __name__ == "__main__":
    main()
