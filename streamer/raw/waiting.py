"""Pieces from partitions that are ahead of the others, in order of arrival."""

import heapq
from math import inf

import msgspec

from flowshift.streamer.raw.pages import Pages
from flowshift.streamer.raw.partials import Piece

PAGE_BYTES = 1 << 20

_PIECE = msgspec.msgpack.Decoder(Piece)
_PAGE = msgspec.msgpack.Decoder(list[tuple[int, bytes]])


class WaitingPieces:
    def __init__(
        self, pages: Pages, held: dict[int, list[bytes]], put_away: list[tuple[int, int]]
    ) -> None:
        self.held = held  # by arrival; packed, to stay small
        self.put_away = put_away  # a heap: each page's first arrival, and its number
        self._arrivals = sorted(held)  # a heap
        self._pages = pages

    @property
    def first(self) -> float:
        return min(self._first_held, self.put_away[0][0] if self.put_away else inf)

    @property
    def needs_page(self) -> bool:
        return self.first < self._first_held

    @property
    def _first_held(self) -> float:
        return self._arrivals[0] if self._arrivals else inf

    def add(self, piece: Piece) -> None:
        self._hold(piece.arrival, msgspec.msgpack.encode(piece))

    def pop(self) -> list[Piece]:
        """Some or all of those that arrived first."""
        if self.needs_page:
            _, number = heapq.heappop(self.put_away)
            for arrival, value in _PAGE.decode(self._pages.take(number)):
                self._hold(arrival, value)
        return list(map(_PIECE.decode, self.held.pop(heapq.heappop(self._arrivals))))

    def put_away_if_over(self, limit: int) -> None:
        if sum(len(value) for values in self.held.values() for value in values) <= limit:
            return
        page: list[tuple[int, bytes]] = []
        size = 0
        while self._arrivals:
            arrival = heapq.heappop(self._arrivals)
            for value in self.held.pop(arrival):
                if size >= PAGE_BYTES:
                    self._write(page)
                    page, size = [], 0
                page.append((arrival, value))
                size += len(value)
        self._write(page)

    def _hold(self, arrival: int, value: bytes) -> None:
        if arrival not in self.held:
            self.held[arrival] = []
            heapq.heappush(self._arrivals, arrival)
        self.held[arrival].append(value)

    def _write(self, page: list[tuple[int, bytes]]) -> None:
        heapq.heappush(self.put_away, (page[0][0], self._pages.put(msgspec.msgpack.encode(page))))
