"""The default search."""

import numpy as np

from flowshift.core.arrays import Ints
from flowshift.core.communities.budget import Budget
from flowshift.core.communities.descent import descend
from flowshift.core.communities.graph import Graph
from flowshift.core.communities.pod import Whale, ranked


def compile_kernels(graph: Graph) -> None:
    descend(graph, graph.singletons(), np.random.default_rng(0), 0.1)


class Search:
    def __init__(self, graph: Graph, random: np.random.Generator, budget: Budget) -> None:
        self.graph, self.random, self.budget = graph, random, budget

    def run(self) -> Ints:
        graph = self.graph
        pod = [Whale.at(graph, descend(graph, graph.singletons(), self.random)) for _ in range(8)]
        return ranked(pod)[0].labels
