"""What a machine remembers of the table that it learned from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

type Levels = tuple[Hashable, ...]
type Container = Literal["array", "frame", "xarray"]

ZERO_ONE: Levels = (0, 1)
SPINS: Levels = (-1, 1)
TRUTH: Levels = (False, True)


def is_numeric(levels: Levels) -> bool:
    """Tell whether a column's levels are numbers that stand for themselves."""
    return levels in (ZERO_ONE, SPINS)


@dataclass(frozen=True)
class Columns:
    """The columns' names, and each one's labels for off and on.

    `container` is the kind of table that they came in, and `dim` the name of their axis.
    """

    levels: tuple[Levels, ...]
    names: tuple[Hashable, ...] | None = None
    container: Container = "array"
    dim: Hashable = None

    @classmethod
    def plain(cls, width: int) -> "Columns":
        """Describe an unlabelled array of 0 and 1."""
        return cls((ZERO_ONE,) * width)

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def index(self) -> pd.Index:
        """The names, or the positions where there are none."""
        if self.names is None:
            return pd.RangeIndex(len(self), name=self.dim)
        index = pd.Index(list(self.names))
        return index if index.nlevels > 1 else index.rename(self.dim)

    def describe(self, position: int) -> str:
        """Name one column in a message."""
        return f"column {position if self.names is None else self.names[position]!r}"

    def order_in(self, names: Sequence[Hashable]) -> list[int]:
        """Return where each of these columns stands among `names`, which must hold no others."""
        assert self.names is not None
        positions, own = {name: k for k, name in enumerate(names)}, set(self.names)
        faults = {
            "lacks": [name for name in self.names if name not in positions],
            "has the extra": [name for name in names if name not in own],
        }
        said = [f"{verb} columns {some(found)}" for verb, found in faults.items() if found]
        if said:
            raise ValueError(f"The table {' and '.join(said)}.")
        return [positions[name] for name in self.names]

    def decode(self, states: NDArray) -> NDArray:
        """Return rows of unit states in the columns' own values."""
        distinct = set(self.levels)
        if distinct == {ZERO_ONE}:
            return states
        levels = np.array(self.levels, np.int8 if distinct <= {ZERO_ONE, SPINS} else object)
        return np.where(states > 0, levels[:, 1], levels[:, 0])

    def frame(self, states: NDArray, index: pd.Index | None = None) -> pd.DataFrame:
        """Return rows of unit states as a frame in the columns' own values."""
        frame = pd.DataFrame(self.decode(states), index, self.index).infer_objects()
        truths = [
            name for name, levels in zip(self.index, self.levels, strict=True) if levels[0] is False
        ]
        return frame.astype(dict.fromkeys(truths, bool)) if truths else frame

    def data_array(
        self, values: NDArray, dims: Sequence[Hashable], coords: Mapping[Any, Any] | None = None
    ) -> xr.DataArray:
        """Label an array whose last axis runs over the columns."""
        dim = "visible" if self.dim is None else self.dim
        names = {} if self.names is None else {dim: self.index.to_flat_index().rename(dim)}
        return xr.DataArray(values, {**(coords or {}), **names}, (*dims, dim))

    def like(self, rows: Any, values: NDArray) -> Any:
        """Label a number for each column with the rows of another table, if that has labels."""
        if isinstance(rows, pd.DataFrame) and values.ndim == 2:
            return pd.DataFrame(values, rows.index, self.index)
        if isinstance(rows, xr.DataArray) and values.ndim == rows.ndim:
            return self.data_array(values, rows.dims[:-1], row_coords(rows))
        return values

    def label_units(self, values: NDArray, table: Any, n_axes: int) -> Any:
        """Label a result that has, for each row of a table, `n_axes` axes over the columns."""
        values, source = values.reshape(*table.shape, *values.shape[1:]), table.source
        frames = isinstance(source, pd.DataFrame) or (source is None and self.container == "frame")
        if source is None and self.container == "array":
            return values
        if frames and values.ndim <= 2:
            rows = self.index if n_axes == 2 or values.ndim == 1 else getattr(source, "index", None)
            return (
                pd.Series(values, rows)
                if values.ndim == 1
                else pd.DataFrame(values, rows, self.index)
            )
        dims, coords = [f"batch_{axis}" for axis in range(len(table.shape))], {}
        if isinstance(source, pd.DataFrame):
            dims, coords = ["row"], {"row": source.index.to_flat_index().rename("row")}
        elif source is not None:
            dims, coords = list(source.dims[:-1]), row_coords(source)
        if n_axes == 2:
            dims.append(other := f"{self.dim or 'visible'}_other")
            coords[other] = self.index.to_flat_index().rename(other)
        labelled = self.data_array(values, dims, coords)
        return (
            labelled.transpose(..., labelled.dims[-1], labelled.dims[-2])
            if n_axes == 2
            else labelled
        )

    def state_of(self, position: int, label: Any) -> float:
        """Return the state that a label, or else 0 or 1, stands for in one column."""
        if pd.isna(label):
            return np.nan
        for levels in (self.levels[position], ZERO_ONE):
            if label in levels:
                return levels.index(label)
        raise ValueError(
            f"In {self.describe(position)}, {label!r} is not one of {some(self.levels[position])}."
        )

    def label(self, states: NDArray) -> Any:
        """Return new rows in the kind of table that the columns came in."""
        if self.container == "array":
            return self.decode(states)
        if self.container == "frame" and states.ndim == 2:
            return self.frame(states)
        batch = [f"batch_{axis}" for axis in range(states.ndim - 2)]
        return self.data_array(self.decode(states), ["row", *batch])


def row_coords(table: xr.DataArray) -> dict:
    """Return the coordinates that do not involve the last dimension."""
    return {name: c for name, c in table.coords.items() if table.dims[-1] not in c.dims}


def some(values: Sequence[object]) -> str:
    """List a few values in a message."""
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in values[:6])
    return shown if len(values) <= 6 else f"{shown} and {len(values) - 6} more"
