"""Adds up a counter's increases by period and pair, as its samples come in order of time."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.sparse import csr_array

from flowshift.core.data.arrays import Longs
from flowshift.streamer.common.buckets import Buckets
from flowshift.streamer.prometheus.coverage import Coverage
from flowshift.streamer.prometheus.estimates import USUAL_PERIODS, silences
from flowshift.streamer.prometheus.increases import YOUNG, first_increases, follow_counters
from flowshift.streamer.prometheus.readings import PeriodReading, StreamSums
from flowshift.streamer.prometheus.samples import SECOND, Samples
from flowshift.streamer.prometheus.series import NEVER, ROW, UNSEEN, Names, Table, Target
from flowshift.streamer.prometheus.spreading import Sums, is_long, spread, spread_by_rhythm

_EARLIER_PERIODS = 2 * USUAL_PERIODS  # that a period's estimates may look back on
_STEPS_TO_AN_HEIR = 4  # by then a pod's replacement has been found, and scraped twice


class Meter:
    """A period depends only on the samples within `reach` of it, however they were cut up.

    Arrays are replaced and never changed, so `copy.copy` gives a meter to go back to.
    """

    def __init__(self, names: Names, buckets: Buckets, max_gap: int, first_period: int) -> None:
        self.reach = max_gap + YOUNG
        self.read_to = first_period - self.reach
        self._names = names
        self._buckets = buckets
        self._max_gap = max_gap
        self._table: Table = np.zeros(0, ROW)
        self._restarts: Table = np.zeros(0, UNSEEN)
        self._coverage = Coverage()
        self._edges: Longs = np.array([buckets.start(self.read_to * 1000) // 1000])
        self._sums: Sums = csr_array((0, 0))
        self._bridged: Sums = csr_array((0, 0))  # across long gaps, whose shape the sums give

    @property
    def latest_sample(self) -> int:
        return int(self._coverage.latest.max(initial=NEVER))

    @property
    def scrape_interval(self) -> float:
        return float(np.fmax.reduce(self._coverage.steps, initial=0))

    def add(self, samples: Samples) -> None:
        """They may span `max_gap` at most."""
        edges = [int(self._edges[-1])]
        while edges[-1] < samples.end:
            edges.append(self._buckets.end(edges[-1] * 1000) // 1000)
        self._edges, self.read_to = np.concatenate([self._edges[:-1], edges]), samples.end
        if not samples.labels:
            return
        self._table, numbers = self._with_rows_for(samples)
        rows = self._table[numbers]
        increases, restarts = follow_counters(rows, samples)
        self._table[numbers] = rows
        self._restarts = np.concatenate([self._restarts, restarts])
        self._coverage = self._coverage.after(rows, samples)
        long = is_long(increases, self._buckets.seconds * SECOND)
        added = spread(increases.take(~long), self._edges, len(self._names.pairs))
        self._sums = self._padded(self._sums) + added
        if long.any():
            added = spread_by_rhythm(increases.take(long), self._sums, self._edges, self._table)
            self._bridged = self._padded(self._bridged) + added

    def _with_rows_for(self, samples: Samples) -> tuple[Table, Longs]:
        table = self._table
        keys = np.array([hash(frozenset(labels.items())) for labels in samples.labels])
        latest = dict(zip(table["key"].tolist(), range(len(table)), strict=True))
        numbers = np.array([latest.get(key, -1) for key in keys.tolist()])
        heads = samples.lengths.cumsum() - samples.lengths
        gaps = samples.times[heads] - np.append(table["time"], NEVER)[numbers]
        new = np.flatnonzero(gaps > self._max_gap)
        rows = self._names.new_rows([samples.labels[number] for number in new.tolist()])
        rows["key"] = keys[new]
        rows["time"] = rows["first_time"] = samples.times[heads[new]]
        rows["value"] = rows["first_value"] = samples.values[heads[new]]
        numbers[new] = len(table) + np.arange(len(new))
        return np.concatenate([table, rows]), numbers

    def _padded(self, sums: Sums) -> Sums:
        sums = sums.copy()
        sums.resize((len(self._edges) - 1, len(self._names.pairs)))  # type: ignore[arg-type]
        return sums

    def forget(self, moment: int) -> None:
        """No period that starts before this will be asked for again."""
        moment = min(moment, self.read_to - self.reach)
        gone = max(int(np.searchsorted(self._edges, moment)) - _EARLIER_PERIODS, 0)
        self._sums, self._bridged = (self._padded(s)[gone:] for s in (self._sums, self._bridged))
        self._edges = self._edges[gone:]
        # What ended as a blackout began is kept for as long as the blackout may be bridged.
        self._table = self._table[self._table["time"] > self._edges[0] - self.reach]
        self._restarts = self._restarts[self._restarts["end"] > self._edges[0] - self.reach]
        self._coverage = self._coverage.since(self._edges[0] - self.reach)

    def silent_series(self, targets: Collection[Target]) -> Table:
        """Those in the last good scrape of these targets, and of any whose heir may be unseen."""
        table = self._table[self._table["time"] > self.read_to - self._max_gap]
        numbers = [self._names.targets[each] for each in targets if each in self._names.targets]
        is_recent = self.read_to - table["time"] < _STEPS_TO_AN_HEIR * table["span"]
        rows = table[
            np.isin(table["target"], numbers) | (is_recent & (table["span"] < 2 * table["step"]))
        ]
        scraped = np.full(len(self._names.targets), NEVER)
        np.maximum.at(scraped, rows["target"], rows["time"])
        silent: Table = rows[rows["time"] >= scraped[rows["target"]] - rows["step"] / 2]
        return silent

    def readings(
        self, since: int, until: int, silent: Table | None = None
    ) -> Iterator[PeriodReading]:
        """The known periods that start in this time, in order, with estimates for `silent`."""
        first, stop = np.searchsorted(self._edges[:-1], [since, until]).tolist()
        if first >= stop:
            return
        sums, table = self._padded(self._sums) + self._padded(self._bridged), self._table
        earliest = self._edges[max(first - _EARLIER_PERIODS, 0)]
        is_near = (table["first_time"] > earliest) & (table["first_time"] < until + 2 * self.reach)
        firsts = spread(first_increases(table[is_near], self._max_gap), self._edges, sums.shape[1])
        unseen = silences(table[:0] if silent is None else silent)
        pairs, columns, edges = list(self._names.pairs), (sums + firsts).tocsc(), self._edges
        table, found = table[np.argsort(table["stream"], kind="stable")], []
        for rows in np.split(table, np.flatnonzero(np.diff(table["stream"], prepend=-1)))[1:]:
            number = rows["stream"][0]
            restarts, silences_here = (t[t["stream"] == number] for t in (self._restarts, unseen))
            known = self._coverage.known(number, rows, restarts, edges)
            stream = StreamSums(pairs, columns, edges, known, rows)
            stream.estimate(restarts, silences_here, self._coverage.steps[number])
            found += [stream.reading(period) for period in range(first, stop) if known[period]]
        yield from sorted(found, key=lambda reading: reading[:2])
