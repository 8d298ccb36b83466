"""A table that has been read: rows of unit states on demand, and labels for results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from pymc_rbm.tables.columns import Columns, row_coords
from pymc_rbm.tables.stores import Store

_CHUNK_CELLS = 2**21


def row_chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Split rows into pieces of bounded memory, which depend on nothing but the shape."""
    size = max(1, _CHUNK_CELLS // max(width, 1))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def dense_rows(values: Any, rows: slice | NDArray) -> NDArray:
    """Return some rows of a dense, masked or sparse matrix, with NaN for masked cells."""
    part = values[rows]
    if sparse.issparse(part):
        return part.toarray()
    return np.where(part.mask, np.nan, part.data) if np.ma.is_masked(part) else np.asarray(part)


class _WithColumn:
    def __init__(self, values: Any, place: int, codes: NDArray) -> None:
        self.values, self.place, self.codes = values, place, codes
        self.shape = (values.shape[0], values.shape[1] + 1)

    def __getitem__(self, rows: Any) -> NDArray:
        part = dense_rows(self.values, rows)
        part = part if part.dtype.kind == "f" else part.astype(np.float32)
        return np.insert(part, self.place, self.codes[rows], axis=1)


class _WithoutColumn:
    def __init__(self, values: Any, place: int) -> None:
        self.values, self.place, self.shape = values, place, (values.shape[0], values.shape[1] - 1)

    def __getitem__(self, rows: Any) -> NDArray:
        return np.delete(dense_rows(self.values, rows), self.place, axis=1)


@dataclass(frozen=True)
class Table:
    """Checked data. `values` is the user's own matrix where possible, and is never copied whole.

    `shape` is that of the rows, `filled` counts each row's observed cells, and `source` is the
    labelled object that results should resemble, with its columns last and in the machine's order.
    """

    values: Any
    columns: Columns
    shape: tuple[int, ...]
    filled: NDArray
    source: pd.DataFrame | xr.DataArray | None = None
    #: Puts a result's columns and dimensions back in the order that they came in.
    restore: Callable[[Any], Any] = lambda result: result
    #: Whether `values` has -1 for the state 0, and whether it has probabilities.
    spins: bool = False
    soft: bool = False
    #: For the frames of sequences that stand end to end, how many each has.
    lengths: Any = None

    @classmethod
    def of_states(cls, states: NDArray, columns: Columns) -> "Table":
        """Wrap states that need no reading."""
        flat = states.reshape(-1, states.shape[-1])
        return cls(flat, columns, states.shape[:-1], (~np.isnan(flat)).sum(1))

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def n_gaps(self) -> int:
        """The number of missing cells."""
        return len(self) * len(self.columns) - int(self.filled.sum())

    @property
    def n_incomplete(self) -> int:
        """The number of rows with a gap."""
        return int(np.sum(self.filled < len(self.columns)))

    @property
    def store(self) -> Store | None:
        """Where the values lie, if they stay on disk."""
        values = self.values
        while isinstance(values, _WithColumn | _WithoutColumn):
            values = values.values
        return values if isinstance(values, Store) else None

    @property
    def firsts(self) -> NDArray:
        """Whether each frame begins a sequence."""
        firsts = np.zeros(len(self), bool)
        firsts[self.lengths.cumsum() - self.lengths] = True
        return firsts

    def take(self, rows: slice | NDArray = slice(None)) -> NDArray:
        """Return rows of unit states, with NaN for gaps."""
        part = dense_rows(self.values, rows)
        states = np.array(
            part, float if "gaussian" in self.columns.kinds else np.float32, order="C"
        )
        return np.maximum(states, 0, out=states) if self.spins else states

    def drawn(self, rows: NDArray, rng: np.random.Generator) -> NDArray:
        """Return the same, with a draw in place of each probability."""
        states = self.take(rows)
        if not self.soft:
            return states
        binary = np.array(self.columns.kinds) == "bernoulli"
        return np.where(binary, np.ceil(states - rng.random(states.shape, np.float32)), states)

    def row_sums(self) -> NDArray:
        """Return each row's sum, such as a document's length."""
        return np.asarray(self.values.sum(1, dtype=float)).reshape(self.shape)

    def with_column(self, columns: Columns, codes: NDArray) -> "Table":
        """Return the table with its target put in, to make up `columns`."""
        place, source = columns.target, self.source
        assert place is not None
        if isinstance(source, pd.DataFrame):
            source = source.copy(deep=False)
            source.insert(place, columns.index[place], np.nan)
        elif source is not None:
            source = columns.data_array(
                np.empty((*self.shape, len(columns))), source.dims[:-1], row_coords(source)
            )
        values, filled = _WithColumn(self.values, place, codes), self.filled + ~np.isnan(codes)
        return Table(values, columns, self.shape, filled, source, spins=self.spins, soft=self.soft)

    def without_target(self) -> "Table":
        """Return the table of the other columns."""
        place = self.columns.target
        assert place is not None
        columns = self.columns.select([k for k in range(len(self.columns)) if k != place])
        filled = self.filled - self.map_rows(lambda states, _: ~np.isnan(states[:, place]))
        values = _WithoutColumn(self.values, place)
        return Table(values, columns, self.shape, filled, spins=self.spins, soft=self.soft)

    def map_rows(self, function: Callable[[NDArray, slice], NDArray]) -> NDArray:
        """Apply a function to the states in pieces, and join its results."""
        chunks = list(row_chunks(len(self), len(self.columns)))
        first = function(self.take(chunks[0]), chunks[0])
        joined = np.empty((len(self), *first.shape[1:]), first.dtype)
        joined[chunks[0]] = first
        for rows in chunks[1:]:
            joined[rows] = function(self.take(rows), rows)
        return joined

    def require_complete(self, remedy: str) -> "Table":
        """Return this table, or raise an error that points at its first gap."""
        if self.n_gaps:
            row = int(np.argmax(self.filled < len(self.columns)))
            column = int(np.argmax(np.isnan(self.take(slice(row, row + 1))[0])))
            raise ValueError(f"Row {row} has a gap in {self.columns.describe(column)}. {remedy}")
        return self

    def label_rows(self, values: NDArray, name: str, axis: pd.Index | None = None) -> Any:
        """Label one value a row, or with `axis` one vector a row."""
        rows = values.shape[: values.ndim - (axis is not None)]
        if self.source is None or rows != self.shape or not values.ndim:
            return values[()]
        if isinstance(self.source, pd.DataFrame):
            if axis is None:
                return pd.Series(values, self.source.index, name=name)
            return pd.DataFrame(values, self.source.index, axis)
        dims, coords = list(self.source.dims[:-1]), row_coords(self.source)
        if axis is not None:
            dims, coords = [*dims, axis.name], {**coords, axis.name: axis}
        return xr.DataArray(values, coords, dims, name)

    def label_numbers(self, values: NDArray) -> Any:
        """Return a number for every cell, or for every level, in this table's own form."""
        if values.shape[-1] != len(self.columns):
            return self.columns.by_level().like(self.source, values.reshape(*self.shape, -1))
        if isinstance(self.source, pd.DataFrame):
            return self.restore(pd.DataFrame(values, self.source.index, self.source.columns))
        values = values.reshape(*self.shape, -1)
        return values if self.source is None else self.restore(self.source.copy(data=values))

    def label_cells(self, states: NDArray) -> Any:
        """Return unit states for every cell in this table's own form and values."""
        if isinstance(self.source, pd.DataFrame):
            frame = self.columns.frame(states, self.source.index)
            own = self.source.dtypes.items()
            frame.columns = self.source.columns
            return self.restore(
                frame.astype({name: kind for name, kind in own if _can_hold(kind, frame[name])})
            )
        return self.label_numbers(self.columns.decode(states))


def _can_hold(kind: Any, column: pd.Series) -> bool:
    if isinstance(kind, pd.CategoricalDtype):
        return bool(column.isin(kind.categories).all())
    nullable = isinstance(kind, pd.api.extensions.ExtensionDtype) and kind.kind in "biuf"
    return nullable and (kind.kind == "f" or column.dtype.kind in "biu")
