"""Code lengths, in bits."""

import math

from flowshift.core.data.arrays import shared_with_kernels

RISSANEN_CONSTANT = 2.865064
NOISE_BITS = 0.5 / math.log(2)  # what one more rate saves on pure noise, on average


@shared_with_kernels
def integer_bits(number: int) -> float:
    """Rissanen's code for a positive integer, log*."""
    bits, term = math.log2(RISSANEN_CONSTANT), math.log2(number)
    while term > 0:
        bits += term
        term = math.log2(term)
    return bits


@shared_with_kernels
def rate_bits(total: float, observations: float) -> float:
    """What the NML code adds to a Poisson leaf's likelihood for not knowing its rate."""
    exponent = max(1, math.ceil(math.log2(total / observations))) if total else 1
    return 0.5 * math.log2(observations / math.tau) + 1 + exponent / 2 + integer_bits(exponent)


@shared_with_kernels
def saved_bits(observed: float, expected: float) -> float:
    """What a block saves by taking its own rate in place of the expected one."""
    surprise = observed * math.log(observed / max(expected, 1e-300)) if observed > 0 else 0.0
    return (surprise - observed + expected) / math.log(2)


@shared_with_kernels
def poisson_bits(total: float, observations: float) -> float:
    """A leaf's NML code length, less the sum of log x!, which no tree or segmentation alters."""
    fit = total * (1 - math.log(total / observations)) / math.log(2) if total else 0.0
    return fit + rate_bits(total, observations)


@shared_with_kernels
def shape_bits(leaves: int) -> float:
    """Which nodes of a tree are leaves, each coded by its share of all the nodes."""
    inner, nodes = leaves - 1, 2 * leaves - 1
    return inner * math.log2(nodes / max(inner, 1)) + leaves * math.log2(nodes / leaves)


@shared_with_kernels
def split_bits(nodes: int) -> float:
    """A split's axis, and each node's side."""
    return 1.0 + nodes


@shared_with_kernels
def pearson(total: float, squares: float, cells: float) -> float:
    """How far counts are from their mean: about one for each cell but the first, if Poisson."""
    return squares * cells / total - total if total > 0 else 0.0


@shared_with_kernels
def spread_bits(total: float, squares: float, cells: float) -> float:
    """Roughly what one rate loses on these counts, beyond what it does on Poisson noise."""
    return (pearson(total, squares, cells) - (cells - 1)) * NOISE_BITS if total > 0 else 0.0


def transition_bits(changes: int, periods: int) -> float:
    """What a change costs beyond no change, by the Krichevsky-Trofimov estimate of its chance."""
    chance = (changes + 0.5) / (periods + 1)
    return math.log2((1 - chance) / chance)
