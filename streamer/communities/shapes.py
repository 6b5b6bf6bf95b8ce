"""The JSON forms of an answer. Communities are numbered from 1, the heaviest first."""

from typing import Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

Role = Literal["node", "source", "target"]


class Member(TypedDict):
    name: str
    role: Role
    sent: float
    received: float


class Community(TypedDict):
    id: int
    size: int
    sent: float
    received: float
    inside: float
    members: list[Member]


class Link(TypedDict):
    source: int
    target: int
    count: float


class Edge(TypedDict):
    source: str
    target: str
    count: float


class Communities(TypedDict):
    kind: str
    kind_reason: str
    method: str
    seed: int
    modularity: float
    node_count: int
    pair_count: int
    total: float
    community_count: int
    communities: list[Community]
    links: list[Link]
    edges: list[Edge]


class Outline(TypedDict):
    id: int
    size: int
    leaders: list[str]


class Side(TypedDict):
    modularity: float
    community_count: int
    node_count: int
    communities: list[Outline]


class CommunityChange(TypedDict):
    kind: Literal["split", "merged", "appeared", "vanished", "kept"]
    before: list[int]
    after: list[int]


class Overlap(TypedDict):
    before: int
    after: int
    nodes: int


class NodeChange(TypedDict):
    name: str
    role: Role
    before: int | None
    after: int | None


class Changes(TypedDict):
    kind: str
    kind_reason: str
    summary: str
    before: Side
    after: Side
    similarity: float | None
    changes: list[CommunityChange]
    overlaps: list[Overlap]
    moved_count: int
    joined_count: int
    left_count: int
    moved: list[NodeChange]
    joined: list[NodeChange]
    left: list[NodeChange]
