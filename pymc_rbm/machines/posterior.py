"""Applying a function of one machine to every draw of a posterior."""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_rbm.limits import MAX_CELLS, refuse_past
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.model import Model
from pymc_rbm.progress import progress_bar
from pymc_rbm.tables import Table

SAMPLE_DIMS = ("chain", "draw")
_TABLE_ARGUMENTS = ("data", "v", "start")


def samplewise[F: Callable](function: F) -> F:
    """Let a function take a posterior machine first. Its results gain `chain` and `draw`."""
    signature = inspect.signature(function)
    first = next(iter(signature.parameters))

    @wraps(function)
    def each_draw(*args: Any, **kwargs: Any) -> Any:
        machine = args[0] if args else kwargs.get(first)
        if not isinstance(machine, Model) or machine.coords is None:
            return function(*args, **kwargs)
        coords, arguments = machine.coords, signature.bind(*args, **kwargs).arguments
        shown = arguments.get("progressbar", "progressbar" in signature.parameters)
        quiet = {
            "progressbar": False,
            "random_seed": np.random.default_rng(arguments.get("random_seed")),
        }
        arguments |= {name: value for name, value in quiet.items() if name in signature.parameters}
        by_draw = {name: value for name, value in arguments.items() if _has_draws(value)}
        arguments |= _read_tables(machine, {k: v for k, v in arguments.items() if k not in by_draw})
        shape, results = machine.batch_shape[:2], []
        with progress_bar("Posterior draws", math.prod(shape), shown) as advance:
            for index in np.ndindex(shape):
                place = {dim: coords[dim][k] for dim, k in zip(SAMPLE_DIMS, index, strict=True)}
                own = _read_tables(machine, {k: _at(value, place) for k, value in by_draw.items()})
                results.append(function(**arguments | own | {first: one_draw(machine, index)}))
                if len(results) == 1:
                    refuse_past(
                        MAX_CELLS / 8, _size(results[0]) * math.prod(shape), "cells", _TOO_LARGE
                    )
                advance(1)
        return _stack(results, coords)

    return each_draw  # type: ignore[return-value]


_TOO_LARGE = "A result for every draw (thin the posterior, take fewer rows, or pass pairs=False)"


def one_draw(machine: Model, index: tuple[int, ...]) -> Model:
    """Return the machine of one chain and draw, with results in xarray."""
    ndims, values = machine.structure.core_ndims, {}
    for name, value in machine.parameters.items():
        value = value[index]
        core = value.shape[value.ndim - ndims[name] :]
        values[name] = (
            value.reshape(core) if value.size == np.prod(core) and ndims[name] == 2 else value
        )
    return machine.with_parameters(**values)


def _has_draws(value: Any) -> bool:
    # Such as an earlier result of the same posterior, each draw of which goes with its own machine.
    parts = vars(value).values() if is_dataclass(value) else [value]
    return any(isinstance(x, xr.DataArray) and set(SAMPLE_DIMS) <= set(x.dims) for x in parts)


def _at(value: Any, place: dict) -> Any:
    if is_dataclass(value):
        parts = {name: _at(part, place) for name, part in vars(value).items() if _has_draws(part)}
        return replace(value, **{name: part.to_numpy() for name, part in parts.items()})  # type: ignore[type-var]
    return value.sel(place, drop=True)


def _read_tables(machine: Model, arguments: dict[str, Any]) -> dict[str, Any]:
    assert machine.coords is not None
    ordered = {name: _in_row_order(value, machine.coords) for name, value in arguments.items()}
    tables = {
        name: _named_table(machine, ordered[name]) for name in _TABLE_ARGUMENTS if name in ordered
    }
    return ordered | tables


def _in_row_order(data: Any, coords: dict) -> Any:
    # Rows have their own biases, so a table of the same rows in another order must be put back.
    for dim in _row_dims(coords):
        frame = isinstance(data, pd.DataFrame)
        index = data.index if frame else getattr(data, "indexes", {}).get(dim)
        if index is not None and index.is_unique and set(index) == set(coords[dim]):
            data = data.loc[list(coords[dim])] if frame else data.sel({dim: coords[dim]})
    return data


def _row_dims(coords: dict) -> list[str]:
    return list(coords)[len(SAMPLE_DIMS) :]


def _named_table(machine: Model, data: Any) -> Table:
    assert machine.coords is not None
    table = paired(one_draw(machine, (0, 0)), data, soft=True)[1]
    if isinstance(table.source, xr.DataArray):
        return table
    dims, coords = _row_dims(machine.coords), {}
    if table.shape == machine.batch_shape[2:]:
        coords = {dim: machine.coords[dim] for dim in dims}
    else:
        dims = ["row", *(f"row_{axis}" for axis in range(1, len(table.shape)))][: len(table.shape)]
        if isinstance(table.source, pd.DataFrame):
            coords = {"row": table.source.index.to_flat_index().rename("row")}
    cells = np.broadcast_to(0, (*table.shape, len(table.columns)))
    source = machine.labels.data_array(cells, dims, coords)
    return replace(table, source=source, restore=lambda result: result)


def _size(result: Any) -> int:
    if is_dataclass(result):
        return sum(_size(getattr(result, field.name)) for field in fields(result))
    return sum(map(_size, result)) if isinstance(result, tuple) else getattr(result, "size", 1)


def _stack(results: list, coords: dict) -> Any:
    first = results[0]
    if first is None or isinstance(first, str | xr.Dataset):
        return first if isinstance(first, str) else None
    if isinstance(first, bool):
        return all(results)
    if is_dataclass(first):
        parts = {
            f.name: _stack([getattr(one, f.name) for one in results], coords) for f in fields(first)
        }
        return replace(first, **parts)  # type: ignore[type-var]
    if isinstance(first, tuple):
        return type(first)(*(_stack(list(part), coords) for part in zip(*results, strict=True)))
    rows = _row_dims(coords)
    if not isinstance(first, xr.DataArray):
        first = xr.DataArray(first)
        if first.shape[: len(rows)] == tuple(len(coords[dim]) for dim in rows):
            first = first.rename(dict(zip(first.dims, rows, strict=False)))
    first = first.rename(
        {f"batch_{k}": dim for k, dim in enumerate(rows) if f"batch_{k}" in first.dims}
    )
    shape = (*(len(coords[dim]) for dim in SAMPLE_DIMS), *first.shape)
    known = {
        dim: labels
        for dim, labels in coords.items()
        if dim in SAMPLE_DIMS or first.sizes.get(dim) == len(labels)
    }
    values = np.array([np.asarray(result) for result in results]).reshape(shape)
    return xr.DataArray(values, {**known, **first.coords}, (*SAMPLE_DIMS, *first.dims), first.name)
