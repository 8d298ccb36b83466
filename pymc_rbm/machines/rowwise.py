"""Pairing the rows of a table with the rows of a model's batch."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.component import Component
from pymc_rbm.tables import Table


def broadcast_table(model: Component, table: Table) -> Table:
    """Return the table with its rows repeated as the model's batch requires."""
    try:
        shape = np.broadcast_shapes(model.batch_shape, table.shape)
    except ValueError:
        raise ValueError(
            f"The machine has parameters for rows shaped {model.batch_shape}, "
            f"but the table's rows are shaped {table.shape}."
        ) from None
    if shape == table.shape:
        return table
    rows = np.broadcast_to(np.arange(len(table)).reshape(table.shape), shape).ravel()
    return replace(
        table, values=table.values[rows], shape=shape, filled=table.filled[rows], source=None
    )


def for_rows[M: Component](
    function: Callable[[M, NDArray], NDArray], model: M, table: Table
) -> NDArray:
    """Apply ``function(model, states)`` to a broadcast table in pieces, and restore its shape."""
    flat = table.map_rows(lambda states, rows: function(model.rows(rows, table.shape), states))
    return flat.reshape(table.shape + flat.shape[1:])


def distinct_rows[M: Component](model: M) -> tuple[M, NDArray]:
    """Return the batch flattened and without repeats, and each old member's place in it."""
    flat, ndims = model.rows(slice(None)), model.structure.core_ndims
    varying = [v.reshape(len(v), -1) for name, v in flat.parameters.items() if v.ndim > ndims[name]]
    if not varying:
        return flat, np.zeros(model.batch_shape, int)
    joined = np.ascontiguousarray(np.concatenate(varying, axis=1))
    _, firsts, places = np.unique(joined.view(f"V{joined[0].nbytes}"), True, True)
    return flat.rows(firsts).rows(slice(None)), places.reshape(model.batch_shape)
