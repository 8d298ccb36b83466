"""log Z, by whichever method suits the machine."""

import hashlib
from concurrent.futures import Executor
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from pymc_rbm.enumeration import exact_log_z, is_enumerable
from pymc_rbm.kernels.threads import thread_pool
from pymc_rbm.likelihood.bracket import WIDTH, bracket
from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.likelihood.importance import Estimator
from pymc_rbm.likelihood.lengths import has_lengths, log_z_by_length
from pymc_rbm.likelihood.many import log_z_by_row
from pymc_rbm.limits import MAX_WORK, one_of, only_for, positive, refuse_past
from pymc_rbm.machines import EnergyModel
from pymc_rbm.machines.context import conditioned
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import distinct_rows
from pymc_rbm.placement import placed, spread
from pymc_rbm.progress import progress_bar
from pymc_rbm.sampling.survey import Survey, default_sweeps
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables.table import row_chunks

METHODS = ("auto", "exact", "annealing", "is", "ais", "reverse-ais")
TOLERANCE = 0.1
_ROWS_SIDE_BY_SIDE = 8


@samplewise
@placed
def log_z(
    machine: Any,
    *,
    method: str = "auto",
    tol: float = TOLERANCE,
    max_sweeps: float | None = None,
    chains: int | None = None,
    steps: int | None = None,
    covariates: Any = None,
    backend: str | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Estimate:
    """Return the log of a machine's normaliser, with a bracket.

    Parameters
    ----------
    machine : Machine
    method : {"auto", "exact", "annealing", "is", "ais", "reverse-ais"}
        "auto" is "exact" where a layer has up to about 25 units, and otherwise "annealing", which
        runs in both directions and adapts until it meets `tol`. Simple and annealed importance
        sampling bound log Z from below only, and reverse AIS from above only.
    tol : float
        The Monte Carlo error to allow, in nats, as half of a 99% interval.
    max_sweeps : float, optional
        The budget of "annealing", in sweeps over all chains. By default it is minutes at most.
    chains, steps : int, optional
        The effort of the last three methods: how many chains, and how many sweeps of each.
    covariates : table, optional
        For a conditional machine: a row for each row.
    backend : {"numba", "jax"}, optional
        With "jax", the work runs on JAX's default device, such as a GPU.
    executor : concurrent.futures.Executor, optional
        Workers to share long annealing runs among. A seed gives the same value without them.
    random_seed : int or Generator, optional
        Without one, "annealing" is seeded by the machine, and its result is remembered.
    progressbar : bool
        Whether a long run shows its progress.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> units = pr.layers.Bernoulli(np.full(100, -4.2))
    >>> estimate = pr.log_z(pr.Machine(units, units, np.full((100, 100), 0.085)), random_seed=1)
    >>> estimate.method, estimate.converged, round(float(estimate))
    ('annealing', True, 13)
    """
    one_of("method", method, METHODS)
    only_for(METHODS[3:], method, chains=chains, steps=steps)
    only_for(("auto", "annealing"), method, max_sweeps=max_sweeps)
    tol, budget = (
        positive("tol", tol),
        None if max_sweeps is None else positive("max_sweeps", max_sweeps),
    )
    machine = conditioned(concrete(machine), covariates).core
    rng = None if random_seed is None else np.random.default_rng(random_seed)
    if has_lengths(machine) and method in METHODS[:3]:
        return log_z_by_length(machine, method, tol, budget, rng or machine.own_rng(), progressbar)
    if method == "auto":
        method = "exact" if is_enumerable(machine) else "annealing"
    if method == "exact":
        values = exact_log_z(machine, progressbar)
        value = values if values.ndim else float(values)
        return Estimate(value, value, value, value * 0, "exact", True)

    def estimate(model: EnergyModel) -> Estimate:
        if method == "annealing":
            return annealed_log_z(model, tol, budget, rng, progressbar)
        return Estimator(
            model, method, chains, steps, np.random.default_rng(rng), progressbar
        ).log_z(tol)

    with thread_pool():
        if not machine.batch_shape:
            return estimate(machine)
        distinct, places = distinct_rows(machine)
        found = np.full((4, places.max() + 1), np.nan)
        if method == "annealing" and budget is None:
            _fill_side_by_side(found, distinct, tol, rng or machine.own_rng(), progressbar)
        left = np.flatnonzero(np.isnan(found[0]))
        each = [estimate(distinct.rows(row)) for row in left]
    for row, one in zip(left, each, strict=True):
        found[:, row] = one.value, one.lower, one.upper, one.error
    return Estimate(*found[:, places], method, all(one.converged for one in each))  # type: ignore[call-arg, arg-type]


def _fill_side_by_side(
    found: NDArray, model: EnergyModel, tol: float, rng: np.random.Generator, progressbar: bool
) -> None:
    parts = [
        (rows[part], shared.rows(part).annotated(hints=None, columns=None))
        for rows, shared in model.by_shared_weights(found.shape[1:])
        if len(rows) >= _ROWS_SIDE_BY_SIDE and shared.visible.kernel != "counts"
        for part in row_chunks(len(rows), 16 * shared.width)
    ]
    tasks = [(part, tol, np.random.default_rng(rng.integers(2**63))) for _, part in parts]
    with progress_bar("Annealing rows", found.shape[1], progressbar) as advance:
        for (rows, _), (value, error) in zip(parts, spread(log_z_by_row, tasks, True), strict=True):
            found[:, rows] = value, value - WIDTH * error, value + WIDTH * error, error
            advance(len(rows))


def annealed_log_z(
    model: EnergyModel,
    tol: float,
    max_sweeps: float | None,
    rng: np.random.Generator | None,
    progressbar: bool,
    known: NDArray | None = None,
) -> Estimate:
    """Bracket log Z for one model. `known` states, such as data, join the dispersed starts."""
    budget = max_sweeps or default_sweeps(model)
    refuse_past(MAX_WORK, budget * model.sweep_cost, "operations", f"max_sweeps={budget:.3g}")
    if rng is None:
        return _remembered(model, tol, budget, known, progressbar)
    with thread_pool(), progress_bar("Annealing (share of budget)", budget, progressbar) as advance:
        return bracket(Survey(model, rng, budget, known, advance), tol)[0]


def _key(model: EnergyModel, tol: float, budget: float, known: NDArray | None, _: bool) -> tuple:
    starts = (
        None if known is None else hashlib.sha1(known.tobytes(), usedforsecurity=False).digest()
    )
    return model.identity(), tol, budget, starts


@cached(LRUCache(4096), key=_key, lock=Lock())
def _remembered(
    model: EnergyModel, tol: float, budget: float, known: NDArray | None, progressbar: bool
) -> Estimate:
    return annealed_log_z(model, tol, budget, model.own_rng(), progressbar, known)
