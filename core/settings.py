"""What a user may tell the detector."""

from datetime import UTC, tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from flowshift.core.data.days_off import holidays_in
from flowshift.core.data.durations import Duration
from flowshift.core.data.periods import instant, parse_zone
from flowshift.core.patterns import Globs, shared
from flowshift.core.rules import Expected, Patterns, Quiet, Rename, Rule


def _with_a_unit(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("a time needs a unit, as in 30d")
    return value


# A bare number is a count of periods, never of seconds.
_Time = Annotated[Duration, BeforeValidator(_with_a_unit)]


class _OfOneStream(Rule):
    model: Literal["default", "paper"] = Field(
        "default", description="`paper` is TREE, which suits only Poisson counts"
    )
    false_alert_every: Annotated[int, Field(ge=10, le=10**9)] | _Time | None = Field(
        None,
        description="sensitivity: about one false alert in this time, such as 30d, or in this many "
        "periods; by default the rarer of 30 days and 1,000 periods",
    )
    min_effect: float = Field(
        0.1, ge=0, le=100, description="least relative rise or fall worth an alert; 0.1 is 10%"
    )
    min_amount: float = Field(
        0, ge=0, description="least flow that must move in a period, in the stream's own unit"
    )
    season: Literal["auto", "none"] | Annotated[int, Field(ge=2, le=1000)] = Field(
        "auto", description="periods in one cycle of the rhythm, or `auto`, or `none`"
    )
    period_length: Duration | None = Field(
        None, description="length of a period, such as 5m; taken from the timestamps if unset"
    )
    timezone: str | None = Field(
        None, description="zone whose clock people keep; that of the timestamps if unset"
    )
    holidays: str | None = Field(
        None, description="country such as US, or region such as DE-BY, whose holidays are no news"
    )
    ignore: Patterns = Field((), description="nodes to leave out, on either side, as globs")
    rename: tuple[Rename, ...] = Field((), description="regular expressions to replace in names")

    @property
    def zone(self) -> tzinfo:
        """Of the dates and times that have none."""
        return parse_zone(self.timezone) if self.timezone else UTC

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        if name:
            parse_zone(name)
        return name or None

    @field_validator("holidays")
    @classmethod
    def _is_a_place(cls, place: str | None) -> str | None:
        if place:
            holidays_in(place.upper(), 2020)
        return place.upper() if place else None


class ForStreams(_OfOneStream):
    """Only the settings that are given apply."""

    match: Patterns

    @model_serializer(mode="wrap")
    def _as_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


class DetectorSettings(_OfOneStream):
    streams: tuple[ForStreams, ...] = Field((), description="other settings, for some streams")
    quiet: tuple[Quiet, ...] = Field((), description="windows that raise and teach nothing")
    expected: tuple[Expected, ...] = Field((), description="moves that are no news")

    def for_stream(self, stream: str) -> Self:
        """Without the rules of other streams. Where several fit, the later one wins."""
        own: dict[str, Any] = {}
        for rule in _of_stream(self.streams, "match", stream):
            own |= {name: getattr(rule, name) for name in rule.model_fields_set - {"match"}}
        for name in ("quiet", "expected"):
            own[name] = _of_stream(getattr(self, name), "streams", stream)
        return self.model_copy(update={**own, "streams": ()})

    def rules_differ_by(self, other: Self, first: int, last: int) -> bool:
        """Whether dated periods between these instants may be judged otherwise with `other`."""
        timeless: dict[str, Any] = {"quiet": (), "expected": ()}
        if self.model_copy(update=timeless) != other.model_copy(update=timeless):
            return True
        slack = 86_400 * 10**6 * bool(self.timezone)  # a period without a zone is on that clock
        spans = (window.span(self.zone) for window in {*self.quiet} ^ {*other.quiet})
        starts = (rule.start for rule in {*self.expected} ^ {*other.expected})
        return any(start < last + slack and first - slack < end for start, end in spans) or any(
            start is None or instant(start) < last + slack for start in starts
        )

    @model_validator(mode="after")
    def _suit_the_model(self) -> Self:
        rules: list[_OfOneStream] = [self, *self.streams]
        needs_forecast = self.quiet or any(rule.holidays or rule.min_amount for rule in rules)
        if needs_forecast and any(rule.model == "paper" for rule in rules):
            raise ValueError("the `paper` model knows no `quiet`, `holidays` or `min_amount`")
        return self


def _of_stream(rules: tuple[Any, ...], field: str, stream: str) -> tuple[Any, ...]:
    """The very same tuple if all apply, so that what is built from it is shared."""
    numbers = _globs(rules, field).fitting(stream) if rules else []
    return rules if len(numbers) == len(rules) else tuple(map(rules.__getitem__, numbers))


@shared
def _globs(rules: tuple[Rule, ...], field: str) -> Globs:
    return Globs(getattr(rule, field) for rule in rules)
