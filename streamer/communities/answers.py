"""Answers questions about graphs in the caller's own process."""

from collections.abc import Sequence

import orjson
from cachetools import LRUCache

from flowshift.core.communities import find_communities
from flowshift.core.communities.arcs import Kind
from flowshift.core.flows import Flows
from flowshift.streamer.communities import exports
from flowshift.streamer.communities.changes import describe_changes
from flowshift.streamer.communities.fingerprint import fingerprint
from flowshift.streamer.communities.grouping import Grouping, describe
from flowshift.streamer.communities.network import Network, choose_kind
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import Changes, Communities
from flowshift.streamer.errors import UserError

CACHE_BYTES = 128 * 2**20
# networkx builds a GEXF or GraphML file in memory, at about 2 KiB a pair.
MAX_XML_PAIRS = 2_000_000


class Answers:
    """Remembers its searches, so that every format and comparison shows the same communities."""

    def __init__(self, seconds: float | None = None, max_xml_pairs: int = MAX_XML_PAIRS) -> None:
        self._seconds, self._max_xml_pairs = seconds, max_xml_pairs
        self._searches: LRUCache[object, Grouping] = LRUCache(CACHE_BYTES, _cache_share)

    def communities(self, graph: Flows, query: Query) -> Communities:
        kind, reason = _kind(query, graph)
        return describe(self._search(graph, kind, query), reason, query)

    def changes(self, before: Flows, after: Flows, query: Query) -> Changes:
        kind, reason = _kind(query, before, after)
        earlier, later = self._search(before, kind, query), self._search(after, kind, query)
        return describe_changes(earlier, later, reason, query)

    def export(self, graphs: Sequence[Flows], query: Query) -> bytes:
        """The communities of one graph, or the changes between two, in the query's format."""
        if len(graphs) == 2:
            return self._export_changes(graphs[0], graphs[1], query)
        if query.format == "json":
            return orjson.dumps(self.communities(graphs[0], query))
        grouping = self._search(graphs[0], _kind(query, *graphs)[0], query)
        if query.format == "csv":
            return exports.members_csv(grouping)
        if (pairs := len(grouping.network.counts)) > self._max_xml_pairs:
            raise UserError(
                f"the graph has {pairs:,} pairs, over the limit of {self._max_xml_pairs:,} for "
                f"{query.format}; ask for csv, which lists each node's community"
            )
        return exports.graph_file(grouping, query.format)

    def _export_changes(self, before: Flows, after: Flows, query: Query) -> bytes:
        if query.format == "json":
            return orjson.dumps(self.changes(before, after, query))
        if query.format != "csv":
            raise UserError(f"a comparison comes as json or csv, not {query.format}")
        whole = query.model_copy(update={"max_members": None})
        return exports.changes_csv(self.changes(before, after, whole))

    def _search(self, graph: Flows, kind: Kind, query: Query) -> Grouping:
        key = fingerprint(graph), kind, query.method, query.seed
        if key not in self._searches:
            network = Network.of(graph, kind)
            found = find_communities(
                network.matrix(), kind, seed=query.seed, seconds=self._seconds, method=query.method
            )
            self._searches[key] = Grouping(network, found.labels, found.modularity)
        return self._searches[key]


def _kind(query: Query, *graphs: Flows) -> tuple[Kind, str]:
    return choose_kind(*graphs) if query.kind == "auto" else (query.kind, "as asked")


def _cache_share(grouping: Grouping) -> int:
    """Roughly its bytes, but capped, so that even the largest two can be kept and compared."""
    network = grouping.network
    return min(CACHE_BYTES // 2, 16 * len(network.counts) + 120 * len(network.names) + 4096)
