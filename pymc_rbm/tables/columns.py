"""What a machine remembers of the table that it learned from."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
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


def are_codes(levels: Levels) -> bool:
    """Tell whether a column's values are its states: the numbers from 0, or any number."""
    return levels == tuple(range(len(levels))) and not (levels and levels[0] is False)


def are_numbers(levels: Levels) -> bool:
    """Tell whether a column's labels are numbers."""
    return all(isinstance(x, int | float) and not isinstance(x, bool) for x in levels)


def takes_codes(levels: Levels) -> bool:
    """Tell whether codes can stand for a column's labels without being mistaken for them."""
    return levels == SPINS or not any(are_numbers((x,)) for x in levels)


@dataclass(frozen=True)
class Columns:
    """The columns' names, their `kinds` of unit, and the labels of each one's `levels` by code.

    `container` is the kind of table that they came in, and `dim` the name of their axis.
    """

    levels: tuple[Levels, ...]
    names: tuple[Hashable, ...] | None = None
    container: Container = "array"
    dim: Hashable = None
    kinds: tuple[str, ...] = ()
    #: The position of the column of class labels.
    target: int | None = None
    #: Whether binary columns may hold probabilities.
    fractions: bool = False
    #: Whether a gap is an item that its row's machine lacks, and not one to sum out.
    unrated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "kinds", self.kinds or ("bernoulli",) * len(self.levels))

    @classmethod
    def coded(cls, kinds: Sequence[str], n_levels: Sequence[int]) -> "Columns":
        """Describe an unlabelled array of states."""
        codes = {count: tuple(range(count)) for count in set(n_levels)}
        return cls(tuple(map(codes.__getitem__, n_levels)), kinds=tuple(kinds))

    @cached_property
    def are_coded(self) -> bool:
        """Whether every value is its own state."""
        return all(map(are_codes, {id(own): own for own in self.levels}.values()))

    @property
    def widths(self) -> list[int]:
        """How many rows of weights each column has: one for each level, if it is categorical."""
        pairs = zip(self.kinds, self.levels, strict=True)
        return [len(levels) if kind == "categorical" else 1 for kind, levels in pairs]

    def select(self, positions: Sequence[int]) -> "Columns":
        """Return some of the columns, as plain ones."""
        levels, names, kinds = (
            own and tuple(own[k] for k in positions)
            for own in (self.levels, self.names, self.kinds)
        )
        return Columns(levels, names, self.container, self.dim, kinds, None, self.fractions)  # type: ignore[arg-type]

    def by_level(self) -> "Columns":
        """Return the columns of results that have one for each level of a categorical column."""
        if "categorical" not in self.kinds:
            return self
        names = [
            each
            for name, kind, levels in zip(self.index, self.kinds, self.levels, strict=True)
            for each in ([f"{name}={x}" for x in levels] if kind == "categorical" else [name])
        ]
        return Columns(((),) * len(names), tuple(names), self.container, self.dim)

    def rating_scales(self) -> tuple[NDArray, NDArray]:
        """Return, by level, the origin and step that turn mean codes into evenly spaced ratings."""
        scales = []
        for kind, levels in zip(self.kinds, self.levels, strict=True):
            steps: Any = (
                np.diff(np.array(levels)) if kind == "ordinal" and are_numbers(levels) else ()
            )
            even = len(steps) and np.allclose(steps, steps[0])
            scales.append((levels[0], steps[0]) if even else (0, 1))
        origins, sizes = np.repeat(np.array(scales, float), self.widths, 0).T
        return origins, sizes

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

    def _labels(self, position: int, states: NDArray) -> NDArray:
        levels = self.levels[position]
        if not levels:
            return states
        plain = are_numbers(levels) or levels[0] is False
        return (np.array(levels) if plain else pd.Series(levels).to_numpy(object))[
            states.astype(int)
        ]

    def decode(self, states: Any) -> NDArray:
        """Return rows of states, such as a PyMC model's, in the columns' own values."""
        states = np.asarray(states)
        if set(self.levels) == {SPINS}:
            return (2 * states - 1).astype(np.int8)
        if self.are_coded or set(self.levels) == {ZERO_ONE}:
            return states
        return np.stack([self._labels(k, states[..., k]) for k in range(len(self))], -1)

    def frame(self, states: NDArray, index: pd.Index | None = None) -> pd.DataFrame:
        """Return rows of states as a frame in the columns' own values."""
        if len(set(self.kinds)) == 1 and (self.are_coded or set(self.levels) == {SPINS}):
            return pd.DataFrame(self.decode(states), index, self.index)
        frame = pd.DataFrame({k: self._labels(k, states[:, k]) for k in range(len(self))})
        ordered = {
            k: pd.CategoricalDtype(list(levels), ordered=True)
            for k, levels in enumerate(self.levels)
            if self.kinds[k] == "ordinal" and not are_numbers(levels)
        }
        frame = frame.infer_objects().astype(ordered).set_axis(self.index, axis=1)
        return frame if index is None else frame.set_axis(index)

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
        """Return the state that a label, or else a code, stands for in one column."""
        own = self.levels[position]
        if pd.isna(label):
            return np.nan
        if not own and isinstance(label, Real) and np.isfinite(float(label)):
            return float(label)
        for levels in (own, range(len(own) * takes_codes(own))):
            if label in levels:
                return levels.index(label)
        wanted = f"one of {some(own)}" if own else "a finite number"
        raise ValueError(f"In {self.describe(position)}, {label!r} is not {wanted}.")

    def label(self, states: NDArray) -> Any:
        """Return new rows in the kind of table that the columns came in."""
        if self.container == "array":
            return self.decode(states)
        if self.container == "frame" and states.ndim == 2:
            return self.frame(states)
        batch = [f"batch_{axis}" for axis in range(states.ndim - 2)]
        return self.data_array(self.decode(states), ["row", *batch])

    def label_sequences(self, states: NDArray) -> Any:
        """Return ``(sequences, frames, units)`` in the kind of table that the columns came in."""
        if self.container == "frame":
            index = pd.MultiIndex.from_product(
                map(range, states.shape[:2]), names=["sequence", "time"]
            )
            return self.frame(states.reshape(-1, len(self)), index)
        values = self.decode(states)
        return (
            values if self.container == "array" else self.data_array(values, ["sequence", "time"])
        )


def row_coords(table: xr.DataArray) -> dict:
    """Return the coordinates that do not involve the last dimension."""
    return {name: c for name, c in table.coords.items() if table.dims[-1] not in c.dims}


def some(values: Sequence[object]) -> str:
    """List a few values in a message."""
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in values[:6])
    return shown if len(values) <= 6 else f"{shown} and {len(values) - 6} more"
