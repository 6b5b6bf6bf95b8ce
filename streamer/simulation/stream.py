"""What a generator gives."""

from collections.abc import Iterator
from typing import NamedTuple

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period


class KnownChange(NamedTuple):
    first: int  # the position of its first period
    last: int | None  # of its last, if the flows go back
    kind: str
    what: str


class Simulation(NamedTuple):
    periods: list[Period]
    changes: list[KnownChange]
    flows: Iterator[Flows]  # one for each period, drawn as they are asked for
