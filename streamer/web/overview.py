"""Every stream's state and every open incident, with those that need attention first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import NamedTuple, get_args

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.events import Severity
from flowshift.streamer.pipeline.outcomes import failure_sentence
from flowshift.streamer.store.reading.reader import Listed, StoreReader
from flowshift.streamer.store.reading.streams import StreamReader
from flowshift.streamer.web.incidents import IncidentLog, highest_severity, incident_logs
from flowshift.streamer.web.shapes import (
    Failure,
    IncidentPage,
    IncidentSummary,
    StreamPage,
    StreamState,
    StreamStatus,
)

STATES: tuple[StreamState, ...] = get_args(StreamState)
RECENT_SCORES = 60


class _Rank(NamedTuple):
    """An incident's place in the list, worst first."""

    is_warning: bool
    less_share: float
    stream: str
    id: str


class _Open(NamedTuple):
    """What a stream's open alerts make of it."""

    state: StreamState | None = None
    severity: Severity | None = None
    incidents: Sequence[tuple[_Rank, str]] = ()  # each with its summary, folded for a search


_NOTHING_OPEN = _Open()


class Overview:
    """Each open page asks every two seconds, so a stream's alerts are read once in a period."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._versions: dict[str, str] = {}
        self._open: dict[str, _Open] = {}

    def streams(
        self, store: StoreReader, part: slice, search: str = "", state: StreamState | None = None
    ) -> StreamPage:
        listed, search = store.listed(), search.casefold()
        open_in, counts, matches = self._open_in(store, listed), Counter[StreamState](), []
        for name, is_stopped, is_warm, _ in listed:
            held = open_in.get(name, _NOTHING_OPEN)
            counts[found := _state(is_stopped, is_warm, held)] += 1
            if state in (None, found) and search in name.casefold():
                matches.append(_urgency(name, found, held.severity))
        shown = [name for *_, name in sorted(matches)[part]]
        return StreamPage(
            items=[_status(store.stream(name), open_in.get(name, _NOTHING_OPEN)) for name in shown],
            total=len(matches),
            offset=part.start,
            states={each: counts[each] for each in STATES},
            unreachable=[],
        )

    def incidents(
        self, store: StoreReader, part: slice, now: float, search: str = ""
    ) -> IncidentPage:
        search = search.casefold()
        found = sorted(
            rank
            for name, held in self._open_in(store, store.listed()).items()
            for rank, summary in held.incidents
            if search in summary or search in name.casefold()
        )
        shown = {(rank.stream, rank.id) for rank in found[part]}
        summaries = (
            log.summary(store.stream(name), now)
            for name in {name for name, _ in shown}
            for log in _open_logs(store, name)
            if (name, log.id) in shown
        )
        return IncidentPage(
            items=_worst_first(summaries),
            total=len(found),
            offset=part.start,
            critical=sum(not rank.is_warning for rank in found),
            unreachable=[],
        )

    def _open_in(self, store: StoreReader, listed: list[Listed]) -> dict[str, _Open]:
        versions = {each.name: each.alerts_version for each in listed if each.alerts_version}
        with self._lock:
            if versions != self._versions:
                self._open = {
                    name: self._open[name]
                    if self._versions.get(name) == now
                    else _open(store, name)
                    for name, now in versions.items()
                }
                self._versions = versions
            return self._open


def stream_status(store: StoreReader, name: str) -> StreamStatus:
    return _status(store.stream(name), _open(store, name))


def merge_streams(pages: Sequence[StreamPage], part: slice, unreachable: list[str]) -> StreamPage:
    """One page from each instance's list, which runs from its start to the part's end."""
    streams = {stream.name: stream for page in pages for stream in page.items}
    ordered = sorted(streams.values(), key=lambda s: _urgency(s.name, s.state, s.severity))
    return StreamPage(
        items=ordered[part],
        total=sum(page.total for page in pages),
        offset=part.start,
        states={each: sum(page.states[each] for page in pages) for each in STATES},
        unreachable=unreachable,
    )


def merge_incidents(
    pages: Sequence[IncidentPage], part: slice, unreachable: list[str]
) -> IncidentPage:
    """As `merge_streams`."""
    incidents = {(each.stream, each.id): each for page in pages for each in page.items}
    return IncidentPage(
        items=_worst_first(incidents.values())[part],
        total=sum(page.total for page in pages),
        offset=part.start,
        critical=sum(page.critical for page in pages),
        unreachable=unreachable,
    )


def _open_logs(store: StoreReader, name: str) -> list[IncidentLog]:
    return [log for log in incident_logs(store.events(name).since_first_open()) if log.is_open]


def _open(store: StoreReader, name: str) -> _Open:
    if not (logs := _open_logs(store, name)):
        return _NOTHING_OPEN
    alerts = [each for log in logs for each in log.alerts if each.is_open]
    return _Open(
        "silent" if any(log.kind == "silent" for log in logs) else "changed",
        highest_severity(alerts),
        [(_rank(name, log), log.news[-1].alert.summary.casefold()) for log in logs],
    )


def _state(is_stopped: bool, is_warm: bool, held: _Open) -> StreamState:
    return "stopped" if is_stopped else held.state or ("steady" if is_warm else "warming_up")


def _status(stream: StreamReader, held: _Open) -> StreamStatus:
    row = stream.row
    return StreamStatus(
        **{**row._asdict(), "failure": _failure(stream)},
        state=_state(row.error is not None, row.warm_up >= 1, held),
        severity=held.severity,
        recent_scores=stream.scores.recent(RECENT_SCORES),
        last_event=next(iter(stream.events.latest(1)), None),
    )


def _failure(stream: StreamReader) -> Failure | None:
    row, period = stream.row, stream.row.failed_period
    if row.failure is None or period is None:
        return None
    return Failure(
        at=row.failed_at,
        period=period,
        reason=row.failure,
        summary=failure_sentence(period, row.failure, is_learning=row.warm_up < 1),
        is_latest=not stream.events.has_any_after(instant(parse_period(period))),
    )


def _urgency(
    name: str, state: StreamState, severity: Severity | None
) -> tuple[bool, bool, int, str]:
    return state != "stopped", severity != "critical", STATES.index(state), name


def _worst_first(incidents: Iterable[IncidentSummary]) -> list[IncidentSummary]:
    return sorted(incidents, key=lambda each: _rank(each.stream, each))


def _rank(stream: str, incident: IncidentLog | IncidentSummary) -> _Rank:
    share = 1.0 if incident.kind == "silent" else incident.share or 0.0
    return _Rank(incident.severity != "critical", -share, stream, incident.id)
