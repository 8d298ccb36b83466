"""The one place where users' data become unit states."""

from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from pymc_rbm.tables.columns import SPINS, TRUTH, ZERO_ONE, Columns, Container, is_numeric, some
from pymc_rbm.tables.levels import complete_levels, encode, observed_labels
from pymc_rbm.tables.table import Table, dense_rows, row_chunks

_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "empty"}


def read_table(data: Any, known: Columns | None = None) -> Table:
    """Check `data` and return it as a table, inferring its columns unless they are `known`.

    Known columns are matched by name where both sides have names, and otherwise by position.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        raise TypeError("Expected a table, not a path. Read the file first, as by pandas.read_csv.")
    given = _as_container(data)
    data = _in_known_order(given, known)
    if data.ndim == 0 or 0 in data.shape:
        lack = "rows" if data.ndim and 0 in data.shape[:-1] else "columns"
        raise ValueError(f"The table has no {lack}: its shape is {data.shape}.")
    if known is not None and data.shape[-1] != len(known):
        raise ValueError(
            f"The table has {data.shape[-1]} columns (its shape is {data.shape}), "
            f"but the layer has {len(known)} units."
        )
    columns = _outline(data)
    if known is not None and columns.names is None:
        columns = replace(columns, names=known.names)
    source = data if isinstance(data, pd.DataFrame | xr.DataArray) else None
    values = _as_matrix(data)
    if isinstance(values, pd.DataFrame):
        values, columns = _encode_frame(values, columns, known)
    elif values.dtype == bool and isinstance(data, pd.DataFrame):
        columns = replace(columns, levels=(TRUTH,) * len(columns))
    filled, columns = _check_numbers(values, columns, known)
    table = Table(values, columns, data.shape[:-1], filled, source)
    return table if data is given else replace(table, restore=partial(_arranged_like, given))


def _arranged_like(given: Any, result: Any) -> Any:
    if isinstance(given, pd.DataFrame):
        return result[given.columns]
    unit_dim = result.dims[-1]
    labels = {unit_dim: given.indexes[unit_dim]} if unit_dim in given.indexes else {}
    return result.sel(labels).transpose(*given.dims)


def _as_container(data: Any) -> Any:
    if isinstance(data, xr.Dataset):
        return data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, pd.Series):
        return xr.DataArray(data.to_numpy(), {"visible": data.index.to_flat_index()}, ["visible"])
    if isinstance(data, dict):
        return pd.DataFrame(data)
    if sparse.issparse(data):
        return sparse.csr_array(data)
    if isinstance(data, pd.DataFrame | xr.DataArray | np.ma.MaskedArray):
        return data
    array = np.asarray(data)
    # NumPy would turn the NaN in a list of words into the word "nan".
    return np.asarray(data, object) if array.dtype.kind == "U" else array


def _outline(data: Any) -> Columns:
    container: Container = "array"
    index, dim = None, None
    if isinstance(data, pd.DataFrame):
        container, index, dim = "frame", data.columns, data.columns.name
    elif isinstance(data, xr.DataArray) and data.ndim:
        container, dim = "xarray", data.dims[-1]
        index = data.indexes.get(dim)
    if index is not None and index.has_duplicates:
        repeated = index[index.duplicated()].unique().tolist()
        raise ValueError(f"More than one column is named {some(repeated)}. Rename them.")
    names = None if index is None else tuple(index.tolist())
    return Columns((ZERO_ONE,) * (data.shape[-1] if data.ndim else 0), names, container, dim)


def _in_known_order(data: Any, known: Columns | None) -> Any:
    if known is None:
        return data
    if isinstance(data, xr.DataArray) and known.dim in data.dims:
        data = data.transpose(..., known.dim)
    names = _outline(data).names
    if names is None or known.names is None or names == known.names:
        return data
    unnamed = tuple(range(len(known)))
    if isinstance(data, xr.DataArray) and names == unnamed and set(known.names) != set(names):
        return data  # the coordinates that PyMC gives to a dimension that has none
    order = known.order_in(names)
    return data.iloc[:, order] if isinstance(data, pd.DataFrame) else data[..., order]


def _as_matrix(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        kind, *others = set(data.dtypes)
        uniform = not others and isinstance(kind, np.dtype) and kind.kind in "biuf"
        return data.to_numpy() if uniform else data
    values = data.to_numpy() if isinstance(data, xr.DataArray) else data
    values = values if values.ndim == 2 else values.reshape(-1, values.shape[-1])
    return values if values.dtype.kind in "biuf" else pd.DataFrame(values)


def _encode_frame(
    frame: pd.DataFrame, columns: Columns, known: Columns | None
) -> tuple[NDArray, Columns]:
    # Words become 0 and 1 here. Numbers pass through, to be judged with the rest of the table.
    values, mask = np.zeros(frame.shape, np.int8), np.zeros(frame.shape, bool)
    levels, labels = list(columns.levels), {}

    def put(position: int, cells: NDArray) -> None:
        gaps = np.isnan(cells)
        values[:, position], mask[:, position] = np.where(gaps, 0, cells), gaps

    for position, (_, column) in enumerate(frame.items()):
        where = columns.describe(position)
        if known is not None and not is_numeric(known.levels[position]):
            own = known.levels[position]
            if _holds_numbers(column) and not any(isinstance(x, int | float) for x in own):
                own = ZERO_ONE
            labels[position] = list(own)
        elif _holds_numbers(column):
            cells = (
                column.astype(object).where(column.notna()).to_numpy(float)
                if column.dtype.kind == "O"
                else column.to_numpy(float, na_value=np.nan)
            )
            _refuse_outside(cells[:, None], (-1, 0, 1), lambda _, where=where: where, 0)
            put(position, cells)
            if pd.api.types.infer_dtype(column) == "boolean":
                levels[position] = TRUTH
        else:
            labels[position] = (
                list(known.levels[position]) if known else observed_labels(column, where)
            )
    pairs = {tuple(pair) for pair in labels.values() if len(pair) == 2}
    for position, found in labels.items():
        where = columns.describe(position)
        levels[position] = complete_levels(found, list(pairs), where)
        put(position, encode(frame.iloc[:, position], levels[position], where))
    return np.ma.masked_array(values, mask), replace(columns, levels=tuple(levels))


def _holds_numbers(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.dtype.categories
        return (len(categories) != 2 and categories.inferred_type in _NUMBERS) or set(
            categories
        ) in ({0, 1}, {-1, 1})
    return column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column.dropna()) in _NUMBERS


def _refuse_outside(part: NDArray, allowed: tuple, describe: Any, first_row: int) -> None:
    wrong = (part == part) & ~np.logical_or.reduce([part == value for value in allowed])
    if wrong.any():
        row, column = (int(k) for k in np.argwhere(wrong)[0])
        raise ValueError(
            f"In {describe(column)}, row {first_row + row} holds {part[row, column].item()!r}. "
            "Binary columns hold 0 and 1, or all of them -1 and +1, with NaN for gaps."
        )


def _check_numbers(values: Any, columns: Columns, known: Columns | None) -> tuple[NDArray, Columns]:
    n_rows, width = values.shape
    numeric = np.array([levels is ZERO_ONE for levels in columns.levels])
    filled = np.full(n_rows, width, np.int32)
    zeros, negatives = np.zeros(width, bool), np.zeros(width, bool)
    for rows in row_chunks(n_rows, width):
        part = dense_rows(values, rows)
        if part.dtype.kind == "f":
            filled[rows] -= np.isnan(part).sum(1, np.int32)
        if part.dtype.kind == "f" or part.min() < -1 or part.max() > 1:
            _refuse_outside(part, (-1, 0, 1), columns.describe, rows.start)
        zeros |= (part == 0).any(0)
        negatives |= (part < 0).any(0)
    if negatives.any():
        expected = numeric if known is None else [levels == SPINS for levels in known.levels]
        stray = negatives if (zeros & numeric).any() else negatives & ~np.asarray(expected)
        if stray.any():
            raise ValueError(
                f"In {columns.describe(int(stray.argmax()))}, there is a -1 where the levels are 0 "
                "and 1. If it marks a gap, replace it with NaN."
            )
    elif known is None or (zeros & numeric).any() or SPINS not in known.levels:
        return filled, columns
    levels = tuple(SPINS if own is ZERO_ONE else own for own in columns.levels)
    return filled, replace(columns, levels=levels)
