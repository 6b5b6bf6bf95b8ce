"""The `[communities]` section of the settings."""

from pydantic import BaseModel, ConfigDict, Field

from flowshift.streamer.common.validation import Seconds


class CommunitySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seconds: Seconds = Field(2.0, gt=0, le=600, description="The most CPU time for one search.")
    queue: int = Field(8, ge=1, description="Requests that may be in hand; more are turned away.")
