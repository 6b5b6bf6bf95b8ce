"""A segment: a run of periods with one structure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from flowshift.core.data.flows import Flows
from flowshift.core.data.packing import pack, unpacked
from flowshift.core.data.periods import Period, format_period, parse_period

MAX_LEAVES = 256


@dataclass(frozen=True)
class SegmentLeaf:
    sources: list[str]
    targets: list[str]
    rate: float  # mean count of a pair in a period


@dataclass(frozen=True, eq=False)
class Segment:
    number: int
    start: Period
    end: Period
    periods: int  # a segment that resumed does not count the periods that interrupted it
    graph: Flows  # the sum of its periods
    # Of a closed segment: the one that its incident interrupted, without the periods since.
    interrupted: "Segment | None" = None

    @cached_property
    def partition(self) -> list[SegmentLeaf]:
        """The graph's TREE partition, cut off after its `MAX_LEAVES` most telling blocks."""
        from flowshift.core.tree.search import grow_tree  # late: opening a segment needs no numba

        graph = self.graph
        if not len(graph.counts):
            return []
        shape = len(graph.sources), len(graph.targets)
        tree = grow_tree(shape, graph.rows, graph.columns, graph.counts, self.periods, MAX_LEAVES)
        leaves = []
        for leaf, rate in enumerate((tree.totals / tree.cells / self.periods).tolist()):
            rows, columns = tree.nodes(leaf)
            sources = [graph.sources[row] for row in rows.tolist()]
            leaves.append(SegmentLeaf(sources, [graph.targets[k] for k in columns.tolist()], rate))
        return leaves

    def to_bytes(self) -> bytes:
        return pack("segment", self._saved())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with unpacked("segment", data) as saved:
            return cls._loaded(saved)

    def _saved(self) -> dict[str, Any]:
        span = {"start": format_period(self.start), "end": format_period(self.end)}
        counts = {"number": self.number, "periods": self.periods}
        more = {"interrupted": self.interrupted._saved()} if self.interrupted else {}
        return {**span, **counts, "graph": vars(self.graph), **more}

    @classmethod
    def _loaded(cls, saved: dict[str, Any]) -> Self:
        span = parse_period(saved["start"]), parse_period(saved["end"])
        interrupted = cls._loaded(saved["interrupted"]) if "interrupted" in saved else None
        return cls(saved["number"], *span, saved["periods"], Flows(**saved["graph"]), interrupted)
