"""Both raw stages, run against topics in memory and a clock that the test moves."""

import json
from collections import Counter, defaultdict, namedtuple
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from prometheus_client import CollectorRegistry

from flowshift.core.data.periods import format_period
from flowshift.streamer.kafka.stage import NotYetError, Outbox
from flowshift.streamer.raw import merge, split
from flowshift.streamer.raw.metrics import RawMetrics
from flowshift.streamer.raw.partials import PARTITIONS
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.store.entries import Packed, unpacked

NOON = 1_717_243_200  # 2024-06-01T12:00:00Z

Record = namedtuple("Record", "topic partition offset timestamp key value headers")


def totals(flows):
    sums = Counter()
    for row, column, count in zip(flows.rows, flows.columns, flows.counts, strict=True):
        sums[flows.sources[row], flows.targets[column]] += float(count)
    return dict(sums)


class Runner:
    """What the transactional loop does for one partition."""

    def __init__(self, bench, stage, topic, partition):
        self.bench, self.stage, self.partition = bench, stage, partition
        self.log = bench.topics[topic, partition]
        self.saved, self.committed, self.written, self.lost = {}, 0, 0, False
        self.obstacle = None
        self.crash()

    def crash(self):
        state = SimpleNamespace(
            partition=self.partition, lost=self.lost, get=self._get, keys=lambda: list(self.saved)
        )
        self.outbox, self.position = Outbox("dead"), self.committed
        with self.bench.own_clock():
            self.task = self.stage.open(self.partition, state, self.outbox)

    def _get(self, key):
        value = self.saved.get(key)
        return unpacked(value) if isinstance(value, Packed) else value

    def read(self, most=2000):
        if records := self.log[self.position : self.position + most]:
            self._process(records)
        self.task.tick(self.bench.now if self.position == len(self.log) else None)

    def _process(self, records):
        """Waits for a registry that is at work, but not for one that is down."""
        end, self.obstacle = self.position + len(records), None
        while self.position < end and not self.obstacle:
            try:
                self.task.process(self.log[self.position : end])
                self.position = end
            except NotYetError as wait:
                self.position, self.obstacle = wait.offset, wait.obstacle

    def commit(self):
        changes = self.task.checkpoint()
        self.written += sum(len(value or b"") for value in changes.values())
        self.saved = {k: v for k, v in (self.saved | changes).items() if v is not None}
        for out in self.outbox.records:
            assert len(out.value) < 1_000_000
            self.bench.append(out.topic, out.partition or 0, out.value, out.key, out.headers)
        for callback in self.outbox.callbacks:
            callback()
        self.outbox.clear()
        self.committed = self.position


class RawBench:
    def __init__(self, partitions=3, now=NOON, settings=None, schemas=None, **options):
        self.now = now
        self.topics = defaultdict(list)
        self.registry = CollectorRegistry()
        settings = settings or RawSettings(**{"topic": "raw", "every": "5m"} | options)
        metrics = RawMetrics(self.registry)
        first = split.SplitStage(settings, "partials", lambda: partitions, metrics, schemas)
        second = merge.MergeStage(settings, "partials", "periods", metrics)
        self.splitters = [Runner(self, first, "raw", number) for number in range(partitions)]
        self.mergers = [Runner(self, second, "partials", number) for number in range(PARTITIONS)]

    @contextmanager
    def own_clock(self):
        clock = SimpleNamespace(time=lambda: self.now)
        with patch.object(split, "time", clock), patch.object(merge, "time", clock):
            yield

    def append(self, topic, partition, value, key=None, headers=(), stamp=None):
        log = self.topics[topic, partition]
        where = {"topic": topic, "partition": partition, "offset": len(log)}
        stamp = int(1000 * (self.now if stamp is None else stamp))
        log.append(Record(key=key, value=value, headers=headers, timestamp=stamp, **where))

    def send(self, time, source="a", target="x", partition=0, times=1, stamp=None, **fields):
        event = {"time": time, "source": source, "target": target, **fields}
        for _ in range(times):
            self.append("raw", partition, json.dumps(event).encode(), stamp=stamp)

    def run(self, seconds, step=5, chance=None, only=None):
        """With `chance`, partitions go at uneven speeds, commit at odd times and crash."""
        with self.own_clock():
            for _ in range(0, seconds, step):
                for runner in only or [*self.splitters, *self.mergers]:
                    runner.read(chance.choice([1, 7, 60]) if chance else 2000)
                    luck = chance.random() if chance else 0
                    if luck < 0.7 or runner.outbox.commit_at_once:
                        runner.commit()
                    elif luck > 0.97:
                        runner.crash()
                self.now += step
        return self

    def periods(self, stream="default"):
        """Each period's flows, in the order in which the detector gets them."""
        assembler, found = Assembler(), {}
        for sent in self.topics["periods", 0]:
            if sent.key == stream.encode() and (record := assembler.add(sent.value)):
                assert format_period(record.period) not in found
                found[format_period(record.period)] = totals(record.flows)
        return found

    def volumes(self):
        return [sum(flows.values()) for flows in self.periods().values()]

    def dead_letters(self):
        return [dict(record.headers) | {"value": record.value} for record in self.topics["dead", 0]]

    def count(self, outcome):
        return self.registry.get_sample_value("flowshift_raw_events_total", {"outcome": outcome})
