"""A stream's stored segments, as the community answers need them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flowshift.core.segments import Segment
from flowshift.streamer.communities.dated import Chronicle, Dated, as_before, order_of
from flowshift.streamer.communities.query import Query
from flowshift.streamer.store.reading.queries import EVERYTHING, NotFoundError
from flowshift.streamer.web.stream_view import StreamView

if TYPE_CHECKING:
    from flowshift.streamer.communities.answers import Answers

MAX_LINEAGE_PAIRS = 2_000_000
_PACKED = Query(max_communities=12, max_members=300)  # static/members.js asks for no fewer


def segment_before(view: StreamView, segment: Segment, number: int | None = None) -> Segment:
    """By default, the one that was open when this one began."""
    if (number := number or view.segment(segment.number).previous) is None:
        raise NotFoundError("No earlier segment is kept to compare this one with.")
    return as_before(segment, number, view.load)


def chronicle_of(view: StreamView) -> Chronicle:
    """The open segment, and as many of the latest as there is room for."""
    last, summaries = view.segment(None).number, view.segments(EVERYTHING).items
    segments, pairs = dict[int, Dated](), 0
    for summary in summaries:
        if pairs <= MAX_LINEAGE_PAIRS:
            segments[summary.number] = dated = Dated.of(view.load(summary.number))
            pairs += len(dated.graph.counts)
    previous = {number: view.segment(number).previous for number in segments}
    in_order = dict(sorted(segments.items()))
    return Chronicle(in_order, order_of(previous, last), len(summaries) - len(segments))


def report_answers(view: StreamView, answers: "Answers") -> Iterator[tuple[str, object]]:
    """What the API would say of each segment and its communities, by path."""
    summaries = view.segments(EVERYTHING).items
    for summary in summaries:
        path, detail = f"/segments/{summary.number}", view.segment(summary.number)
        segment = view.load(summary.number)
        yield path, detail
        yield f"{path}/communities", answers.communities(segment, _PACKED)
        if detail.previous:
            before = segment_before(view, segment, detail.previous)
            yield f"{path}/communities/changes", answers.changes(before, segment, _PACKED)
    if summaries:
        yield "/communities", answers.lineage(chronicle_of(view), _PACKED)
