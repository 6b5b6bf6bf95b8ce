"""Names of nodes and streams, and the checks that every period passes whatever its source."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any, TypeVar
from unicodedata import normalize

import numpy as np

from flowshift.core.data.arrays import Ints
from flowshift.core.data.flows import Flows
from flowshift.core.errors import FlowError
from flowshift.streamer.records.limits import MAX_NAME_LENGTH, MAX_NODES, MAX_PAIRS

DEFAULT_STREAM = "default"

Name = TypeVar("Name", bound=Hashable)


def stream_name(key: bytes | None) -> str:
    """The stream that a record's key names."""
    try:
        return clean_names([key.decode()], "stream")[0] if key else DEFAULT_STREAM
    except UnicodeDecodeError:
        raise FlowError("the key, which names the stream, is not UTF-8 text") from None


def clean_names(names: Sequence[str | int], side: str) -> list[str]:
    """Names as text. An accent is the same whether or not it is a character of its own."""
    texts = list(map(str, names))
    if not "".join(texts).isascii():
        texts = [normalize("NFC", text) for text in texts]
    if not all(texts):
        raise FlowError(f"a {side} has an empty name")
    if max(map(len, texts), default=0) > MAX_NAME_LENGTH:
        raise FlowError(
            f"the {side} {max(texts, key=len)[:40]!r}... is over the limit of "
            f"{MAX_NAME_LENGTH:,} characters"
        )
    return texts


def numbering(names: Sequence[Any] = ()) -> defaultdict[Any, int]:
    """Gives each new name the next number."""
    return defaultdict(count(len(names)).__next__, zip(names, count()))


def number_names(names: Sequence[Name]) -> tuple[list[Name], Ints]:
    """The distinct names, and where each of the given ones is among them."""
    numbers = numbering()
    positions = np.fromiter(map(numbers.__getitem__, names), np.int32, len(names))
    return list(numbers), positions


def check_size(sources: int, targets: int, pairs: int) -> None:
    sizes = (sources, MAX_NODES, "sources"), (targets, MAX_NODES, "targets")
    for size, limit, what in (*sizes, (pairs, MAX_PAIRS, "pairs")):
        if size > limit:
            raise FlowError(f"the period has {size:,} {what}, over the limit of {limit:,}")


def join_flows(pieces: Sequence[Flows]) -> Flows:
    """The sum of several sets of flows, with each name listed once."""
    sources, rows = join_numbered([(piece.sources, piece.rows) for piece in pieces])
    targets, columns = join_numbered([(piece.targets, piece.columns) for piece in pieces])
    return Flows(sources, targets, rows, columns, np.concatenate([p.counts for p in pieces]))


def join_numbered(sides: Sequence[tuple[Sequence[Name], Ints]]) -> tuple[list[Name], Ints]:
    """Several lists of names, each with numbers into it, as one list with numbers into that."""
    distinct, positions = number_names([name for names, _ in sides for name in names])
    renumbered, offset = [], 0
    for names, numbers in sides:
        renumbered.append(positions[offset:].take(numbers))
        offset += len(names)
    return distinct, np.concatenate(renumbered)


def take_pairs(flows: Flows, pairs: Any) -> Flows:
    """The pairs that a slice, a mask or an index array picks, with only the names that they use."""
    sources, rows = used_names(flows.sources, flows.rows[pairs])
    targets, columns = used_names(flows.targets, flows.columns[pairs])
    return Flows(sources, targets, rows, columns, flows.counts[pairs])


def used_names(names: Sequence[Name], numbers: Ints) -> tuple[Sequence[Name], Ints]:
    """Only the names that the numbers use; the very same list if that is all of them."""
    if len(names) > 8 * len(numbers):  # sorting a few numbers beats a pass over all the names
        used, renumbered = np.unique(numbers, return_inverse=True)
    else:
        uses = np.bincount(numbers, minlength=len(names))
        used = uses.nonzero()[0].astype(np.int32)
        if len(used) == len(names):
            return names, numbers
        renumbered = ((uses > 0).cumsum() - 1).take(numbers)
    return [names[number] for number in used.tolist()], renumbered.astype(np.int32)
