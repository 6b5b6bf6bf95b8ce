"""Adding up repeated pairs, for files and raw events alike."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from flowshift.core.data.arrays import Floats, Ints
from flowshift.core.data.flows import Flows
from flowshift.streamer.records.names import check_size, join_flows

_LEAST_TO_POOL = 1_000_000  # pairs


def sum_pairs(rows: ArrayLike, columns: ArrayLike, counts: ArrayLike) -> tuple[Ints, Ints, Floats]:
    """Each pair once, by row and then by column."""
    keys = np.asarray(rows, np.int64) << 32 | np.asarray(columns, np.int64)
    pairs, places = np.unique(keys, return_inverse=True)
    sums = np.bincount(places, counts, len(pairs)).astype(np.float64)
    return (pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32), sums


def sum_flows(pieces: Iterable[Flows]) -> Flows:
    """With each pair once. Pieces are pooled whenever they outgrow the sum so far, so memory
    follows the distinct pairs. A sum that is past the limits of a period raises FlowError."""
    held: list[Flows] = []
    room = _LEAST_TO_POOL
    for piece in pieces:
        held.append(piece)
        if (room := room - len(piece.counts)) < 0:
            held = [_pooled(held)]
            room = len(held[0].counts) + _LEAST_TO_POOL
    return _pooled(held)


def _pooled(pieces: list[Flows]) -> Flows:
    flows = join_flows(pieces)
    rows, columns, counts = sum_pairs(flows.rows, flows.columns, flows.counts)
    check_size(len(flows.sources), len(flows.targets), len(counts))
    return Flows(flows.sources, flows.targets, rows, columns, counts)
