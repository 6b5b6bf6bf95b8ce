"""Flows in any order go in, whole periods in order come out.

Rows gather in memory, and are cut into pages. SQLite keeps those, on disk once they are many, and
sorts their periods, so memory follows the largest period and not the input.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time
from functools import cached_property
from itertools import chain, count, groupby, repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple, Self

from cachetools import LRUCache

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.pages import Chunk, FlowPage, paginate, weight_of
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.records.names import check_size, take_pairs
from flowshift.streamer.records.sums import sum_flows

HELD_ROWS = 2_000_000  # before they are sorted; and as many in the pages that are kept loaded

StreamPeriod = tuple[str, Period, Flows]

_SCHEMA = """
PRAGMA page_size = 65536; PRAGMA cache_size = -40000; PRAGMA journal_mode = OFF;
CREATE TABLE pages (number INTEGER PRIMARY KEY, stream, pairs, has_time, page);
CREATE TABLE pieces (stream, instant, page, place, PRIMARY KEY (stream, instant, page))
    WITHOUT ROWID
"""
_SUMMARY = """
CREATE TABLE streams AS SELECT stream, periods, pairs, has_time
FROM (SELECT stream, count(DISTINCT instant) periods FROM pieces GROUP BY stream)
JOIN (SELECT stream, sum(pairs) pairs, max(has_time) has_time FROM pages GROUP BY stream)
USING (stream)
"""


class StreamSize(NamedTuple):
    periods: int
    pairs: int  # in all of them
    has_time: bool  # whether any is more than a date


class FlowHistory:
    """Call `fill` once, and then iterate as often as needed."""

    def __init__(self, path: Path | str = "") -> None:
        """With a path, opens what `save` wrote."""
        self.notes: list[str] = []
        self.has_periods = True
        self.rows = 0  # that were read, wanted or not
        self._database = sqlite3.connect(path, check_same_thread=False)

    @cached_property
    def sizes(self) -> dict[str, StreamSize]:
        rows = self._database.execute("SELECT * FROM streams ORDER BY stream")
        return {name: StreamSize(*size) for name, *size in rows}

    @property
    def streams(self) -> list[str]:
        return list(self.sizes)

    def __len__(self) -> int:
        return sum(size.periods for size in self.sizes.values())

    def __iter__(self) -> Iterator[StreamPeriod]:
        """In time order, with the streams interleaved."""
        return map(_with_own_names, self._periods("ORDER BY instant, stream, page"))

    def by_stream(self) -> Iterator[StreamPeriod]:
        return map(_with_own_names, self._periods("ORDER BY stream, instant, page"))

    def periods_of(self, stream: str) -> Iterator[tuple[Period, Flows]]:
        """The quickest way for a detector. Flows may list nodes that only nearby periods have."""
        periods = self._periods("WHERE stream = ? ORDER BY instant, page", stream)
        return map(itemgetter(1, 2), periods)

    def save(self, path: Path) -> None:
        """For another process."""
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            self._database.backup(copy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def fill(
        self, chunks: Iterable[Chunk], wanted: Callable[[Period], bool], pool_pairs: bool
    ) -> None:
        self._database.executescript(_SCHEMA)
        streams: set[str] = set()
        for held in _gathered(chunks):
            for stream, instants, page in paginate(held, wanted, pool_pairs):
                streams.add(stream)
                if len(streams) > MAX_STREAMS:
                    raise UserError(f"the input has more streams than the limit of {MAX_STREAMS:,}")
                self._put(stream, instants, page)
        self._database.executescript(_SUMMARY)

    def _put(self, stream: str, instants: list[int], page: FlowPage) -> None:
        row = stream, page.edges[-1], any(map(_has_time, page.periods)), page.to_bytes()
        number = self._database.execute(
            "INSERT INTO pages VALUES (NULL, ?, ?, ?, ?)", row
        ).lastrowid
        pieces = zip(repeat(stream), instants, repeat(number), count())
        self._database.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?)", pieces)

    def _periods(self, choice: str, *values: str) -> Iterator[StreamPeriod]:
        """A period has a piece in several pages if its rows lay far apart."""
        pages = _Pages(self._database)
        rows = self._database.execute(f"SELECT * FROM pieces {choice}", values)
        for (stream, _), ((*_, number, place), *more) in groupby(rows, itemgetter(0, 1)):
            page, has_time = pages[number], self.sizes[stream].has_time
            period, flows = page.periods[place], page.flows_of(place)
            if isinstance(period, datetime) and not has_time:
                period = period.date()
            elif type(period) is date and has_time:  # Excel leaves midnight unsaid
                period = datetime.combine(period, time())
            try:
                if more:
                    others = (pages[number].flows_of(place) for *_, number, place in more)
                    flows = sum_flows(map(_trimmed, chain([flows], others)))
                elif not page.periods[1:]:  # those that share a page are small
                    check_size(len(flows.sources), len(flows.targets), len(flows.counts))
            except FlowError as error:
                raise UserError(f"stream {stream!r}, period {period}: {error}") from None
            yield stream, period, flows


class _Pages(LRUCache[int, FlowPage]):
    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(HELD_ROWS, attrgetter("weight"))
        self._database = database

    def __missing__(self, number: int) -> FlowPage:
        with self._database.blobopen("pages", "page", number, readonly=True) as blob:
            page = FlowPage.from_bytes(blob.read())
        if page.weight <= self.maxsize:
            self[number] = page
        return page


def _gathered(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    held, weight = [], 0
    for chunk in chunks:
        held.append(chunk)
        if (weight := weight + weight_of(chunk.flows, len(chunk.periods))) > HELD_ROWS:
            yield held
            held.clear()
            weight = 0
    if held:
        yield held


def _trimmed(flows: Flows) -> Flows:
    return take_pairs(flows, slice(None))


def _with_own_names(found: StreamPeriod) -> StreamPeriod:
    return found[0], found[1], _trimmed(found[2])


def _has_time(period: Period) -> bool:
    return isinstance(period, datetime) and (period.tzinfo is not None or period.time() != time())
