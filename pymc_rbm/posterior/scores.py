"""Pointwise log-likelihoods for `az.loo` and `az.compare`."""

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.distributions.checks import present_values
from pymc_rbm.distributions.variable import gap_mark
from pymc_rbm.enumeration import is_enumerable
from pymc_rbm.likelihood import log_prob
from pymc_rbm.likelihood.bracket import WIDTH
from pymc_rbm.likelihood.partition import TOLERANCE
from pymc_rbm.limits import refuse_past
from pymc_rbm.machines.posterior import one_draw
from pymc_rbm.posterior.machine import plain_dims, posterior_machine, rbm_variables
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.steps.graph import find_rbm, without_names
from pymc_rbm.tables import Table

_MOST_ESTIMATES = 50_000


def observed_rows(model: pm.Model, variable: Variable) -> NDArray:
    """Return an observed RBM variable's data, units last, with NaN for gaps."""
    found, value = find_rbm(variable), model.rvs_to_values[variable]
    values = present_values(without_names([value], [])[0])[0]
    if found.mask is None:
        return np.where(values == gap_mark(variable.dtype), np.nan, values).transpose(
            np.argsort(found.axes or range(values.ndim))
        )
    mask = present_values([found.mask])[0]
    rows = np.full(mask.shape, np.nan)
    rows[~mask] = values
    return rows


def compute_log_likelihood(
    idata: xr.DataTree,
    *,
    model: pm.Model | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Add each observed RBM's log-likelihood, by row, to ``idata.log_likelihood``.

    Gaps are summed out. Unlike `pm.compute_log_likelihood` this also serves machines that are too
    large to enumerate: it anneals every draw, tightly enough that the sum over all rows is off by
    about one nat. That takes a while, so thin the posterior first.

    Parameters
    ----------
    idata : DataTree
        The result of `pm.sample`. It is changed in place.
    model : Model, optional
        Needed outside the model's ``with`` block.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    DataTree

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr, xarray as xr
    >>> with pm.Model():
    ...     W = pm.Normal("W", shape=(3, 1))
    ...     v = pr.RBM("v", W=W, b=np.zeros(3), c=[0.0], observed=np.eye(3))
    ...     idata = xr.DataTree.from_dict({"posterior": pm.sample_prior_predictive(10).prior})
    ...     pr.compute_log_likelihood(idata).log_likelihood["v"].shape
    (1, 10, 3)
    """
    model, rng, scores = pm.modelcontext(model), np.random.default_rng(random_seed), {}
    for name, variable in rbm_variables(model).items():
        if variable not in model.observed_RVs:
            continue
        machine, rows = posterior_machine(idata, name, model=model), observed_rows(model, variable)
        first, n_rows, n_draws = (
            one_draw(machine, (0, 0)),
            rows[..., 0].size,
            np.prod(machine.batch_shape[:2]),
        )
        if not is_enumerable(first.core):
            refuse_past(
                _MOST_ESTIMATES, machine.n_members, "estimates of log Z", "Without thinning, this"
            )
        # Rows that share a log Z share its error. Its noise averages out over draws, but for a
        # bias of its variance in every row.
        error = min(0.7 / np.sqrt(n_rows), np.sqrt(n_draws * first.n_members) / n_rows)
        found = log_prob(
            machine,
            Table.of_states(rows, machine.labels),
            tol=min(TOLERANCE, WIDTH * error),
            random_seed=rng,
            progressbar=progressbar,
        )
        scores[name] = _with_model_dims(found, model, name)
    if not scores:
        raise ValueError("The model has no observed RBM variable.")
    earlier = (
        idata["log_likelihood"].to_dataset() if "log_likelihood" in idata.children else xr.Dataset()
    )
    idata["log_likelihood"] = earlier.drop_vars(
        [f"{name}_observed" for name in scores], errors="ignore"
    ).assign(scores)
    return idata


def _with_model_dims(scores: xr.DataArray, model: pm.Model, name: str) -> xr.DataArray:
    dims = plain_dims(model, name)
    coords: dict = {dim: scores[dim] for dim in ("chain", "draw")}
    for axis, length in enumerate(scores.shape[2:]):
        labels = model.coords.get(dims[axis])
        own = labels is not None and len(labels) == length
        coords[dims[axis] if own else f"{name}_dim_{axis}"] = list(labels) if own else range(length)
    return xr.DataArray(scores.to_numpy(), coords, list(coords))
