"""Draws from a model's own distribution: exact, or by the cheapest method that passes its check."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.enumeration import exact_draws, is_enumerable
from pymc_rbm.kernels.threads import thread_pool
from pymc_rbm.layers.formulas import evaluate
from pymc_rbm.limits import MAX_CELLS, MAX_WORK, one_of, positive, refuse_past, whole_number
from pymc_rbm.machines import EnergyModel, Model, TemporalMachine, bipartite
from pymc_rbm.machines.context import conditioned
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import distinct_rows
from pymc_rbm.placement import placed, spread
from pymc_rbm.progress import ignore, progress_bar
from pymc_rbm.sampling import sources
from pymc_rbm.sampling.sources import DrawReport, Source
from pymc_rbm.sampling.survey import default_sweeps
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables.table import row_chunks


class _Method(NamedTuple):
    kind: Callable[[EnergyModel, float, np.random.Generator], Source]
    share: float  # of the budget, when all are tried in turn
    takes_rows: bool


_SOURCES = {
    "gibbs": _Method(sources.PlainChains, 0.03, True),
    "tempering": _Method(sources.TemperedChains, 0.05, True),
    "annealing": _Method(sources.AnnealedChains, 0.6, False),
    "trajectory": _Method(sources.TrajectoryChains, 0.3, False),
}
_CHEAPER_THAN_CHAINS = 2.0**25
_FEWEST_PER_PART, _WORK_PER_PART, _MOST_PARTS = 1024, 2e11, 256


@samplewise
@placed
def draw(
    machine: Model,
    n: int = 1,
    *,
    length: int | None = None,
    after: Any = None,
    method: str = "auto",
    max_sweeps: float | None = None,
    return_report: bool = False,
    covariates: Any = None,
    backend: str | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Draw rows from a machine's distribution.

    Draws are exact where a layer can be enumerated. Elsewhere they come from chains that began far
    apart and have passed a check for equilibrium.

    Parameters
    ----------
    machine : Machine
    n : int
        The number of draws. A batch of machines gives ``(n, *batch, visible)``.
    length : int, optional
        For a temporal machine, the frames in each of `n` sequences.
    after : table, optional
        For a temporal machine, a sequence that all draws continue.
    method : {"auto", "exact", "gibbs", "tempering", "annealing", "trajectory"}
        "auto" takes the first of these that is affordable and passes its check.
    max_sweeps : float, optional
        The budget for the checks, in sweeps over all chains. By default it is minutes at most.
    return_report : bool
        Whether to return a `DrawReport` too, with any swap rates and round trips.
    covariates : table, optional
        For a conditional machine: a row for each row.
    backend : {"numba", "jax"}, optional
        With "jax", the work runs on JAX's default device, such as a GPU.
    executor : concurrent.futures.Executor, optional
        Workers to share many costly draws among. A seed gives the same rows without them.
    random_seed : int or Generator, optional
    progressbar : bool
        Whether a long run shows its progress.

    Returns
    -------
    array, DataFrame or DataArray
        In the form and the values of the table that the machine learned from.

    Raises
    ------
    ConvergenceError
        If no method passes its check within the budget.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([-20.0, -20.0]), pr.layers.Bernoulli([-40.0])
    >>> rows = pr.draw(pr.Machine(visible, hidden, [[40.0], [40.0]]), 1000, random_seed=1)
    >>> bool((rows[:, 0] == rows[:, 1]).all()), round(float(rows.mean()), 1)
    (True, 0.5)
    """
    machine = conditioned(concrete(machine), covariates)
    shape = (whole_number("n", n, 0), *machine.batch_shape)
    one_of("method", method, ["auto", "exact", *_SOURCES])
    budget = None if max_sweeps is None else positive("max_sweeps", max_sweeps)
    rng = np.random.default_rng(random_seed)
    if isinstance(machine, TemporalMachine):
        memory = np.atleast_2d(machine.initial if after is None else machine.memory_after(after))
        if length is None:
            raise TypeError("A temporal machine draws sequences: pass their length=.")
        if len(memory) > 1:
            raise ValueError(f"after= takes one sequence, not {len(memory)}.")
        arguments = whole_number("length", length), rng, method, budget, progressbar
        states, report = draw_sequences(machine, np.repeat(memory, n, 0), *arguments)
        rows = machine.labels.label_sequences(states)
    elif length is not None or after is not None:
        raise ValueError("length= and after= are for a temporal machine.")
    else:
        states, report = draw_states(machine, shape, rng, method, budget, progressbar)
        rows = machine.labels.label(states)
    return (rows, report) if return_report else rows


def draw_sequences(
    model: TemporalMachine,
    memories: NDArray,
    length: int,
    rng: np.random.Generator,
    method: str = "auto",
    max_sweeps: float | None = None,
    progressbar: bool = False,
) -> tuple[NDArray, DrawReport]:
    """Return ``(sequences, frames, units)`` that go on from each memory, and the last report."""
    shape = len(memories), length, model.visible.n_units
    refuse_past(MAX_CELLS, np.prod(shape, dtype=float), "cells", f"Drawing {length} frames")
    states = np.empty(shape, model.visible.storage)
    with progress_bar("Drawing frames", length, progressbar) as advance:
        for time in range(length):
            frames = evaluate(TemporalMachine.at, model, memories)
            states[:, time], report = draw_states(frames, shape[:1], rng, method, max_sweeps)
            memories = evaluate(bipartite.hidden_mean, frames, states[:, time])
            advance(1)
    return states, report


def draw_states(
    model: Model,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    method: str = "auto",
    max_sweeps: float | None = None,
    progressbar: bool = False,
) -> tuple[NDArray, DrawReport]:
    """Return unit states in an array of rows to which the batch broadcasts, and the last report."""
    if not isinstance(model, EnergyModel):
        states, report = draw_states(model.core, shape, rng, method, max_sweeps, progressbar)
        return model.emit(states, rng), report
    width, report = model.visible.n_units, DrawReport("exact")
    n_rows = np.prod([min(n, 1e100) for n in shape], dtype=float)
    refuse_past(MAX_CELLS, n_rows * width, "cells", f"Drawing {n_rows:.3g} rows")
    if not n_rows:
        return np.empty((*shape, width), model.visible.storage), report
    if method == "exact" or (method == "auto" and is_enumerable(model, _CHEAPER_THAN_CHAINS)):
        return exact_draws(model, shape, rng), report
    methods = [name for name in _SOURCES if method in ("auto", name)]
    if model.hints is None and "trajectory" in methods:
        methods.remove("trajectory")
    if not methods:
        raise ValueError("method='trajectory' needs a machine that pr.fit has learned.")
    budget = max_sweeps or default_sweeps(model)
    states = np.empty((int(n_rows), width), model.visible.storage)
    with thread_pool(), progress_bar("Drawing", len(states), progressbar) as advance:
        for rows, shared in model.by_shared_weights(shape):
            distinct, places = distinct_rows(shared)
            places = np.broadcast_to(places, rows.shape)
            rows, counts = rows[np.argsort(places, kind="stable")], np.bincount(places)
            firsts = counts.cumsum() - counts
            for members in _similar_counts(counts, model):
                task = _Task(int(counts[members].max()), rng, methods, budget, advance)
                drawn = task.complete(distinct.rows(members))
                wanted = np.arange(task.count) < counts[members, None]
                states[rows[(firsts[members, None] + np.arange(task.count))[wanted]]] = drawn[
                    wanted
                ]
                report = task.report
    return states.reshape(*shape, width), report


def _similar_counts(counts: NDArray, model: EnergyModel) -> list[NDArray]:
    sizes = np.log2(counts).astype(int)
    groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
    return [group[part] for group in groups for part in row_chunks(len(group), 256 * model.width)]


@dataclass
class _Task:
    """Equally many draws for each row of biases. Rows that a method fails go to the next."""

    count: int
    rng: np.random.Generator
    methods: list[str]
    max_sweeps: float
    advance: Callable[[float], None]
    report: DrawReport = field(init=False)

    def complete(self, model: EnergyModel, stage: int = 0) -> NDArray:
        if stage == len(self.methods):
            raise ConvergenceError(
                f"The chains did not reach equilibrium by {' or '.join(self.methods)} within "
                f"{self.max_sweeps:.3g} sweeps. Call pr.draw with a larger max_sweeps=, or use "
                "pr.gibbs, which promises nothing about equilibrium."
            )
        if model.batch_shape and not _SOURCES[self.methods[stage]].takes_rows:
            singles = [model.rows(row) for row in range(*model.batch_shape)]
            return np.concatenate([self.complete(single, stage) for single in singles])
        source = self._source(model, self.methods[stage])
        shape = (len(source.settled), self.count, model.visible.n_units)
        drawn = np.empty(shape, model.visible.storage)
        if source.settled.any():
            self.report, wanted = source.report, self.count * source.settled.sum()
            work = wanted * source.report.sweeps_per_draw * model.sweep_cost
            refuse_past(MAX_WORK, work, "operations", f"Drawing {wanted} rows")
            drawn = self._draw(source, wanted, work)
        if len(left := np.flatnonzero(~source.settled)):
            drawn[left] = self.complete(model.rows(left), stage + 1)
        return drawn

    def _draw(self, source: Source, wanted: int, work: float) -> NDArray:
        n_parts = int(min(self.count // _FEWEST_PER_PART, work / _WORK_PER_PART, _MOST_PARTS))
        if n_parts < 2:
            return source.draw(self.count, self.rng, lambda part: self.advance(part * wanted))
        counts, parts = np.diff(np.linspace(0, self.count, n_parts + 1).astype(int)).tolist(), []
        tasks = [
            (source, n, np.random.default_rng(self.rng.integers(2**63)), ignore) for n in counts
        ]
        for part in spread(type(source).draw, tasks):
            parts.append(part)
            self.advance(wanted / n_parts)
        return np.concatenate(parts, axis=1)

    def _source(self, model: EnergyModel, name: str) -> Source:
        budget = self.max_sweeps * (_SOURCES[name].share if len(self.methods) > 1 else 1)
        if model.batch_shape:
            return _SOURCES[name].kind(model, budget / 8, self.rng)
        source = _checked_source(model, name, budget)
        cost = source.report.sweeps_per_draw
        if name == "tempering" and len(self.methods) > 1 and self.count * cost > budget:
            # Ladders that barely work can be far slower than annealing.
            rival = _checked_source(model, "annealing", budget)
            if rival.settled.all() and rival.report.sweeps_per_draw < cost:
                return rival
        return source


@cached(LRUCache(8), key=lambda model, *rest: (model.identity(), *rest), lock=Lock())
def _checked_source(model: EnergyModel, name: str, budget: float) -> Source:
    # Seeded by the model, so that a remembered check gives the same draws as a new one.
    return _SOURCES[name].kind(model, budget, model.own_rng())
