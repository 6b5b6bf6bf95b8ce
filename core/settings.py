"""The few things that a user may tell the detector."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class DetectorSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Literal["default", "paper"] = Field(
        "default", description="`paper` is TREE as published, which suits only Poisson counts"
    )
    false_alert_every: int = Field(
        1000,
        ge=10,
        le=10**9,
        description="sensitivity: at most about one false alert in this many steady periods",
    )
    min_effect: float = Field(
        0.1, ge=0, le=100, description="least relative rise or fall worth an alert; 0.1 is 10%"
    )
    season: Literal["auto", "none"] | Annotated[int, Field(ge=2, le=1000)] = Field(
        "auto", description="periods in one cycle of the rhythm, or `auto`, or `none`"
    )
    period_length: Annotated[timedelta, Field(gt=timedelta(0))] | None = Field(
        None, description="length of a period, such as PT5M; taken from the timestamps if unset"
    )
