"""Patterns that are looked up give what trying each of them gives."""

import random
import re
from fnmatch import fnmatchcase

import pytest

from flowshift.core import DetectorSettings
from flowshift.core.patterns import Globs, Sieve, literals_in
from flowshift.core.rules import Quiet, Rename
from flowshift.core.stream.naming import Naming
from flowshift.core.stream.quiet import timetables

pytestmark = pytest.mark.filterwarnings("ignore:Possible nested set")

PARTS = (
    *("a", "b", "ab", "abba-b", "-", r"\-", ".", "a?", "b*", "(ab)", "(ab)?", "(a|bb)", "(?:ba)+"),
    *("[ab]", "(?i:A)", "(?=ab)", "(?!ba)", "(?<=a)", "^", "$", "|", "a{2}", "b{0}"),
)


def text(draw, parts, most):
    return "".join(draw.choices(parts, k=draw.randint(1, most)))


@pytest.mark.parametrize("lists", [1, 3, 300])
def test_globs(lists):
    draw = random.Random(lists)
    parts = [*"aab-*?[]!", "abba-b", "[ab]", "[!a]", "[]a]"]
    patterns = [[text(draw, parts, 5) for _ in range(draw.randint(1, 2))] for _ in range(lists)]
    globs, fits = Globs(patterns), 0
    for name in [text(draw, [*"aab-[]!", "abba-b"], 5) for _ in range(300)] + patterns[0]:
        expected = [
            number
            for number, own in enumerate(patterns)
            if name in own or any(fnmatchcase(name, glob) for glob in own)
        ]
        assert (globs.fitting(name), globs.fit(name)) == (expected, bool(expected))
        fits += len(expected)
    assert fits > lists // 4


@pytest.mark.parametrize("seed", range(20))
def test_renamings_apply_in_turn(seed):
    draw = random.Random(seed)
    flags = ["", "", "", "(?i)", "(?x) "]
    rules = [
        Rename(match=draw.choice(flags) + text(draw, PARTS, 4), to=draw.choice(["", "b", "A"]))
        for _ in range(1 + seed)
    ]
    naming = Naming(rules, ())
    for _ in range(100):
        given = name = text(draw, [*"abA-", "abba-b"], 5)
        for rule in rules:
            name = rule.match.sub(rule.to, name) or name
        assert naming.name_of(given) == name


def test_few_of_many_patterns_are_tried():
    sieve = Sieve([literals_in(re.compile(rf"^service-{n}-v\d+$")) for n in range(2000)])
    found = sieve.candidates("service-1234-v2")
    assert 1234 in found and len(found) < 10


def test_the_last_of_many_rules_that_fit_a_stream_wins():
    rules = [{"match": f"site-{n}*", "min_effect": n / 100} for n in range(500)]
    settings = DetectorSettings(streams=rules)
    effects = [settings.for_stream(name).min_effect for name in ("site-123", "site-9x", "other")]
    assert effects == [1.23, 0.09, 0.1]


def test_windows_of_times_and_of_numbers_are_apart():
    numbered, inner = Quiet(start=0, end=9), Quiet(start=3, end=4)
    dated = Quiet(start="1970-01-01", end="1970-01-01")
    tables = timetables((numbered, dated, inner), DetectorSettings().zone)
    assert [tables[True].during(n, n + 1) for n in (-1, 0, 4, 5, 10)] == [
        *([], [numbered], [numbered, inner], [numbered], [])
    ]
    assert tables[False].during(4, 5) == [dated]
