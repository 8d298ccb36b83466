"""Means and correlations of the visible units, overall or given some cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.enumeration import is_enumerable
from pymc_rbm.enumeration.exact import CHEAP
from pymc_rbm.enumeration.moments import exact_covariances, exact_means
from pymc_rbm.kernels.threads import single_threaded_blas, thread_pool
from pymc_rbm.layers.layer import spans
from pymc_rbm.likelihood.gaps import conditionals
from pymc_rbm.limits import MAX_CELLS, refuse_past, whole_number
from pymc_rbm.machines import EnergyModel, Model
from pymc_rbm.machines.context import conditioned, paired
from pymc_rbm.machines.deep.marginal import Marginal
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import broadcast_table
from pymc_rbm.progress import progress_bar
from pymc_rbm.sampling.averages import chain_means
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables import Table
from pymc_rbm.tables.table import row_chunks

DRAWS = 4000


@dataclass(frozen=True)
class Moments:
    """The result of `moments`.

    Attributes
    ----------
    mean : array, Series, DataFrame or DataArray
        Each unit's mean: for a binary one, its chance of being on. A categorical unit has a
        chance for each level, named "column=level".
    error : like `mean`
        The mean's Monte Carlo standard error, which is 0 where it is exact.
    covariance, correlation : like `mean`, with the units twice
        A given unit has no variance, and so its correlations are NaN.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> unit = pr.layers.Bernoulli([0.0])
    >>> pr.moments(pr.Machine(unit, unit, [[0.0]])).covariance
    array([[0.25]])
    """

    mean: Any
    error: Any
    covariance: Any
    correlation: Any


@samplewise
def moments(
    machine: Model,
    given: Any = None,
    *,
    pairs: bool = True,
    draws: int = DRAWS,
    covariates: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Moments:
    """Return the means and correlations of the visible units.

    Unlike the weights, these are the same for every relabelling of the hidden units. They are exact
    where a layer, or the cells that are not given, can be enumerated.

    Parameters
    ----------
    machine : Machine
    given : dict, row or table, optional
        Values by column, a frame of some columns, or rows with NaN for the cells not given.
    pairs : bool
        Whether to compute covariances and correlations, which take far more room than means.
    draws : int
        The number of checked draws to average where the exact sum is too costly.
    covariates : table, optional
        For a conditional machine: a row for each row.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    Moments

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([-2.0, -2.0]), pr.layers.Bernoulli([-4.0])
    >>> machine = pr.Machine(visible, hidden, [[4.0], [4.0]])
    >>> pr.moments(machine).mean.round(2), pr.moments(machine, given={0: 1}).mean.round(2)
    (array([0.5, 0.5]), array([1.  , 0.79]))
    """
    machine, table = _paired_with_given(concrete(machine), given, covariates)
    width, rng = machine.visible.width, np.random.default_rng(random_seed)
    refuse_past(MAX_CELLS / 8, len(table) * width**2 * pairs, "cells", "Without pairs=False, this")
    mean, error, covariance = conditional_moments(
        machine, table, pairs, whole_number("draws", draws, 2), rng, progressbar
    )
    label, (origins, steps) = machine.labels.by_level().label_units, machine.labels.rating_scales()
    mean, error = origins + steps * mean, np.abs(steps) * error
    if covariance is None:
        return Moments(label(mean, table, 1), label(error, table, 1), None, None)
    covariance *= np.outer(steps, steps)
    sd = np.sqrt(np.einsum("nii->ni", covariance))
    with np.errstate(invalid="ignore"):
        correlation = np.clip(covariance / (sd[:, :, None] * sd[:, None]), -1, 1)
    return Moments(
        label(mean, table, 1),
        label(error, table, 1),
        label(covariance, table, 2),
        label(correlation, table, 2),
    )


def _paired_with_given(machine: Model, given: Any, covariates: Any) -> tuple[Any, Table]:
    if isinstance(given, pd.DataFrame) and set(given.columns) < set(machine.labels.names or ()):
        given = given.reindex(columns=machine.labels.index)
    if given is not None and not isinstance(given, Mapping | pd.Series):
        return paired(machine, given, covariates)
    names, row = machine.labels.index, np.full(len(machine.labels), np.nan)
    for name, value in ({} if given is None else given).items():
        if name not in names:
            raise ValueError(f"given= names {name!r}, which is not one of the machine's columns.")
        place = names.get_loc(name)
        row[place] = machine.labels.state_of(place, value)
    machine = conditioned(machine, covariates)
    return machine, broadcast_table(machine, Table.of_states(row, machine.labels))


def conditional_moments(
    model: Model,
    table: Table,
    pairs: bool,
    draws: int,
    rng: np.random.Generator,
    progressbar: bool,
) -> tuple[NDArray, NDArray, NDArray | None]:
    """Return means, their errors and, if asked, covariances, given each row's observed cells."""
    layer, width = model.rows(0).visible, model.visible.width
    means, errors = np.empty((len(table), width)), np.zeros((len(table), width))
    covariances = np.zeros((len(table), width, width)) if pairs else None
    with (
        thread_pool(),
        progress_bar("Summing over gaps", table.n_incomplete, progressbar) as advance,
    ):
        for chunk in row_chunks(len(table), width):
            states = table.take(chunk)
            means[chunk] = layer.reported(states)
            for rows, gaps, conditional, _ in conditionals(model.rows(chunk, table.shape), states):
                rows, gaps = chunk.start + rows[:, None], spans(layer.owners, gaps)
                means[rows, gaps], errors[rows, gaps], found = _moments(
                    conditional, pairs, draws, rng, len(rows) / table.n_incomplete
                )
                if covariances is not None:
                    covariances[rows[..., None], gaps[:, :, None], gaps[:, None]] = found
                advance(len(rows))
    return means, errors, covariances


def _moments(
    model: Any, pairs: bool, draws: int, rng: np.random.Generator, share: float
) -> tuple[Any, Any, Any]:
    means: Any
    errors: Any
    if isinstance(model, Marginal):
        (means, errors, found), n = _moments(model.core, pairs, draws, rng, share), model.sizes[0]
        errors = errors[:, :n] if np.ndim(errors) else errors
        return means[:, :n], errors, found[:, :n, :n] if pairs else None
    model = model.rows(slice(None))
    exact = is_enumerable(model, 2.0**26, share)
    means, errors = (exact_means(model), 0.0) if exact else (None, None)
    if means is not None and not (pairs and model.n_members * model.mixture_cost > CHEAP):
        return means, errors, exact_covariances(model, means) if pairs else None
    if not pairs and isinstance(model, EnergyModel):
        means, errors = chain_means(model, draws, rng)
        if len(left := np.flatnonzero(np.isnan(means[:, 0]))):
            means[left], errors[left], _ = _from_draws(model.rows(left), False, draws, rng)
        return means, errors, None
    sampled, sampled_errors, covariances = _from_draws(model, pairs, draws, rng)
    return (sampled, sampled_errors, covariances) if means is None else (means, errors, covariances)


def _from_draws(model: Model, pairs: bool, draws: int, rng: np.random.Generator) -> list[NDArray]:
    found = []
    for rows in row_chunks(model.n_members, draws * model.visible.width // 16):
        states = draw_states(model.rows(rows), (draws, rows.stop - rows.start), rng)[0]
        states = model.rows(0).visible.reported(states.swapaxes(0, 1))
        mean = states.mean(1)
        covariance = np.empty((len(mean), 0))
        if pairs:
            centred = states - mean[:, None]
            with single_threaded_blas():
                covariance = centred.mT @ centred / (draws - 1)
        found.append((mean, np.maximum(states.std(1), draws**-0.5) / np.sqrt(draws), covariance))
    return [np.concatenate(part) for part in zip(*found, strict=True)]
