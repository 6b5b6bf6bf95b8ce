"""A graph of a million edges: the default search, with no budget, beside one converged Leiden run.

Our time includes reading the matrix; Leiden's leaves out building its graph. Memory is the peak of
a process that makes the graph and searches it. On `attachment` and `random`, Leiden takes minutes.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from communities_graphs import FAMILIES, leiden

from flowshift.core import find_communities
from flowshift.core.communities.search import compile_kernels


def ours(family: str, edges: int, seed: int) -> tuple[float, float, float]:
    case = FAMILIES[family](edges, seed)
    compile_kernels()
    start = time.process_time()
    found = find_communities(case.matrix, case.kind)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return found.modularity, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def theirs(family: str, edges: int, seed: int) -> tuple[float, float]:
    return leiden(FAMILIES[family](edges, seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=["clear", "geometric"])
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for family in arguments.families:
            graph = family, arguments.edges, arguments.seed
            modularity, seconds, memory = fresh.submit(ours, *graph).result()
            their_modularity, their_seconds = fresh.submit(theirs, *graph).result()
            print(
                f"{family:11}{modularity:.6f} in {seconds:5.1f} s and {memory:.0f} MiB,",
                f"Leiden {their_modularity:.6f} in {their_seconds:5.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
