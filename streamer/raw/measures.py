"""The streams of several measures, and the periods that a change of measures cuts short.

The measure that `raw.weight` gives has the empty name, and its streams have no suffix.
"""

from collections.abc import Collection, Container, Mapping

from msgspec import Struct

from flowshift.streamer.raw.partials import PeriodSpan

_SEPARATOR = ":"


def stream_of(stream: str, measure: str) -> str:
    return f"{stream}{_SEPARATOR}{measure}" if measure else stream


def measure_of(stream: str, measures: Collection[str]) -> str:
    _, separator, last = stream.rpartition(_SEPARATOR)
    return last if separator and last in measures else ""


def has_ended(stream: str, measures: Collection[str], streams: Container[str]) -> bool:
    """Whether it is of a measure that is no longer fed, so that its silence is no news."""
    if measure_of(stream, measures):
        return False
    return "" not in measures or stream.rpartition(_SEPARATOR)[0] in streams


class PartitionMeasures(Struct):
    """What each raw partition is summed into. Instances take up new settings one at a time."""

    version: int = 1
    since: dict[int, Mapping[str, int]] = {}  # by partition, as `Partial.measures`
    names: set[str] = set()  # of all the measures that there have been

    def note(self, partition: int, measures: Mapping[str, int]) -> bool:
        """Whether this is news."""
        if self.since.get(partition) == measures:
            return False
        self.since[partition] = measures
        self.names.update(measures)
        return True

    def is_whole(self, stream: str, span: PeriodSpan, grace: float) -> bool:
        """False if its measure has been given up, or began while the period was filling."""
        measure = measure_of(stream, self.names)
        starts = [each[measure] for each in self.since.values() if measure in each]
        if len(starts) < len(self.since):
            return False
        switches = list(filter(None, starts))
        return not (switches and span.start <= max(switches) and min(switches) < span.end + grace)
