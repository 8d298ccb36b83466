"""Reading sequences of frames, whose lengths may differ."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.tables.columns import Columns
from pymc_rbm.tables.reading import as_container, read_table
from pymc_rbm.tables.table import Table


def read_sequences(data: Any, known: Columns | None = None, visible: Any = None) -> Table:
    """Read a list of tables, a 3-D array, a frame indexed by sequence and time, or one sequence."""
    if isinstance(data, Table) and data.lengths is not None:
        return data
    lengths: Any
    if isinstance(data, dict) and all(np.ndim(x) == 2 for x in data.values()):
        joined, lengths = _joined(list(data.values()), list(data))
    elif isinstance(data, list | tuple) and data and _is_table(data[0]):
        joined, lengths = _joined(data, list(range(len(data))))
    else:
        joined = as_container(data)
        lengths = _lengths_by_index(joined.index) if isinstance(joined, pd.DataFrame) else None
    if known is None and lengths is not None and len(lengths) == 1:
        _refuse_sequence_labels(joined, visible)
    table = read_table(joined, known, visible)
    if not table.shape:
        raise ValueError("A sequence is a table, with a row for each frame.")
    if lengths is None:
        lengths = np.full(len(table) // table.shape[-1], table.shape[-1])
    table.require_complete(
        "A temporal machine needs whole frames. In place of padding, pass a list of sequences."
    )
    return replace(table, lengths=lengths)


def _refuse_sequence_labels(frame: Any, visible: Any) -> None:
    for name, column in frame.items() if isinstance(frame, pd.DataFrame) else ():
        codes = pd.factorize(column)[0]
        declared = isinstance(visible, str) or name in (visible or ())
        if not declared and 2 <= codes[-1] < len(codes) / 2 and (np.diff(codes) >= 0).all():
            raise ValueError(
                f"Column {name!r} never returns to a value, and so seems to label sequences. Make "
                f"it a level of the index, as by data.set_index([{name!r}, data.index]), or "
                "declare its type with visible=."
            )


def _is_table(item: Any) -> bool:
    return (
        len(getattr(item, "shape", None) or np.shape(item[:1] if isinstance(item, list) else item))
        == 2
    )


def _joined(parts: Any, keys: list) -> tuple[Any, NDArray]:
    parts = [as_container(part) for part in parts]
    parts = [x.to_pandas() if isinstance(x, xr.DataArray) else x for x in parts]
    for key, part in zip(keys, parts, strict=True):
        if part.ndim != 2 or not part.shape[0] or part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"Each sequence needs at least one frame of {parts[0].shape[1]} columns, "
                f"but sequence {key!r} has shape {part.shape}."
            )
    lengths = np.array([part.shape[0] for part in parts])
    if all(isinstance(part, pd.DataFrame) for part in parts):
        return pd.concat(parts, keys=keys, names=["sequence"]), lengths
    dense = [part.toarray() if hasattr(part, "toarray") else part for part in parts]
    return (np.ma.concatenate if any(map(np.ma.is_masked, dense)) else np.concatenate)(
        dense
    ), lengths


def _lengths_by_index(index: pd.Index) -> NDArray | None:
    times = index.get_level_values(-1)
    owners = np.zeros(len(index)) if index.nlevels == 1 else pd.factorize(index.droplevel(-1))[0]
    if (np.diff(owners) < 0).any():
        raise ValueError("Each sequence's frames must stand together. Call data.sort_index().")
    if times.dtype.kind in "iufmM" and ((times[1:] <= times[:-1]) & (np.diff(owners) == 0)).any():
        raise ValueError(
            "The index does not increase within each sequence. Index the frames by sequence and "
            "time, and call data.sort_index(); or pass a list of sequences."
        )
    return np.bincount(owners.astype(int)) if len(index) else None
