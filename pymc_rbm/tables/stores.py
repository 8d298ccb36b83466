"""Tables that stay on disk, and are read a block of rows at a time."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from cachetools import LRUCache
from numpy.typing import NDArray

#: The bytes that are shuffled together. A table that is no larger is simply read.
WINDOW = 2**26
_BLOCK, _HANDY_BYTES, _FEWEST_HANDY = 2**20, 2**24, 12_000


def is_lazy(data: Any) -> bool:
    """Tell whether an array is a memory map, or is backed by Dask, Zarr or a file."""
    if isinstance(data, xr.DataArray):
        return not data.variable._in_memory or isinstance(data.data, np.memmap)
    return isinstance(data, np.memmap) or (hasattr(data, "chunks") and hasattr(data, "dtype"))


def opened(data: Any) -> Any:
    """Return a lazy array as a `Store`, or in memory if it is small."""
    large = (
        data.ndim == 2 and data.dtype.kind in "biuf" and data.size * data.dtype.itemsize > WINDOW
    )
    return Store(data) if large else _computed(data)


def _computed(part: Any) -> NDArray:
    # Worker processes would send each block back, and threads would each hold one.
    return np.array(part.compute(scheduler="synchronous") if hasattr(part, "compute") else part)


class Store:
    """A matrix that keeps its latest blocks in memory, and evenly spaced `handy` rows for good."""

    ndim = 2

    def __init__(self, source: Any) -> None:
        chunks = getattr(source, "chunks", None) or getattr(source, "encoding", {}).get("chunks")
        self.source = source.variable if isinstance(source, xr.DataArray) else source
        self.shape, self.dtype = source.shape, np.dtype(source.dtype)
        row_bytes, chunk = (
            self.shape[1] * self.dtype.itemsize,
            int(np.max(chunks[0])) if chunks else 1,
        )
        self.block_rows = chunk * -(-_BLOCK // (chunk * row_bytes))
        self.blocks_per_window = max(WINDOW // (self.block_rows * row_bytes), 1)
        self._blocks: LRUCache = LRUCache(self.blocks_per_window + 1)
        self.spacing = max(self.shape[0] // max(_HANDY_BYTES // row_bytes, _FEWEST_HANDY), 1)
        self.handy = np.arange(0, self.shape[0], self.spacing)
        # A random row from each stretch, in case the table has a period.
        self.handy += np.random.default_rng(0).integers(self.spacing, size=len(self.handy))
        self.handy[-1] = min(self.handy[-1], self.shape[0] - 1)

    def _block(self, number: int) -> NDArray:
        if number not in self._blocks:
            start = number * self.block_rows
            self._blocks[number] = _computed(self.source[start : start + self.block_rows])
        return self._blocks[number]

    @cached_property
    def handy_rows(self) -> NDArray:
        """The cells of the `handy` rows."""
        return self._gathered(self.handy)

    def _gathered(self, rows: NDArray) -> NDArray:
        found, (numbers, places) = (
            np.empty((len(rows), self.shape[1]), self.dtype),
            divmod(rows, self.block_rows),
        )
        order = np.argsort(numbers, kind="stable")
        edges = np.flatnonzero(np.diff(numbers[order], prepend=-1, append=-1)).tolist()
        groups = [order[start:stop] for start, stop in pairwise(edges)]
        for members in sorted(groups, key=lambda own: int(numbers[own[0]]) not in self._blocks):
            found[members] = self._block(int(numbers[members[0]]))[places[members]]
        return found

    def __getitem__(self, rows: slice | NDArray) -> NDArray:
        if isinstance(rows, slice):
            return self._gathered(np.arange(*rows.indices(self.shape[0])))
        handy = (self.handy[rows // self.spacing] == rows).all()
        return self.handy_rows[rows // self.spacing] if handy else self._gathered(rows)

    def shuffled(self, rows: NDArray, rng: np.random.Generator) -> NDArray:
        """Return sorted rows in a random order that reads each block once."""
        blocks = np.split(
            rows, np.searchsorted(rows, np.arange(self.block_rows, self.shape[0], self.block_rows))
        )
        order, size = rng.permutation(len(blocks)), self.blocks_per_window
        windows = (order[first : first + size] for first in range(0, len(order), size))
        return np.concatenate(
            [rng.permutation(np.concatenate([blocks[k] for k in own])) for own in windows]
        )
