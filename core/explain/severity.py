"""Whether an alert should wake somebody: how much flow moved, and how rare that is here."""

from collections.abc import Sequence

from flowshift.core.data.packing import Saved
from flowshift.core.events import Severity
from flowshift.core.stream.verdict import Change, Swing

LARGE, VAST = 0.15, 0.5  # shares of the flow that was expected
HABIT = 3  # recent alerts of about that size, after which a large move is not rare
REMEMBERED = 32


def flow_moved(gaps: Sequence[float]) -> float:
    """By blocks this far from their forecasts. What went from one to another counts once."""
    return max(sum(gap for gap in gaps if gap > 0), -sum(gap for gap in gaps if gap < 0))


def share_moved(move: Change | Swing) -> float:
    if isinstance(move, Swing):
        moved, expected = abs(move.observed - move.expected), move.expected
    else:
        moved = flow_moved([float(block.observed - block.expected) for block in move.moved])
        expected = float(move.expected.sum())
    return min(moved / expected, 1e6) if expected > 0 else 1e6


class Severities(Saved):
    saved = ("recent",)

    def __init__(self) -> None:
        self.recent: list[list[float]] = []  # each alerting period's number, and its share

    def grade(self, share: float, number: int, memory: float) -> Severity:
        """Of the period with this number. `memory` is in periods."""
        self.recent = [each for each in self.recent[-REMEMBERED:] if each[0] > number - memory]
        alike = sum(then > share / 1.5 for _, then in self.recent)
        self.recent.append([number, share])
        return "critical" if share >= VAST or (share >= LARGE and alike < HABIT) else "warning"
