"""Communities of highest modularity, and how two sets of them differ."""

from flowshift.core.communities.comparison import Comparison, compare_partitions
from flowshift.core.communities.search import FoundCommunities, find_communities

__all__ = ["Comparison", "FoundCommunities", "compare_partitions", "find_communities"]
