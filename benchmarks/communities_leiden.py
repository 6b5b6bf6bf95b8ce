"""Race the default search against igraph's Leiden, restarted for twice the CPU time.

Runs on made-up graphs of nine families, and on any published graphs and flow files that are given.
Exits with 1 if a race is lost or overruns its time by a fifth.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from communities_graphs import FAMILIES, Case, leiden, published

from flowshift.core import Detector, find_communities
from flowshift.core.communities.search import compile_kernels
from flowshift.streamer.communities.network import Network, choose_kind
from flowshift.streamer.files.reader import read_flows

TIE = 1e-6


def largest_segments(path: Path) -> Iterator[Case]:
    """The two segments with the most pairs, of a file that holds one stream."""
    detector, segments = Detector(), []
    with read_flows([path]) as history:
        for _, period, flows in history:
            segments += detector.update(period, flows).closed
    by_number = {segment.number: segment for segment in (*segments, detector.segment)}
    for segment in sorted(by_number.values(), key=lambda each: -len(each.graph.counts))[:2]:
        network = Network.of(segment.graph, choose_kind(segment.graph)[0])
        yield Case(f"{path.parent.name} {segment.number}", network.kind, network.matrix())


def cases(arguments: argparse.Namespace) -> Iterator[Case]:
    for edges in arguments.edges:
        yield from (build(edges, arguments.seed) for build in FAMILIES.values())
    if arguments.graphs:
        yield from published(arguments.graphs)
    for path in arguments.flows:
        yield from largest_segments(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--graphs", type=Path, help="a folder of published graphs")
    parser.add_argument("--flows", type=Path, nargs="*", default=[], metavar="FILE")
    arguments = parser.parse_args()
    compile_kernels()
    outcomes = {"won": 0, "tied": 0, "lost": 0, "overran": 0}
    for case in cases(arguments):
        seconds, start = max(0.5, case.edges / 50_000), time.process_time()
        ours = find_communities(case.matrix, case.kind, seed=arguments.seed, seconds=seconds)
        spent = time.process_time() - start
        theirs, their_time = leiden(case, 2 * seconds)
        lead = ours.modularity - theirs
        outcome = "won" if lead > TIE else "lost" if lead < -TIE else "tied"
        outcome = "overran" if spent > 1.2 * seconds else outcome
        outcomes[outcome] += 1
        print(
            f"{case.name:30}{case.edges:9,} edges  {ours.modularity:.6f} in {spent:.2f} s,",
            f"Leiden {theirs:.6f} in {their_time:.2f} s  {outcome}",
            flush=True,
        )
    print(", ".join(f"{outcome} {count}" for outcome, count in outcomes.items()))
    sys.exit(bool(outcomes["lost"] or outcomes["overran"]))


if __name__ == "__main__":
    main()
