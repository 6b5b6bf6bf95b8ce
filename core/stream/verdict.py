"""What the detector asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from flowshift.core.answer import Answer, Question
from flowshift.core.data.arrays import Floats
from flowshift.core.data.packing import Saved
from flowshift.core.errors import FlowError
from flowshift.core.events import Move
from flowshift.core.stream.calendar import Moment
from flowshift.core.tree.region import Region


class AlertKey(NamedTuple):
    """Enough to name an alert again. An incident goes by the instant of its first."""

    kind: Literal["change", "volume"]
    instant: int  # of the period that raised it
    began: int | str  # the period, as a JSON value


class Partners(NamedTuple):
    axis: int
    observed: float
    expected: float


@dataclass(frozen=True)
class Change:
    """A new segment, as the blocks in which it departs from the old one."""

    periods: int  # how many of the latest periods are in it
    moved: list[Region]  # most important first
    observed: Floats  # for each of the pair table's pairs, per period
    expected: Floats
    evidence: Floats  # each pair's departure, in standard deviations
    partners: Partners | None = None  # of the first block's nodes, if their number is the news
    is_broad: bool = False  # the blocks are the whole matrix, and the pair that moved most
    escalates: AlertKey | None = None


class Swing(NamedTuple):
    """A jump or a collapse of the total."""

    bits: float
    observed: float
    expected: float
    escalates: AlertKey | None = None
    is_side_effect: bool = False  # of the period's change


class Return(NamedTuple):
    """The end of an incident."""

    alerts: Sequence[AlertKey]
    periods: int  # how many of the latest periods are back to normal
    bits: float


class Normal(Protocol):
    """What the latest periods would have held without an incident."""

    def read(self, move: Move, ages: range) -> list[tuple[float, float, float, float]]:
        """For each period: what its flows were and should have been, and their usual range."""


class Verdict(NamedTuple):
    score: float
    change: Change | None = None
    swing: Swing | None = None
    returns: Sequence[Return] = ()
    normals: Mapping[AlertKey, Normal] | None = None  # of those that are open, or have just ended


class Model(Saved, ABC):
    @abstractmethod
    def judge(self, moment: Moment) -> Verdict:
        """Score the period that the pair table took last, and learn from it."""

    @property
    @abstractmethod
    def warm_up(self) -> float: ...

    @property
    def season(self) -> str | None:
        """The rhythm that the forecast uses."""
        return None

    @property
    def open_alerts(self) -> list[AlertKey]:
        """Those of the incidents that may yet end."""
        return []

    def answer(self, question: Question, moment: Moment) -> Answer:
        """In place of `judge`, after which the model is of no further use."""
        raise FlowError("only the default model has a forecast to ask about")

    def rename(self, name_of: Callable[[str], str | None]) -> None:
        """From now on nodes go by these names, or by none if they are ignored."""
        return

    def move_clock(self, microseconds: int) -> None:
        """From now on the clock that cycles follow reads this much later."""
        return

    @property
    def nbytes(self) -> int:
        """Roughly the memory held outside the pair table."""
        return 0
