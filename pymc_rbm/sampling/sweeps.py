"""Plain Gibbs sweeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import thread_pool
from pymc_rbm.limits import MAX_WORK, refuse_past, whole_number
from pymc_rbm.machines import Model
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.placement import placed
from pymc_rbm.progress import progress_bar
from pymc_rbm.tables.table import row_chunks

type Seed = int | np.random.Generator | None

_WORK_PER_TICK = 2e11


@samplewise
@placed
def gibbs(
    machine: Model,
    start: Any,
    sweeps: int = 1,
    *,
    covariates: Any = None,
    backend: str | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Run block-Gibbs sweeps from the given rows, and return the final visible states.

    Nothing checks that the chains have reached equilibrium: `draw` does that.

    Parameters
    ----------
    machine : Machine
    start : table
        The visible state of each chain.
    sweeps : int
        How many times to redraw the hidden layer and then the visible one.
    covariates : table, optional
        For a conditional machine: a row for each row.
    backend : {"numba", "jax"}, optional
        With "jax", the work runs on JAX's default device, such as a GPU.
    random_seed : int or Generator, optional
    progressbar : bool
        Whether a long run shows its progress.

    Returns
    -------
    array, DataFrame or DataArray
        Shaped and labelled like `start`. Binary states are int8.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([30.0, -30.0]), pr.layers.Bernoulli([0.0])
    >>> pr.gibbs(pr.Machine(visible, hidden, [[1.0], [1.0]]), [[0, 1]], sweeps=10, random_seed=1)
    array([[1, 0]], dtype=int8)
    """
    sweeps, rng = whole_number("sweeps", sweeps, 0), np.random.default_rng(random_seed)
    machine, table = paired(concrete(machine), start, covariates)
    table.require_complete("Chains start from whole rows.")
    work = len(table) * machine.sweep_cost * min(sweeps, 10**100)
    refuse_past(MAX_WORK, work, "operations", f"Running {sweeps} sweeps")
    states = np.empty((len(table), machine.visible.n_units), machine.visible.storage)
    with thread_pool(), progress_bar("Sweeping", len(table) * sweeps, progressbar) as advance:
        for rows, model in machine.by_shared_weights(table.shape):
            for chunk in row_chunks(len(rows), machine.width):
                chains = model.rows(chunk).chains(table.take(rows[chunk]), rng)
                count = chunk.stop - chunk.start
                tick = max(int(_WORK_PER_TICK / (count * machine.sweep_cost)), 1)
                for done in range(0, sweeps, tick):
                    chains.sweep(min(tick, sweeps - done))
                    advance(count * min(tick, sweeps - done))
                states[rows[chunk]] = chains.visible
    return table.label_cells(states)


def swept(model: Model, states: NDArray, sweeps: int, rng: np.random.Generator) -> NDArray:
    """Return the visible states after some sweeps."""
    chains = model.chains(states, rng)
    chains.sweep(sweeps)
    return chains.visible


def with_gaps_filled(
    model: Model,
    states: NDArray,
    sweeps: int,
    rng: np.random.Generator,
    start: NDArray | None = None,
) -> NDArray:
    """Redraw the gaps by a short run, from `start` or from their columns' own distributions.

    Units that the model has beyond the rows' count as gaps.
    """
    if extra := model.visible.n_units - states.shape[1]:
        states = np.pad(states.astype(np.float32), [(0, 0), (0, extra)], constant_values=np.nan)
    gaps = np.isnan(states)
    if not gaps.any():
        return states
    if start is None:
        layer = model.rows(0).visible.matching(states)
        start = layer.draw(np.zeros((len(states), layer.width)), rng)
    chains = model.chains(np.where(gaps, start, states), rng, clamped=~gaps)
    chains.sweep(sweeps)
    return chains.visible


def dispersed_starts(
    model: Model, count: int, rng: np.random.Generator, known: NDArray | None = None
) -> NDArray:
    """Return far-apart states: all off, all on, and then others in turn with any `known` ones.

    The states at which learning left its chains count as known.
    """
    starts = model.extreme_states(count, rng)
    learned = None if model.hints is None else model.rows(0).emit(model.hints.starts, rng)
    pools = [rows for rows in (known, learned) if rows is not None]
    for first, pool in enumerate(pools):
        places = np.arange(2 + first, count, len(pools) + 1)
        starts[places] = pool[rng.choice(len(pool), len(places), replace=len(places) > len(pool))]
    return starts
