"""Graphs together with the periods that they sum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import format_period
from flowshift.core.segments import Segment
from flowshift.streamer.communities.shapes import Span


class Dated(NamedTuple):
    graph: Flows
    span: Span | None = None  # an edge list has none

    @classmethod
    def of(cls, given: "GraphLike") -> "Dated":
        if isinstance(given, Segment):
            start, end = format_period(given.start), format_period(given.end)
            span = Span(segment=given.number, start=start, end=end, periods=given.periods)
            return cls(given.graph, span)
        return cls(given) if isinstance(given, Flows) else given


GraphLike = Flows | Segment | Dated


@dataclass(frozen=True)
class Chronicle:
    """Segments by number, and the order in which they were open. One that resumed comes again."""

    segments: Mapping[int, Dated]
    order: Sequence[int]
    left_out: int = 0  # earlier segments that there was no room for


def order_of(previous: Mapping[int, int | None], last: int) -> list[int]:
    """`previous` has, for each segment, the one that was open when it began."""
    order: list[int] = []
    for number in [*(n for each in sorted(previous) for n in (previous[each], each)), last]:
        if number in previous and number is not None and [number] != order[-1:]:
            order.append(number)
    return order


def as_before(segment: Segment, number: int, load: Callable[[int], Segment]) -> Segment:
    """Segment `number`; if `segment` interrupted it, without the periods since it resumed."""
    earlier = segment.interrupted
    return earlier if earlier and earlier.number == number else load(number)
