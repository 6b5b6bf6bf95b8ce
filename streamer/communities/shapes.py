"""The JSON forms of an answer. Communities are numbered from 1, the heaviest first."""

from typing import Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

Role = Literal["node", "source", "target"]


class Span(TypedDict):
    """The periods that a graph sums. `start` and `end` are the first and the last."""

    segment: int | None
    start: int | str
    end: int | str
    periods: int


class CommunityMember(TypedDict):
    name: str
    role: Role
    sent: float
    received: float
    firmness: float


class Community(TypedDict):
    id: int
    name: str
    size: int
    senders: int  # members with the role `source`
    sent: float
    received: float
    inside: float
    members: list[CommunityMember]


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
    span: Span | None
    modularity: float
    beats_chance: bool
    node_count: int
    pair_count: int
    total: float
    pooled: float  # the part of the total that is in no community
    community_count: int
    communities: list[Community]
    links: list[Link]
    edges: list[Edge]


class CommunityOutline(TypedDict):
    id: int
    size: int
    leaders: list[str]


class ComparedGraph(TypedDict):
    span: Span | None
    modularity: float
    beats_chance: bool
    community_count: int
    node_count: int
    total: float
    pooled: float
    communities: list[CommunityOutline]


class CommunityChange(TypedDict):
    kind: Literal["split", "merged", "appeared", "vanished", "kept", "uncertain"]
    before: list[int]
    after: list[int]


class Overlap(TypedDict):
    before: int
    after: int
    nodes: int
    uncertain: int


class NodeChange(TypedDict):
    name: str
    role: Role
    before: int | None
    after: int | None
    before_name: str | None
    after_name: str | None


class Changes(TypedDict):
    kind: str
    kind_reason: str
    summary: str
    before: ComparedGraph
    after: ComparedGraph
    similarity: float | None
    changes: list[CommunityChange]
    overlaps: list[Overlap]
    moved_count: int
    joined_count: int
    left_count: int
    uncertain_count: int
    moved: list[NodeChange]
    joined: list[NodeChange]
    left: list[NodeChange]
    moved_members: list[tuple[str, Role]]  # all that moved, of the members that the limits list


class Family(TypedDict):
    id: str
    name: str


class Presence(TypedDict):
    id: str
    number: int  # in this segment
    name: str
    size: int
    share: float


class Ribbon(TypedDict):
    before: str
    after: str
    is_uncertain: bool  # noise could have put these nodes elsewhere
    nodes: int
    shares: list[float]  # theirs of the flow, before and after


class Step(Span):
    resumed: bool
    summary: str | None
    modularity: float
    node_count: int
    communities: list[Presence]
    ribbons: list[Ribbon]  # from the step before


class Lineage(TypedDict):
    kind: str
    kind_reason: str
    segments_left_out: int
    community_count: int
    communities: list[Family]
    steps: list[Step]
