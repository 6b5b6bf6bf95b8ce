"""Takes a detector through history up to one period, and asks about that."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import Any

from flowshift.core.answer import Question
from flowshift.core.data.pair_table import RECENT
from flowshift.core.data.periods import Period, format_period, instant, instant_in
from flowshift.core.detector import Detector
from flowshift.core.events import Event
from flowshift.core.explain.sentences import why_sentence
from flowshift.core.stream.calendar import DAY
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.pipeline.driver import Driver, Sink
from flowshift.streamer.pipeline.journal import Journal, Sent


class OutOfReachError(UserError):
    """The period has not come, or is no longer kept."""


@dataclass(frozen=True)
class Reply:
    period: Period
    observed: float
    expected: float
    low: float
    high: float
    score: float
    alert: str | None  # its id
    reason: str

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "period": format_period(self.period)}


def ask_history(
    detector: Detector, periods: Iterable[Sent], at: Period, question: Question
) -> Reply:
    """`periods` are those that the detector has yet to take."""
    zone, driver, later = detector.settings.zone, Driver(detector, Sink()), iter(periods)
    held = None
    for sent in later:
        if _instant(sent.period, at, zone) > instant_in(zone, at):
            later = chain([sent], later)
            break
        if held:
            driver.push(*held)
        held = sent
    if not held:
        raise OutOfReachError(f"{format_period(at)} is before the first period")
    step = detector.period_step or 1
    longest = step + 3 * DAY * (step >= 28 * DAY)  # months differ
    if instant_in(zone, at) - instant_in(zone, held.period) >= longest:
        last = format_period(held.period)
        raise OutOfReachError(f"no period holds {format_period(at)}; the last before it is {last}")

    answer, names = detector.ask(question, *held), detector.known_as(question)
    # An alert may come a few periods late, and be dated back.
    results = [each.go_to(detector) for each in (held, *islice(later, RECENT))]
    alert, withheld = (
        next((each for each in events if _is_about(each, held.period, names)), None)
        for events in (
            chain.from_iterable(result.events for result in results),
            chain.from_iterable(result.withheld for result in results),
        )
    )
    amounts = answer.observed, answer.expected, answer.low, answer.high
    reason = why_sentence(
        names, "it is marked as expected" if withheld else answer.reason, answer, alert
    )
    return Reply(held.period, *amounts, results[0].score, alert.id if alert else None, reason)


def ask_journal(journal: Journal, at: Period | None, question: Question) -> Reply:
    """Without a period, of the last."""
    if not journal.scored:
        raise OutOfReachError(
            "the stream has had no period to ask about since it was primed or upgraded"
        )
    kept, zone = range(journal.scored), journal.settings.zone
    wanted = journal.entry(kept[-1]).unpack().period if at is None else at
    index = bisect_right(
        kept,
        instant_in(zone, wanted),
        key=lambda k: _instant(journal.entry(k).unpack().period, wanted, zone),
    )
    if not index:
        first = format_period(journal.entry(0).unpack().period)
        raise OutOfReachError(
            f"the earliest period that is kept is {first}; for an earlier one, use `flowshift why "
            "--topic`, and to keep more, raise retention.journal"
        )
    periods = (journal.entry(each).unpack() for each in kept[index - 1 :])
    return ask_history(journal.detector_before(index - 1), periods, wanted, question)


def _instant(period: Period, asked: Period, zone: tzinfo = UTC) -> int:
    if isinstance(period, int) != isinstance(asked, int):
        raise UserError(f"`at` must be like the periods, such as {format_period(period)}")
    return instant_in(zone, period)


def _is_about(event: Event, period: Period, question: Question) -> bool:
    if event.kind == "reverted" or instant(event.period) > instant(period):
        return False
    source, target = question
    return question == (None, None) or any(
        source in (None, *block.sources) and target in (None, *block.targets)
        for block in event.blocks
    )
