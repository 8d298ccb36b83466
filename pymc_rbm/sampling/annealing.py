"""Annealed importance sampling (Neal, 2001), from a base to a model or back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.machines import EnergyModel
from pymc_rbm.placement import spread
from pymc_rbm.progress import ignore

_SEGMENTS = 32
_WORK_PER_CALL, _WORK_PER_GROUP = 5e10, 5e10
_FEWEST_CHAINS, _MOST_CHAINS = 64, 2048  # in a group


class Run(NamedTuple):
    """Annealed chains. Each one's `log_weights` is its own estimate of log Z.

    Forward, exp of it is unbiased for Z. Backward from true draws, exp of minus it is for 1 / Z.
    `gains` has each chain's mean gain in each segment of the schedule.
    """

    log_weights: NDArray
    states: NDArray
    gains: NDArray
    steps: int


@dataclass(frozen=True)
class Schedule:
    """Inverse temperatures: an equal share of the steps lies between each pair of `knots`."""

    steps: int
    knots: NDArray = field(default_factory=lambda: np.linspace(0, 1, _SEGMENTS + 1))

    def betas(self, first: int, last: int) -> NDArray:
        """Return the inverse temperatures from sweep `first` to `last`, two for each."""
        places = np.arange(2 * first, 2 * last + 1) / (2 * self.steps)
        return np.interp(places, np.linspace(0, 1, len(self.knots)), self.knots).astype(np.float32)

    def adapted(self, runs: list[Run], steps: int) -> "Schedule":
        """Return a schedule that lingers where these runs' gains changed slowly and much.

        Differences between neighbouring segments ignore modes that are already frozen, on which
        more time would be wasted.
        """
        noise = np.mean([np.diff(run.gains, axis=1).var(0) for run in runs], axis=0)
        noise = np.convolve(np.pad(noise, 1, "edge"), [0.5, 0.5], "valid")
        lengths = np.sqrt(noise) * np.diff(self.knots)
        lengths = lengths + 0.15 * lengths.mean() + 1e-12
        covered = np.concatenate([[0], lengths.cumsum()]) / lengths.sum()
        knots = np.interp(np.linspace(0, 1, len(self.knots)), covered, self.knots)
        return Schedule(steps, np.concatenate([knots[:-1], [1.0]]))


def anneal(
    model: EnergyModel,
    base: EnergyModel,
    schedule: Schedule,
    start: int | NDArray,
    rng: np.random.Generator,
    advance: Callable[[float], None] = ignore,
) -> Run:
    """Run `start` chains forward from the base or, given states, run those backward to it.

    Rows of biases split the chains in equal runs.
    """
    count = start if isinstance(start, int) else len(start)
    run, work = (
        count // model.n_members if model.batch_shape else 1,
        schedule.steps * model.sweep_cost,
    )
    # Groups depend on sizes alone, so that a seed's result does not depend on who runs them.
    n_groups = max(
        min(count // _FEWEST_CHAINS, int(count * work / _WORK_PER_GROUP)), -(-count // _MOST_CHAINS)
    )
    edges = np.unique(np.linspace(0, count // run, n_groups + 1).astype(int)).tolist()
    if len(edges) == 2:
        return _anneal_group(model, base, schedule, start, rng, advance)
    model, tasks = model.annotated(hints=None, columns=None), []
    for rows in (slice(*pair) for pair in pairwise(edges)):
        size, seed = (rows.stop - rows.start) * run, int(rng.integers(2**63))
        own = size if isinstance(start, int) else start[rows.start * run : rows.stop * run]
        tasks.append((model.rows(rows), base.rows(rows), schedule, own, seed))
    runs = []
    for found in spread(_anneal_group, tasks, threads=True):
        runs.append(found[:3])
        advance(len(found.states) * schedule.steps)
    log_weights, states, gains = map(np.concatenate, zip(*runs, strict=True))
    return Run(log_weights, states, gains, schedule.steps)


def _anneal_group(
    model: EnergyModel,
    base: EnergyModel,
    schedule: Schedule,
    start: int | NDArray,
    seed: int | np.random.Generator,
    advance: Callable[[float], None] = ignore,
) -> Run:
    layer, forward = model.visible, isinstance(start, int)
    states = np.zeros((start, layer.n_units), layer.storage) if isinstance(start, int) else start
    chains, count = model.chains(states, np.random.default_rng(seed), base), len(states)
    log_weights = np.zeros(count) + base.for_each_row(count).independent_log_z()
    gains = np.zeros((count, _SEGMENTS))
    if forward:
        chains.temper(np.zeros((1, 2)))
    edges = np.unique(np.linspace(0, schedule.steps, _SEGMENTS + 1).astype(int))
    stride = int(np.clip(_WORK_PER_CALL / (count * model.sweep_cost), 8, 1024))
    pieces = [
        (segment, first, min(first + stride, stop), stop - begin)
        for segment, (begin, stop) in enumerate(pairwise(edges))
        for first in range(begin, stop, stride)
    ]
    for segment, first, last, length in pieces if forward else reversed(pieces):
        betas = schedule.betas(first, last)[:: 1 if forward else -1]
        found = chains.temper(betas[None, :-1])
        log_weights += np.einsum("cs,s->c", found, np.abs(np.diff(betas.astype(float))))
        gains[:, segment] += found.sum(1, dtype=float) / (2 * length)
        advance(found.size / 2)
    return Run(log_weights, chains.visible.astype(states.dtype), gains, schedule.steps)


def log_mean(log_values: NDArray) -> tuple[float, float]:
    """Return the log of the mean of the exponentials, and its standard error."""
    value = float(log_sum(log_values) - np.log(len(log_values)))
    if len(log_values) < 2 or not np.isfinite(value):
        return value, np.inf
    return value, float(np.exp(log_values - value).std(ddof=1) / np.sqrt(len(log_values)))


def effective_size(log_weights: NDArray) -> float:
    """Return how many equal weights these are worth."""
    return float(np.exp(2 * log_sum(log_weights) - log_sum(2 * log_weights)))


def resample(log_weights: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Resample systematically along the last axis. The indices are into the flattened array."""
    rows = log_weights.reshape(-1, log_weights.shape[-1])
    edges, groups = (
        np.exp(rows - rows.max(1, keepdims=True)).cumsum(1),
        np.arange(len(rows))[:, None],
    )
    # Row r spans (r, r + 1], so that one search serves all rows.
    marks = groups + (rng.random(groups.shape) + np.arange(count)) / count
    found = np.searchsorted((edges / edges[:, -1:] + groups).ravel(), marks.ravel())
    return found.reshape(*log_weights.shape[:-1], count)
