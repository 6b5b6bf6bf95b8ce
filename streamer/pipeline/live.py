"""Periods as a topic brings them: swapped, late, corrected, or with a wrong date.

Each is put in its place in the journal, and the stream is scored again from there.
"""

import logging
from collections.abc import Iterator

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, format_period, instant
from flowshift.core.detector import Detector
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.pipeline.journal import Entry, Journal, Sent, Snapshot
from flowshift.streamer.pipeline.leaps import Arrivals, is_near, leap_of
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.notices import Notices
from flowshift.streamer.pipeline.ordered import absurd_date
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal, refusal
from flowshift.streamer.pipeline.storage import Storage
from flowshift.streamer.records.limits import REACH

log = logging.getLogger(__name__)


class LivePipeline:
    """The outcomes depend only on the periods, their order and when they were sent.

    A result's events are those to tell people. After a rewind, results come again for periods
    that have had one. `detector` is then a new object, and moves on as the outcomes are taken.
    """

    def __init__(
        self,
        storage: Storage,
        stream: str,
        settings: DetectorSettings,
        limit: MemoryLimit,
        depth: int = REACH,
    ) -> None:
        """If the storage is not empty, `resume` must come first."""
        self.detector = Detector(settings, stream=stream)
        self.journal = Journal(storage, stream, settings, depth)
        self.taken = self.rewinds = 0  # for the caller to count, and to clear
        self._notices = Notices(storage)
        self._limit = limit

    @property
    def arrivals(self) -> Arrivals:
        return self.journal.head.arrivals

    def begin_from(self, detector: Detector, arrivals: Arrivals) -> None:
        self.detector, self.journal.head.arrivals = detector, arrivals
        self.journal.begin_from(detector)

    def resume(self) -> Iterator[Outcome]:
        """Bring the detector up to date. Other settings or another release may judge the journal
        otherwise than it was judged, and only then are there outcomes."""
        journal = self.journal
        if journal.is_judged_otherwise(journal.saved_settings):
            yield from self._score_again(journal.far_enough)
            return
        snapshot, events = journal.head.snapshots[-1], []
        self.detector = journal.detector_before(snapshot.periods - journal.base.periods)
        for index in range(snapshot.periods - journal.base.periods, journal.scored):
            events += journal.entry(index).unpack().go_to(self.detector).events
        if not self._notices.agree_with(events, snapshot.last):
            yield from self._score_again(snapshot)

    def adopt(self, settings: DetectorSettings) -> Iterator[Outcome]:
        """Carry on with other settings, and put right the recent periods that they concern."""
        journal = self.journal
        earlier, journal.settings = journal.settings, settings
        if journal.is_judged_otherwise(earlier):
            yield from self._score_again(journal.far_enough)
        elif settings != earlier:
            self.detector = Detector.from_bytes(self.detector.to_bytes(), settings)

    def push(self, period: Period, flows: Flows, sent_at: float | None) -> Iterator[Outcome]:
        journal, at, sent_at = self.journal, instant(period), sent_at or 0.0
        if refused := self._obstacle(period, flows):
            yield refused
            return
        entry, earlier = Entry.of(period, flows, sent_at), journal.find(at)
        if earlier and earlier.body == entry.body:
            yield refusal(period, "copy", "has been seen already")
        elif earlier and earlier.sent_at > sent_at:
            yield refusal(period, "repeated", "has come already, in a record that was sent later")
        else:
            if earlier and self._waits(journal.index(at)):
                self._drop_leap()
            yield from self._mind_leaps(period, sent_at)
            journal.put(at, entry)
            self.taken += not self._waits(journal.index(at))
            yield from self._score(journal.index(at), Sent(period, flows, sent_at), earlier)

    def finish(self) -> Iterator[Outcome]:
        """At the end of the input: says so if a period still waits."""
        if self._waits(len(self.journal.instants) - 1):
            period = self.journal.entry(-1).unpack().period
            yield refusal(period, "future", "leapt ahead, and no later period has borne it out")

    def save(self) -> None:
        self.journal.save()
        self._notices.save()

    def _obstacle(self, period: Period, flows: Flows) -> Refusal | None:
        last, horizon = self.detector.last_period, self.journal.horizon
        if last is not None and isinstance(last, int) != isinstance(period, int):
            why = f"follows {format_period(last)}: integers and dates cannot mix"
            return refusal(period, "invalid", why)
        if last is not None and horizon is not None and instant(period) <= horizon:
            why = f"is too far behind {format_period(last)}: a stream goes back {REACH} periods"
            return refusal(period, "late", why)
        if shortage := self._limit.shortage(flows, self.detector.nbytes):
            return refusal(period, "too_large", shortage)
        return absurd_date(period, last)

    def _mind_leaps(self, period: Period, sent_at: float) -> Iterator[Refusal]:
        """Before a period goes into the journal: whose date is in doubt, and what waits."""
        journal, head = self.journal, self.journal.head
        at, step = instant(period), self.detector.period_step
        is_in_gap = journal.index(at) == len(journal.instants) - 1 and at < journal.instants[-1]
        if head.leap and is_in_gap:
            gap = journal.instants[-1] - at
            head.leap.waits |= not is_near(gap, step)
            if head.leap.is_disproved(gap, step):
                stray, flows, _ = journal.entry(-1).unpack()
                self._drop_leap()
                why = f"leapt ahead, but the stream carried on from {format_period(period)}"
                yield refusal(stray, "future", why, flows)
        if journal.index(at) == len(journal.instants):
            self.taken += bool(head.leap and not head.leap.is_counted)
            last = journal.instants[-1] if journal.instants else journal.base.last
            head.leap = leap_of(period, sent_at, last, head.arrivals.last, step)
            head.arrivals.note(sent_at)

    def _drop_leap(self) -> None:
        self.journal.remove(-1)
        self.journal.head.leap = None
        self.arrivals.take_back()

    def _waits(self, index: int) -> bool:
        leap = self.journal.head.leap
        return bool(leap and leap.waits) and index == len(self.journal.instants) - 1

    def _score_again(self, snapshot: Snapshot) -> Iterator[Outcome]:
        first = snapshot.periods - self.journal.base.periods
        if first == self.journal.scored:  # there is nothing to go back over
            self.detector = self.journal.detector_before(first)
        yield from self._score(first)

    def _score(
        self, start: int, fresh: Sent | None = None, replaced: Entry | None = None
    ) -> Iterator[Outcome]:
        """Score from `start` on. `fresh` is the period there, which took `replaced`'s place."""
        journal = self.journal
        index, is_news = min(start, journal.scored), fresh is not None
        if index < journal.scored:
            self._rewind(index)
        while index < len(journal.instants) and not self._waits(index):
            sent = fresh if fresh and index == start else journal.entry(index).unpack()
            period, flows, _ = sent
            try:
                result = sent.go_to(self.detector)
            except Exception as error:  # met again at each start, it would stop the stream
                log.exception("Stream %r failed in period %s", self.detector.stream, period)
                is_fresh = fresh is not None and index == start
                self.taken -= is_fresh
                self._take_out(index, replaced if is_fresh else None)
                why = f"made the detector fail with {error!r:.200}"
                yield refusal(period, "failed", why, None if is_fresh else flows)
                index, fresh = max(index - 1, 0), None  # the stream ends in a result, if it can
                self._rewind(index)
                continue
            index += 1
            journal.head.periods += 1
            events = list(self._notices.tell(result, is_news))
            if index == len(journal.instants) or self._waits(index):
                undecided = journal.instants[-1] if self._waits(index) else None
                events += self._notices.settle(result, undecided)
            yield self._notices.as_told(result, events)
        if journal.tidy(self.detector):
            self._notices.forget_before(journal.base)

    def _take_out(self, index: int, replaced: Entry | None) -> None:
        journal = self.journal
        if replaced:
            journal.put(journal.instants[index], replaced)
            return
        journal.remove(index)
        if index == len(journal.instants):
            journal.head.leap = None

    def _rewind(self, index: int) -> None:
        journal = self.journal
        self.rewinds += 1
        self._notices.undo(journal.instants[index - 1] if index else journal.base.last)
        del self.detector  # or two would be in memory at once
        self.detector = journal.rewind(index)
