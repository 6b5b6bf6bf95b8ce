"""What can come of a period besides a result, and how a model's failure is put into words."""

from dataclasses import dataclass, field
from typing import Literal

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, format_period
from flowshift.core.events import Result
from flowshift.streamer.common.text import printable

# "copy" is a period over again with the same contents, which is nobody's mistake.
Reason = Literal[
    "copy", "repeated", "late", "future", "invalid", "too_large", "failed", "incomplete"
]

_REASON_LENGTH = 200


@dataclass(frozen=True)
class Refusal:
    """A period that the stream goes on without."""

    period: Period
    reason: Reason
    message: str
    # What was refused, for a dead letter: a record as it came, or else the period's flows.
    flows: Flows | None = field(default=None, repr=False)
    value: bytes | None = field(default=None, repr=False)


Outcome = Result | Refusal


def refusal(period: Period, reason: Reason, why: str, flows: Flows | None = None) -> Refusal:
    return Refusal(period, reason, f"period {format_period(period)} {why}", flows)


def failure_reason(result: Result) -> str:
    """`Result.failure` as one short line: an exception's message may be anything."""
    return printable(result.failure or "")[:_REASON_LENGTH]


def failure_sentence(period: int | str, reason: str, is_learning: bool = True) -> str:
    outcome = "is learning again" if is_learning else "has learned again"
    return f"The model failed in period {period} ({reason}), and {outcome}"


def failure_note(stream: str, result: Result) -> str:
    """For a log or a terminal."""
    sentence = failure_sentence(format_period(result.period), failure_reason(result))
    return f"Stream {stream!r}: {sentence}"
