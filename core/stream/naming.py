"""Renames nodes and drops the ignored ones, before a period is entered."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from flowshift.core.data.arrays import Flags
from flowshift.core.data.flows import Flows
from flowshift.core.patterns import Sieve, literals_in, shared
from flowshift.core.rules import Rename, matcher


class Naming:
    def __init__(self, rename: Sequence[Rename], ignore: tuple[str, ...]) -> None:
        self._rename, self._is_ignored = rename, matcher(ignore)
        self._sieve = Sieve([literals_in(rule.match) for rule in rename])
        self.name_of = lru_cache(maxsize=1 << 16)(self._name_of)
        self._side = lru_cache(maxsize=2)(self._named)  # most streams repeat their lists of names

    def apply(self, flows: Flows) -> Flows:
        sources, is_source = self._side(tuple(flows.sources))
        targets, is_target = self._side(tuple(flows.targets))
        is_kept = is_source[flows.rows] & is_target[flows.columns]
        return Flows(sources, targets, flows.rows, flows.columns, flows.counts * is_kept)

    def _named(self, names: tuple[str, ...]) -> tuple[tuple[str, ...], Flags]:
        found = [self.name_of(name) for name in names]
        is_kept = np.array([name is not None for name in found], np.bool_)
        return tuple(name or "" for name in found), is_kept

    def _name_of(self, given: str) -> str | None:
        """None if it is ignored, under either name."""
        if self._is_ignored(given):
            return None
        name = self._renamed(given)
        return None if name != given and self._is_ignored(name) else name

    def _renamed(self, name: str) -> str:
        """Each rule takes what those before it have made."""
        waiting = self._sieve.candidates(name)[::-1]
        while waiting:
            rule = self._rename[number := waiting.pop()]
            # An empty name is passed over, or all such nodes would become one.
            if (new := rule.match.sub(rule.to, name)) and new != name:
                name, waiting = new, [n for n in self._sieve.candidates(new)[::-1] if n > number]
        return name


@shared
def naming_of(rename: tuple[Rename, ...], ignore: tuple[str, ...]) -> Naming:
    """Streams with the same rules share their memory of names."""
    return Naming(rename, ignore)
