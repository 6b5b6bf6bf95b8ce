"""What a detector returns: a score for every period, and events with their evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from flowshift.core.data.periods import Period, format_period, instant, parse_period

if TYPE_CHECKING:
    from flowshift.core.segments import Segment

Kind = Literal["change", "reverted", "volume", "silent"]
Measure = Literal["flow", "partners", "total"]
Severity = Literal["warning", "critical"]


@dataclass(frozen=True)
class Block:
    """Senders and receivers whose flows moved together. Amounts are means per period."""

    sources: list[str]  # the ones that moved most come first; a long list is cut short
    targets: list[str]
    expected: float
    observed: float
    source_count: int  # before the cut
    target_count: int


@dataclass(frozen=True)
class Node:
    """A sender or receiver that mattered, with its flows inside the blocks that moved."""

    name: str
    side: Literal["source", "target"]
    expected: float
    observed: float
    share: float  # of the evidence, from 0 to 1
    total_expected: float | None = None  # all its flows; release 0.1 did not say
    total_observed: float | None = None


class Move(NamedTuple):
    """What an alert tells of, in a form that can be followed over time and recognised again."""

    measure: Measure
    sources: list[str] | None  # None is everyone
    targets: list[str] | None
    observed: float
    expected: float


class Sample(NamedTuple):
    """An incident's leading move, in one period."""

    period: Period
    observed: float
    expected: float
    low: float  # the usual range
    high: float


@dataclass(frozen=True)
class Outline:
    """Where `Event.blocks[block]` lies in a heat map. It may take several outlines."""

    block: int
    top: int
    bottom: int  # exclusive
    left: int
    right: int  # exclusive


@dataclass(frozen=True)
class HeatMap:
    """A change's flows in tree order, pooled into bands so that any stream fits on a screen."""

    sources: list[str]  # each band's most telling node
    targets: list[str]
    source_counts: list[int]  # nodes in each band
    target_counts: list[int]
    expected: list[list[float]]
    observed: list[list[float]]
    outlines: list[Outline]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "outlines": [asdict(outline) for outline in self.outlines]}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "outlines": [Outline(**outline) for outline in data["outlines"]]})


@dataclass(frozen=True)
class Event:
    id: str
    stream: str
    kind: Kind
    period: Period  # where it began
    detected_at: Period
    score: float
    segment: int  # the segment that is open after the event
    summary: str
    blocks: list[Block] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    resolves: str | None = None
    escalates: str | None = None  # the first alert of the incident, which has since grown
    heat_map: HeatMap | None = field(default=None, repr=False, compare=False)
    severity: Severity | None = None  # of every kind but `reverted`
    moves: list[Move] = field(default_factory=list, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The alert as JSON values. The heat map and the moves are too bulky, and are left out."""
        data = {
            **vars(self),
            "period": format_period(self.period),
            "detected_at": format_period(self.detected_at),
            "blocks": [asdict(block) for block in self.blocks],
            "nodes": [asdict(node) for node in self.nodes],
        }
        del data["heat_map"], data["moves"]
        return {name: value for name, value in data.items() if value is not None}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        parsed = {
            "period": parse_period(data["period"]),
            "detected_at": parse_period(data["detected_at"]),
            "blocks": [Block(**block) for block in data["blocks"]],
            "nodes": [Node(**node) for node in data["nodes"]],
        }
        # Alerts of format 1 were all warnings, and did not say so.
        severity = None if data["kind"] == "reverted" else "warning"
        return cls(**{"severity": severity, **data, **parsed})

    def withdrawn(self, when: Period, segment: int, why: str) -> "Event":
        """The end of an alert whose flows have not been seen to come back."""
        name = event_id(self.stream, "reverted", instant(when), self.id)
        summary = f"The {self.kind} alert for {format_period(self.period)} is withdrawn: {why}"
        return Event(
            name, self.stream, "reverted", when, when, 0, segment, summary, resolves=self.id
        )


def event_id(stream: str, kind: Kind, at: int, resolves: str | None = None) -> str:
    """A period, at the instant `at`, raises at most one alert of a kind and ends each only once."""
    key = f"{kind}{resolves or ''} {at} {stream}"
    return sha256(key.encode(errors="surrogatepass")).hexdigest()[:20]


@dataclass(frozen=True)
class Result:
    period: Period
    score: float  # DMS in bits: above zero, a new segment is the shorter description
    events: list[Event]
    segment: int  # the open segment; the first is 1
    total: float
    warm_up: float  # rises from 0; events are raised once it is 1
    # Segments that this period ended, for the caller to keep. After `reverted` the earlier
    # segment is open again, and comes here once more, under its number, when it ends again.
    closed: "list[Segment]" = field(default_factory=list)
    failure: str | None = None  # what went wrong in the model, which is now learning again
    open_alerts: Sequence[str] = ()  # the ids of those whose incidents are still open
    # By the id of an incident's first alert: this period, and for a new one the few before too.
    samples: Mapping[str, list[Sample]] = field(default_factory=dict)
    withheld: Sequence[Event] = ()  # alerts that were not raised, being marked as expected
