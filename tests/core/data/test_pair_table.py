from collections import Counter

import numpy as np
import pytest

from flowshift.core import Flows
from flowshift.core.data.grid import plus, total_of
from flowshift.core.data.pair_table import PairTable


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("order", [sorted, list])
def test_each_period_is_entered_as_a_counter_would_sum_it(seed, order):
    """With repeats, zeros, newcomers, and rows that come in one piece or in many."""
    random, table = np.random.default_rng(seed), PairTable()
    for period in range(40):
        ends = random.integers(4 + period // 3, size=(random.integers(80), 2))
        triples = order((f"s{row}", f"t{column}", random.integers(3)) for row, column in ends)
        table.enter(Flows.from_triples(triples))
        summed = Counter()
        for source, target, count in triples:
            summed[source, target] += count
        pairs = zip(*table.grid[:2], table.counts(), strict=True)
        found = [((table.sources.names[r], table.targets.names[c]), n) for r, c, n in pairs if n]
        assert sorted(found) == sorted((+summed).items())
        assert table.total == summed.total()


def test_a_sum_that_vectorises_does_not_depend_on_its_order():
    """Or an alert could depend on the processor."""
    terms, one_by_one = np.random.default_rng(0).lognormal(0, 1, 1000).astype(np.float32), 0.0
    for term in terms[::-1]:
        one_by_one = plus(one_by_one, term)
    assert total_of(terms) == one_by_one
