"""The machine of a model's variable, at given values of the free variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.graph import Variable, ancestors, graph_replace

from pymc_rbm.machines import Model
from pymc_rbm.steps.graph import PointFunction, find_rbm, is_rbm, without_names
from pymc_rbm.tables import Columns


def rbm_variables(model: pm.Model) -> dict[str, Variable]:
    """Return the model's RBMs by the user's names. With gaps, it is the observed part."""
    found: dict[str, Variable] = {}
    for variable in filter(is_rbm, (*model.observed_RVs, *model.free_RVs)):
        name, _, part = variable.name.rpartition("_")
        imputed = part in ("observed", "unobserved") and f"{name}_unobserved" in model.named_vars
        found.setdefault(name if imputed else variable.name, variable)
    return found


def machines_at(
    model: pm.Model, name: str, draws: Mapping[str, NDArray], shape: tuple[int, ...]
) -> Any:
    """Return a variable's machine for draws of the free variables, in an array of `shape`."""
    variables = rbm_variables(model)
    if name not in variables:
        raise ValueError(
            f"The model has no RBM named {name!r}. It has {list(variables) or 'none'}."
        )
    found = find_rbm(variables[name])
    parents = [x for x in ancestors(found.parameters, model.basic_RVs) if x in model.basic_RVs]
    stand_ins = {
        x: model.rvs_to_values[x] if x in model.observed_RVs else x.type(x.name) for x in parents
    }
    if absent := [x.name for x in parents if x in model.free_RVs and x.name not in draws]:
        raise ValueError(f"The posterior lacks {absent}, on which the machine of {name!r} depends.")
    inputs, op = [stand_ins[x] for x in parents if x in model.free_RVs], found.plain.owner.op
    expressions = without_names(graph_replace(found.parameters, stand_ins, strict=False), inputs)[0]
    function = PointFunction(expressions, None)
    values = {x.name: np.asarray(draws[x.name], x.dtype) for x in inputs}
    each = [
        function({name: np.array(value[index]) for name, value in values.items()})
        for index in np.ndindex(shape if inputs else (1,))
    ]
    ndims = list(op.structure.core_ndims.values())
    by_rows = not all(all(x.broadcastable[:-n]) for x, n in zip(expressions, ndims, strict=True))
    arrays = []
    for stack, ndim in zip(zip(*each, strict=True), ndims, strict=True):
        own = stack[0].shape if by_rows else stack[0].shape[-ndim:]
        stacked = np.array(stack, float).reshape(shape + own if inputs else own)
        arrays.append(np.broadcast_to(stacked, shape + own))
    machine = op.model(arrays)
    return machine.annotated(columns=_columns(model, name, machine.labels))


def plain_dims(model: pm.Model, name: str) -> tuple:
    """Return an RBM's dimensions with the units last, and None for those that have no name."""
    found = find_rbm(rbm_variables(model)[name])
    dims = model.named_vars_to_dims.get(name) or (None,) * found.plain.ndim
    return tuple(dims[k] for k in np.argsort(found.axes)) if found.axes else tuple(dims)


def _columns(model: pm.Model, name: str, plain: Columns) -> Columns:
    columns = getattr(model[name].tag, "columns", None) or plain
    dim = plain_dims(model, name)[-1]
    if dim is None:
        return columns
    container = "xarray" if columns.container == "array" else columns.container
    return replace(
        columns, names=columns.names or model.coords.get(dim), dim=dim, container=container
    )


def posterior_machine(
    idata: xr.DataTree | xr.Dataset, name: str, *, model: pm.Model | None = None
) -> Model:
    """Return the machine of a sampled variable, batched over chain and draw.

    Functions and methods that take a machine accept it, and return xarray with those dimensions
    first. Its parameters follow the model's present data, so `pm.set_data` gives it new rows.

    Parameters
    ----------
    idata : DataTree or Dataset
        The result of `pm.sample`, or one of its groups.
    name : str
        The RBM variable.
    model : Model, optional
        Needed outside the model's ``with`` block.

    Returns
    -------
    Machine

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> with pm.Model():
    ...     v = pr.RBM("v", W=pm.Normal("W", shape=(3, 1)), b=np.zeros(3), c=[0.0])
    ...     prior = pm.sample_prior_predictive(10, random_seed=1).prior
    ...     machine = pr.posterior_machine(prior, "v")
    >>> pr.moments(machine, given={0: 1}).mean.dims
    ('chain', 'draw', 'visible')
    """
    if (model := model or pm.Model.get_context(error_if_none=False)) is None:
        raise TypeError("Call this inside the model's `with` block, or pass model=.")
    group = idata["posterior"] if "posterior" in getattr(idata, "children", ()) else idata
    if not {"chain", "draw"} <= set(group.dims):
        raise ValueError("Expected the result of pm.sample, or a group of it with chain and draw.")
    coords = {dim: group[dim].to_numpy() for dim in ("chain", "draw")}
    draws = {
        str(key): x.transpose("chain", "draw", ...).to_numpy() for key, x in group.data_vars.items()
    }
    machine = machines_at(model, name, draws, tuple(map(len, coords.values())))
    dims = plain_dims(model, name)
    for axis, (dim, length) in enumerate(zip(dims, machine.batch_shape[2:], strict=False)):
        labels = model.coords.get(dim)
        coords[dim or f"{name}_dim_{axis}"] = pd.Index(
            labels if labels and len(labels) == length else range(length), tupleize_cols=False
        ).to_numpy()
    return machine.annotated(coords=coords, columns=replace(machine.labels, container="xarray"))
