"""The nodes and pairs that a stream has shown, and their counts in the last few periods."""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np

from flowshift.core.data.arrays import (
    Flags,
    Floats,
    Ids,
    Ints,
    Longs,
    Singles,
    f32,
    kernel,
    vector_kernel,
)
from flowshift.core.data.columns import Columns
from flowshift.core.data.flows import Flows
from flowshift.core.data.forgotten import Forgotten
from flowshift.core.data.grid import Grid, run_starts
from flowshift.core.data.packing import Saved

RECENT = 8  # periods kept whole, so a change can be dated this far back
OWN = ("row", "column", "sightings", "recent", "settled")
SPARE_PAIRS = 20_000
PAIRS_PER_ACTIVE_PAIR = 12
_NOWHERE = np.uint32(2**32 - 1)


class Nodes(Saved):
    """One side's names, and the columns that models keep about them."""

    saved = ("names", "columns")
    # Most streams name the same nodes in every period.
    _last_names: tuple[str, ...]
    _last_ids: Ints

    def __init__(self) -> None:
        self.names: list[str] = []
        self.columns = Columns()
        self._index()

    def ids(self, names: Sequence[str]) -> Ints:
        """-1 for a name not yet admitted."""
        given = tuple(names)
        if given != self._last_names:
            ids = map(self._ids.get, given, repeat(-1))
            self._last_ids = np.fromiter(ids, np.int32, len(given))
            self._last_names = given
        return self._last_ids

    def among(self, names: Iterable[str]) -> Flags:
        """For each node, whether it has one of these names."""
        flags = np.zeros(len(self.names), np.bool_)
        flags[[self._ids[name] for name in names if name in self._ids]] = True
        return flags

    def admit(self, names: Sequence[str], positions: Ints) -> Ints:
        """The ids of `names[positions]`. New ones are numbered by name, whatever their order."""
        strangers = np.unique(positions[self.ids(names)[positions] < 0])
        if len(strangers):
            for name in sorted({names[k] for k in strangers.tolist()}, key=lambda n: (len(n), n)):
                self._ids[name] = len(self.names)
                self.names.append(name)
            self.columns.grow(len(self.names))
            self._last_ids[strangers] = [self._ids[names[k]] for k in strangers.tolist()]
            if len(set(self._last_names)) < len(self._last_names):
                self._last_names = ()  # a repeated name's other positions are out of date
        return self.ids(names)[positions]

    def named(self, ids: Ids) -> tuple[list[str], Ints]:
        """The names of these nodes, each once, and where each id is among them."""
        is_used = np.zeros(len(self.names), np.bool_)
        is_used[ids] = True
        return list(compress(self.names, is_used.tolist())), (
            is_used.cumsum(dtype=np.int32) - 1
        ).take(ids)

    def rename(self, names: dict[int, str]) -> dict[str, str]:
        """These nodes take these names. Returns each new name by the old one."""
        changes = {self.names[node]: name for node, name in names.items()}
        for node, name in names.items():
            if (other := self._ids.get(name, node)) not in names:  # it steps aside
                changes[name] = self.names[other] = f"{name} (earlier)"
        for node, name in names.items():
            self.names[node] = name
        self._index()
        return changes

    def keep_only(self, ends: Ids, pairs: Longs) -> None:
        """Forget the nodes missing from `ends[pairs]`, which is renumbered in place."""
        kept, ends[pairs] = np.unique(ends[pairs], return_inverse=True)
        self.names = [self.names[k] for k in kept.tolist()]
        self.columns.keep(kept.astype(np.int64))
        self._index()

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self._index()

    def _index(self) -> None:
        self._ids = {name: number for number, name in enumerate(self.names)}
        self._last_names, self._last_ids = (), np.zeros(0, np.int32)


class PairTable(Saved):
    """Pairs are stored in an order that does not depend on the order they were given in, so
    sums, and with them events, agree to the last bit however the flows were sent."""

    saved = (
        *("sources", "targets", "pairs", "forgotten"),
        *("periods", "pending", "usual_active", "ordered"),
    )
    _buckets: Ints  # a hash table from a pair to its position

    def __init__(self) -> None:
        self.sources, self.targets = Nodes(), Nodes()
        self.pairs = Columns()
        self.pairs.add("row", np.uint32)
        self.pairs.add("column", np.uint32)
        self.pairs.add("sightings", np.float32)
        self.pairs.add("recent", np.float64, RECENT)
        self.pairs.add("settled", np.float64)  # the open segment's counts, less the pending ones
        self.forgotten = Forgotten()
        self.periods = 0
        self.total = 0.0  # of the last period
        self.pending = 0  # recent periods that may yet turn out to belong to the next segment
        self.usual_active = 0.0
        self.forgot = False  # whether the last period's entry dropped pairs
        self.ordered = 0  # how many pairs were there when they were last sorted
        self._index(0)

    def enter(self, flows: Flows) -> None:
        """Record the next period."""
        self.forgot = self.pairs.size > SPARE_PAIRS + PAIRS_PER_ACTIVE_PAIR * self.usual_active
        if self.forgot:
            self._forget_rare_pairs()
        pairs = self.pairs
        self.periods += 1
        settles = self.pending == RECENT
        self.pending += not settles
        if gone := self.forgotten.pairs:
            _clear(gone["recent"][self.slot()], gone["settled"], settles)
        new = _enter_known(
            self.sources.ids(flows.sources),
            self.targets.ids(flows.targets),
            flows.rows,
            flows.columns,
            flows.counts,
            self._buckets,
            self.grid,
            self.shape,
            self.counts(),
            pairs["settled"],
            settles,
        )
        if len(new):
            self._enter_new(flows, new)
        # Pairs that came later slow every pass, so they are sorted in once that has added up.
        late = pairs.size - self.ordered
        if late and late * (self.periods & -self.periods) > pairs.size / 4:
            self._keep(np.arange(pairs.size))
        self.total, active = _tally(self.counts(), pairs["sightings"])
        self.usual_active += (active - self.usual_active) / min(self.periods, 32)

    def slot(self, age: int = 0) -> int:
        """Where a column of depth `RECENT` keeps the period `age` before the latest."""
        return (self.periods - 1 - age) % RECENT

    def counts(self, age: int = 0) -> Floats:
        return self._recent[self.slot(age)]

    def clear_model(self) -> None:
        """Drop the columns that a model has added."""
        for columns in (self.pairs, self.sources.columns, self.targets.columns):
            for name in [n for n in columns if n not in OWN and not n.startswith("segment")]:
                columns.remove(name)

    def pin(self, cells: Flags) -> None:
        """Remember these pairs for some 3,000 periods, whether or not they are seen."""
        self.pairs["sightings"][cells] = 1e30

    def segment_counts(self, without_last: int = 0) -> Floats:
        """Of the pairs that are remembered."""
        return self._summed(self.pairs, without_last)

    def segment_flows(self, without_last: int = 0) -> Flows:
        """All that flowed in the open segment."""
        return self._flows(*(self._summed(table, without_last) for table in self._tables()))

    def set_aside(self, name: str, without_last: int) -> None:
        """Keep the open segment's counts, under a name that begins with "segment"."""
        for table in self._tables():
            table.add(name, np.float64)
            table[name][:] = self._summed(table, without_last)

    def flows_aside(self, name: str) -> Flows:
        return self._flows(*(table[name] for table in self._tables()))

    def discard(self, name: str) -> None:
        for table in self._tables():
            table.remove(name)

    def begin_segment(self, periods: int, earlier: str | None = None) -> None:
        """From now on, the open segment is the last few periods, and any counts set aside."""
        for table in self._tables():
            table["settled"][:] = table.remove(earlier) if earlier else 0.0
        self.pending = periods

    @property
    def nbytes(self) -> int:
        names = 150 * (len(self.sources.names) + len(self.targets.names))
        parts = self.pairs, self.sources.columns, self.targets.columns, self._buckets
        return names + self.forgotten.nbytes + sum(part.nbytes for part in parts)

    def load(self, state: dict[str, Any]) -> None:
        super().load({"forgotten": Forgotten().save(), **state})  # format 1 has none
        self._index(0)

    def _tables(self) -> list[Columns]:
        """Those that hold segments' counts."""
        return [self.pairs, self.forgotten.pairs] if self.forgotten.pairs else [self.pairs]

    def _summed(self, table: Columns, without_last: int) -> Floats:
        total: Floats = table["settled"].copy()
        for age in reversed(range(without_last, self.pending)):
            total += table["recent"][self.slot(age)]
        return total

    def _flows(self, counts: Floats, forgotten_counts: Floats | None = None) -> Flows:
        """Per-pair counts with their names."""
        used = np.flatnonzero(counts)
        sources, rows = self.sources.named(self.pairs["row"][used])
        targets, columns = self.targets.named(self.pairs["column"][used])
        flows = Flows(sources, targets, rows, columns, counts[used])
        if forgotten_counts is not None:
            flows = self.forgotten.joined(flows, forgotten_counts)
        return flows.lined_up()

    def _enter_new(self, flows: Flows, new: Ids) -> None:
        rows = self.sources.admit(flows.sources, flows.rows[new]).astype(np.int64)
        columns = self.targets.admit(flows.targets, flows.columns[new])
        keys, owners = np.unique(rows << 32 | columns, return_inverse=True)
        first = self.pairs.size
        self.pairs.grow(first + len(keys))
        self.pairs["row"][first:] = keys >> 32
        self.pairs["column"][first:] = keys & 0xFFFFFFFF
        self.ordered = self.ordered or self.pairs.size
        self._index(first)
        self.counts()[first:] = np.bincount(owners, flows.counts[new])

    def _forget_rare_pairs(self) -> None:
        """Bound memory when pairs keep coming and going: drop the eighth seen least of late."""
        pairs = self.pairs
        sightings = pairs["sightings"]
        is_kept = (sightings > np.quantile(sightings, 1 / 8)) | (self.counts() > 0)
        kept, dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        of_counts = [n for n in pairs if n in ("recent", "settled") or n.startswith("segment")]
        self.forgotten.add(
            [self.sources.names[k] for k in pairs["row"][dropped].tolist()],
            [self.targets.names[k] for k in pairs["column"][dropped].tolist()],
            {name: pairs[name][..., dropped] for name in of_counts},
            room=pairs.size // 4,
        )
        self.sources.keep_only(pairs["row"], kept)
        self.targets.keep_only(pairs["column"], kept)
        self._keep(kept)

    def _keep(self, kept: Longs) -> None:
        """Keep these pairs, sorted so that each row's lie together."""
        keys = self.pairs["row"][kept].astype(np.int64) << 32 | self.pairs["column"][kept]
        self.pairs.keep(kept[np.argsort(keys, kind="stable")])
        self.ordered = self.pairs.size
        self._index(0)

    def _index(self, first: int) -> None:
        size, rows, columns = self.pairs.size, self.pairs["row"], self.pairs["column"]
        self.grid: Grid = rows, columns, run_starts(rows)
        self._recent: list[Floats] = list(self.pairs["recent"])
        self.shape = len(self.sources.names), len(self.targets.names)
        if first == 0 or 2 * size > len(self._buckets):
            self._buckets, first = np.zeros(1 << (2 * size).bit_length(), np.int32), 0
        _index_pairs(self._buckets, rows, columns, first)


@kernel
def _bucket(buckets: Ints, rows: Ids, columns: Ids, row: int, column: int) -> int:
    """The bucket that holds this pair's position plus one, or the empty one where it would go."""
    mask = len(buckets) - 1
    bucket = (((np.int64(row) << 32 | np.int64(column)) * -0x61C8864680B583EB) >> 32) & mask
    while buckets[bucket]:
        pair = buckets[bucket] - 1
        if rows[pair] == row and columns[pair] == column:
            break
        bucket = (bucket + 1) & mask
    return int(bucket)


@kernel
def _index_pairs(buckets: Ints, rows: Ids, columns: Ids, first: int) -> None:
    for pair in range(first, len(rows)):
        buckets[_bucket(buckets, rows, columns, rows[pair], columns[pair])] = pair + 1


@kernel
def _clear(counts: Floats, settled: Floats, settles: bool) -> None:
    for pair in range(len(counts)):
        if settles:
            settled[pair] += counts[pair]
        counts[pair] = 0.0


@kernel
def _enter_known(
    source_ids: Ints,
    target_ids: Ints,
    given_rows: Ints,
    given_columns: Ints,
    given_counts: Floats,
    buckets: Ints,
    grid: Grid,
    shape: tuple[int, int],
    counts: Floats,
    settled: Floats,
    settles: bool,
) -> Ids:
    """Put the flows of known pairs in the place of `counts`. Returns where the others are."""
    _clear(counts, settled, settles)
    (rows, columns, _), new_count = grid, 0
    places = _places_by_row(source_ids, target_ids, given_rows, given_columns, grid, shape)
    for k, place in enumerate(places):
        if place != _NOWHERE:
            counts[place] += given_counts[k]
        elif given_counts[k]:
            row, column = source_ids[given_rows[k]], target_ids[given_columns[k]]
            found = buckets[_bucket(buckets, rows, columns, row, column)]
            if found:
                counts[found - 1] += given_counts[k]
            else:
                places[new_count] = k
                new_count += 1
    return places[:new_count]


@kernel
def _places_by_row(
    source_ids: Ints,
    target_ids: Ints,
    given_rows: Ints,
    given_columns: Ints,
    grid: Grid,
    shape: tuple[int, int],
) -> Ids:
    """Where each flow's pair is, if that is quick to find.

    Flows mostly come row by row. So when a row first comes, its pairs are laid out by column.
    """
    rows, columns, starts = grid
    # Each has a first entry for the id -1.
    runs, by_column = np.full(shape[0] + 1, -1), np.full(shape[1] + 1, _NOWHERE)
    for run in range(len(starts) - 2, -1, -1):
        runs[rows[starts[run]] + 1] = run
    places, k, size = np.empty(len(given_rows), np.uint32), np.uint64(0), np.uint64(len(given_rows))
    while k < size:
        given = given_rows[k]
        run, runs[source_ids[given] + 1] = runs[source_ids[given] + 1], -1
        first, end = (starts[run], starts[run + 1]) if run >= 0 else (_NOWHERE, _NOWHERE)
        for pair in range(first, end):
            by_column[np.uint32(columns[pair] + 1)] = pair
        while k < size and given_rows[k] == given:
            place = by_column[np.uint32(target_ids[np.uint32(given_columns[k])] + 1)]
            places[k] = place if first <= place < end else _NOWHERE
            k += np.uint64(1)
    return places


@vector_kernel
def _tally(counts: Floats, sightings: Singles) -> tuple[float, int]:
    active = 0
    for pair in range(len(counts)):
        sightings[pair] = max(f32(0.98) * sightings[pair] + f32(counts[pair] > 0), f32(1e-20))
        active += counts[pair] > 0
    # Four sums, in an order that is fixed, take a quarter of the time of one.
    first = second = third = fourth = 0.0
    whole = len(counts) // 4 * 4
    for pair in range(0, whole, 4):
        first, second = first + counts[pair], second + counts[pair + 1]
        third, fourth = third + counts[pair + 2], fourth + counts[pair + 3]
    return first + second + third + fourth + counts[whole:].sum(), active
