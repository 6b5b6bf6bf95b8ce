"""The scale on which noise is even: a square root for small counts, a logarithm past a knee."""

import math

from flowshift.core.data.arrays import shared_with_kernels

COUNTS_IN_KNEE = 100
GRAIN = 1 / COUNTS_IN_KNEE  # about one count, added so that zero is not infinitely far


@shared_with_kernels
def distance(start: float, end: float, knee: float) -> float:
    first, second = start / knee + GRAIN, end / knee + GRAIN
    return math.log(
        (0.5 + second + math.sqrt(second * (1 + second)))
        / (0.5 + first + math.sqrt(first * (1 + first)))
    )


@shared_with_kernels
def shifted(amount: float, knee: float, reach: float) -> tuple[float, float]:
    """The amounts that lie `reach` below and above this one on that scale."""
    grain, far = GRAIN * knee, math.exp(min(reach, 100.0) / 2)
    even = math.sqrt(amount + grain) * (far + 1 / far) / 2
    odd = math.sqrt(amount + grain + knee) * (far - 1 / far) / 2
    return max(max(even - odd, 0.0) ** 2 - grain, 0.0), (even + odd) ** 2 - grain
