"""The paper's experiment: mean modularity of DWOA, IDWOA and the default over 30 seeds.

Without --graphs, it runs on the karate club alone. All six graphs take about three minutes.
"""

import argparse
import time
from pathlib import Path

import networkx
import numpy as np
from communities_graphs import Case, published

from flowshift.core import find_communities
from flowshift.core.communities.search import compile_kernels

NAMES = ["karate", "dolphins", "polbooks", "football", "jazz", "email"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=Path, help=f"a folder with {', '.join(NAMES)}")
    parser.add_argument("--runs", type=int, default=30)
    arguments = parser.parse_args()
    karate = networkx.to_scipy_sparse_array(networkx.karate_club_graph(), weight=None)
    cases = [Case("karate", "undirected", karate, 0.41979)]
    print(f"{'graph':10}{'method':9}{'mean':>8}{'best':>8}{'worst':>8}{'known':>8}  CPU s a run")
    for case in published(arguments.graphs, NAMES) if arguments.graphs else cases:
        for method in ("dwoa", "idwoa", "default"):
            compile_kernels(method)
            start = time.process_time()
            found = [
                find_communities(case.matrix, case.kind, seed=seed, method=method).modularity
                for seed in range(arguments.runs)
            ]
            seconds = (time.process_time() - start) / arguments.runs
            figures = np.mean(found), max(found), min(found), case.best_known
            print(f"{case.name:10}{method:9}", *(f"{q:7.4f}" for q in figures), f"{seconds:5.2f}")


if __name__ == "__main__":
    main()
