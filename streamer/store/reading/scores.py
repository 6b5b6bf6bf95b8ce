"""A stream's score and total in each period."""

from math import ceil

from pydantic import Field

from flowshift.streamer.common.shapes import Figure, PeriodValue, Shape
from flowshift.streamer.store.reading.queries import IN_STRETCH, StreamQueries, Stretch


class Score(Shape):
    period: PeriodValue
    score: Figure = Field(description="DMS in bits")
    total: Figure
    segment: int


class Point(Shape):
    """One period, or a run of them pooled."""

    period: PeriodValue = Field(description="the first of the run")
    score: Figure = Field(description="the highest")
    total: Figure = Field(description="the mean")
    low: Figure = Field(description="the lowest total")
    high: Figure = Field(description="the highest total")


class StreamScores(StreamQueries):
    """Lists come oldest first."""

    def count(self, stretch: Stretch) -> int:
        return self._count("scores", stretch)

    def listed(self, part: slice, stretch: Stretch) -> list[Score]:
        query = f"SELECT * FROM scores WHERE {IN_STRETCH} ORDER BY instant"
        return [Score(**row) for row in self._part(query, part, stretch)]

    def recent(self, count: int) -> list[float | None]:
        """Rounded, for a small chart."""
        query = "SELECT round(score, 2) FROM scores WHERE stream = :stream ORDER BY instant DESC"
        return [score for (score,) in self._rows(f"{query} LIMIT :count", count=count)][::-1]

    def pooled(self, most: int, stretch: Stretch) -> tuple[list[Point], int]:
        """At most that many points, and the periods in each."""
        query = f"SELECT number FROM scores WHERE {IN_STRETCH} ORDER BY instant {{}} LIMIT 1"
        ends = [row[0] for way in ("ASC", "DESC") for row in self._rows(query.format(way), stretch)]
        first, last = ends or (0, 0)
        size = max(1, ceil((last - first) / (most - 1)))
        # Runs are counted back from the last period, which stands alone, so the chart reaches it.
        query = f"""SELECT period, runs.* FROM (
            SELECT min(instant) AS first, max(score) AS score, avg(total) AS total,
                min(total) AS low, max(total) AS high
            FROM scores WHERE {IN_STRETCH} GROUP BY (:last - number + :size - 1) / :size
        ) AS runs JOIN scores ON stream = :stream AND instant = first ORDER BY first"""
        return [Point(**row) for row in self._rows(query, stretch, last=last, size=size)], size

    def period_beyond(self, at: int, periods: int) -> PeriodValue | None:
        """The period that many after an instant, or before it; None past the kept history."""
        side = "> :at ORDER BY instant" if periods > 0 else "< :at ORDER BY instant DESC"
        query = f"SELECT period FROM scores WHERE stream = :stream AND instant {side} LIMIT :n, 1"
        rows = self._rows(query, at=at, n=abs(periods) - 1)
        return rows[0]["period"] if rows else None
