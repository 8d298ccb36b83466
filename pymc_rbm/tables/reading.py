"""The one place where users' data become unit states."""

from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pymc_rbm.tables.columns import ZERO_ONE, Columns, Container, some
from pymc_rbm.tables.encoding import encode_table
from pymc_rbm.tables.inference import infer_columns
from pymc_rbm.tables.stores import Store, is_lazy, opened
from pymc_rbm.tables.table import Table, row_chunks


def read_table(data: Any, known: Columns | None = None, visible: Any = None) -> Table:
    """Check `data` and return it as a table.

    Its columns are inferred, with any types that `visible` declares, unless they are `known`. Known
    ones are matched by name where both sides have names, and otherwise by position.
    """
    if isinstance(data, Table):
        return data
    given = as_container(data)
    if known is not None and _lacks_target(given, known):
        table = read_table(given, known.select([k for k in range(len(known)) if k != known.target]))
        return table.with_column(known, np.full(len(table), np.nan))
    data = _in_known_order(given, known)
    if data.ndim == 0 or 0 in data.shape:
        lack = "rows" if data.ndim and 0 in data.shape[:-1] else "columns"
        raise ValueError(f"The table has no {lack}: its shape is {data.shape}.")
    if known is not None and data.shape[-1] != len(known):
        raise ValueError(
            f"The table has {data.shape[-1]} columns (its shape is {data.shape}), "
            f"but the layer has {len(known)} units."
        )
    outline, values = _outline(data), _as_matrix(data)
    if known is None:
        columns = infer_columns(values, outline, visible)
    else:
        names = outline.names or known.names
        columns = replace(known, names=names, container=outline.container, dim=outline.dim)
    if isinstance(values, Store) and columns.kinds[0] == "counts":  # which are mostly zero
        values = sparse.vstack(
            [sparse.csr_array(values[rows]) for rows in row_chunks(*values.shape)]
        )
    table = encode_table(values, columns)
    source = data if isinstance(data, pd.DataFrame | xr.DataArray) else None
    table = replace(table, shape=data.shape[:-1], source=source)
    return table if data is given else replace(table, restore=partial(_arranged_like, given))


def some_rows(data: Any, rows: Any) -> Any:
    """Return rows of a table that has not been read."""
    data = as_container(data)
    return data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows]


def in_column_order(data: Any, names: tuple | None) -> Any:
    """Return a table with its columns in the order of `names`, if it has just those."""
    own = _outline(data).names
    return (
        _in_known_order(data, Columns(((),) * len(own), names))
        if own and names and set(own) == set(names)
        else data
    )


def _lacks_target(data: Any, known: Columns) -> bool:
    if known.target is None or not data.ndim or data.shape[-1] != len(known) - 1:
        return False
    return known.names is None or known.names[known.target] not in (_outline(data).names or ())


def _arranged_like(given: Any, result: Any) -> Any:
    if isinstance(given, pd.DataFrame):
        return result[given.columns]
    unit_dim = result.dims[-1]
    labels = {unit_dim: given.indexes[unit_dim]} if unit_dim in given.indexes else {}
    return result.sel(labels).transpose(*given.dims)


def as_container(data: Any) -> Any:
    """Return data as an array, a sparse array, a frame or a DataArray."""
    if isinstance(data, str | PathLike):
        raise TypeError("Expected a table, not a path. Read the file first, as by pandas.read_csv.")
    if isinstance(data, xr.Dataset):
        return data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, pd.Series):
        return xr.DataArray(data.to_numpy(), {"visible": data.index.to_flat_index()}, ["visible"])
    if isinstance(data, dict):
        return pd.DataFrame(data)
    if sparse.issparse(data):
        return sparse.csr_array(data)
    if isinstance(data, pd.DataFrame | xr.DataArray | np.ma.MaskedArray) or is_lazy(data):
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
    values = opened(data) if is_lazy(data) else data
    values = values.to_numpy() if isinstance(values, xr.DataArray) else values
    values = values if values.ndim == 2 else values.reshape(-1, values.shape[-1])
    return values if values.dtype.kind in "biuf" else pd.DataFrame(values)
