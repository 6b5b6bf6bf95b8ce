"""The bits that a new segment would save, by each kind of tree, now and built up over periods."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Singles, f32, vector_kernel
from flowshift.core.departures.comparison import BySide, Comparison
from flowshift.core.grid import Grid
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved
from flowshift.core.tree.splits import best_cross

FADE = 0.75  # of a period's evidence, for each period of age
SLOW_FADE = 0.9  # the same for the distance, which must show a ramp that the forecast follows
TAIL_DEGREES = 12  # of the Student's t that a single pair is judged by

# The kinds of evidence. The last two are not bits, but logarithms of a distance.
BLOCK, SOURCES, TARGETS, PAIR = 0, 1, 2, 3
BUILT_BLOCK, BUILT_SOURCES, BUILT_TARGETS = 4, 5, 6
DISTANCE, BUILT_DISTANCE = 7, 8
KINDS = 9


def is_sudden(bits: Floats) -> bool:
    """Whether the latest period alone says more than what has built up."""
    return bool(bits[:BUILT_BLOCK].max() > bits[BUILT_BLOCK:DISTANCE].max())


def is_local(bits: Floats) -> bool:
    """Whether a block or a pair stands out, and whole nodes hardly do."""
    nodes = bits[[SOURCES, TARGETS, BUILT_SOURCES, BUILT_TARGETS]]
    return bool(bits[[BLOCK, BUILT_BLOCK, PAIR]].max() > 3 * nodes.max())


class Persistence(NamedTuple):
    """How far a period leaned the way that those before it did: a sign of drift."""

    pairs: float
    sources: float
    targets: float


class Evidence(Saved):
    saved = ("periods",)

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes = ledger.sources.columns, ledger.targets.columns
        for name in ("built_observed", "built_expected", "built_roots"):
            ledger.pairs.add(name, np.float32)
        for nodes in self._nodes:
            nodes.add("built", np.float32)
        ledger.sources.columns.add("direction", np.float32)
        self.periods = 0  # that have built up

    def weigh(self, seen: Comparison, nodes: BySide, square: float) -> tuple[Floats, Persistence]:
        """Add the period to what has built up, and return every kind of evidence."""
        pairs, (sources, targets) = self._ledger.pairs, self._nodes
        self.periods += 1
        bits, persistence = _weigh(
            self._ledger.grid,
            seen.forecast,
            seen.fitted_weight,
            seen.observed,
            seen.expected,
            nodes,
            (pairs["built_observed"], pairs["built_expected"], pairs["built_roots"]),
            (sources["built"], targets["built"]),
            sources["direction"],
            square,
            self.periods,
        )
        tail = (TAIL_DEGREES + 1) / 2 * math.log2(1 + seen.peak**2 / TAIL_DEGREES)
        bits[PAIR] = tail - math.log2(pairs.size) - 4
        return bits, Persistence(*persistence)

    def forget(self) -> None:
        self.periods = 0
        for array in self._built():
            array[:] = 0

    def set_aside(self) -> tuple[int, list[Singles]]:
        """Forget what has built up, in a way that `take_back` can undo."""
        kept = self.periods, [array.copy() for array in self._built()]
        self.forget()
        return kept

    def take_back(self, kept: tuple[int, list[Singles]]) -> None:
        self.periods, arrays = kept
        for array, copy in zip(self._built(), arrays, strict=True):
            array[:] = copy

    def _built(self) -> list[Singles]:
        pairs = [self._ledger.pairs[f"built_{name}"] for name in ("observed", "expected", "roots")]
        return [*pairs, *(nodes["built"] for nodes in self._nodes)]


@vector_kernel
def _weigh(
    grid: Grid,
    forecast: Singles,
    weight: Singles,
    observed: Singles,
    expected: Singles,
    nodes: BySide,
    built: tuple[Singles, Singles, Singles],
    built_nodes: BySide,
    direction: Singles,
    square: float,
    periods: int,
) -> tuple[Floats, tuple[float, float, float]]:
    bits = np.zeros(KINDS)
    width = len(nodes[1])
    faded, faded_squares = _weight_of(periods, FADE), _weight_of(periods, FADE**2)
    earlier_norm = _weight_of(periods - 1, FADE**2) ** -0.5 if periods > 1 else 0.0
    distance, built_distance = _distances(observed, forecast, weight, built[2])
    bits[DISTANCE] = math.log(distance + 1e-12)
    bits[BUILT_DISTANCE] = math.log(built_distance / _weight_of(periods, SLOW_FADE**2) + 1e-12)
    # Stretched, the faded sums have a variance equal to their mean, as counts do.
    all_observed, all_expected, lean, size = _build_up(
        observed, expected, built[0], built[1], faded / faded_squares
    )
    curve = min(square * size, 0.95)
    start = np.zeros(len(direction), np.float32)
    bits[BLOCK] = best_cross(grid, observed, expected, 0.0, curve, start, width, 2)[0]
    bits[SOURCES], bits[TARGETS] = _moved_nodes(nodes[0], 1.0), _moved_nodes(nodes[1], 1.0)
    source_lean = _build_up_nodes(nodes[0], built_nodes[0], earlier_norm)
    target_lean = _build_up_nodes(nodes[1], built_nodes[1], earlier_norm)
    if periods > 1:
        cross = best_cross(grid, all_observed, all_expected, 0.0, curve, direction, width, 1)
        bits[BUILT_BLOCK] = cross[0]
        bits[BUILT_SOURCES] = _moved_nodes(built_nodes[0], faded_squares)
        bits[BUILT_TARGETS] = _moved_nodes(built_nodes[1], faded_squares)
    for kind in range(DISTANCE):
        bits[kind] /= math.log(2)
    return bits, (lean, source_lean, target_lean)


@vector_kernel
def _weight_of(periods: int, fade: float) -> float:
    return (1 - fade ** min(periods, 200)) / (1 - fade)


@vector_kernel
def _distances(
    observed: Singles, forecast: Singles, weight: Singles, built: Singles
) -> tuple[float, float]:
    """Squared Hellinger distances, which weigh pairs by their flow and not by their steadiness."""
    counts = np.empty_like(observed)  # clipped, or one outlier would be the whole distance
    total = due = f32(1e-20)
    for pair in range(len(counts)):
        counts[pair] = observed[pair] / max(weight[pair], f32(1e-20))
        total += counts[pair]
        due += forecast[pair] if weight[pair] > 0 else f32(0)
    by_total, by_due = f32(1) / total, f32(1) / due
    distance = built_distance = f32(0)
    for pair in range(len(counts)):
        gap = np.sqrt(counts[pair] * by_total) - np.sqrt(forecast[pair] * by_due)
        gap = gap if weight[pair] > 0 else f32(0)
        built[pair] = _flushed(f32(SLOW_FADE) * built[pair] + gap)
        distance += gap * gap
        built_distance += built[pair] * built[pair]
    return float(distance), float(built_distance)


@vector_kernel
def _flushed(value: np.float32) -> np.float32:
    """Fading would end in subnormal numbers, which are very slow."""
    return value if abs(value) > f32(1e-12) else f32(0)


@vector_kernel
def _build_up(
    observed: Singles,
    expected: Singles,
    built_observed: Singles,
    built_expected: Singles,
    stretch: float,
) -> tuple[Singles, Singles, float, float]:
    """Returns the stretched sums, the persistence, and the weighted size of a typical count."""
    all_observed, all_expected = np.empty_like(observed), np.empty_like(expected)
    agreement = now = before = total = squares = f32(0)
    for pair in range(len(observed)):
        due = expected[pair]
        weight = f32(1) / (due + f32(1))
        excess, built = observed[pair] - due, built_observed[pair] - built_expected[pair]
        agreement += weight * excess * built
        now += weight * excess * excess
        before += weight * built * built
        total += due
        squares += due * due
        built_observed[pair] = _flushed(f32(FADE) * built_observed[pair] + observed[pair])
        built_expected[pair] = _flushed(f32(FADE) * built_expected[pair] + due)
    # Where pairs have strayed further all round than they should, the forecast is at fault.
    strayed = due_to_stray = f32(100)
    for pair in range(len(observed)):
        due, excess = (
            f32(stretch) * built_expected[pair],
            f32(stretch) * (built_observed[pair] - built_expected[pair]),
        )
        strayed += excess * excess / (due + f32(1))
        due_to_stray += due / (due + f32(1))
    stretch /= min(max(float(strayed / due_to_stray), 1.0), 1.6)
    for pair in range(len(observed)):
        all_observed[pair] = f32(stretch) * built_observed[pair]
        all_expected[pair] = f32(stretch) * built_expected[pair]
    lean = agreement / math.sqrt((now + 100.0) * (before + 100.0))
    return all_observed, all_expected, float(lean), float(squares / (total + 1e-9))


@vector_kernel
def _build_up_nodes(residuals: Singles, built: Singles, earlier_norm: float) -> float:
    agreement = squares = 0.0
    for node in range(len(residuals)):
        now, before = min(max(residuals[node], -3.5), 3.5), built[node] * earlier_norm
        before = min(max(before, -3.5), 3.5)
        agreement += now * before
        squares += (now * now + before * before) / 2
        built[node] = f32(FADE) * built[node] + residuals[node] if residuals[node] != 0 else f32(0)
    return agreement / (squares + 30)


@vector_kernel
def _moved_nodes(residuals: Singles, variance: float) -> float:
    """The nats saved by giving some nodes a leaf each, net of saying which and by how much.

    The better of two codes: for a few nodes that moved far, and for many that moved a little.
    """
    active = 0
    for node in range(len(residuals)):
        active += residuals[node] != 0
    best = -1e300
    for chance, extra_variance in ((1 / (active + 2), 24.0), (0.4, 3.0)):
        odds = chance / math.sqrt(1 + extra_variance)
        slope = extra_variance / (1 + extra_variance) / (2 * variance)
        nats, product = 0.0, 1.0
        for node in range(len(residuals)):
            moved = slope * residuals[node] * residuals[node]
            if moved > 30:
                nats += moved + math.log(odds)
            elif residuals[node] != 0:
                product *= 1 - chance + odds * np.exp(f32(moved))  # one logarithm serves many nodes
                if not 1e-250 < product < 1e250:
                    nats, product = nats + math.log(product), 1.0
        best = max(best, nats + math.log(product))
    return best - math.log(2)
