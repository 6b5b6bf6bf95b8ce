"""The scale on which noise is even: a square root for small counts, a logarithm past a knee."""

import math

from flowshift.core.arrays import shared_with_kernels

COUNTS_IN_KNEE = 100
GRAIN = 1 / COUNTS_IN_KNEE  # about one count, added so that zero is not infinitely far


@shared_with_kernels
def stretched(amount: float, knee: float) -> float:
    ratio = amount / knee + GRAIN
    return math.log(1 + 2 * ratio + 2 * math.sqrt(ratio * (1 + ratio)))


@shared_with_kernels
def shifted(amount: float, knee: float, distance: float) -> tuple[float, float]:
    """The amounts that lie `distance` below and above this one on that scale."""
    grain, far = GRAIN * knee, math.exp(min(distance, 100.0) / 2)
    even = math.sqrt(amount + grain) * (far + 1 / far) / 2
    odd = math.sqrt(amount + grain + knee) * (far - 1 / far) / 2
    return max(max(even - odd, 0.0) ** 2 - grain, 0.0), (even + odd) ** 2 - grain
