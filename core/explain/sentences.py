"""The one-line summaries of events. Details are left to the blocks."""

from collections.abc import Sequence
from datetime import datetime

from flowshift.core.answer import Answer, Question
from flowshift.core.data.periods import Period, format_period
from flowshift.core.events import Block, Event, Move
from flowshift.core.stream.verdict import Change

NAMES = 3
NAME_LENGTH = 60
_SIDES = ("sources", "targets")
_TOWARDS = ("from", "to")


def change_sentence(blocks: Sequence[Block], wide: Sequence[Sequence[bool]], change: Change) -> str:
    """`wide` says of each block's sources and targets whether they are simply everyone."""
    block = blocks[0]
    if change.is_broad:
        cell = blocks[-1]
        return f"Flows shifted broadly, most of all {_ends(cell, (False, False))}: {_amounts(cell)}"
    if change.partners and _side(block, change.partners.axis)[1] == 1:
        axis, observed, expected = change.partners
        verb = ("sent to", "received from")[axis]
        return (
            f"{_party(block, axis)} {verb} {observed:,.0f} {_SIDES[1 - axis]}, "
            f"against {expected:,.0f} expected"
        )
    for other in blocks[1:]:
        fallen, risen = sorted((block, other), key=lambda each: each.observed - each.expected)
        if (side := _moved_along(fallen, risen)) is not None:
            party = f"{_TOWARDS[side]} {_party(fallen, side)}"
            verb = ("now come from", "moved to")[side]
            return f"Flows {party} {verb} {_party(risen, side)}, leaving {_amounts(fallen)}"
    if block.observed == 0 and sum(wide[0]) == 1:
        axis = int(wide[0][0])
        text = f"{_party(block, axis)} stopped {('sending', 'receiving')[axis]}: {_amounts(block)}"
    else:
        text = f"Flows {_ends(block, wide[0])} {_movement(block.observed, block.expected)}"
    if len(blocks) > 1 and 2 * _moved(blocks[1]) > _moved(block):
        verb = _verb(blocks[1].observed, blocks[1].expected)
        text += f"; flows {_ends(blocks[1], wide[1])} {verb}"
    return text


def period_in_words(period: Period) -> str:
    return period.isoformat(" ", "minutes") if isinstance(period, datetime) else str(period)


def reverted_sentence(kind: str, began: Period) -> str:
    when = period_in_words(began)
    if kind == "volume":
        return f"Total flow is back to what it was before {when}"
    return f"Flows are back to what they were before the change of {when}"


def volume_sentence(total: float, expected: float) -> str:
    return f"Total flow {_movement(total, expected)}"


def subject_of(move: Move) -> str:
    """
    >>> subject_of(Move("flow", ["a", "b"], None, 1, 2))
    'Flows from a, b'
    """
    sides = enumerate((move.sources, move.targets))
    named = {axis: names_in_words(names) for axis, names in sides if names}
    if move.measure == "partners" and named:
        ((axis, party),) = named.items()
        return f"Number of {_SIDES[1 - axis]} of {party}"
    ends = " ".join(f"{_TOWARDS[axis]} {party}" for axis, party in named.items())
    return f"Flows {ends}" if ends else "Total flow"


def why_sentence(question: Question, reason: str, answer: Answer, alert: Event | None) -> str:
    ends = [
        f"{word} {name:.{NAME_LENGTH}}"
        for word, name in zip(_TOWARDS, question, strict=True)
        if name
    ]
    subject = f"Flows {' '.join(ends)} were" if ends else "Total flow was"
    amounts = f"{_amount(answer.observed)} against {_amount(answer.expected)} expected"
    usual = f"usually {_amount(answer.low)} to {_amount(answer.high)}"
    if alert:
        outcome = f"an alert was raised at {format_period(alert.detected_at)}: {alert.summary}"
    else:
        outcome = f"there was no alert, as {reason}"
    return f"{subject} {amounts} ({usual}), and {outcome}"


def _moved_along(fallen: Block, risen: Block) -> int | None:
    """The side on which other nodes now have what one block lost, with the same partners."""
    lost, gained = fallen.expected - fallen.observed, risen.observed - risen.expected
    if not (lost > 0.5 * fallen.expected and lost / 1.5 < gained < lost * 1.5):
        return None
    for axis in (1, 0):
        (before, count), (after, _) = _side(fallen, axis), _side(risen, axis)
        partner = _side(fallen, 1 - axis)[0][0]
        if count <= NAMES and not {*before} & {*after} and partner in _side(risen, 1 - axis)[0]:
            return axis
    return None


def _moved(block: Block) -> float:
    return abs(block.observed - block.expected)


def _side(block: Block, axis: int) -> tuple[list[str], int]:
    return (block.targets, block.target_count) if axis else (block.sources, block.source_count)


def _ends(block: Block, wide: Sequence[bool]) -> str:
    """Leaves out a side that is everyone, unless that is only one or two, or the other is too."""
    axes = [axis for axis in (0, 1) if not wide[axis] or all(wide) or _side(block, axis)[1] < NAMES]
    return " ".join(f"{_TOWARDS[axis]} {_party(block, axis)}" for axis in axes)


def _party(block: Block, axis: int) -> str:
    return names_in_words(*_side(block, axis))


def names_in_words(names: Sequence[str], count: int = 0) -> str:
    """`count` is the length of a list that has been cut short."""
    count = count or len(names)
    short = [
        name if len(name) <= NAME_LENGTH else f"{name[:NAME_LENGTH]}…" for name in names[:NAMES]
    ]
    if count <= NAMES:
        return ", ".join(short)
    return f"{', '.join(short[:2])} and {count - 2:,} more"


def _amounts(block: Block) -> str:
    return f"{_amount(block.observed)} against {_amount(block.expected)} expected"


def _movement(observed: float, expected: float) -> str:
    verb = _verb(observed, expected)
    if verb == "appeared":
        return f"appeared: {_amount(observed)} where next to none was expected"
    return f"{verb}: {_amount(observed)} against {_amount(expected)} expected"


def _verb(observed: float, expected: float) -> str:
    if observed == 0:
        return "stopped"
    if observed > 1000 * expected:
        return "appeared"
    ratio = observed / expected
    if ratio >= 1.5:
        return f"rose {ratio:.1f}x" if ratio < 10 else f"rose {ratio:,.0f}x"
    return f"rose {ratio - 1:.0%}" if ratio >= 1 else f"fell {min(1 - ratio, 0.99):.0%}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
