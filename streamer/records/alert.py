"""An `Event` read back from its JSON: by delivery from the alerts topic, and by the API.

alert.schema.json publishes the same fields.
"""

from typing import Annotated, get_args

from pydantic import Field, OnErrorOmit, WithJsonSchema

from flowshift.core.events import Block, Kind, Node, Severity
from flowshift.streamer.common.shapes import Figure, PeriodValue, Shape

# Any text is read, so that what a newer instance raises is still delivered.
KindName = Annotated[str, WithJsonSchema({"type": "string", "enum": [*get_args(Kind)]})]
_SeverityName = Annotated[str, WithJsonSchema({"type": "string", "enum": [*get_args(Severity)]})]
_Id = Annotated[str, Field(pattern="^[0-9a-f]{1,20}$")]  # it goes into headers and queries


class EventSummary(Shape):
    id: _Id
    kind: KindName
    period: PeriodValue = Field(description="where it began")
    summary: str


class Alert(EventSummary):
    """An event, as the alerts topic carries it."""

    stream: str
    detected_at: PeriodValue
    score: Figure
    segment: int = Field(description="the segment that is open after the event")
    blocks: list[OnErrorOmit[Block]]
    nodes: list[OnErrorOmit[Node]]
    resolves: _Id | None = Field(None, description="the alert that a `reverted` event ends")
    escalates: _Id | None = Field(None, description="the first alert of an incident that has grown")
    severity: _SeverityName | None = Field(None, description="of every kind but `reverted`")
