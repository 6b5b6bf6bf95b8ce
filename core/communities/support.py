"""Which of the differences between two partitions the flows bear out.

The search picks whatever the noise favours, so a claim must earn more evidence than it takes to
write down which nodes it is about.
"""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from flowshift.core.communities.arcs import Matrix
from flowshift.core.communities.shifts import Shifts
from flowshift.core.data.arrays import Flags, Floats, Longs

# Bounds on the share of claims that are false. The evidence is itself a bound, so far fewer are.
DOUBT, MOVE_DOUBT = 0.05, 0.15
_ROUNDS = 3
_LEEWAY_FACTOR = 1.4  # the leeway is a mean, and the nodes that stand out have drawn more
_FAIR_SHARE = 0.01


class Support:
    def __init__(self, before: Matrix, after: Matrix, old: Longs, new: Longs) -> None:
        self._graphs = before, after
        self._old, self._new = old, new
        self._stayed = (old >= 0) & (new >= 0)
        self._shifts = Shifts(before, after, self._stayed)
        self._stayers = int(self._stayed.sum())

    def divisions(self, wholes: Longs, parts: Longs, sign: int) -> Flags:
        """For each whole, whether flow between its parts fell (`sign` -1) or rose (1).

        Both number the nodes, and `wholes` is -1 for a node that is in none.
        """
        shifts, inside = self._shifts, wholes >= 0
        if not inside.any():
            return inside[:0]
        nodes, partners = shifts.nodes, shifts.partners
        crosses = (wholes[nodes] == wholes[partners]) & (parts[nodes] != parts[partners])
        evidence = shifts.evidence(wholes, sign * crosses.astype(float))
        cells, sizes = np.unique(wholes[inside] << 32 | parts[inside], return_counts=True)
        ways = _log_factorial(np.bincount(wholes[inside]))
        ways -= np.bincount(cells >> 32, _log_factorial(sizes))
        return np.asarray(evidence > ways + np.log(max(len(evidence), 1) / DOUBT))

    def moves(self, cells: Longs, leeway: float) -> Flags:
        """Which nodes moved. `cells` numbers those that may have, by route, and is -1 for others.

        `leeway` is what the two searches may have drawn from the noise, in nats for each node.
        """
        shifts, suspects = self._shifts, np.flatnonzero(cells >= 0)
        turns, leeway = self._turns(cells >= 0), _LEEWAY_FACTOR * leeway
        alone = np.full(len(cells), -1)
        alone[suspects] = np.arange(len(suspects))
        moved = np.zeros(len(cells), np.bool_)
        for _ in range(_ROUNDS):
            # What real moves explain is neither noise nor leeway, and so others may then stand out.
            if known := moved.sum():
                shifts.discount(moved)
            evidence = shifts.evidence(alone, turns) - leeway * (1 - known / max(len(suspects), 1))
            moved[suspects] |= _discoveries(evidence, self._stayers)
            if moved.sum() in (known, len(suspects)):
                break

        # Nodes that are too light to tell one by one may still tell together.
        rest = np.where(moved, -1, cells)
        sizes = np.bincount(rest[rest >= 0])
        ways = _log_factorial(self._stayers) - _log_factorial(self._stayers - sizes)
        ways += sizes * leeway - _log_factorial(sizes)
        together = shifts.evidence(rest, turns * ~moved[shifts.partners])
        moved |= np.isin(rest, np.flatnonzero(together > ways - np.log(DOUBT)))
        return moved | self._followers(cells, moved)

    def newcomers(self, later: bool) -> Flags:
        """For each community of one graph, whether its links that the other lacks amount to much.

        Light pairs come and go by chance, so they must be many, or else carry a fair share.
        """
        labels = self._new if later else self._old
        count = labels.max(initial=-1) + 1
        if self._stayed[labels >= 0].all():
            return np.zeros(count, np.bool_)
        own, other = (sparse.triu(g + g.T).tocsr() for g in self._graphs[:: -1 if later else 1])
        fresh = sparse.coo_array(own - own.multiply(other.sign()))
        is_inside = labels[fresh.row] == labels[fresh.col]
        owners = labels[fresh.row[is_inside]]
        rarity = np.log(max((own + other).nnz, 1) / max(fresh.nnz, 1))
        are_many = np.bincount(owners, minlength=count) * rarity > np.log(max(count, 1) / DOUBT)
        flows = np.bincount(owners, fresh.data[is_inside], count)
        return np.asarray(are_many | (flows > _FAIR_SHARE * own.sum()))

    def _turns(self, is_suspect: Flags) -> Floats:
        """For each link, 1 if its ends came together and -1 if they parted."""
        nodes, partners = self._shifts.nodes, self._shifts.partners
        turns = np.zeros(len(nodes))
        earlier, later = self._shifts.flows
        for labels, flows, sign in ((self._old, earlier, -1), (self._new, later, 1)):
            turns += sign * (labels[nodes] == labels[partners])
            # A partner that goes wherever this link pulls it is no witness.
            totals = np.bincount(nodes, flows, len(labels))
            is_pulled = is_suspect[partners] & (3 * flows > totals[partners])
            turns[is_pulled] = np.nan
        return np.asarray(np.nan_to_num(turns) * self._stayed[partners])

    def _followers(self, cells: Longs, moved: Flags) -> Flags:
        """Nodes that had most of their flow, both times, with movers that went their way."""
        nodes, partners = self._shifts.nodes, self._shifts.partners
        is_led = moved[partners] & (cells[nodes] == cells[partners])
        follows = cells >= 0
        for flows in self._shifts.flows:
            follows &= np.bincount(nodes, flows * (is_led - 0.5), len(cells)) > 0
        return follows


def _discoveries(evidence: Floats, tests: int) -> Flags:
    """Benjamini and Hochberg's rule."""
    ranked = np.sort(evidence)[::-1]
    passing = ranked[ranked >= np.log(tests / (MOVE_DOUBT * np.arange(1, len(ranked) + 1)))]
    return np.asarray(evidence >= passing.min(initial=np.inf))


def _log_factorial(counts: Longs | int) -> Floats:
    return np.asarray(gammaln(np.asarray(counts) + 1.0))
