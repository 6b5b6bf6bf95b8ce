"""What a caller may ask about a graph's communities."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Format = Literal["json", "csv", "gexf", "graphml"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "gexf": "application/gexf+xml",
    "graphml": "application/graphml+xml",
}


class Query(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["auto", "directed", "bipartite", "undirected"] = Field(
        "auto", description="`auto` is directed if senders are also receivers, else bipartite."
    )
    method: Literal["default", "idwoa", "dwoa"] = Field(
        "default", description="`idwoa` and `dwoa` are from the IDWOA paper, for comparison."
    )
    seed: int = Field(0, ge=0, lt=2**32)
    format: Format = "json"
    max_communities: int | None = Field(
        None, ge=0, lt=2**31, description="JSON lists only this many, the heaviest."
    )
    max_members: int | None = Field(
        None, ge=0, lt=2**31, description="JSON lists only this many of each, the heaviest."
    )
    max_edges: int = Field(
        0, ge=0, le=100_000, description="JSON lists this many pairs between listed members."
    )

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.format]
