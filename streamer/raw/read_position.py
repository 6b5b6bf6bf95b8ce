"""How far one raw partition has been read, in terms of when its records reached Kafka."""

from collections import deque
from math import inf

# No producer holds on to a record for this long, so older timestamps need no waiting out.
_SETTLED_SECONDS = 3600


class ReadPosition:
    """Evidence counts only `idle` seconds after it was seen, which gives slow producers, and
    those that reconnect after an outage, time to hand in what they hold."""

    def __init__(self, idle: float, floor: int = 0) -> None:
        self.floor = floor  # the partition was empty then, so whatever comes next came later
        self.mark = floor  # all that came before this has been read
        self._idle = idle
        self._empty_at: deque[float] = deque()
        self._read_at: deque[tuple[float, int]] = deque()
        self._last_earliest: float = -inf

    def arrivals(self, timestamps_ms: list[int], now: int) -> list[int]:
        """When records came. A producer may have set a timestamp that cannot be true."""
        floor, stamps = self.floor, (stamp // 1000 for stamp in timestamps_ms)
        return [(at if at > floor else floor) if 0 < at < now else now for at in stamps]

    def read(self, earliest: int, now: float) -> None:
        """A batch was read, and this is its earliest arrival."""
        # Two batches must agree, so that one odd timestamp moves nothing.
        reached = min(earliest, self._last_earliest)
        self._last_earliest = earliest
        if reached < now - _SETTLED_SECONDS:
            self.mark = int(max(self.mark, reached))
        elif not self._read_at or reached > self._read_at[-1][1]:
            self._read_at.append((now, int(reached)))
        while self._read_at and self._read_at[0][0] <= now - self._idle:
            self.mark = max(self.mark, self._read_at.popleft()[1])

    def caught_up(self, at: float) -> None:
        """All that the partition held at this time has been read."""
        if not self._empty_at or at > self._empty_at[-1]:
            self._empty_at.append(at)
        while self._empty_at[0] <= at - self._idle:
            self.floor = max(self.floor, int(self._empty_at.popleft()))
        self.mark = max(self.mark, self.floor)
