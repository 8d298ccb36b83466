"""Log-probabilities of rows."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration import is_enumerable
from pymc_rbm.kernels.threads import thread_pool
from pymc_rbm.likelihood import partition
from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.likelihood.importance import Estimator
from pymc_rbm.likelihood.lengths import has_lengths
from pymc_rbm.likelihood.masses import log_mass
from pymc_rbm.limits import one_of, only_for, positive
from pymc_rbm.machines import BeliefNetwork, EnergyModel, Model
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.deep.latent import LatentModel
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import distinct_rows, for_rows
from pymc_rbm.placement import placed
from pymc_rbm.sampling.sweeps import Seed, with_gaps_filled
from pymc_rbm.tables import Table

_ROW_METHODS = {"raise": "estimated bound", "csl": "estimated bound", "pseudo": "pseudo-likelihood"}


@dataclass(frozen=True)
class LikelihoodReport:
    """What the numbers from `log_prob` are.

    Attributes
    ----------
    kind : str
        "exact", "estimate", "bound" (a lower one), "estimated bound" or "pseudo-likelihood".
    log_z : Estimate, float or None
        The normaliser that was used.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> machine = pr.IsingMachine([1.0], [0.0, 0.0])
    >>> pr.log_prob(machine, [[0, 1]], return_report=True)[1].kind
    'exact'
    """

    kind: str
    log_z: Any = None


@samplewise
@placed
def log_prob(
    machine: Model,
    data: Any,
    *,
    method: str = "auto",
    log_z: Estimate | float | None = None,
    tol: float = partition.TOLERANCE,
    chains: int | None = None,
    steps: int | None = None,
    return_report: bool = False,
    covariates: Any = None,
    backend: str | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Return the normalised log-probability of each row, in nats, with any gaps summed out.

    Parameters
    ----------
    machine : Machine
    data : table
    method : str
        A method of `log_z`, or one that needs no log Z and whole rows: "raise" and "csl", which
        tend to be too low, or "pseudo", the sum of each cell's log-probability given the rest.
        For a deep machine, "bound" gives the variational bound, which is far quicker.
    log_z : Estimate or float, optional
        A value to use in place of computing one.
    return_report : bool
        Whether to return a `LikelihoodReport` too, which says if the result is exact.
    covariates : table, optional
        For a conditional machine: a row for each row.
    tol, chains, steps, backend, executor, random_seed, progressbar
        As in `log_z`. For "raise", `chains` is for each row; for "csl" it counts hidden states.

    Returns
    -------
    array, Series or DataArray

    Raises
    ------
    ConvergenceError
        If log Z has to be estimated, and the estimate does not converge.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([0.0, 0.0]), pr.layers.Bernoulli([0.0])
    >>> machine = pr.Machine(visible, hidden, np.zeros((2, 1)))
    >>> np.exp(pr.log_prob(machine, [[0, 1], [np.nan, 1]]))
    array([0.25, 0.5 ])
    """
    one_of("method", method, (*partition.METHODS, *_ROW_METHODS, "bound"))
    only_for(("auto", "bound"), method, log_z=log_z)
    only_for((*partition.METHODS[3:], "raise", "csl"), method, chains=chains, steps=steps)
    machine, table = paired(concrete(machine), data, covariates)
    rng = None if random_seed is None else np.random.default_rng(random_seed)
    options: dict[str, Any] = {"tol": positive("tol", tol), "random_seed": rng}
    options |= {"progressbar": progressbar, "method": "auto" if method == "bound" else method}
    if method == "bound" and not isinstance(machine, LatentModel):
        raise ValueError('method="bound" is for deep machines. This one has an exact free energy.')
    if method in (*_ROW_METHODS, "bound"):
        table.require_complete(f"method={method!r} needs whole rows.")
    with thread_pool():
        if method in _ROW_METHODS:
            score = _by_rows(machine, method, chains, steps, rng, progressbar)
            values, report = for_rows(score, machine, table), LikelihoodReport(_ROW_METHODS[method])
        else:
            if log_z is None and options["method"] == "auto" and _wants_starts(machine):
                starts = _likely_rows(machine, table)
                log_z = partition.annealed_log_z(machine.core, tol, None, rng, progressbar, starts)
            elif log_z is None:
                log_z = partition.log_z(machine, chains=chains, steps=steps, **options)
            values, report = _normalised(machine, table, log_z, method, options)
    values = table.label_rows(values, "log_prob")
    if hasattr(values, "attrs"):
        values.attrs["kind"] = report.kind
    return (values, report) if return_report else values


def _normalised(
    machine: Any, table: Table, log_z: Any, method: str, options: dict[str, Any]
) -> tuple[NDArray, LikelihoodReport]:
    normaliser = log_z.trusted() if isinstance(log_z, Estimate) else log_z
    if not np.isfinite(normaliser).all():
        raise ValueError(f"log_z must be finite, not {normaliser}.")
    if not np.ndim(normaliser) and distinct_rows(machine)[0].n_members > 1:
        raise ValueError("These rows have different values of log Z, so log_z= needs one a row.")
    kinds = {getattr(log_z, "kind", "estimate")}
    if method == "bound":
        rng = options["random_seed"] or machine.own_rng()
        kinds.add("estimated bound" if isinstance(machine, BeliefNetwork) else "bound")
        masses = for_rows(lambda model, states: model.log_mass_bound(states, rng), machine, table)
    else:
        options = options | {"method": "exact" if method == "exact" else "auto", "kinds": kinds}
        masses = for_rows(partial(log_mass, skip_empty=True, **options), machine, table)
    estimated, bounded = (any(word in kind for kind in kinds) for word in ("estimate", "bound"))
    kind = ("exact", "estimate", "bound", "estimated bound")[estimated + 2 * bounded]
    values = np.where(table.filled.reshape(table.shape), masses - normaliser, 0.0)
    return values, LikelihoodReport(kind, log_z)


def _wants_starts(model: EnergyModel) -> bool:
    alone = model.hints is None and not model.batch_shape and not has_lengths(model)
    return alone and not is_enumerable(model.core)


def _likely_rows(model: Any, table: Table) -> NDArray | None:
    if not isinstance(model, EnergyModel):
        return None

    # A machine that was not learned here brings no starts of its own, so the data serve.
    def energies(model: EnergyModel, states: NDArray) -> NDArray:
        return model.row_free_energy(np.nan_to_num(states))

    ranked = np.argsort(for_rows(energies, model, table), axis=None, kind="stable")
    picks = np.unique(np.geomspace(1, len(ranked), 31).astype(int) - 1)
    return with_gaps_filled(model, table.take(ranked[picks]), 0, model.own_rng())


def _by_rows(
    machine: EnergyModel, method: str, chains: Any, steps: Any, rng: Any, progressbar: bool
) -> Callable:
    if not isinstance(machine, EnergyModel):
        raise machine.lacks(f"use method={method!r}")
    if has_lengths(machine):
        raise ValueError(f"method={method!r} does not serve word counts.")
    if method == "pseudo":
        return lambda model, states: model.pseudo_log_prob(states)
    if machine.batch_shape:
        raise ValueError(
            f"method={method!r} takes one machine, not a batch shaped {machine.batch_shape}."
        )
    estimator = Estimator(machine, method, chains, steps, np.random.default_rng(rng), progressbar)
    score = estimator.raise_log_prob if method == "raise" else estimator.conservative()
    return lambda _, states: score(states)
