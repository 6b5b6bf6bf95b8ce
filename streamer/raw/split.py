"""The first stage: adds up each raw partition's events and sends the sums to their streams."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.kafka.stage import NotYetError, Outbox, Record, State
from flowshift.streamer.raw.batch import EventBatch
from flowshift.streamer.raw.events import FutureEventError, RawEventReader
from flowshift.streamer.raw.metrics import RawMetrics
from flowshift.streamer.raw.partials import PARTITIONS, Partial, Piece, in_records, partition_of
from flowshift.streamer.raw.read_position import ReadPosition
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.raw.unsent import UnsentEvents
from flowshift.streamer.schemas.settings import RegistrySettings
from flowshift.streamer.schemas.values import Values
from flowshift.streamer.schemas.wanted import Wanted
from flowshift.streamer.store.entries import Changes

_FLOOR_KEY, _MEASURES_KEY = "floor-v1", "measures-v1"
_MAX_HELD_BYTES = 32 * 2**20


class SplitStage:
    def __init__(
        self,
        settings: RawSettings,
        partials_topic: str,
        partition_count: Callable[[], int],
        metrics: RawMetrics,
        schemas: RegistrySettings | None = None,
    ) -> None:
        self.reader = RawEventReader(settings)
        self.values = Values(schemas, Wanted(list(self.reader.fields.types)))
        self.measures = list(settings.weights)
        self.idle = settings.idle.total_seconds()
        self.partials_topic = partials_topic
        self.partition_count = partition_count
        self.metrics = metrics

    def open(self, partition: int, state: State, outbox: Outbox) -> "Splitter":
        floor, before = 0, dict.fromkeys(self.measures, 0)
        with suppress(StateError):  # it is found again as soon as the partition is read to its end
            floor = int(state.get(_FLOOR_KEY) or 0)
            if saved := state.get(_MEASURES_KEY):
                before = msgspec.json.decode(saved, type=dict[str, int])
            elif floor:  # saved before there were several
                before = {"": 0}
        return Splitter(self, partition, ReadPosition(self.idle, floor), before, outbox)

    def close(self, partition: int) -> None:
        pass


class Splitter:
    def __init__(
        self,
        stage: SplitStage,
        partition: int,
        progress: ReadPosition,
        measures_before: dict[str, int],
        outbox: Outbox,
    ) -> None:
        self._stage = stage
        self._partition = partition
        self._progress = progress
        self._outbox = outbox
        self._sums = UnsentEvents()
        self._held_bytes = 0
        self._unused: Counter[str] = Counter()
        self._sent_mark = 0
        self._saved: Changes = {}
        self._new_measures = set(stage.measures) - measures_before.keys()
        now = int(time.time())
        self._measures = {name: measures_before.get(name, now) for name in stage.measures}

    def process(self, records: Sequence[Record]) -> None:
        now = int(time.time())
        arrivals = self._progress.arrivals([record.timestamp for record in records], now)
        while records and self._new_measures:  # they begin where the old settings left off
            name = self._new_measures.pop()
            self._measures[name] = min(self._measures[name], arrivals[0])
        pick, batch = self._stage.values.pick, EventBatch(self._stage.reader.fields)
        for number, record in enumerate(records):
            try:
                batch.add(pick(record), number)
            except FlowError as error:
                batch.unreadable.append((number, error))
            except NotYetError:
                self._add(batch, records, arrivals)
                raise
            self._held_bytes += len(record.value or b"")
            if self._held_bytes > _MAX_HELD_BYTES:
                self._add(batch, records, arrivals)
                self._send(mark=None)
                batch = EventBatch(self._stage.reader.fields)
        self._add(batch, records, arrivals)
        if records:
            self._progress.read(min(arrivals), now)

    def _add(self, batch: EventBatch, records: Sequence[Record], arrivals: list[int]) -> None:
        added = self._stage.reader.add(
            self._sums, batch, lambda origins, _: [arrivals[origin] for origin in origins]
        )
        self._unused["skipped"] += added.skipped
        problems: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
        for origin, error in added.problems:
            outcome = "future" if isinstance(error, FutureEventError) else "invalid"
            problems[origin].append((outcome, str(error)))
            self._unused[outcome] += 1
        sizes = Counter(added.origins if problems else ())
        for origin, found in sorted(problems.items()):
            reason, message = found[0]
            if sizes[origin] > 1:
                message += f" ({len(found)} of the record's {sizes[origin]} events are set aside)"
            self._outbox.reject(records[origin], reason, message)

    def tick(self, caught_up_at: float | None) -> bool:
        if caught_up_at is not None:
            self._progress.caught_up(caught_up_at)
            self._new_measures.clear()  # with no records left over, they began at the opening
        return self._mark_is_due()

    def _mark_is_due(self) -> bool:
        return self._progress.mark - self._sent_mark >= self._stage.idle / 10

    def checkpoint(self) -> Changes:
        """Sends the sums, so that they commit with the offsets of their events."""
        self._send(self._progress.mark if self._mark_is_due() else None)
        for outcome, count in self._unused.items():
            self._outbox.after_commit(
                partial(self._stage.metrics.events.labels(outcome).inc, count)
            )
        self._unused.clear()
        entries = {_FLOOR_KEY: b"%d" % self._progress.floor}
        if not self._new_measures:  # until then, it is not known where they begin
            entries[_MEASURES_KEY] = msgspec.json.encode(self._measures)
        saved, self._saved = self._saved, entries
        return {key: value for key, value in entries.items() if value != saved.get(key)}

    def _send(self, mark: int | None) -> None:
        shares: list[list[Piece]] = [[] for _ in range(PARTITIONS)]
        for piece in self._sums.pieces():
            shares[partition_of(piece.stream)].append(piece)
        self._sums, self._held_bytes = UnsentEvents(), 0
        self._sent_mark = mark or self._sent_mark
        partitions = max(self._stage.partition_count(), self._partition + 1)
        for number, share in enumerate(shares):
            if not share and mark is None:
                continue
            lists = list(in_records(share))
            for pieces in lists:
                # The mark vouches for all before it, so only the last record has it.
                vouched = mark if pieces is lists[-1] else None
                message = Partial(1, self._partition, partitions, vouched, pieces, self._measures)
                value = msgspec.msgpack.encode(message)
                self._outbox.send(self._stage.partials_topic, None, value, partition=number)
