"""Whether the flows between two sets of nodes shifted by more than the others did.

A link is a pair's flow in both directions, seen from one end. If only chance tells two graphs
apart, all of a node's links have about the same share of their flow in the later one. How far the
shares stray is read from the graphs themselves, among links of a like size, so that it holds for
counts, bursts and bytes alike, in any unit.
"""

import numpy as np
from scipy.special import logsumexp

from flowshift.core.communities.arcs import Matrix
from flowshift.core.data.arrays import Flags, Floats, Longs

LEAST_STRATUM = 30  # links
# Noise strikes links one at a time. So where a node both lost and found much of its flow, those
# links count only this much in the measure of noise.
SWAP_WEIGHT = 0.01
_FAR = 5  # times the median link's change, in logarithms
_FOLDS, _SHARES = (1.5, 20), (0.1, 0.8)  # from the calmest graph to the noisiest
_FITS = 4
_WORTH_A_LOOK = 2.0  # nats; less is never enough, so the normal approximation will do
_STEPS = np.geomspace(1e-3, 1e3, 64)
_SLOPES = np.r_[-1e30, -_STEPS[::-1], 0, _STEPS, 1e30]


class Shifts:
    """Link k runs from `nodes[k]`, which is in both graphs, to `partners[k]`."""

    def __init__(self, before: Matrix, after: Matrix, stayed: Flags) -> None:
        both = before.astype(complex) + after.astype(complex) * 1j  # both graphs on one pattern
        links = (both + both.T).tocsr().tocoo()  # each node's lie together
        used = stayed[links.row] & (links.row != links.col) & (links.data != 0)
        self.nodes, self.partners = (ends[used].astype(np.int64) for ends in (links.row, links.col))
        self.flows: tuple[Floats, Floats] = links.data.real[used], links.data.imag[used]
        self._starts = np.flatnonzero(np.diff(self.nodes, prepend=-1))
        self._is_lasting = stayed[self.partners]
        self._is_swapped = self._swapped(len(stayed))
        self._sizes = self.flows[0] + self.flows[1]
        self._shares = self.flows[1] / self._sizes
        self._weights: Floats = np.sqrt(self._sizes)
        usual = _means(self._shares, self._weights, self._starts)
        self._scales = np.sqrt(np.maximum(usual * (1 - usual), 1e-12))
        self._fit(self._is_swapped, _FITS)

    def discount(self, has_moved: Flags) -> None:
        """Measure the noise again, all but leaving out the links of these nodes."""
        self._fit(self._is_swapped | has_moved[self.nodes] | has_moved[self.partners], _FITS // 2)

    def evidence(self, groups: Longs, turns: Floats) -> Floats:
        """For each group of nodes, in nats, that its links rose where `turns` is 1 and fell at -1.

        It is Chernoff's bound: chance gives `e` nats or more at most once in exp(e) times.
        `groups` numbers each node's group, or is -1.
        """
        count = int(groups.max(initial=-1)) + 1
        used = np.flatnonzero(groups[self.nodes] >= 0)
        nodes, strata = self.nodes[used], self._strata[used]
        weights, turns = self._weights[used], turns[used]
        owners, scale = groups[nodes], np.sqrt(weights)
        loads = scale * (turns - _means(turns, weights, np.flatnonzero(np.diff(nodes, prepend=-1))))
        # A link inside a group is seen from both ends, and is not two witnesses.
        copies = 1.0 + (groups[self.partners[used]] == owners)
        sums = np.maximum(np.bincount(owners, loads * scale * self._errors[used], count), 0)
        best_slope = sums / np.maximum(np.bincount(owners, copies * loads**2, count), 1e-9)
        normal = sums * best_slope / 2

        close = normal[owners] >= _WORTH_A_LOOK
        owners, strata, loads, copies = owners[close], strata[close], loads[close], copies[close]
        bound = np.zeros(count)
        for slope in np.outer(np.geomspace(1 / 64, 4, 13), best_slope):
            costs = self._cumulant(strata, slope[owners] * loads * copies) / copies
            bound = np.maximum(bound, slope * sums - np.bincount(owners, costs, count))
        return np.where(normal >= _WORTH_A_LOOK, bound, normal)

    def _fit(self, is_doubted: Flags, times: int) -> None:
        self._strata = _strata(self._sizes, self._is_lasting, ~is_doubted)
        trust = np.where(is_doubted, SWAP_WEIGHT, 1.0)
        for _ in range(times):
            errors, strays, votes = _strays(
                self._shares, self._scales, self._weights, trust, self._starts
            )
            self._weights = (1 / _variances(strays, votes, self._strata))[self._strata]
        self._errors = errors
        strays = np.where(self._is_swapped, errors, strays)  # as far out as a link can be already
        self._cumulants = _cumulants(strays * np.sqrt(self._weights), votes, self._strata)

    def _swapped(self, size: int) -> Flags:
        """The links that fell or rose far, of nodes that have much of their flow on both kinds.

        The calmer most links are, the less it takes.
        """
        earlier, later = (flows / max(flows.sum(), 1e-300) for flows in self.flows)
        is_lasting = self._is_lasting
        rises = np.log(later + 1e-300) - np.log(earlier + 1e-300)
        usual = np.median(abs(rises[is_lasting])) if is_lasting.any() else 0
        far = np.clip(_FAR * usual, *np.log(_FOLDS))
        needed = np.interp(far, np.log(_FOLDS), _SHARES)
        ended, began = is_lasting & (rises < -far), is_lasting & (rises > far)
        has_swapped = np.ones(size, np.bool_)
        for flows, is_far in ((earlier, ended), (later, began)):
            has_swapped &= np.bincount(self.nodes, flows * (is_far - needed), size) > 0
        return np.asarray((ended | began) & (has_swapped[self.nodes] | has_swapped[self.partners]))

    def _cumulant(self, strata: Longs, slopes: Floats) -> Floats:
        """Read off the table by chords, which errs on the safe side."""
        right = np.searchsorted(_SLOPES, slopes).clip(1, len(_SLOPES) - 1)
        inner = np.where(slopes > 0, right - 1, right)
        rises = np.diff(self._cumulants) / np.diff(_SLOPES)
        beyond = slopes - _SLOPES[inner]
        return np.asarray(self._cumulants[strata, inner] + rises[strata, right - 1] * beyond)


def _means(values: Floats, weights: Floats, starts: Longs) -> Floats:
    """For each link, over the links of its node, which begin at one of `starts`."""
    means = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    return means.repeat(np.diff(starts, append=len(values)))


def _strays(
    shares: Floats, scales: Floats, weights: Floats, trust: Floats, starts: Longs
) -> tuple[Floats, Floats, Floats]:
    """Each link's error, that as if it had not drawn its node's mean, and what it tells of noise.

    Errors are from the node's mean, since a node that grew or shrank as a whole has not moved.
    """
    trusted, degrees = weights * trust, np.diff(starts, append=len(shares))
    errors = (shares - _means(shares, trusted, starts)) / scales
    own = trusted / np.add.reduceat(trusted, starts).repeat(degrees)
    others = np.add.reduceat(own**2 / weights, starts).repeat(degrees) * weights - own**2
    freedom = (1 - own) ** 2 + np.maximum(others, 0)
    return errors, errors / np.sqrt(np.maximum(freedom, 1e-9)), trust * np.minimum(freedom, 1)


def _strata(sizes: Floats, is_lasting: Flags, is_trusted: Flags) -> Longs:
    """Links within a factor of two, but enough of them. Those to passing nodes are kept apart."""
    doublings = (np.log2(sizes) - np.log2(sizes.min(initial=1e300))).astype(np.int64)
    strata = np.zeros(len(sizes), np.int64)
    for chosen in (is_lasting, ~is_lasting):
        counts = np.bincount(doublings[chosen], is_trusted[chosen])
        numbers, filled, left = np.zeros(len(counts), np.int64), 0, counts.sum()
        number, least = strata.max(initial=0) + 1, np.clip(left // 4, 1, LEAST_STRATUM)
        for doubling in reversed(range(len(counts))):
            numbers[doubling] = number
            filled, left = filled + counts[doubling], left - counts[doubling]
            if min(filled, left) >= least:
                number, filled = number + 1, 0
        strata[chosen] = numbers[doublings[chosen]]
    return np.asarray(strata - strata.min(initial=2))


def _variances(strays: Floats, votes: Floats, strata: Longs) -> Floats:
    """Each stratum also gets one vote from the one above or below, lest it be calm by luck."""
    squares, totals = np.bincount(strata, votes * strays**2), np.bincount(strata, votes)
    own = (squares + 1e-9) / (totals + 1e-9)
    padded = np.r_[own[:1], own, own[-1:]]
    variances: Floats = (squares + np.maximum(padded[:-2], padded[2:])) / (totals + 1)
    return variances.clip(1e-12)


def _cumulants(errors: Floats, votes: Floats, strata: Longs) -> Floats:
    """The logarithm of the mean of exp(slope * error), for each stratum and each of `_SLOPES`."""
    count, votes = strata.max(initial=-1) + 1, votes + 1e-12
    # One more vote, for an error of the usual size, keeps a stratum from being empty.
    means = np.bincount(strata, votes * errors) / (np.bincount(strata, votes) + 1)
    errors = np.r_[errors - means[strata], -1 - means, 1 - means]
    strata, votes = np.r_[strata, np.tile(np.arange(count), 2)], np.r_[votes, [0.5] * 2 * count]
    classes = np.round(16 * np.arcsinh(errors)).astype(np.int64)
    classes -= classes.min(initial=0)
    width = classes.max(initial=0) + 1
    totals, sums = (
        np.bincount(strata * width + classes, weights, count * width).reshape(count, width)
        for weights in (votes, votes * errors)
    )
    table = np.zeros((count, len(_SLOPES)))
    for row, total, values in zip(table, totals, sums, strict=True):
        centres, chances = values[total > 0] / total[total > 0], total[total > 0] / total.sum()
        row[:] = logsumexp(np.outer(_SLOPES, centres) + np.log(chances), axis=1)
    return table
