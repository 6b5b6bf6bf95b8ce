"""How often a comparison reports moves that are chance, and finds those that are real.

Each planted graph is drawn twice under one kind of noise: unchanged, and then with a tenth of its
nodes in another community, or with one community split. With --data, recorded streams are also cut
into two random halves. Exits with 1 if a kind of noise moves over 2% of the nodes on average, or
hides over a tenth of the movers.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from flowshift.core.communities import compare_partitions
from flowshift.streamer.communities.network import Network, choose_kind
from flowshift.streamer.files.reader import read_flows
from flowshift.streamer.records.sums import sum_flows

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from regroupings import NOISES, compared, fates, labels_of, planted

# Nodes, communities, a pair's mean flow inside and outside, kind, and the spread of nodes' sizes.
SHAPES = [
    (40, 3, 6, 0.6, "directed", 0.5),
    (250, 7, 1, 0.05, "directed", 0.8),
    (500, 10, 0.2, 0.005, "directed", 0.5),
    (300, 5, 1.5, 0.08, "bipartite", 0.8),
]
WEAK = 150, 4, 0.35, 0.25, "directed", 1.0  # where the search follows the noise
MOST_FLOW = 20_000_000  # for a stream's halves to be given sizes in bytes


def by_chance(before, after) -> tuple[float, float, int]:
    """The share of nodes grouped differently, the share moved, and the splits and merges."""
    labels = labels_of(before), labels_of(after)
    comparison = compare_partitions(*labels, (before, after))
    nodes = np.count_nonzero(np.maximum(*labels) >= 0)
    reshaped = sum(fate in ("split", "merged") for fate in fates(comparison))
    return len(compare_partitions(*labels).moved) / nodes, len(comparison.moved) / nodes, reshaped


def planted_trials(noise, random, runs: int) -> tuple[np.ndarray, list[float], list[bool]]:
    chance, found, splits = [], [], []
    for shape in [*SHAPES, WEAK] * runs:
        size, count, *rest = shape
        groups = np.arange(size) % count
        rates = planted(random, groups, *rest)
        before = noise(random, rates(groups))
        chance.append(by_chance(before, noise(random, rates(groups))))
        if shape is not WEAK:
            movers, later = random.choice(size, size // 10, replace=False), groups.copy()
            later[movers] = (groups[movers] + random.integers(1, count, len(movers))) % count
            moved = compared(before, noise(random, rates(later))).moved
            found.append(np.isin(movers, moved).mean())
            halves = np.where(np.arange(size) % (2 * count) == 0, count, groups)
            closer = np.where(halves[:, None] == halves, 1 + (groups == 0), 1)
            splits.append("split" in fates(compared(before, noise(random, rates(halves) * closer))))
    return np.array(chance), found, splits


def halves(path: Path, random) -> Iterator[tuple[str, list]]:
    with read_flows([path]) as history:
        flows = sum_flows(flows for _, _, flows in islice(history, 30))
    arcs = Network.of(flows, choose_kind(flows)[0]).arcs()
    counts = arcs.data.astype(np.int64)
    half = random.binomial(counts, 0.5)
    parts = {"counts": [half, counts - half]}
    if counts.sum() <= MOST_FLOW:
        owners = (np.repeat(np.arange(len(counts)), part) for part in parts["counts"])
        parts["bytes"] = [
            np.bincount(k, random.lognormal(8, 2, len(k)), len(counts)) for k in owners
        ]
    for unit, amounts in parts.items():
        graphs = [arcs.copy(), arcs.copy()]
        graphs[0].data[:], graphs[1].data[:] = amounts
        yield unit, graphs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4, help="of each shape")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--data", type=Path, help="recorded streams, as NAME/flows.csv.gz")
    arguments = parser.parse_args()
    random, has_failed = np.random.default_rng(arguments.seed), False
    for name, noise in NOISES.items():
        chance, found, splits = planted_trials(noise, random, arguments.runs)
        regrouped, moved, reshaped = chance.T
        print(
            f"{name:11} by chance: {regrouped.mean():.1%} regrouped, {moved.mean():.2%} moved",
            f"(at most {moved.max():.1%}), {reshaped.sum():.0f} splits or merges;",
            f"found: {np.mean(found):.1%} of movers, {sum(splits)} of {len(splits)} splits",
            flush=True,
        )
        has_failed |= moved.mean() > 0.02 or np.mean(found) < 0.9
    for path in sorted(arguments.data.glob("*/flows.csv.gz")) if arguments.data else ():
        for unit, graphs in halves(path, random):
            regrouped, moved, reshaped = by_chance(*graphs)
            print(
                f"{path.parent.name:18} {unit:7}{regrouped:6.1%} regrouped, {moved:.1%} moved,",
                f"{reshaped} splits or merges",
                flush=True,
            )
            has_failed |= moved > 0.02
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
