"""What the paper's search and the default have in common: whales, and how they choose moves."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from flowshift.core.communities.graph import Graph, modularity
from flowshift.core.data.arrays import Ids

Move = Literal["encircle", "crossover", "spiral"]

# Modularities closer than this differ by rounding only.
TIE = 1e-12


class Whale(NamedTuple):
    labels: Ids
    fitness: float

    @classmethod
    def at(cls, graph: Graph, labels: Ids) -> "Whale":
        return cls(labels, modularity(graph, labels))

    def or_fitter(self, other: "Whale") -> "Whale":
        return other if other.fitness > self.fitness + TIE else self


def ranked(pod: Iterable[Whale]) -> list[Whale]:
    return sorted(pod, key=lambda whale: -whale.fitness)


def draw_move(random: np.random.Generator, progress: float) -> tuple[Move, float]:
    """A move and its stride A. Strides shrink as `progress` goes from 0 to 1, ending crossover."""
    stride = 2 * (1 - progress) * (2 * random.random() - 1)
    if random.random() >= 0.5:
        return "spiral", stride
    return "encircle" if abs(stride) < 1 else "crossover", stride


def cross(labels: Ids, donor: Ids, random: np.random.Generator) -> Ids:
    """One-way crossover: a copy of `labels` in which one of the donor's communities is whole."""
    copied = donor == donor[random.integers(len(donor))]
    unused = np.bincount(labels[~copied], minlength=len(labels)).argmin()
    return np.where(copied, np.uint32(unused), labels)
