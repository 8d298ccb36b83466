"""A posterior's variables, as quantities that relabelling the hidden units leaves unchanged.

The result of `pm.sample` does not say which variables are weights, so that is read from their
dimensions, unless the model is at hand.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors

from pymc_rbm.convergence.summary import flat_draws, spreads
from pymc_rbm.machines.posterior import SAMPLE_DIMS
from pymc_rbm.posterior.machine import rbm_variables
from pymc_rbm.steps.graph import find_rbm

_MOST_PAIRED_UNITS = 24


class Weights(NamedTuple):
    """A variable that holds weights, and its dimensions."""

    name: str
    visible: Hashable
    hidden: Hashable


def _own_dims(trace: xr.DataArray) -> list[Hashable]:
    return [dim for dim in trace.dims if dim not in SAMPLE_DIMS]


def _is_unnamed(dim: Hashable) -> bool:
    return "_dim_" in str(dim)


def find_weights(idata: xr.DataTree, model: pm.Model | None) -> list[Weights]:
    """Return the matrices that join visible units to hidden ones."""
    matrices = {
        str(name): {dim: x.sizes[dim] for dim in _own_dims(x)}
        for name, x in idata["posterior"].data_vars.items()
        if x.ndim == 4 and x.dtype.kind == "f"
    }
    found = _by_model(matrices, model) if model else _by_dims(matrices, idata)
    return list({weights.name: weights for weights in found}.values())


def _by_model(matrices: dict[str, dict], model: pm.Model) -> list[Weights]:
    found = []
    for variable in rbm_variables(model).values():
        found_rbm = find_rbm(variable)
        if found_rbm.plain.owner.op.structure.kind == "IsingMachine":
            continue  # with no hidden units, its weights are identified
        W = found_rbm.parameters[0]
        for name in {x.name for x in ancestors([W])} & set(matrices):
            dims, sizes = list(matrices[name]), tuple(matrices[name].values())
            if W.type.shape[-2:] in (sizes, sizes[::-1]):
                found.append(Weights(name, *(dims if W.type.shape[-2:] == sizes else dims[::-1])))
    return sorted(found, key=str)


def _by_dims(matrices: dict[str, dict], idata: xr.DataTree) -> list[Weights]:
    tables = [
        x for x in idata["posterior"].data_vars.values() if x.dtype.kind != "f" and x.ndim > 2
    ]
    if "observed_data" in idata.children:
        tables += [
            x for x in idata["observed_data"].data_vars.values() if x.ndim > (x.dtype.kind == "f")
        ]
    widths, table_dims = {x.shape[-1] for x in tables}, {dim for x in tables for dim in x.dims}
    found = []
    for name, sizes in matrices.items():
        first, second = sizes
        if str(first).startswith("hidden") and sizes[second] in widths:
            found.append(Weights(name, second, first))
        elif (
            name.lower() in ("w", "weights")
            or str(second).startswith("hidden")
            or (second not in table_dims and sizes[first] in widths)
        ):
            found.append(Weights(name, first, second))
    return found


def invariant_traces(posterior: xr.Dataset, weights: list[Weights]) -> dict[str, xr.DataArray]:
    """Return what can be compared between chains."""
    traces, by_name = {}, {each.name: each for each in weights}
    for name, trace in posterior.data_vars.items():
        if f"{name}_unobserved" in posterior:
            continue  # the same cells again, among the observed ones
        if name in by_name:
            traces[f"{name} {name}'"] = _products(trace, by_name[name])
        elif trace.dtype.kind == "f":
            forms = {str(name): trace}
            for each in weights:
                forms |= _other_forms(str(name), trace, posterior, each)
            # Any form that the chains agree on shows that they differ by relabelling alone.
            label = min(forms, key=lambda label: _disagreement(forms[label], label != name))
            traces[label] = forms[label]
        elif trace.dtype.kind in "biu":
            traces[str(name)] = trace
            if trace.ndim > 2 and trace[0, 0].size > 1:
                traces[f"sum of {name}"] = trace.sum(_own_dims(trace))
    return traces


def _products(W: xr.DataArray, weights: Weights) -> xr.DataArray:
    W = W.transpose(*SAMPLE_DIMS, weights.visible, weights.hidden)
    W = W[:, :, :: -(-W.shape[2] // _MOST_PAIRED_UNITS)]
    first, second = np.triu_indices(W.shape[2])
    labels, values = W[weights.visible].to_numpy(), W.to_numpy()
    pairs = [f"{a}, {b}" for a, b in zip(labels[first], labels[second], strict=True)]
    products = (values @ values.mT)[..., first, second]
    return xr.DataArray(products, {"pair": pairs}, (*SAMPLE_DIMS, "pair"))


def _axes_like(trace: xr.DataArray, dim: Hashable, length: int) -> list[Hashable]:
    return [
        own
        for own in _own_dims(trace)
        if own == dim or ((_is_unnamed(own) or _is_unnamed(dim)) and trace.sizes[own] == length)
    ]


def _other_forms(
    name: str, trace: xr.DataArray, posterior: xr.Dataset, weights: Weights
) -> dict[str, xr.DataArray]:
    forms, n_hidden = {}, posterior.sizes[weights.hidden]
    for dim in _axes_like(trace, weights.hidden, n_hidden):
        # A flip negates a coefficient, and takes a probability to its complement.
        centre = 0.5 if trace.min() >= 0 and trace.max() <= 1 else 0
        sizes = np.sort(np.abs(trace.to_numpy() - centre), trace.get_axis_num(dim))
        label = f"sorted |{name} - 0.5|" if centre else f"sorted |{name}|"
        forms[label] = trace.copy(data=sizes).drop_vars([dim], errors="ignore")
    # A flip moves a unit's coefficient into the intercept, unless that is centred.
    for other, slopes in posterior.data_vars.items():
        if other != name and slopes.dtype.kind == "f" and slopes.ndim <= trace.ndim + 1:
            for dim in _axes_like(slopes, weights.hidden, n_hidden):
                half = slopes.sum([dim]).to_numpy() / 2
                if half.shape[2:] == trace.shape[trace.ndim - half.ndim + 2 :]:
                    half = np.expand_dims(half, tuple(range(2, 2 + trace.ndim - half.ndim)))
                    forms[f"centred {name} (by {other})"] = trace + half
    return forms


def _disagreement(trace: xr.DataArray, handicapped: bool) -> float:
    # The variable itself is kept unless it is clearly worse.
    variances, ranges = spreads(flat_draws(trace))
    worst = float(np.max(ranges / np.sqrt(variances + 1e-300), initial=0))
    return max(2 * worst, 0.3) if handicapped else worst
