import numpy as np
import pytest

from flowshift.core.paper.model import code_lengths, poisson_tree
from flowshift.core.tree.codes import poisson_bits, shape_bits


@pytest.mark.parametrize("seed", range(40))
def test_the_compiled_code_lengths_are_those_of_the_tree(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 30, 2).tolist())
    rates = np.outer(*(random.lognormal(0, seed % 3 / 2, size) for size in shape))
    rates *= random.choice([0.2, 5, 50]) * (1 + np.indices(shape).sum(axis=0) % 2 * (seed % 2))
    matrix = random.poisson(rates).astype(float)
    rows, columns = (ends.astype(np.uint32) for ends in np.nonzero(matrix))
    counts = matrix[rows, columns]

    tree = poisson_tree(shape, rows, columns, counts, 3)

    complexity = sum(poisson_bits(leaf.observed, leaf.expected) for leaf in tree.leaves())
    own_bits = shape_bits(len(tree.leaves())) + sum(node.split_bits for node in tree.walk())
    assert code_lengths(shape, rows, columns, counts, 3.0) == pytest.approx((complexity, own_bits))
