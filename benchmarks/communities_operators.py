"""What each operator adds: the change in mean modularity, in millionths, when it is taken out.

The default search gets the same CPU time with and without an operator. The paper's gets the same
number of generations. Each figure comes with its standard error.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from communities_graphs import FAMILIES, Case, published

from flowshift.core import find_communities
from flowshift.core.communities import paper, whales
from flowshift.core.communities.pod import draw_move, ranked


def without_moves(module, *unwanted: str):
    def draw(random, progress):
        while (drawn := draw_move(random, progress))[0] in unwanted:
            pass
        return drawn

    return patch.object(module, "draw_move", draw)


def uncontracted(graph, pod):
    return graph, graph.singletons(), pod


def random_labels(graph, order, random):
    return random.integers(graph.size, size=graph.size, dtype=np.uint32)


def restarts(search):
    """Descents alone, each until it gains no more."""
    graph, found = search._graph, []
    while not found or not search._done():
        found.append(search._polish(search._settle(graph, graph.singletons())))
    return ranked(found)[0].labels


def cold(search, graph, labels, heat=0.0, settle=whales.Search._settle):
    return settle(search, graph, labels)


REMOVALS = {
    "default": {
        "encircling": [without_moves(whales, "encircle")],
        "crossover": [without_moves(whales, "crossover")],
        "heat": [patch.object(whales.Search, "_settle", cold)],
        "cloning": [patch.object(whales, "CLONE_FAILURES", 0)],
        "pod's contraction": [patch.object(whales, "_contracted", uncontracted)],
        "both contractions": [
            without_moves(whales, "encircle"),
            patch.object(whales, "_contracted", uncontracted),
        ],
        "all but descents": [patch.object(whales.Search, "run", restarts)],
    },
    "idwoa": {
        "propagated start": [patch.object(paper, "propagate", random_labels)],
        "ordered start": [patch.object(paper, "ORDERED_SHARE", 0)],
        "encircling": [patch.object(paper, "encircle", lambda whale, *_: whale)],
        "inertia": [patch.multiple(paper, FIRST_INERTIA=1, LAST_INERTIA=1)],
        "spiral": [patch.object(paper, "spiral", lambda whale, *_: whale)],
        "crossover": [patch.object(paper, "cross", lambda labels, *_: labels)],
        "cloning": [patch.object(paper, "clone_counts", lambda _: [])],
    },
}
PUBLISHED = {
    "default": ["email", "power", "as-22july06"],
    "idwoa": ["karate", "dolphins", "football", "email"],
}


def modularities(case: Case, method: str, runs: int) -> np.ndarray:
    seconds = 0.5 if method == "default" else None
    options = {"seconds": seconds, "method": method}
    found = [find_communities(case.matrix, case.kind, seed=n, **options) for n in range(runs)]
    return np.array([each.modularity for each in found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=list(REMOVALS), default="default")
    parser.add_argument("--graphs", type=Path, help="a folder of published graphs to add")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    method, runs = arguments.method, arguments.runs
    edges = 30_000 if method == "default" else 1_000
    cases = list(published(arguments.graphs, PUBLISHED[method])) if arguments.graphs else []
    cases += [FAMILIES[family](edges, 7) for family in ("bipartite", "attachment")]

    whole = [modularities(case, method, runs) for case in cases]
    print(f"{'without':18}", *(f"{case.name[:17]:>17}" for case in cases))
    print(f"{'nothing':18}", *(f"{found.mean():17.6f}" for found in whole), flush=True)
    for name, patches in REMOVALS[method].items():
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(each)
            partial = [modularities(case, method, runs) for case in cases]
        cells = []
        for less, full in zip(partial, whole, strict=True):
            error = np.sqrt((less.var(ddof=1) + full.var(ddof=1)) / runs)
            cells.append(f"{1e6 * (less.mean() - full.mean()):+,.0f} ± {1e6 * error:,.0f}")
        print(f"{name:18}", *(f"{cell:>17}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
