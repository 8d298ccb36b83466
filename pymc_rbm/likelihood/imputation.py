"""Filling gaps, and drawing the hidden units of rows that may have some."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import thread_pool
from pymc_rbm.likelihood.gaps import conditionals
from pymc_rbm.likelihood.moments import DRAWS, conditional_moments
from pymc_rbm.limits import MAX_CELLS, refuse_past, whole_number
from pymc_rbm.machines import Model
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.deep.latent import FEW_STATES
from pymc_rbm.machines.deep.marginal import Marginal
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.progress import progress_bar
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables import Table
from pymc_rbm.tables.table import row_chunks


@samplewise
def impute(
    machine: Model,
    data: Any,
    *,
    draws: int | None = None,
    probabilities: bool = False,
    covariates: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Return the data with each gap filled by its best guess, given the rest of its row.

    That is the likeliest level, a measurement's mean, or the rating nearest its mean.

    Parameters
    ----------
    machine : Machine
    data : table
    draws : int, optional
        Return this many random imputations instead: along a first axis or, for a frame, as a list.
    probabilities : bool
        Return means instead: a binary cell's chance of being on, and a chance for each level of
        a categorical one.
    covariates : table, optional
        For a conditional machine: a row for each row.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    array, DataFrame or DataArray
        Labelled like `data`, and in its own values.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([-2.0, -2.0]), pr.layers.Bernoulli([-4.0])
    >>> pr.impute(pr.Machine(visible, hidden, [[4.0], [4.0]]), [[1, np.nan], [np.nan, 0]])
    array([[1, 1],
           [0, 0]], dtype=int8)
    """
    machine, table = paired(concrete(machine), data, covariates)
    rng = np.random.default_rng(random_seed)
    if draws is None:
        means = conditional_moments(machine, table, False, DRAWS, rng, progressbar)[0]
        if probabilities:
            origins, steps = machine.labels.rating_scales()
            return table.label_numbers(origins + steps * means)
        return table.label_cells(machine.visible.guess(means).astype(machine.visible.storage))
    if probabilities:
        raise ValueError("Pass either draws= or probabilities=True, not both.")
    filled = [
        table.label_cells(states)
        for states in _completions(machine, table, draws, rng, progressbar)
    ]
    if isinstance(table.source, xr.DataArray):
        return xr.concat(filled, "imputation")
    return filled if isinstance(table.source, pd.DataFrame) else np.stack(filled)


@samplewise
def draw_hidden(
    machine: Model,
    data: Any,
    draws: int | None = None,
    *,
    covariates: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Draw the hidden units given each row, with any gaps summed out.

    A deep machine's layers stand side by side, from the bottom up.

    Parameters
    ----------
    machine : Machine
    data : table
    draws : int, optional
        The number of draws, along a first axis. By default there is one, and no such axis.
    covariates : table, optional
        For a conditional machine: a row for each row.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    array, DataFrame or DataArray
        Several draws for a labelled table come as a DataArray, whose first dimension is "sample".

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([-2.0, -2.0]), pr.layers.Bernoulli([-4.0])
    >>> machine = pr.Machine(visible, hidden, [[4.0], [4.0]])
    >>> pr.draw_hidden(machine, [[1, np.nan]], draws=4000, random_seed=1).mean(0).round(1)
    array([[0.9]])
    """
    machine, table = paired(concrete(machine), data, covariates)
    rng = np.random.default_rng(random_seed)
    if len(machine.layers) == 1 and machine.n_summed == 1:
        raise machine.lacks("draw hidden units: it has none")
    count = 1 if draws is None else whole_number("draws", draws)
    refuse_past(MAX_CELLS, count * len(table) * machine.width, "cells", f"draws={draws}")
    found = []
    for rows, shared in machine.by_shared_weights(table.shape):
        for chunk in row_chunks(len(rows), count * machine.width):
            model, part = (
                shared.rows(chunk),
                Table.of_states(table.take(rows[chunk]), table.columns),
            )
            states = _completions(model, part, count, rng, progressbar).swapaxes(0, 1)
            hidden = _hidden_given(model, states.reshape(-1, states.shape[-1]), rng)
            found.append((rows[chunk], hidden.reshape(len(part), count, -1)))
    places, hidden = map(np.concatenate, zip(*found, strict=True))
    hidden = hidden[np.argsort(places)].swapaxes(0, 1).reshape(count, *table.shape, -1)
    first = table.label_rows(hidden[0], "hidden", pd.RangeIndex(hidden.shape[-1], name="hidden"))
    if draws is None or table.source is None:
        return first if draws is None else hidden
    if isinstance(first, pd.DataFrame):
        row = first.index.name or "row"
        first = xr.DataArray(
            first.to_numpy(),
            {row: first.index.to_flat_index().rename(row), "hidden": first.columns},
        )
    return xr.DataArray(hidden, first.coords, ("sample", *first.dims), "hidden_state")


def _hidden_given(model: Any, states: NDArray, rng: np.random.Generator) -> NDArray:
    if isinstance(model, Marginal):
        conditional = model.for_each_row(len(states)).conditional(states.astype(float))[0]
        rest = draw_states(conditional, (len(states),), rng)[0]
        return model.in_layer_order(rest, _hidden_given(conditional, rest, rng))
    if model.n_summed > FEW_STATES:
        raise model.lacks("give checked draws of so many hidden units. Use its hidden_mean")
    chains = model.chains(
        states, rng, clamped=np.ones(states.shape, bool) if model.n_summed > 1 else None
    )
    chains.sweep(1)
    return chains.hidden.astype(model.layers[-1].storage, copy=False)


def _completions(
    model: Model, table: Table, draws: int, rng: np.random.Generator, progressbar: bool
) -> NDArray:
    draws, width = whole_number("draws", draws), len(table.columns)
    refuse_past(MAX_CELLS, draws * len(table) * width, "cells", f"draws={draws}")
    filled = np.empty((draws, len(table), width), model.visible.storage)
    with (
        thread_pool(),
        progress_bar("Imputing", table.n_incomplete, progressbar) as advance,
    ):
        for chunk in row_chunks(len(table), width):
            states = table.take(chunk)
            filled[:, chunk] = np.nan_to_num(states)
            for rows, gaps, conditional, _ in conditionals(model.rows(chunk, table.shape), states):
                filled[:, chunk.start + rows[:, None], gaps] = draw_states(
                    conditional, (draws, len(rows)), rng
                )[0]
                advance(len(rows))
    return filled
