"""Undoing permutations and flips of hidden units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.convergence.summary import summarise
from pymc_rbm.diagnostics.invariants import find_weights
from pymc_rbm.diagnostics.matching import match_units, relabel, similarities, unitless
from pymc_rbm.limits import one_of
from pymc_rbm.machines import Machine, Model
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import SAMPLE_DIMS
from pymc_rbm.posterior.machine import posterior_machine, rbm_variables

_MOST_R_HAT, _STABLE = 1.05, 0.9


@dataclass(frozen=True, repr=False, eq=False)
class Alignment:
    """The result of `align`. Restarts of `fit` are chains of one draw each.

    Attributes
    ----------
    idata : DataTree
        Its posterior has the aligned `W`, `b` and `c`, for `az.summary` and `az.plot_forest`.
    machine : Machine
        The aligned machines, which give the same probabilities as before. Conditional ones
        stand at the mean covariates.
    order, flipped : DataArray
        For each chain, draw and aligned unit: which unit it was, and whether it has been flipped.
    similarity : DataArray
        By chain and unit, the cosine between its mean weights and the other chains'.
    r_hat : DataArray
        Each unit's largest R-hat among its aligned weights. For restarts it is NaN.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> unit = pr.layers.Bernoulli([0.0, 0.0])
    >>> one = pr.Machine(unit, unit, [[3.0, 0.0], [0.0, 1.0]])
    >>> other = pr.Machine(unit, unit, [[0.0, 3.0], [1.0, 0.0]])
    >>> pr.align([one, other]).order.values.tolist()
    [[[0, 1]], [[1, 0]]]
    """

    idata: xr.DataTree
    machine: Machine
    order: xr.DataArray
    flipped: xr.DataArray
    similarity: xr.DataArray
    r_hat: xr.DataArray

    @property
    def stable(self) -> xr.DataArray:
        """Whether all chains, or restarts, have each unit."""
        if self.r_hat.isnull().all():
            return (self.similarity > _STABLE).all("chain").rename("stable")
        return (self.r_hat <= _MOST_R_HAT).rename("stable")

    @property
    def multimodal(self) -> bool:
        """Whether the chains differ by more than relabelling."""
        return not self.stable.all()

    def follow(self, values: xr.DataArray, *, kind: str = "coefficient", dim: Any = None) -> Any:
        """Relabel another variable that has a value for each hidden unit.

        Parameters
        ----------
        values : DataArray
            With `chain` and `draw`.
        kind : {"coefficient", "activity", "scale", "intercept"}
            A flip negates a coefficient, turns an activity p into 1 - p, and leaves a scale alone.
            "intercept" takes coefficients, and returns what to add to their uncentred intercept.
        dim : str, optional
            The dimension of the hidden units: by default the aligned one's name, or else the last.
        """
        hidden, mirror = self.order.dims[-1], self.machine.hidden.mirror or 0.0
        dim = dim or (hidden if hidden in values.dims else values.dims[-1])
        if values.sizes.get(dim) != self.order.shape[-1] or not set(SAMPLE_DIMS) < set(values.dims):
            raise ValueError(
                f"values must have chain, draw and {self.order.shape[-1]} units along {dim!r}, "
                f"but its sizes are {dict(values.sizes)}."
            )
        values = values.sel({name: self.order[name] for name in SAMPLE_DIMS})
        taken = values.drop_vars(dim, errors="ignore").isel({dim: self.order})
        rules = {
            "coefficient": lambda: taken.where(~self.flipped, -taken),
            "activity": lambda: taken.where(~self.flipped, mirror - taken),
            "scale": lambda: taken,
            "intercept": lambda: mirror * (taken * self.flipped).sum([hidden]),
        }
        one_of("kind", kind, list(rules))
        order = [hidden if name == dim else name for name in values.dims]
        return rules[kind]().transpose(*order, missing_dims="ignore").rename(values.name)

    def __repr__(self) -> str:
        n_chains, n_draws, n_units = self.order.shape
        runs = f"{n_chains} restarts" if n_draws == 1 else f"{n_chains} x {n_draws:,} draws"
        table = self.r_hat.to_dataframe().assign(
            least_similarity=self.similarity.min("chain"), stable=self.stable
        )
        verdict = "They differ by relabelling alone."
        if self.multimodal:
            verdict = (
                f"{int((~self.stable).sum())} of {n_units} units differ by more than relabelling: "
                + ("other features fit too." if n_draws == 1 else "real modes, or too few draws.")
            )
        shown = table.dropna(axis=1, how="all").to_string(float_format="{:.2f}".format, max_rows=24)
        return f"Alignment of {runs}. {verdict}\n{shown}"


def align(
    runs: xr.DataTree | Machine | Sequence,
    name: str | None = None,
    *,
    model: pm.Model | None = None,
) -> Alignment:
    """Put hidden units in one order, and one way up, across chains and draws or across restarts.

    Parameters
    ----------
    runs : DataTree, posterior machine, or list of fits or machines
    name : str, optional
        For the result of `pm.sample`: the RBM variable, if the model has several.
    model : Model, optional
        Needed for the result of `pm.sample` outside the model's ``with`` block.

    Returns
    -------
    Alignment

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> rows = np.random.default_rng(0).random((500, 6)) < np.repeat([[0.2], [0.8]], 250, axis=0)
    >>> fits = [pr.fit(rows, 1, updates=500, random_seed=k, progressbar=False) for k in range(3)]
    >>> pr.align(fits).multimodal
    False
    """
    machine = _batch(runs, name, model)
    if type(machine) is not Machine:
        raise machine.lacks("be aligned: only a plain RBM can")
    if machine.W.ndim > 4 and np.prod(machine.W.shape[2:-2]) > 1:
        raise ValueError("align needs all rows of a draw to share their weights.")
    order, flipped = match_units(machine)
    aligned = relabel(machine, order, flipped)
    coords: dict = dict(machine.coords or {})
    rows, visible = list(coords)[2:], machine.labels.dim or "visible"
    layer, columns = aligned.visible, machine.labels.by_level().index.to_flat_index()
    hidden = pd.RangeIndex(order.shape[-1], name="hidden")
    coords |= {visible: columns.rename(visible), hidden.name: hidden}

    def labelled(values: NDArray, *dims: Any) -> xr.DataArray:
        batch = [*SAMPLE_DIMS, *rows][: values.ndim - len(dims)]
        array = xr.DataArray(values, dims=[*batch, *dims])
        shared = [dim for dim in batch[2:] if array.sizes[dim] < max(len(coords[dim]), 2)]
        array = array.squeeze(shared)
        return array.assign_coords({dim: coords[dim] for dim in array.dims if dim in coords})

    posterior = {
        "W": labelled(aligned.W, visible, hidden.name),
        "b": labelled(layer.bias, visible if layer.bias.shape[-1] == layer.width else "level"),
        "c": labelled(aligned.hidden.bias, hidden.name),
    }
    if layer.is_continuous:
        posterior["scale"] = labelled(layer.spreads, visible)
    W = posterior["W"]
    means = W.mean("draw")
    similarity = means.sum([visible]).copy(data=similarities(unitless(machine, means.to_numpy())))
    r_hat = [
        summarise({"W": W[..., unit]})["r_hat"].max() if W.sizes["draw"] >= 8 else np.nan
        for unit in range(len(hidden))
    ]
    return Alignment(
        xr.DataTree.from_dict({"posterior": xr.Dataset(posterior)}),
        aligned,
        labelled(order, hidden.name).rename("order"),
        labelled(flipped, hidden.name).rename("flipped"),
        similarity.rename("similarity"),
        xr.DataArray(np.array(r_hat, float), {hidden.name: hidden}, name="r_hat"),
    )


def _named_like_weights(machine: Any, idata: Any, model: pm.Model) -> Any:
    # An RBM with no dims of its own takes its labels from the weights.
    if machine.labels.names is not None or "posterior" not in getattr(idata, "children", ()):
        return machine
    for weights in find_weights(idata, model):
        names = model.coords.get(weights.visible) or ()
        if len(names) == machine.visible.n_units == machine.visible.width:
            return machine.annotated(
                columns=replace(machine.labels, names=names, dim=weights.visible)
            )
    return machine


def _batch(runs: Any, name: str | None, model: pm.Model | None) -> Any:
    if isinstance(runs, xr.DataTree | xr.Dataset):
        if (model := model or pm.Model.get_context(error_if_none=False)) is None:
            raise TypeError("Call this inside the model's `with` block, or pass model=.")
        names = list(rbm_variables(model))
        if name is None and len(names) != 1:
            raise ValueError(f"Say which RBM to align. The model has {names or 'none'}.")
        return _named_like_weights(
            posterior_machine(runs, name or names[0], model=model), runs, model
        )
    if isinstance(runs, Model) and runs.coords is not None:
        return runs
    if not isinstance(runs, Sequence) or isinstance(runs, str) or len(runs) < 2:
        raise TypeError("Pass the result of pm.sample, a posterior machine, or two or more fits.")
    machines: list[Any] = [concrete(getattr(run, "machine", run)) for run in runs]
    first = machines[0]
    for other in machines:
        same = (other.structure, other.first_weights.shape) == (
            first.structure,
            first.first_weights.shape,
        )
        if other.batch_shape or not same or other.labels != first.labels:
            raise ValueError(
                f"Restarts must be single machines of one size, on the same columns in the same "
                f"order, but there are {first} and {other}."
            )
    stacked = {k: np.stack([m.parameters[k] for m in machines])[:, None] for k in first.parameters}
    return first.with_parameters(**stacked).annotated(
        coords={"chain": np.arange(len(machines)), "draw": np.arange(1)},
        columns=replace(first.labels, container="xarray"),
        hints=None,
        effects=None,
    )
