from itertools import product

import numpy as np
import pytest
from scipy.special import xlogy

from flowshift.core.data.grid import run_starts
from flowshift.core.tree.codes import poisson_bits
from flowshift.core.tree.search import grow_tree
from flowshift.core.tree.splits import best_cross, best_prefix


def subsets(size):
    return [np.array(bits) for bits in product([False, True], repeat=size) if 0 < sum(bits) < size]


def fit(observed, expected, parts):
    """The Poisson log likelihood of giving each part its own rate."""
    sums = [(observed[part].sum(), expected[part].sum()) for part in parts]
    return sum(xlogy(seen, seen / due) for seen, due in sums)


def quarters(rows, columns):
    return [np.ix_(r, c) for r in (rows, ~rows) for c in (columns, ~columns)]


def tree_of(matrix, periods=1, max_leaves=0):
    rows, columns = np.nonzero(matrix)
    return grow_tree(matrix.shape, rows, columns, matrix[rows, columns], periods, max_leaves)


def blocks(tree):
    return {tuple(map(tuple, tree.nodes(leaf))) for leaf in range(len(tree.cells))}


@pytest.mark.parametrize("seed", range(40))
def test_the_best_prefix_is_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    expected = np.full(8, random.uniform(0.5, 30))
    observed = random.poisson(expected * random.lognormal(0, 0.7, 8)).astype(float)
    best = max(fit(observed, expected, [part, ~part]) for part in subsets(8))
    high, gain = best_prefix(observed)
    assert fit(observed, expected, [high, ~high]) == pytest.approx(best)
    assert gain == pytest.approx(best - fit(observed, expected, [slice(None)]), abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_the_cross_is_the_best_of_all_checkerboards(seed):
    random = np.random.default_rng(seed)
    signs = np.outer(random.permutation([1, -1] * 3), random.permutation([1, -1] * 3))
    expected = np.full((6, 6), 60.0)
    observed = random.poisson(expected * (1 + 0.4 * signs)).astype(float)
    best = max(fit(observed, expected, quarters(*each)) for each in product(subsets(6), repeat=2))
    rows, columns = np.indices((6, 6), np.uint32).reshape(2, -1)
    counts = (each.ravel().astype(np.float32) for each in (observed, expected))
    start = np.zeros(6, np.float32)
    _, _, *sides = best_cross((rows, columns, run_starts(rows)), *counts, 0.0, 0.0, start, 6, 5)
    assert fit(observed, expected, quarters(sides[0] > 0.5, sides[1] > 0.5)) == pytest.approx(best)


@pytest.mark.parametrize("low", [0, 10])
def test_a_checkerboard_with_exactly_flat_totals_is_found(low):
    matrix = np.where(np.add.outer(range(6), range(8)) % 2, 40, low)
    halves = [(0, 2, 4), (1, 3, 5)], [(0, 2, 4, 6), (1, 3, 5, 7)]
    assert blocks(tree_of(matrix)) == set(product(*halves))


def test_nested_blocks_are_recovered():
    rates = np.full((12, 12), 5.0)
    rates[:6, :4], rates[:6, 4:] = 80, 30
    top, bottom = tuple(range(6)), tuple(range(6, 12))
    assert blocks(tree_of(np.random.default_rng(0).poisson(10 * rates), 10)) == {
        (top, tuple(range(4))),
        (top, tuple(range(4, 12))),
        (bottom, tuple(range(12))),
    }


def test_noise_is_not_split():
    assert len(blocks(tree_of(np.random.default_rng(0).poisson(9, (30, 30))))) == 1


@pytest.mark.parametrize("seed", range(20))
def test_each_cell_is_in_one_leaf_and_the_leaves_give_the_complexity(seed):
    random = np.random.default_rng(seed)
    matrix = random.poisson(random.lognormal(0, 2, random.integers(1, 16, 2)))
    tree, placed = tree_of(matrix, 3), np.zeros(matrix.size, np.uint32)
    tree.place(*np.indices(matrix.shape, np.uint32).reshape(2, -1), placed)
    covered, complexity = np.zeros(matrix.shape, int), 0
    for leaf, (total, size) in enumerate(zip(tree.totals, tree.cells, strict=True)):
        cells = np.ix_(*tree.nodes(leaf))
        covered[cells] += 1
        assert (total, size) == (matrix[cells].sum(), matrix[cells].size)
        assert (placed.reshape(matrix.shape)[cells] == leaf + 1).all()
        complexity += poisson_bits(total, 3 * size)
    assert (covered == 1).all()
    assert tree.complexity == pytest.approx(complexity)


def test_a_tree_costs_its_shape_and_a_bit_for_each_axis_and_node_that_it_splits():
    matrix = np.full((12, 8), 10)
    matrix[:6, :3], matrix[:6, 3:] = 900, 700
    shape = 2 * np.log2(5 / 2) + 3 * np.log2(5 / 3)
    assert tree_of(matrix).bits == pytest.approx(shape + (1 + 12) + (1 + 8))


def test_a_tree_that_is_cut_off_has_the_splits_that_save_most():
    matrix = np.repeat([[10_000], [9_000], [1_000], [10]], 20, axis=1)
    assert {rows for rows, _ in blocks(tree_of(matrix, max_leaves=3))} == {(0, 1), (2,), (3,)}
