"""What the detector asks of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from flowshift.core.arrays import Floats
from flowshift.core.calendar import Phase
from flowshift.core.packing import Saved
from flowshift.core.tree.search import Tree


@dataclass(frozen=True)
class Change:
    """A new segment, as a tree of departures from the old one."""

    periods: int  # how many of the latest periods are in it
    tree: Tree
    moved: list[Tree]  # the blocks worth telling of, most important first
    observed: Floats  # for each of the ledger's pairs, per period
    expected: Floats
    evidence: Floats  # each pair's departure, in standard deviations


@dataclass(frozen=True)
class Verdict:
    score: float
    change: Change | None = None
    periods_back: int = 0  # how many of the latest periods resume the segment before this one
    bits_back: float = 0.0  # the evidence for that


class Model(Saved, ABC):
    @abstractmethod
    def judge(self, phase: Phase | None) -> Verdict:
        """Score the period that the ledger took last, and learn from it."""

    @property
    @abstractmethod
    def warm_up(self) -> float: ...

    @property
    def season(self) -> str | None:
        """The rhythm that the forecast uses."""
        return None
