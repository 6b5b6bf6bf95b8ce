"""A topic's past. It is read in no group, so no offset, state or alert is touched."""

import heapq
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

from kafka import TopicPartition
from kafka.errors import KafkaError

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.period_range import PeriodRange
from flowshift.streamer.kafka.clients import check_connection, explain, new_consumer
from flowshift.streamer.kafka.stage import NotYetError
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.records.decode import instant_of
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.records.names import stream_name
from flowshift.streamer.schemas.periods import PeriodValues
from flowshift.streamer.settings import Settings

_STALL_SECONDS = 60
# A period named on a clock ahead of UTC seems to be sent before it began.
_CLOCK_SLACK_MS = 86_400_000

SentPeriod = tuple[str, Period, Flows, float]  # its stream, and when its last record was sent


class TopicPeriods:
    """What the topic holds now; records that arrive during the replay are left alone."""

    def __init__(self, settings: Settings, topic: str, options: FileOptions) -> None:
        self._settings = settings
        self._topic = topic
        self._stream = options.stream
        self._values = PeriodValues(settings.schema_registry)
        self._window = PeriodRange(options)
        self._is_timed = not self._window.suits(0)
        self.limit = MemoryLimit(settings.stream_memory)
        self._assemblers: defaultdict[str, Assembler] = defaultdict(self.limit.assembler)
        check_connection(settings)
        try:
            count = Topics(settings).partition_count(topic)
            if not count:
                raise UserError(f"there is no topic {topic}")
            self._consumer = new_consumer(settings, fetch_max_wait_ms=50, auto_offset_reset="none")
            partitions = [TopicPartition(topic, number) for number in range(count)]
            self._ends = self._consumer.end_offsets(partitions)
            self._starts = self._first_offsets(partitions)
        except KafkaError as error:
            raise explain(settings, error) from error
        self.records = sum(self._ends[source] - start for source, start in self._starts.items())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def read(
        self, refuse: Callable[[str], object], on_records: Callable[[int], object]
    ) -> Iterator[SentPeriod]:
        """Each stream's periods in the order in which the daemon got them."""
        found = False
        try:
            for done, record in enumerate(self._records(), 1):
                for period in self._periods(record, refuse):
                    found = True
                    yield period
                on_records(done)
        except KafkaError as error:
            raise UserError(f"cannot read topic {self._topic} to its end: {error}") from error
        for stream, assembler in self._assemblers.items():
            if assembler.nbytes:
                refuse(f"stream {stream!r:.60}: the topic ends before a period has all its parts")
        if not found:
            raise UserError(f"topic {self._topic} has no periods of the stream and times asked for")

    def _first_offsets(self, partitions: list[Any]) -> dict[Any, int]:
        """No period is sent before it begins, so earlier records need not be read."""
        starts = self._consumer.beginning_offsets(partitions)
        if self._is_timed and self._window.since is not None:
            since = max(self._window.since // 1000 - _CLOCK_SLACK_MS, 0)
            found = self._consumer.offsets_for_times(dict.fromkeys(partitions, since))
            starts = {source: at.offset for source, at in found.items() if at}
        return {source: start for source, start in starts.items() if start < self._ends[source]}

    def _records(self) -> Iterator[Any]:
        """By timestamp across partitions, as the daemon orders a stream that is on several."""
        if self._starts:
            self._consumer.assign(list(self._starts))
        for source, start in self._starts.items():
            self._consumer.seek(source, start)
        fetched: dict[Any, deque[Any]] = {source: deque() for source in sorted(self._starts)}
        partitions = (self._partition(source, fetched) for source in fetched)
        return heapq.merge(*partitions, key=lambda each: (each.timestamp, instant_of(each.value)))

    def _partition(self, source: Any, fetched: dict[Any, deque[Any]]) -> Iterator[Any]:
        consumer, position, moved_at = self._consumer, self._starts[source], time.monotonic()
        while fetched[source] or position < self._ends[source]:
            if fetched[source]:
                record = fetched[source].popleft()
                with suppress(FlowError):  # it is reported in its turn
                    record = self._plain(record)
                yield record
                moved_at = time.monotonic()
                continue
            consumer.resume(source)
            for other, records in consumer.poll(timeout_ms=200).items():
                fetched[other] += (each for each in records if each.offset < self._ends[other])
                consumer.pause(other)  # until its turn comes, so that memory is bounded
            # By position, since transaction markers take up offsets too.
            before, position = position, consumer.position(source, timeout_ms=1000) or position
            if position > before:
                moved_at = time.monotonic()
            if time.monotonic() - moved_at > _STALL_SECONDS:
                raise KafkaError(f"nothing came for {_STALL_SECONDS} s")

    def _plain(self, record: Any) -> Any:
        while True:
            try:
                return self._values.plain(record)
            except NotYetError as wait:
                if wait.obstacle:
                    raise UserError(f"cannot read topic {self._topic}: {wait.obstacle}") from None
                time.sleep(0.05)

    def _periods(self, record: Any, refuse: Callable[[str], object]) -> Iterator[SentPeriod]:
        where = f"partition {record.partition}, offset {record.offset}"
        try:
            stream = stream_name(record.key)
            if self._stream not in (None, stream):
                return
            assembler = self._assemblers[stream]
            if len(self._assemblers) > MAX_STREAMS:
                raise UserError(f"the topic has more streams than the limit of {MAX_STREAMS:,}")
            whole = assembler.add(self._plain(record).value)
        except FlowError as error:
            refuse(f"{where}: {error}")
            return
        for reason in dict.fromkeys(reason for _, reason in assembler.take_abandoned()):
            refuse(f"{where}: {reason}")
        if whole and self._is_wanted(whole.period, record.timestamp):
            yield stream, whole.period, whole.flows, record.timestamp / 1000

    def _is_wanted(self, period: Period, sent_ms: int) -> bool:
        if self._is_timed and isinstance(period, int):  # it has no time but that of its record
            return self._window.includes(sent_ms * 1000)
        return self._window.holds(period)
