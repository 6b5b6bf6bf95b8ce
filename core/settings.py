"""The few things that a user may tell the detector."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from flowshift.core.durations import Duration


def _with_a_unit(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError("a time needs a unit, as in 30d")
    return value


# A bare number is a count of periods, never of seconds.
_Time = Annotated[Duration, BeforeValidator(_with_a_unit)]


class DetectorSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Literal["default", "paper"] = Field(
        "default", description="`paper` is TREE as published, which suits only Poisson counts"
    )
    false_alert_every: Annotated[int, Field(ge=10, le=10**9)] | _Time | None = Field(
        None,
        description="sensitivity: about one false alert in this time, such as 30d, or in this many "
        "periods; by default the rarer of 30 days and 1,000 periods",
    )
    min_effect: float = Field(
        0.1, ge=0, le=100, description="least relative rise or fall worth an alert; 0.1 is 10%"
    )
    season: Literal["auto", "none"] | Annotated[int, Field(ge=2, le=1000)] = Field(
        "auto", description="periods in one cycle of the rhythm, or `auto`, or `none`"
    )
    period_length: Duration | None = Field(
        None, description="length of a period, such as 5m; taken from the timestamps if unset"
    )
