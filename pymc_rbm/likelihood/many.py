"""log Z for many rows of biases under the same weights, annealed side by side.

A conditional distribution is mostly far simpler than a whole machine, so one short path serves.
Rows for which it does not are left to a survey of their own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from pymc_rbm.enumeration import exact_log_z
from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.likelihood.bracket import WIDTH
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.annealing import Schedule, anneal
from pymc_rbm.sampling.survey import observe
from pymc_rbm.sampling.sweeps import dispersed_starts

_PROBES, _PILOTS, _FEWEST_CHAINS = 8, 24, 32
_FIRST_STEPS, _MOST_STEPS = 8, 4096
_EVEN_VARIANCE, _MARGIN = 0.5, 1.3
_ROUGH_CHAINS, _ROUGH_STEPS = 6, 128


def _by_row(
    model: EnergyModel,
    base: EnergyModel,
    steps: int,
    start: int | NDArray,
    rng: np.random.Generator,
) -> NDArray:
    return anneal(model, base, Schedule(steps), start, rng).log_weights.reshape(model.n_members, -1)


def _base_near(
    model: EnergyModel, starts: NDArray, rng: np.random.Generator
) -> tuple[EnergyModel, NDArray]:
    looks = observe(model, starts, 2, rng)
    ends = looks[:, -1].reshape(model.n_members, -1, looks.shape[-1])
    if {layer.kernel for layer in model.layers} != {"binary"} or not model.reconstructs:
        return model.base(looks[:, 2:].reshape(model.n_members, -1, looks.shape[-1]), rng), ends
    # Most units of a conditional are all but certain, which only their means can show.
    machine: Any = model.snapshot(np.float32)
    states = looks[:, 3::2].reshape(model.n_members, -1, looks.shape[-1]).swapaxes(0, 1)
    with single_threaded_blas():
        hidden = machine.hidden_mean_formula(states.astype(np.float32))
        means = {"visible": machine.visible.mean(machine.down(hidden)), "hidden": hidden}
    rarest = 0.5 / model.width
    biases = {
        f"{k}_bias": logit(x.mean(0, dtype=float).clip(rarest, 1 - rarest))
        for k, x in means.items()
    }
    return model.with_parameters(W=0 * machine.W, **biases), ends


def log_z_by_row(
    model: EnergyModel, tol: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Return each row's estimate and its error, with NaN for the rows that fail a check."""
    n_rows = model.n_members
    values, errors = np.full((2, n_rows), np.nan)
    starts = np.tile(dispersed_starts(model.rows(0), _PROBES, rng), (n_rows, 1))
    (base, probes), left, steps = _base_near(model, starts, rng), np.arange(n_rows), _FIRST_STEPS
    while len(left) and steps <= _MOST_STEPS:
        path = model.rows(left), base.rows(left), steps
        forward = _by_row(*path, _PILOTS * len(left), rng)
        claims = _by_row(*path, probes[left].reshape(-1, probes.shape[-1]), rng)
        # As in a survey, no probe may find more mass on its way back than the forward chains allow.
        variances, excess = forward.var(1), claims.max(1) - forward.mean(1)
        ready = (variances < _EVEN_VARIANCE) & (excess < 4 * np.sqrt(variances) + 0.1)
        if ready.any():  # the pilots decide, and a fresh run gives the estimate
            rows = left[ready]
            spread = np.expm1(np.quantile(variances[ready], 0.7)) * (_MARGIN * WIDTH / tol) ** 2
            count = max(int(spread), _FEWEST_CHAINS)
            weights = _by_row(model.rows(rows), base.rows(rows), steps, count * len(rows), rng)
            found = log_sum(weights) - np.log(count)
            error = np.exp(weights - found[:, None]).std(1, ddof=1) / np.sqrt(count)
            tight = WIDTH * error <= tol
            values[rows[tight]], errors[rows[tight]] = found[tight], error[tight]
        left, steps = np.flatnonzero(np.isnan(values)), 2 * steps
    return values, errors + 2e-7 * np.abs(values) + 1e-6  # the kernels sum in float32


def rough_log_z_by_row(
    model: EnergyModel, near: NDArray, rng: np.random.Generator
) -> tuple[NDArray, float]:
    """Return each row's log Z from a small, unchecked run, and the error of their mean."""
    if model.enumeration_cost <= _ROUGH_CHAINS * _ROUGH_STEPS * model.sweep_cost / 4:
        return exact_log_z(model), 0.0
    starts = np.tile(dispersed_starts(model.rows(0), _PROBES, rng), (len(near), 1))
    starts[::_PROBES] = near
    base = _base_near(model, starts, rng)[0]
    weights = _by_row(model, base, _ROUGH_STEPS, _ROUGH_CHAINS * len(near), rng)
    return log_sum(weights) - np.log(_ROUGH_CHAINS), float(
        np.sqrt(weights.var(1).mean() / weights.size)
    )
