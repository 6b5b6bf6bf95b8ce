"""Answers questions about graphs in the caller's own process."""

from collections.abc import Sequence

from cachetools import LRUCache

from flowshift.core.communities import find_communities
from flowshift.core.communities.arcs import Kind
from flowshift.core.data.flows import Flows
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.communities import exports
from flowshift.streamer.communities.changes import Pairing, describe_changes
from flowshift.streamer.communities.dated import Chronicle, Dated, GraphLike
from flowshift.streamer.communities.fingerprint import fingerprint
from flowshift.streamer.communities.grouping import Grouping, describe
from flowshift.streamer.communities.lineage import Families
from flowshift.streamer.communities.network import Network, choose_kind
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.shapes import Changes, Communities, Lineage

CACHE_BYTES = 128 * 2**20
# networkx builds a GEXF or GraphML file in memory, at about 2 KiB a pair.
MAX_XML_PAIRS = 2_000_000
LINEAGE_SECONDS = 5  # where searches have a time limit, those of a lineage share this much


class Answers:
    """Remembers its searches, so that every format and comparison shows the same communities."""

    def __init__(self, seconds: float | None = None, max_xml_pairs: int = MAX_XML_PAIRS) -> None:
        self._seconds, self._max_xml_pairs = seconds, max_xml_pairs
        self._searches: LRUCache[object, Grouping] = LRUCache(CACHE_BYTES, _cache_share)
        self._paired: Pairing | None = None

    def communities(self, graph: GraphLike, query: Query) -> Communities:
        dated = Dated.of(graph)
        return describe(self.grouping(graph, query), dated.span, _kind(query, dated)[1], query)

    def changes(self, before: GraphLike, after: GraphLike, query: Query) -> Changes:
        earlier, later = Dated.of(before), Dated.of(after)
        kind, reason = _kind(query, later)
        if (own := _kind(query, earlier)[0]) != kind:
            reason += f"; by itself the earlier graph would be {own}"
        pairing = self.pairing(before, after, query)
        return describe_changes(pairing, (earlier.span, later.span), reason, query)

    def lineage(self, chronicle: Chronicle, query: Query) -> Lineage:
        return self.families(chronicle, query).describe(query.max_communities)

    def grouping(self, graph: GraphLike, query: Query) -> Grouping:
        dated = Dated.of(graph)
        return self._search(dated.graph, _kind(query, dated)[0], query, self._seconds)

    def pairing(self, before: GraphLike, after: GraphLike, query: Query) -> Pairing:
        """Both have the later one's kind, so its communities are those that it has by itself."""
        later = self.grouping(after, query)
        earlier = self._search(Dated.of(before).graph, later.network.kind, query, self._seconds)
        if not (self._paired and (self._paired.before, self._paired.after) == (earlier, later)):
            self._paired = Pairing.of(earlier, later)
        return self._paired

    def families(self, chronicle: Chronicle, query: Query) -> Families:
        kind, reason = _kind(query, *chronicle.segments.values())
        seconds = self._seconds and min(self._seconds, LINEAGE_SECONDS / len(chronicle.segments))
        groupings = {
            number: self._search(dated.graph, kind, query, seconds)
            for number, dated in chronicle.segments.items()
        }
        return Families(chronicle, groupings, (kind, reason))

    def export(self, subject: Sequence[GraphLike] | Chronicle, query: Query) -> bytes:
        """The communities of one graph, the changes between two, or a lineage, as asked."""
        if query.format == "json":
            return to_json(self._answer(subject, query))
        if query.format == "csv":
            return exports.as_csv(self._rows(subject, query))
        if isinstance(subject, Chronicle) or len(subject) == 2:
            raise UserError(f"a comparison comes as json or csv, not {query.format}")
        grouping = self.grouping(subject[0], query)
        if (pairs := len(grouping.network.counts)) > self._max_xml_pairs:
            raise UserError(
                f"the graph has {pairs:,} pairs, over the limit of {self._max_xml_pairs:,} for "
                f"{query.format}; ask for csv, which lists each node's community"
            )
        return exports.graph_file(grouping, query.format)

    def _answer(self, subject: Sequence[GraphLike] | Chronicle, query: Query) -> object:
        if isinstance(subject, Chronicle):
            return self.lineage(subject, query)
        if len(subject) == 2:
            return self.changes(subject[0], subject[1], query)
        return self.communities(subject[0], query)

    def _rows(self, subject: Sequence[GraphLike] | Chronicle, query: Query) -> exports.Rows:
        if isinstance(subject, Chronicle):
            return exports.family_rows(self.families(subject, query))
        if len(subject) == 2:
            return exports.change_rows(self.pairing(subject[0], subject[1], query))
        return exports.member_rows(self.grouping(subject[0], query))

    def _search(self, graph: Flows, kind: Kind, query: Query, seconds: float | None) -> Grouping:
        """A search that had all of its time also serves where less is on offer."""
        subject = fingerprint(graph), kind, query.method, query.seed
        if found := self._searches.get((subject, self._seconds)):
            return found
        if (subject, seconds) not in self._searches:
            network = Network.of(graph, kind)
            partition = find_communities(
                network.matrix(), kind, seed=query.seed, seconds=seconds, method=query.method
            )
            self._searches[subject, seconds] = Grouping(
                network, partition.labels, partition.modularity
            )
        return self._searches[subject, seconds]


def _kind(query: Query, *graphs: Dated) -> tuple[Kind, str]:
    if query.kind != "auto":
        return query.kind, "as asked"
    return choose_kind(*(dated.graph for dated in graphs))


def _cache_share(grouping: Grouping) -> int:
    """Roughly its bytes, but capped, so that even the largest two can be kept and compared."""
    network = grouping.network
    return min(CACHE_BYTES // 2, 16 * len(network.counts) + 120 * len(network.names) + 4096)
