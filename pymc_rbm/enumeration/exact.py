"""Exact sums and draws for any batch of models: threaded, in order, and in bounded memory."""

import math
from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from pymc_rbm.kernels.enumeration import LOW_BITS
from pymc_rbm.kernels.threads import map_in_threads, thread_pool
from pymc_rbm.limits import refuse_past
from pymc_rbm.machines import EnergyModel
from pymc_rbm.machines.enumerator import choose
from pymc_rbm.machines.rowwise import distinct_rows
from pymc_rbm.placement import backend, running_on
from pymc_rbm.progress import progress_bar
from pymc_rbm.tables.table import row_chunks

# Costs are multiply-adds. A core does about 1e10 in a second.
CHEAP = 2.0**35  # 784 x 25
PATIENT = 2.0**42  # when asked for by name
_CHEAPER_THAN_ANNEALING = 2.0**29
_TASK = 2.0**26
_ONE_BLOCK, _FEW_CELLS = 2**LOW_BITS, 2**20
_WORTH_REMEMBERING = 2.0**22


def is_enumerable(
    model: EnergyModel, alternative: float = _CHEAPER_THAN_ANNEALING, share: float = 1.0
) -> bool:
    """Tell whether the whole batch is cheap to sum, or each row cheaper than the `alternative`.

    A batch that is only a `share` of a call's rows gets that share of what counts as cheap.
    """
    cost = model.enumeration_cost
    if cost <= alternative or cost > CHEAP:
        return cost <= alternative
    return cost * distinct_rows(model)[0].n_members <= CHEAP * share


def log_sum(values: NDArray, axis: int = -1) -> NDArray:
    """Return the log of the sum of the exponentials."""
    peak = np.nan_to_num(values.max(axis, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - peak).sum(axis)) + peak.squeeze(axis)


def _row_groups(model: EnergyModel, work: float) -> list[slice]:
    n_rows = model.n_members
    size = int(min(max(work / model.enumeration_cost, 1), 2**16))
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def over_blocks(model: EnergyModel, method: str, progressbar: bool) -> Iterator[tuple[slice, Any]]:
    """Call a method of the enumerator on all blocks, and yield (rows, result) in order."""
    # Tasks depend on the model's size alone, so the sums do not depend on the number of threads.
    n_blocks = model.rows(0).enumerator().n_blocks
    size = int(min(max(n_blocks * _TASK / model.enumeration_cost, 1), n_blocks))
    tasks = [(rows, k) for rows in _row_groups(model, _TASK) for k in range(0, n_blocks, size)]

    @running_on(backend())  # which other threads do not inherit
    def run(task: tuple[slice, int]) -> tuple[slice, Any]:
        rows, start = task
        return rows, getattr(model.rows(rows).enumerator(), method)(
            start, min(start + size, n_blocks)
        )

    with progress_bar("Enumerating", len(tasks), progressbar) as advance:
        for result in map_in_threads(run, tasks):
            advance(1)
            yield result


def _block_masses(model: EnergyModel, progressbar: bool = False) -> NDArray:
    pieces = [masses.ravel() for _, masses in over_blocks(model, "log_masses", progressbar)]
    return np.concatenate(pieces).reshape(model.n_members, -1)


# Predictive sampling asks for the same machine thousands of times.
_remembered_masses = cached(
    LRUCache(2**27, getsizeof=lambda masses: masses.nbytes + 2**12),
    key=lambda model, progressbar=False: (model.fingerprint(), backend()),
    lock=Lock(),
)(_block_masses)


def _is_remembered(model: EnergyModel) -> bool:
    return _WORTH_REMEMBERING < model.enumeration_cost * model.n_members <= CHEAP


def _distinct(model: EnergyModel) -> tuple[EnergyModel, NDArray]:
    if model.enumeration_cost > 2**14:
        model, places = distinct_rows(model)
    else:
        model, places = (
            model.rows(slice(None)),
            np.arange(model.n_members).reshape(model.batch_shape),
        )
    if model.enumeration_cost > CHEAP:
        request = f"Summing over {model.n_enumerated:.3g} states"
        refuse_past(PATIENT, model.enumeration_cost * model.n_members, "operations", request)
    return model, places


def exact_log_z(model: EnergyModel, progressbar: bool = False) -> NDArray:
    """Return log Z for each member of the batch."""
    if 0 in model.batch_shape:
        return np.empty(model.batch_shape)
    model, places = _distinct(model)
    if _is_remembered(model):
        return log_sum(_remembered_masses(model, progressbar))[places]
    log_z = np.full(places.max() + 1, -np.inf)
    for rows, masses in over_blocks(model, "log_masses", progressbar):
        log_z[rows] = np.logaddexp(log_z[rows], log_sum(masses))
    return log_z[places]


def exact_draws(model: EnergyModel, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Return independent visible states in an array of rows to which the batch broadcasts."""
    count, width = math.prod(shape), model.visible.n_units
    if (
        not model.batch_shape
        and model.n_enumerated <= _ONE_BLOCK
        and count * (width + 64) < _FEW_CELLS
    ):
        rows = np.zeros(count, int)  # a small machine's learning spends most of its time here
        states = model.enumerator().draw(rows, choose(np.zeros((1, 1)), rows, rng), rng)
        return states.astype(model.visible.storage, copy=False).reshape(*shape, width)
    model, places = _distinct(model)
    owners = np.broadcast_to(places, shape).ravel()
    order = np.argsort(owners, kind="stable")
    owners = owners[order]
    states = np.empty((len(order), width), model.visible.storage)
    find_masses = _remembered_masses if _is_remembered(model) else _block_masses
    with thread_pool():
        for group in _row_groups(model, CHEAP / 8):
            members = slice(*np.searchsorted(owners, [group.start, group.stop]))
            part, rows = model.rows(group), owners[members] - group.start
            blocks, enumerator = choose(find_masses(part), rows, rng), part.enumerator()
            by_block = np.lexsort((blocks, rows))
            for chunk in row_chunks(len(rows), width + 64):
                chosen = by_block[chunk]
                states[order[members][chosen]] = enumerator.draw(rows[chosen], blocks[chosen], rng)
    return states.reshape(*shape, width)
