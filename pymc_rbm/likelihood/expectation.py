"""Expectations under a machine, by importance sampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.likelihood.importance import Estimator
from pymc_rbm.limits import one_of, only_for, whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.machines.context import conditioned
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.sampling.annealing import effective_size
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.sweeps import Seed

_FEWEST_EFFECTIVE = 10


class Expectation(NamedTuple):
    """The result of `expect`: a mean, its standard error, and the draws that it is worth.

    Examples
    --------
    >>> from pymc_rbm.likelihood import Expectation
    >>> Expectation(0.5, 0.01, 2500.0).value
    0.5
    """

    value: Any
    error: Any
    effective_size: float


@samplewise
def expect(
    machine: EnergyModel,
    function: Callable[[Any], Any],
    *,
    method: str = "auto",
    chains: int | None = None,
    steps: int | None = None,
    covariates: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Expectation:
    """Estimate the mean of a function of the visible units.

    Parameters
    ----------
    machine : Machine
    function : callable
        Takes an array of states (0 and 1, codes or numbers), and gives a result for each row.
    method : {"auto", "is", "ais"}
        "auto" averages over checked draws (4,000 by default). Simple and annealed importance
        sampling weigh unchecked ones, and can miss a mode.
    covariates : table, optional
        For a conditional machine: a row for each row.
    chains, steps, random_seed, progressbar
        As in `log_z`.

    Returns
    -------
    Expectation

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([-1.0, -1.0]), pr.layers.Bernoulli([-2.0])
    >>> machine = pr.Machine(visible, hidden, [[2.0], [2.0]])
    >>> count = pr.expect(machine, lambda v: v.sum(1), method="is", random_seed=1)
    >>> round(float(count.value), 1)
    1.0
    """
    one_of("method", method, ("auto", "is", "ais"))
    only_for(("ais",), method, steps=steps)
    if (machine := conditioned(concrete(machine), covariates)).batch_shape:
        raise ValueError(f"expect takes one machine, not a batch shaped {machine.batch_shape}.")
    if method != "auto" and not isinstance(machine, EnergyModel):
        raise machine.lacks(f"use method={method!r}")
    rng = np.random.default_rng(random_seed)
    if method == "auto":
        log_weights = np.zeros(4000 if chains is None else whole_number("chains", chains, 2))
        states = draw_states(machine, log_weights.shape, rng, progressbar=progressbar)[0]
    else:
        states, log_weights = Estimator(
            machine, method, chains, steps, rng, progressbar
        ).weighted_states()
    if (size := effective_size(log_weights)) < min(_FEWEST_EFFECTIVE, len(states) / 2):
        raise ConvergenceError(
            f"The importance weights are worth only {size:.1f} draws. "
            "Use method='auto', or 'ais' with more steps=."
        )
    values = np.asarray(function(states.astype(machine.visible.dtype)), float)
    if values.shape[:1] != log_weights.shape:
        raise ValueError(
            f"function must give one result for each of the {len(states)} rows, "
            f"not shape {values.shape}."
        )
    weights = np.exp(log_weights - log_sum(log_weights))
    mean = np.einsum("n,n...->...", weights, values)
    return Expectation(
        mean, np.sqrt(np.einsum("n,n...->...", weights**2, (values - mean) ** 2)), size
    )
