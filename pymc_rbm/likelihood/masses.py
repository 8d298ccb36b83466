"""Unnormalised log-probabilities of rows, with their gaps and hidden units summed out."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration import exact_log_z
from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.layers.formulas import evaluate
from pymc_rbm.likelihood import partition
from pymc_rbm.likelihood.gaps import conditionals
from pymc_rbm.limits import refuse_past
from pymc_rbm.machines import BeliefNetwork, Model
from pymc_rbm.machines.deep.marginal import Marginal
from pymc_rbm.tables.table import row_chunks

#: The cost for one row up to which a rough score takes the exact sum.
ROUGHLY_EXACT = 2.0**18
_MOST_CAUSES, _DRAWS = 2.0**16, 32


def log_mass(
    model: Model,
    states: NDArray,
    skip_empty: bool = False,
    kinds: set[str] | None = None,
    **options: Any,
) -> NDArray:
    """Return each row's log mass. An empty row's is log Z.

    `kinds` collects how they were found: "exact", "estimate" or "estimated bound".
    """
    missing, kinds = np.isnan(states), set() if kinds is None else kinds
    masses, whole = np.zeros(len(states)), ~missing.any(1)
    if whole.any():
        masses[whole] = _of_whole_rows(model.rows(whole), states[whole], kinds, options)
    some = np.flatnonzero(~whole & ~(skip_empty & missing.all(1)))
    for rows, _, conditional, rest in (
        conditionals(model.rows(some), states[some]) if len(some) else ()
    ):
        masses[some[rows]] = rest + _log_z(conditional, kinds, options)
    return masses


def _log_z(model: Model, kinds: set[str], options: dict[str, Any]) -> NDArray:
    estimate = partition.log_z(model, **options)
    kinds.add(estimate.kind)
    return estimate.trusted()


@singledispatch
def _of_whole_rows(model: Any, states: NDArray, kinds: set[str], options: dict) -> NDArray:
    return -model.row_free_energy(states)


@_of_whole_rows.register
def _(model: Marginal, states: NDArray, kinds: set[str], options: dict) -> NDArray:
    conditional, rest = model.conditional(states.astype(float))
    return rest + _log_z(conditional, kinds, options)


@_of_whole_rows.register
def _(model: BeliefNetwork, states: NDArray, kinds: set[str], options: dict) -> NDArray:
    if options.get("method") == "exact":
        refuse_past(_MOST_CAUSES, model.n_summed, "states", "An exact sum over the hidden layers")
    if model.n_summed <= _MOST_CAUSES:
        parts = row_chunks(
            len(states), int(model.n_summed) * (model.width if model.batch_shape else 1)
        )
        formula = BeliefNetwork.log_mass_formula
        return np.concatenate([evaluate(formula, model.rows(k), states[k]) for k in parts])
    # Importance sampling is unbiased for the mass, and so falls short of its log.
    kinds.add("estimated bound")
    rng = options.get("random_seed") or model.own_rng()
    parts = row_chunks(len(states), _DRAWS * model.width // 4)
    weights = [log_sum(model.rows(k).log_weights(states[k], rng, _DRAWS)) for k in parts]
    return np.concatenate(weights) - np.log(_DRAWS)


def rough_log_mass(model: Any, states: NDArray, rng: np.random.Generator) -> NDArray:
    """Return exact log masses where that is cheap, and otherwise their mean-field bounds."""
    masses, whole = np.zeros(len(states)), ~np.isnan(states).any(1)
    if whole.any() and model.n_summed * model.width <= ROUGHLY_EXACT:
        masses[whole] = log_mass(model, states[whole], progressbar=False)
    elif whole.any():
        masses[whole] = model.log_mass_bound(states[whole], rng)
    for rows, _, conditional, rest in conditionals(model, states):
        core = conditional.core
        exact = core.enumeration_cost <= ROUGHLY_EXACT
        masses[rows] = rest + (exact_log_z(core) if exact else core.log_z_bound())
    return masses
