"""What people have been told of a stream, kept true when its periods are scored again.

An alert that a rewind raises once more is not repeated. One that it no longer raises is closed.
One that was closed and turns out to stand is raised again, under an id of its own.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from flowshift.core.data.periods import instant
from flowshift.core.events import Event, Result, event_id
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.pipeline.formats import decode, encode, event_content, event_in
from flowshift.streamer.pipeline.journal import Snapshot
from flowshift.streamer.pipeline.storage import Storage

_FIGURES = re.compile(r"\d[\d.,]*[%x]?")


class _Notice(msgspec.Struct, array_like=True):
    """One alert. Its key is the id that the detector gives it."""

    id: str  # under which it was last told
    raised_at: int | None = None  # None if that was before the journal began
    alert: bytes = b""
    ended_at: int | None = None
    # What the detector now says of it, and what people have been told.
    stands: bool = True
    has_ended: bool = False
    is_open: bool = False
    was_told: bool = False

    def event(self) -> Event:
        return event_in(self.alert)


class Notices:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._saved = storage.get("notices")
        self._is_dirty = False
        self._notices: dict[str, _Notice] = {}
        if self._saved:
            self._notices = decode(self._saved, dict[str, _Notice], "the record of its alerts")

    def agree_with(self, events: Iterable[Event], after: int | None) -> bool:
        """Whether these are the events that the detector raised since the instant `after`."""
        noted = {
            (name, at)
            for name, each in self._notices.items()
            for at, holds in ((each.raised_at, each.stands), (each.ended_at, each.has_ended))
            if holds and _is_after(at, after)
        }
        return noted == {(each.resolves or each.id, instant(each.detected_at)) for each in events}

    def undo(self, after: int | None) -> None:
        """The periods after this instant are to be scored again."""
        for notice in self._notices.values():
            notice.stands &= not _is_after(notice.raised_at, after)
            notice.has_ended &= not _is_after(notice.ended_at, after)
            self._is_dirty = True

    def tell(self, result: Result, is_news: bool) -> Iterator[Event]:
        """What to say of the detector's events. An alert that is no news waits for `settle`."""
        for event in result.events:
            self._is_dirty = True
            if event.resolves:
                yield from self._ended(event, event.resolves)
            else:
                yield from self._raised(event, result, is_news)

    def settle(self, last: Result, undecided: int | None) -> Iterator[Event]:
        """Put right what no event has, but for the period that waits at the instant `undecided`."""
        for name, notice in self._notices.items():
            if undecided is not None and undecided in (notice.raised_at, notice.ended_at):
                continue
            if notice.is_open and not notice.stands:
                yield self._withdraw(notice, last)
            elif name in last.open_alerts and notice.alert and not notice.is_open:
                yield self._open(notice, notice.event())

    def as_told(self, result: Result, events: list[Event]) -> Result:
        """With these events, and its alerts under the ids that people know."""
        if not (events or result.events or result.open_alerts or result.samples):
            return result
        names = {name: notice.id for name, notice in self._notices.items()}
        return replace(
            result,
            events=events,
            open_alerts=[names.get(name, name) for name in result.open_alerts],
            samples={names.get(name, name): each for name, each in result.samples.items()},
        )

    def forget_before(self, base: Snapshot) -> None:
        """No rewind goes behind this snapshot, so what was over by then stays so."""
        for name, notice in list(self._notices.items()):
            is_recent = any(_is_after(at, base.last) for at in (notice.raised_at, notice.ended_at))
            if not is_recent and name not in base.open_alerts:
                del self._notices[name]
                self._is_dirty = True

    def save(self) -> None:
        if self._is_dirty and (data := encode(self._notices)) != self._saved:
            self._storage.put("notices", "", data if self._notices else None)
            self._saved = data
        self._is_dirty = False

    def _raised(self, event: Event, result: Result, is_news: bool) -> Iterator[Event]:
        notice = self._notices.setdefault(event.id, _Notice(event.id))
        differs = not (notice.was_told and _says_the_same(notice.event(), event))
        if differs and notice.is_open:
            yield self._withdraw(notice, result)
        notice.raised_at, notice.stands = instant(event.detected_at), True
        notice.alert = to_json(event_content(replace(event, heat_map=None)))
        if differs and is_news:
            yield self._open(notice, event)

    def _ended(self, event: Event, name: str) -> Iterator[Event]:
        notice = self._notices.setdefault(name, _Notice(name, is_open=True))
        notice.ended_at, notice.has_ended = instant(event.detected_at), True
        if notice.is_open:
            notice.is_open = False
            end = event_id(event.stream, "reverted", notice.ended_at, notice.id)
            yield event if notice.id == name else replace(event, id=end, resolves=notice.id)

    def _open(self, notice: _Notice, alert: Event) -> Event:
        if notice.was_told:  # a consumer would take the same id for a copy
            notice.id = event_id(alert.stream, alert.kind, instant(alert.detected_at), notice.id)
        notice.is_open = notice.was_told = self._is_dirty = True
        first = self._notices.get(alert.escalates or "")
        return replace(alert, id=notice.id, escalates=first.id if first else alert.escalates)

    def _withdraw(self, notice: _Notice, last: Result) -> Event:
        notice.is_open, self._is_dirty = False, True
        alert = replace(notice.event(), id=notice.id)
        when = max(alert.detected_at, last.period, key=instant)
        return alert.withdrawn(
            when, last.segment, "the periods and rules, as they now are, do not raise it"
        )


def _is_after(at: int | None, other: int | None) -> bool:
    """None is before all time."""
    return at is not None and (other is None or at > other)


def _says_the_same(told: Event, now: Event) -> bool:
    """Other figures are not worth a second page. Another direction or other nodes are."""
    if not told.blocks:
        return _FIGURES.sub("", told.summary) == _FIGURES.sub("", now.summary)
    lead = told.blocks[0]
    return any(
        (block.observed > block.expected) == (lead.observed > lead.expected)
        and set(block.sources) & set(lead.sources)
        and set(block.targets) & set(lead.targets)
        for block in now.blocks
    )
