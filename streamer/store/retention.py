"""Which of a stream's history is old enough to go."""

from collections.abc import Container, Iterator

from flowshift.core.data.periods import instant, parse_period
from flowshift.streamer.store.keys import ROWS_PER_BLOCK, items_in, key_of, track_place
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.status import Status
from flowshift.streamer.store.tables import Store


def expired_keys(
    store: Store,
    partition: int,
    stream: str,
    status: Status,
    retention: Retention,
    changing: Container[str],
) -> Iterator[str]:
    """Looks only at what is committed, so history runs over by one commit at most."""
    ends = {n: end for n, end in store.segment_ends(stream).items() if n != status.segment}
    if len(ends) > retention.segments:
        # Not by number: the usual segment keeps its own through any number of incidents.
        closed = sorted(ends, key=lambda number: instant(parse_period(ends[number])))
        for number in closed[: -retention.segments]:
            if key_of("segment", stream, number) not in changing:  # or it has just ended
                yield from (key_of("segment", stream, number), key_of("graph", stream, number))

    first_block = (status.periods - retention.periods) // ROWS_PER_BLOCK
    if first_block > 0 and (old := store.scores_before(stream, first_block * ROWS_PER_BLOCK)):
        for block in {number // ROWS_PER_BLOCK for number, _ in old}:
            yield key_of("scores", stream, block)
        for event in store.events_until(stream, old[-1][1]):
            yield key_of("event", stream, event)
        for item in items_in(store.keys_of(partition, stream), "track"):
            if track_place(item)[1] < first_block:
                yield key_of("track", stream, item)
