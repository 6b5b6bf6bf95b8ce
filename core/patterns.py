"""Finding which of thousands of patterns fit a name, without trying each of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import translate
from functools import cache, lru_cache, wraps
from itertools import chain, groupby
from re import _parser  # type: ignore[attr-defined]
from typing import Any, TypeVar

Built = TypeVar("Built")

_FEW = 4  # patterns, which are quickest simply tried
_GRAM = 5  # characters
_WILDCARD = re.compile(r"[*?]|\[!?+\]?+[^\]]*\]")


class Sieve:
    """Each pattern is filed under the rarest few characters that a name must hold to fit it."""

    def __init__(self, literals: Sequence[Iterable[str]]) -> None:
        """For each pattern, texts that are all in any name that it fits."""
        grams = [[*chain(*map(_grams, texts))] if literals[_FEW:] else [] for texts in literals]
        uses = Counter(chain.from_iterable(grams))
        filed: defaultdict[str, list[int]] = defaultdict(list)
        for number, own in enumerate(grams):
            filed[min(own, key=lambda gram: (uses[gram], -len(gram)), default="")].append(number)
        self._unfiled, self._filed = filed.pop("", []), dict(filed)
        self._lengths = set(map(len, filed))

    def candidates(self, name: str) -> list[int]:
        """The numbers of the patterns that may fit, in order."""
        if not self._filed:
            return self._unfiled
        grams = {name[at : at + n] for n in self._lengths for at in range(len(name) - n + 1)}
        found = map(self._filed.__getitem__, self._filed.keys() & grams)
        return sorted(chain(self._unfiled, *found))


class Globs:
    """Lists of globs, such as one for each rule. A name also fits itself, whatever it holds."""

    def __init__(self, lists: Iterable[Iterable[str]]) -> None:
        self._owners: defaultdict[str, list[int]] = defaultdict(list)
        for number, patterns in enumerate(lists):
            for pattern in patterns:
                self._owners[pattern].append(number)
        self._globs = [pattern for pattern in self._owners if _WILDCARD.search(pattern)]
        self._sieve = Sieve([_WILDCARD.split(glob) for glob in self._globs])
        self._compiled = cache(lambda number: re.compile(translate(self._globs[number])).match)

    def fit(self, name: str) -> bool:
        if name in self._owners:
            return True
        return any(self._compiled(number)(name) for number in self._sieve.candidates(name))

    def fitting(self, name: str) -> list[int]:
        """The numbers of the lists that have a pattern which fits, in order."""
        globs = (self._globs[n] for n in self._sieve.candidates(name) if self._compiled(n)(name))
        return sorted({n for pattern in (name, *globs) for n in self._owners.get(pattern, ())})


def literals_in(expression: re.Pattern[str]) -> list[str]:
    r"""Texts that are in every match, though perhaps not all such.

    >>> literals_in(re.compile(r"^(api|web)-(eu)\.west-v\d+s?$"))
    ['-eu.west-v']
    """
    if expression.flags & re.IGNORECASE:
        return []
    characters = _characters(_parser.parse(expression.pattern, expression.flags))
    return ["".join(run) for is_known, run in groupby(characters, bool) if is_known]


def _characters(parsed: Any) -> Iterator[str]:
    """Empty for each part that may be various."""
    for kind, value in parsed:
        if kind is _parser.SUBPATTERN and not value[1]:  # a group that sets no flag
            yield from _characters(value[-1])
        else:
            yield chr(value) if kind is _parser.LITERAL else ""


def _grams(text: str) -> list[str]:
    return [text[at : at + _GRAM] for at in range(max(len(text) - _GRAM + 1, bool(text)))]


class _Itself:
    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def shared(build: Callable[..., Built]) -> Callable[..., Built]:
    """Equal rules share what is built from them. The very same ones, as all the streams of one
    configuration have, are not even compared."""
    by_value = lru_cache(maxsize=64)(build)
    by_identity = lru_cache(maxsize=64)(lambda *keys: by_value(*(key.value for key in keys)))
    return wraps(build)(lambda *rules: by_identity(*map(_Itself, rules)))
