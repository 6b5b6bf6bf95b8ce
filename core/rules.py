"""The rules that a user may give: patterns, renamings, quiet windows and expected moves."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from flowshift.core.data.periods import Period, format_period, instant_in, parse_period
from flowshift.core.events import Measure, Move
from flowshift.core.patterns import Globs

SLACK = 1.5  # how much larger than an expected move another may be
LARGEST_FACTOR = 20  # beyond which a flow is as good as new, and only its amount says anything


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed)]
_Period = Annotated[Period, PlainValidator(parse_period), PlainSerializer(format_period)]


@lru_cache(maxsize=1024)
def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a name is one of these globs, or fits one.

    >>> is_listed = matcher(("probe-*", "[::1]:80"))
    >>> is_listed("probe-7"), is_listed("[::1]:80"), is_listed("a-probe-7")
    (True, True, False)
    """
    return Globs([patterns]).fit


def literally(name: str) -> str:
    """The pattern that fits this name alone."""
    return re.sub(r"[*?[]", r"[\g<0>]", name)


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Rename(Rule):
    match: re.Pattern[str]
    to: str

    @model_validator(mode="after")
    def _has_its_groups(self) -> Self:
        try:
            self.match.sub(self.to, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"`to` does not fit `match`: {error}") from None
        return self


class Quiet(Rule):
    """A time is where the window ends. A date or a numbered period is its last one."""

    start: _Period
    end: _Period
    streams: Patterns = ("*",)
    nodes: Patterns | None = None

    def span(self, zone: tzinfo) -> tuple[int, int]:
        """Its first instant, and the first after it."""
        end: Any = self.end
        if not isinstance(end, datetime):
            end += 1 if isinstance(end, int) else timedelta(days=end.year < 9999)
        return instant_in(zone, self.start), instant_in(zone, end)

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if isinstance(self.start, int) != isinstance(self.end, int):
            raise ValueError("`start` and `end` must both be times, or both be numbers")
        zoned = [
            isinstance(each, datetime) and bool(each.tzinfo) for each in (self.start, self.end)
        ]
        if zoned[0] != zoned[1]:
            raise ValueError("`start` and `end` must both have a zone, or neither")
        start, end = self.span(UTC)
        if end <= start:
            raise ValueError("`end` must come after `start`")
        if not self.streams or self.nodes == ():
            raise ValueError("an empty list fits nothing; leave it out for all streams or nodes")
        return self


class Expected(Rule):
    """A move that is no news at about this size, or smaller."""

    streams: Patterns = ("*",)
    measure: Measure = "flow"
    sources: Patterns = ("*",)
    targets: Patterns = ("*",)
    factor: float | None = Field(None, ge=0, description="observed over expected")
    amount: float | None = Field(None, gt=0, description="the rise in a period")
    start: _Period | None = None
    closes: _Period | None = Field(None, description="`detected_at` of an alert that is to end")

    @classmethod
    def of(cls, move: Move, **more: Any) -> Self:
        """The rule that makes this move no news."""
        sides = {"sources": move.sources, "targets": move.targets}
        more |= {side: tuple(map(literally, names)) for side, names in sides.items() if names}
        if move.observed > move.expected:
            more["amount"] = float(f"{move.observed - move.expected:.3g}")
        if move.observed < LARGEST_FACTOR * move.expected:
            more["factor"] = float(f"{move.observed / move.expected:.4g}")
        return cls(measure=move.measure, **more)

    def allows(self, observed: float, expected: float) -> bool:
        """
        >>> rule = Expected(factor=0.5)
        >>> [rule.allows(observed, 100) for observed in (10, 40, 90, 110)]
        [False, True, True, False]
        """
        if observed < expected:
            return self.factor is not None and observed >= expected * self.factor**SLACK
        rise = max(self.amount or 0, ((self.factor or 0) - 1) * expected)
        return observed - expected <= SLACK * rise

    @model_validator(mode="after")
    def _is_a_move(self) -> Self:
        if self.factor is None and self.amount is None:
            raise ValueError("give a `factor`, such as 3 or 0.5, or an `amount`")
        if not (self.streams and self.sources and self.targets):
            raise ValueError("an empty list fits nothing; leave it out for all streams or nodes")
        if self.measure == "total" and {*self.sources, *self.targets} != {"*"}:
            raise ValueError("the total has no `sources` or `targets`")
        return self
