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
            self._move(slice(self.size), size + size // 8)
        self._show(size)

    def keep(self, entries: Longs) -> None:
        self._move(entries, self._capacity if 2 * len(entries) > self._capacity else len(entries))
        self._show(len(entries))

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

    def _move(self, entries: slice | Longs, capacity: int) -> None:
        for name, store in self._stores.items():
            kept = store[..., entries] if isinstance(entries, slice) else store.take(entries, -1)
            self._stores[name] = np.zeros((*store.shape[:-1], capacity), store.dtype)
            self._stores[name][..., : kept.shape[-1]] = kept
        self._capacity = capacity

    def _show(self, size: int) -> None:
        self.size = size
        for name, store in self._stores.items():
            self[name] = store[..., :size]
