"""What the models that are served, or read back from JSON, are built from."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

PeriodValue = int | str
# A NaN is stored as null, and history may hold some.
Figure = Annotated[float | None, Field(description="null where it could not be computed")]


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True)
