"""The one-line summaries of events."""

from datetime import datetime

from flowshift.core.events import Block
from flowshift.core.periods import Period

NAMES = 3
NAME_LENGTH = 60
NEARLY_ALL = 0.8
NOTEWORTHY = 1.4  # factor of a general move


def change_sentence(blocks: list[Block], shape: tuple[int, int], general: float) -> str:
    """`shape` counts the nodes with flows, and `general` is the factor that all flows moved by.

    >>> change_sentence([Block(["a", "b"], ["x", "y", "z"], 100, 190, 2, 31)], (50, 50), 1)
    'Flows from a, b to 31 targets (most of all x, y) rose 1.9x: 190 against 100 expected'
    """
    text = "; ".join(f"flows {_clause(block, shape)}" for block in blocks[:2])
    if (others := len(blocks) - 2) > 0:
        text += f"; {others} more block{'s' * (others > 1)} moved"
    if not 1 / NOTEWORTHY < general < NOTEWORTHY:
        text += f". Flows in general {_verb(general, 1)}, which the expected amounts allow for"
    return f"F{text[1:]}"


def reverted_sentence(began: Period) -> str:
    when = began.isoformat(" ", "minutes") if isinstance(began, datetime) else began
    return f"Flows are back to what they were before the change of {when}"


def volume_sentence(total: float, expected: float) -> str:
    return f"Total flow {_movement(total, expected)}"


def _clause(block: Block, shape: tuple[int, int]) -> str:
    parties = [
        f"from {_party(block.sources, block.source_count, 'sources')}",
        f"to {_party(block.targets, block.target_count, 'targets')}",
    ]
    shares = block.source_count / shape[0], block.target_count / shape[1]
    # "From everywhere" goes without saying.
    wider = int(shares[1] > shares[0])
    if shares[wider] >= NEARLY_ALL and shape[wider] > NAMES:
        del parties[wider]
    return f"{' '.join(parties)} {_movement(block.observed, block.expected)}"


def _party(names: list[str], count: int, plural: str) -> str:
    short = [
        name if len(name) <= NAME_LENGTH else f"{name[:NAME_LENGTH]}…" for name in names[:NAMES]
    ]
    if count <= NAMES:
        return ", ".join(short)
    return f"{count:,} {plural} (most of all {', '.join(short[:2])})"


def _movement(observed: float, expected: float) -> str:
    if observed > 1000 * expected:
        return f"appeared: {_amount(observed)} where next to none was expected"
    return f"{_verb(observed, expected)}: {_amount(observed)} against {_amount(expected)} expected"


def _verb(observed: float, expected: float) -> str:
    if observed == 0:
        return "stopped"
    ratio = observed / expected
    if ratio >= 1.5:
        return f"rose {ratio:.1f}x" if ratio < 10 else f"rose {ratio:,.0f}x"
    return f"rose {ratio - 1:.0%}" if ratio >= 1 else f"fell {min(1 - ratio, 0.99):.0%}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
