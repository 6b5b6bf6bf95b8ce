"""Discounts evidence by what the stream shows when nothing is happening."""

import math

import numpy as np

from flowshift.core.arrays import Floats, kernel
from flowshift.core.packing import Saved

HISTORY = 96


class Temper(Saved):
    """Honest bits exceed x about once in 2**x periods. Real flows break every model a little, so
    each kind of evidence is shifted and divided until its recent values obey that rule."""

    saved = ("history", "count")

    def __init__(self, kinds: int) -> None:
        self.history: Floats = np.zeros((kinds, HISTORY))
        self.count = 0

    def tempered(self, bits: Floats) -> Floats:
        return _tempered(bits, self.history, min(self.count, HISTORY))

    def learn(self, bits: Floats) -> None:
        self.history[:, self.count % HISTORY] = bits
        self.count += 1


@kernel
def _tempered(bits: Floats, history: Floats, count: int) -> Floats:
    result = bits.copy()
    for kind in range(len(bits)):
        if bits[kind] <= 0 or count == 0:
            continue
        past = np.sort(history[kind, :count])
        middle, high = past[count // 2], past[(7 * count) // 8]
        middle, high = max(middle, 0.0), max(high, 0.0)
        doubt = 1 + 6 / count
        temperature = doubt * max(1.0, (high - middle) / 2, middle / 5)
        result[kind] = (bits[kind] - middle) / temperature
    return result


def pair_bits(peak: float, pairs: int) -> float:
    """Of the one pair that strayed furthest, under a noise with heavy tails."""
    degrees = 12
    return (degrees + 1) / 2 * math.log2(1 + peak / degrees) - math.log2(pairs) - 4
