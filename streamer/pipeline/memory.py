"""Whether a period fits in memory, judged before any is spent on it."""

from flowshift.core.data.flows import Flows
from flowshift.streamer.records.assembly import Assembler

# Upper bounds on what a detector keeps, which a test holds it to.
PAIR_BYTES = 300
NODE_BYTES = 400
_LEAST_BYTES = 64 << 20  # which is small beside the process itself


def memory_for(flows: Flows) -> int:
    """The most that a detector grows by, which is when every pair and node is new to it."""
    names = sum(map(len, flows.sources)) + sum(map(len, flows.targets))
    nodes = len(flows.sources) + len(flows.targets)
    return PAIR_BYTES * len(flows.counts) + NODE_BYTES * nodes + 2 * names


class MemoryLimit:
    """The memory that one stream may have."""

    def __init__(self, stream_memory: int) -> None:
        self.for_stream = max(stream_memory, _LEAST_BYTES)
        # Half, so that a stream which could take a period once can take its like again.
        self.for_period = self.for_stream // 2

    def assembler(self) -> Assembler:
        """One that gives up on a period as soon as its parts show that it will not fit."""
        return Assembler(self.for_stream // 4, self.for_period // PAIR_BYTES)

    def shortage(self, flows: Flows, held: int) -> str | None:
        """Why a detector of `held` bytes cannot take these flows, if it cannot."""
        needed, free = memory_for(flows), min(self.for_period, self.for_stream - held)
        if needed <= free:
            return None
        return (
            f"has {len(flows.counts):,} pairs and may need {needed >> 20:,} MiB, but stream_memory "
            f"leaves it {max(free, 0) >> 20:,} MiB"
        )
