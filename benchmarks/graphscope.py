"""GraphScope (Sun, Faloutsos, Papadimitriou and Yu, KDD 2007), the baseline of the TREE paper.

A segment is a direct product of row groups and column groups. The original codes 0/1 graphs; here
each block has TREE's Poisson code, so that the two differ only in their partitions and in TREE's
price for a change. It shares flowshift's pair table and its kernel for a two-way split, and
resumes each search from the open segment's groups.
"""

import math

import numpy as np

from flowshift.core import Flows
from flowshift.core.data.arrays import kernel
from flowshift.core.data.pair_table import PairTable
from flowshift.core.tree.codes import integer_bits, poisson_bits
from flowshift.core.tree.splits import best_prefix

MAX_ROUNDS = 20


class GraphScope:
    def __init__(self, resumes: bool = True) -> None:
        self.resumes = resumes  # or each search starts from one block
        self.table = PairTable()
        self.groups = np.zeros(0, np.int64), np.zeros(0, np.int64)  # of each row, of each column
        self.periods = 0  # in the open segment
        self.bits = 0.0

    def update(self, flows: Flows) -> float:
        """The bits saved by starting a new segment with this period: a change if positive."""
        table = self.table
        table.enter(flows)
        if table.forgot or table.shape != tuple(map(len, self.groups)):
            self.groups = tuple(np.zeros(size, np.int64) for size in table.shape)
            if self.periods:
                self.bits, self.groups = self._search(table.segment_counts(1), self.periods)
        alone, own_groups = self._search(table.counts(), 1)
        score = 0.0
        if self.periods:
            joined, groups = self._search(table.segment_counts(), self.periods + 1)
            score = joined - self.bits - alone
            if score <= 0:
                self.periods, self.bits, self.groups = self.periods + 1, joined, groups
                return score
        table.begin_segment(1)
        self.periods, self.bits, self.groups = 1, alone, own_groups
        return score

    @property
    def blocks(self) -> int:
        return math.prod(int(labels.max()) + 1 for labels in self.groups)

    def _search(self, counts, periods):
        groups = tuple(labels * self.resumes for labels in self.groups)
        return search(*self.table.grid[:2], counts, float(periods), *groups), groups


@kernel
def search(rows, columns, counts, periods, row_groups, column_groups):
    """Improve the groups in place, one axis at a time, and return the code length."""
    bits, idle = np.inf, 0
    for turn in range(2 * MAX_ROUNDS):
        ends, groups = (columns, column_groups) if turn % 2 else (rows, row_groups)
        far_ends, far_groups = (rows, row_groups) if turn % 2 else (columns, column_groups)
        far_sizes = np.bincount(far_groups)
        profiles = np.zeros((len(groups), len(far_sizes)))
        for pair in range(len(counts)):
            profiles[ends[pair], far_groups[far_ends[pair]]] += counts[pair]
        found = _search_axis(profiles, far_sizes * periods, groups) + _groups_bits(far_sizes)
        idle = idle + 1 if found > bits - 1e-6 else 0
        bits = found
        if idle:
            break
    return bits


@kernel
def _search_axis(profiles, widths, groups):
    """Regroup, split while that pays, then merge while that pays."""
    bits = _bits(profiles, widths, groups)
    for move in range(3):
        while True:
            trial = groups.copy()
            if move == 1:
                _split(profiles, trial)
            if move == 2:
                _merge(profiles, widths, trial)
            else:
                _regroup(profiles, widths, trial)
            trial_bits = _bits(profiles, widths, trial)
            if trial_bits > bits - 1e-6:
                break
            bits = trial_bits
            for node in range(len(groups)):
                groups[node] = trial[node]
    return bits


@kernel
def _blocks(profiles, groups):
    sizes = np.bincount(groups)
    totals = np.zeros((len(sizes), profiles.shape[1]))
    for node in range(len(groups)):
        for far in range(profiles.shape[1]):
            totals[groups[node], far] += profiles[node, far]
    return sizes, totals


@kernel
def _groups_bits(sizes):
    """How many groups there are, and each node's by the entropy of their sizes."""
    bits, nodes = integer_bits(len(sizes)), sizes.sum()
    for size in sizes:
        bits += size * math.log2(nodes / size)
    return bits


@kernel
def _bits(profiles, widths, groups):
    sizes, totals = _blocks(profiles, groups)
    bits = _groups_bits(sizes)
    for group in range(len(sizes)):
        for far in range(len(widths)):
            bits += poisson_bits(totals[group, far], sizes[group] * widths[far])
    return bits


@kernel
def _regroup(profiles, widths, groups):
    """Move each node to the group nearest in KL divergence, until none moves."""
    for _ in range(MAX_ROUNDS):
        sizes, logs = _blocks(profiles, groups)
        due = np.zeros(len(sizes))
        for group in range(len(sizes)):
            for far in range(len(widths)):
                each = (logs[group, far] + 1e-3) / sizes[group]
                due[group] += each
                logs[group, far] = math.log(each)
        moved = False
        for node in range(len(groups)):
            best, nearest = -np.inf, 0
            for group in range(len(sizes)):
                fit = -due[group]
                for far in range(len(widths)):
                    fit += profiles[node, far] * logs[group, far]
                if fit > best:
                    best, nearest = fit, group
            moved |= nearest != groups[node]
            groups[node] = nearest
        _close_gaps(groups)
        if not moved:
            break


@kernel
def _split(profiles, groups):
    """Halve the group that fits worst, by its nodes' totals in the block that fits worst."""
    sizes, totals = _blocks(profiles, groups)
    misfit = np.zeros(totals.shape)
    for node in range(len(groups)):
        group = groups[node]
        for far in range(totals.shape[1]):
            mean = totals[group, far] / sizes[group]
            if mean > 0 and sizes[group] > 1:
                misfit[group, far] += (profiles[node, far] - mean) ** 2 / mean - 1
    group, far = divmod(misfit.argmax(), totals.shape[1])
    members = np.flatnonzero(groups == group)
    sums = np.empty(len(members))
    for member in range(len(members)):
        sums[member] = profiles[members[member], far]
    high, _ = best_prefix(sums)
    for member in range(len(members)):
        if high[member]:
            groups[members[member]] = len(sizes)


@kernel
def _merge(profiles, widths, groups):
    """Join each group with the free one that it saves most with, if any."""
    sizes, totals = _blocks(profiles, groups)
    own = np.zeros(len(sizes))
    for group in range(len(sizes)):
        own[group] = _group_bits(totals[group], totals[group], 0, sizes[group], widths)
    into, is_taken = np.arange(len(sizes)), np.zeros(len(sizes), np.bool_)
    for one in range(len(sizes)):
        least = 0.0
        for other in range(one):
            if not is_taken[other]:
                size = sizes[one] + sizes[other]
                joined = _group_bits(totals[one], totals[other], 1, size, widths)
                if joined - own[one] - own[other] < least:
                    least, into[one] = joined - own[one] - own[other], other
        if least < 0:
            is_taken[one] = is_taken[into[one]] = True
    for node in range(len(groups)):
        groups[node] = into[groups[node]]
    _close_gaps(groups)


@kernel
def _group_bits(totals, more_totals, with_more, size, widths):
    """The part of the code length that depends on one group, or on two that are joined."""
    bits = -size * math.log2(size)
    for far in range(len(widths)):
        bits += poisson_bits(totals[far] + with_more * more_totals[far], size * widths[far])
    return bits


@kernel
def _close_gaps(groups):
    numbers, used = np.bincount(groups), 0
    for group in range(len(numbers)):
        numbers[group], used = used, used + (numbers[group] > 0)
    for node in range(len(groups)):
        groups[node] = numbers[groups[node]]
