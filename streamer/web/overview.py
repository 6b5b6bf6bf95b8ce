"""The state of streams, read from the store."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.events import Severity
from flowshift.streamer.pipeline.outcomes import failure_sentence
from flowshift.streamer.web.history import NotFoundError, find_events
from flowshift.streamer.web.shapes import Failure, State, StreamPage, StreamStatus

STATES: tuple[State, ...] = get_args(State)
RECENT_SCORES = 60

# Each stream, with what its open alerts make of it.
_STREAMS = """
SELECT {}, CASE
    WHEN error IS NOT NULL THEN 'stopped'
    WHEN max(kind = 'silent') THEN 'silent'
    WHEN count(kind) THEN 'changed'
    WHEN warm_up < 1 THEN 'warming_up'
    ELSE 'steady'
END AS state, CASE max(json_extract(alert, '$.severity') IS 'critical')
    WHEN 1 THEN 'critical' ELSE CASE WHEN count(kind) THEN 'warning' END
END AS severity
FROM streams LEFT JOIN json_each(open_alerts) AS open
LEFT JOIN events ON stream = name AND events.id = open.value
WHERE {} GROUP BY name
"""


def stream_status(connection: sqlite3.Connection, name: str) -> StreamStatus:
    row = connection.execute(_STREAMS.format("streams.*", "name = ?"), (name,)).fetchone()
    if row is None:
        raise NotFoundError(f"There is no stream {name!r:.80}.")
    query = "SELECT round(score, 2) FROM scores WHERE stream = ? ORDER BY instant DESC LIMIT ?"
    scores = [score for (score,) in connection.execute(query, (name, RECENT_SCORES))]
    latest = find_events(connection, name, limit=1)
    fields: dict[str, Any] = {**row, "failure": _failure(connection, row)}
    return StreamStatus(**fields, recent_scores=scores[::-1], last_event=next(iter(latest), None))


def stream_page(
    connection: sqlite3.Connection, window: slice, search: str = "", state: State | None = None
) -> StreamPage:
    rows = connection.execute(_STREAMS.format("name", "1")).fetchall()
    counts = Counter(found for _, found, _ in rows)
    search = search.casefold()
    matches = sorted(
        _urgency(name, found, severity)
        for name, found, severity in rows
        if state in (None, found) and search in name.casefold()
    )
    return StreamPage(
        items=[stream_status(connection, name) for *_, name in matches[window]],
        total=len(matches),
        offset=window.start,
        states={each: counts[each] for each in STATES},
        unreachable=[],
    )


def merge_pages(pages: Sequence[StreamPage], window: slice, unreachable: list[str]) -> StreamPage:
    """One page from each instance's list, which runs from its start to the window's end."""
    streams = {stream.name: stream for page in pages for stream in page.items}
    ordered = sorted(streams.values(), key=lambda s: _urgency(s.name, s.state, s.severity))
    return StreamPage(
        items=ordered[window],
        total=sum(page.total for page in pages),
        offset=window.start,
        states={each: sum(page.states[each] for page in pages) for each in STATES},
        unreachable=unreachable,
    )


def _failure(connection: sqlite3.Connection, row: sqlite3.Row) -> Failure | None:
    period, reason = row["failed_period"], row["failure"]
    if reason is None:
        return None
    at = instant(parse_period(period))
    return Failure(
        at=row["failed_at"],
        period=period,
        reason=reason,
        summary=failure_sentence(period, reason, is_learning=row["warm_up"] < 1),
        is_latest=not find_events(connection, row["name"], 1, "detected_instant > ?", at),
    )


def _urgency(name: str, state: State, severity: Severity | None) -> tuple[bool, bool, int, str]:
    return state != "stopped", severity != "critical", STATES.index(state), name
