"""Communities, a comparison of two sets of them, and their lineage, as frames."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from narwhals import Implementation

from flowshift.core.data.periods import parse_period
from flowshift.streamer.communities import exports, tables
from flowshift.streamer.communities.answers import Answers
from flowshift.streamer.communities.dated import Chronicle, Dated
from flowshift.streamer.communities.lineage import Families
from flowshift.streamer.communities.query import Query
from flowshift.streamer.notebook.frames import Frame, as_html, from_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWN = 12  # communities


class CommunityFrames:
    """`table` has a row for each community, and `members` one for each node."""

    def __init__(self, graph: Dated, answers: Answers, query: Query, library: Implementation):
        self._answer = answer = answers.communities(
            graph, query.model_copy(update={"max_members": 8})
        )
        self._grouping, self._library = answers.grouping(graph, query), library
        self.kind, self.modularity = answer["kind"], answer["modularity"]
        self.beats_chance, self.span = answer["beats_chance"], answer["span"]
        rows = (
            (
                each["id"],
                each["name"],
                each["size"],
                share,
                2 * each["inside"] / (each["sent"] + each["received"]),
            )
            for each, share in zip(answer["communities"], self._grouping.shares, strict=True)
        )
        self.table = from_rows(("community", "name", "nodes", "flow", "inside"), rows, library)

    @cached_property
    def members(self) -> Frame:
        header, rows = exports.member_rows(self._grouping)
        titles = dict(enumerate(self._grouping.titles, 1))
        named = ((*row, titles.get(row[2])) for row in rows)
        return from_rows((*header, "community_name"), named, self._library)

    def __repr__(self) -> str:
        return "\n".join(tables.communities_table(self._answer))

    def _repr_html_(self) -> str:
        span = [f"Of {tables.span_text(self.span)}"] if self.span else []
        return as_html([*tables.communities_heading(self._answer), *span], self.table)


class ComparisonFrames:
    """`changes` lists the fates of communities, and `nodes` those that moved, joined or left."""

    def __init__(
        self, graphs: tuple[Dated, Dated], answers: Answers, query: Query, library: Implementation
    ) -> None:
        self._graphs, self._answers, self._library = graphs, answers, library
        self._answer = answers.changes(*graphs, query.model_copy(update={"max_members": 15}))
        self._pairing = answers.pairing(*graphs, query)
        self._query = query
        self.summary = self._answer["summary"]
        self.changes = from_rows(
            ("change", "communities"), tables.change_lines(self._answer), library
        )
        self.nodes = from_rows(*exports.change_rows(self._pairing), library)

    @cached_property
    def before(self) -> CommunityFrames:
        query = self._query.model_copy(update={"kind": self._answer["kind"]})
        return CommunityFrames(self._graphs[0], self._answers, query, self._library)

    @cached_property
    def after(self) -> CommunityFrames:
        return CommunityFrames(self._graphs[1], self._answers, self._query, self._library)

    def plot(self) -> "Figure":
        from flowshift.streamer.notebook.plots import lineage_figure

        chronicle = Chronicle(dict(enumerate(self._graphs, 1)), [1, 2])
        groupings = {1: self._pairing.before, 2: self._pairing.after}
        kind = self._answer["kind"], self._answer["kind_reason"]
        return lineage_figure(Families(chronicle, groupings, kind).describe(_DRAWN), self.summary)

    def __repr__(self) -> str:
        return "\n".join(tables.changes_table(self._answer)).replace("--all", "`nodes`")

    def _repr_html_(self) -> str:
        return as_html(tables.changes_heading(self._answer), self.changes, self.nodes)


class LineageFrames:
    """`table` has a row for each community in each segment, and `members` one for each node."""

    def __init__(
        self, chronicle: Chronicle, answers: Answers, query: Query, library: Implementation
    ):
        self._families, self._library = answers.families(chronicle, query), library
        self._answer = self._families.describe(None)
        header = "segment", "start", "end", "community", "name", "nodes", "flow"
        self.table = from_rows(header, self._rows(), library)

    @cached_property
    def members(self) -> Frame:
        return from_rows(*exports.family_rows(self._families), self._library)

    def plot(self) -> "Figure":
        from flowshift.streamer.notebook.plots import lineage_figure

        return lineage_figure(self._families.describe(_DRAWN), "Communities over time")

    def __repr__(self) -> str:
        return "\n".join(tables.lineage_table(self._answer))

    def _repr_html_(self) -> str:
        return as_html(tables.lineage_heading(self._answer), self.table)

    def _rows(self) -> Iterator[tuple[object, ...]]:
        for step in self._answer["steps"]:
            span = step["segment"], parse_period(step["start"]), parse_period(step["end"])
            for each in () if step["resumed"] else step["communities"]:
                yield *span, each["id"], each["name"], each["size"], each["share"]
