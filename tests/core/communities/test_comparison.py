import numpy as np
import pytest
from scipy.stats import entropy

from flowshift.core.communities import compare_partitions


def compared(before, after):
    labels = ([-1 if sign == "." else int(sign) for sign in text] for text in (before, after))
    comparison = compare_partitions(*labels)
    return [tuple(change) for change in comparison.changes], comparison.moved.tolist()


@pytest.mark.parametrize(
    ("before", "after", "changes", "moved"),
    [
        ("0011", "1100", [("kept", [0], [1]), ("kept", [1], [0])], []),
        ("000111", "001111", [("kept", [0], [0]), ("kept", [1], [1])], [2]),
        ("000000", "000112", [("split", [0], [0, 1, 2])], []),
        ("001122", "000011", [("merged", [0, 1], [0]), ("kept", [2], [1])], []),
        ("00..", "..00", [("appeared", [], [0]), ("vanished", [0], [])], []),
        ("0000....", "00011111", [("appeared", [], [1]), ("kept", [0], [0])], [3]),
        ("00000...", "...00000", [("kept", [0], [0])], []),
        ("", "", [], []),
    ],
)
def test_fates(before, after, changes, moved):
    assert compared(before, after) == (changes, moved)


@pytest.mark.parametrize("seed", range(20))
def test_swapping_the_two_mirrors_the_answer(seed):
    before, after = np.random.default_rng(seed).integers(-1, 4, (2, 12))
    forward, back = compare_partitions(before, after), compare_partitions(after, before)
    mirror = {"split": "merged", "appeared": "vanished", "kept": "kept"}
    mirror |= {second: first for first, second in mirror.items()}
    assert sorted(forward.changes) == sorted((mirror[k], new, old) for k, old, new in back.changes)
    assert forward.moved.tolist() == back.moved.tolist()


def test_similarity_is_normalised_mutual_information():
    first, second, joint = entropy([3, 3]), entropy([2, 4]), entropy([2, 1, 3])
    comparison = compare_partitions([0, 0, 0, 1, 1, 1, -1], [0, 0, 1, 1, 1, 1, 0])
    assert comparison.similarity == pytest.approx(2 * (first + second - joint) / (first + second))
    assert comparison.overlaps.tolist() == [[0, 0, 2], [0, 1, 1], [1, 1, 3]]
    assert compare_partitions([0, 0], [3, 3]).similarity == 1
    assert compare_partitions([0, -1], [-1, 0]).similarity is None


def test_partitions_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="one label"):
        compare_partitions([0], [0, 1])
