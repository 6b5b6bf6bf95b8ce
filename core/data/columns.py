"""Named arrays with one entry for each pair or node, which grow and shrink together."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from flowshift.core.data.arrays import Longs
from flowshift.core.data.packing import Saved


class Columns(Saved, dict[str, NDArray[Any]]):
    """Maps a name to its array. A column with a `depth` is several arrays, indexed first."""

    def __init__(self) -> None:
        self.size = 0
        self._capacity = 0
        self._stores: dict[str, NDArray[Any]] = {}

    def add(self, name: str, dtype: DTypeLike, depth: int | None = None) -> None:
        """Entries start at zero."""
        shape = (self._capacity,) if depth is None else (depth, self._capacity)
        self._stores[name] = np.zeros(shape, dtype)
        self[name] = self._stores[name][..., : self.size]

    def remove(self, name: str) -> NDArray[Any]:
        del self._stores[name]
        return self.pop(name)

    def grow(self, size: int) -> None:
        if size > self._capacity:
            self._resize(size + size // 8)
        self._show(size)

    def keep(self, entries: Longs) -> None:
        size = len(entries)
        for store in self._stores.values():
            for array in np.atleast_2d(store):  # in place, to spare a large table's memory
                array[:size], array[size : self.size] = array.take(entries), 0
        self._show(size)
        if 2 * size <= self._capacity:
            self._resize(size)

    @property
    def nbytes(self) -> int:
        return sum(store.nbytes for store in self._stores.values())

    def save(self) -> dict[str, Any]:
        return {"size": self.size, "arrays": dict(self)}

    def load(self, state: dict[str, Any]) -> None:
        self.clear()
        self._capacity = state["size"]
        self._stores = {**state["arrays"]}
        self._show(self._capacity)

    def _resize(self, capacity: int) -> None:
        for name, kept in self.items():
            store = self._stores[name] = np.zeros((*kept.shape[:-1], capacity), kept.dtype)
            store[..., : self.size] = kept
            self[name] = store[..., : self.size]
        self._capacity = capacity

    def _show(self, size: int) -> None:
        self.size = size
        for name, store in self._stores.items():
            self[name] = store[..., :size]
