import numpy as np
import pytest

from flowshift.core.data.shorts import ONE, shortened, value_of


def test_a_short_is_within_a_thousandth_and_sorts_as_its_value():
    random = np.random.default_rng(0)
    numbers = np.sort(random.choice([-1, 1], 2000) * 10 ** random.uniform(-9, 9.6, 2000))
    shorts = np.array([shortened(number) for number in numbers], np.int16)
    assert [value_of(short) for short in shorts] == pytest.approx(numbers, rel=1e-3, abs=0)
    assert (shorts[1:] >= shorts[:-1]).all()


def test_one_is_exact_and_what_is_out_of_range_goes_to_the_nearest_end():
    assert shortened(1.0) == ONE
    found = [value_of(np.int16(shortened(number))) for number in (1.0, 0.0, 1e300, -np.inf)]
    assert found[0] == 1
    assert found[1:] == pytest.approx([1e-9, 4e9, -4e9], rel=1e-3, abs=0)
