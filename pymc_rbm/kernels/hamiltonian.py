"""Hamiltonian Monte Carlo for normal units under binary gates, with a chain in each lane.

Minus the log-density is ``|x|**2 / 2 - sum(softplus(bias + x @ linear - (x @ filters)**2 @ pooling
/ 2))``, where `linear` feeds the first gates and `pooling` the last. Arrays that differ by chain
are shaped ``(groups of chains, units, LANES)``.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import below, empty_lanes, load, square_root, store, where
from pymc_rbm.kernels.units import exp_magnitude, inner, kernel
from pymc_rbm.kernels.variates import (
    draw_normals,
    draw_uniforms,
    logarithm,
    repeated,
    sigmoid,
    softplus,
)

LEAPS = 8
# Steps vary from the one that is safe with all gates on, to what suits states with few.
_LOG_STEP_RANGE = np.log(6.0)


class _Workspace(NamedTuple):
    x: NDArray
    momentum: NDArray
    pull: NDArray
    responses: NDArray
    squares: NDArray
    gates: NDArray


@inner
def _multiply(source: NDArray, first: int, matrix: NDArray, out: NDArray, place: int) -> None:
    # Adds source[first:] @ matrix to out[place:]. Four sums at once hide each other's latency.
    n_inputs, n_outputs = matrix.shape
    for j in range(0, n_outputs - 3, 4):
        a, b = load(out, 0, place + j), load(out, 0, place + j + 1)
        c, d = load(out, 0, place + j + 2), load(out, 0, place + j + 3)
        column = np.uint64(j)
        for i in range(np.uint64(n_inputs)):
            x, row = load(source, 0, np.uint64(first) + i), matrix[i]
            a, b = x * row[column] + a, x * row[column + np.uint64(1)] + b
            c, d = x * row[column + np.uint64(2)] + c, x * row[column + np.uint64(3)] + d
        store(out, 0, place + j, a)
        store(out, 0, place + j + 1, b)
        store(out, 0, place + j + 2, c)
        store(out, 0, place + j + 3, d)
    for j in range(n_outputs - n_outputs % 4, n_outputs):
        a = load(out, 0, place + j)
        for i in range(n_inputs):
            a = load(source, 0, first + i) * matrix[i, j] + a
        store(out, 0, place + j, a)


@inner
def _feel(weights: tuple, bias: NDArray, group: int, space: _Workspace, scored: bool) -> Any:
    """Fill in the model's pull on x and, if asked, return its log-density."""
    linear, filters, pooling, linear_back, filters_back, pooling_back = weights
    n_gates, log_density = bias.shape[1], repeated(0.0)
    for k in range(n_gates):
        store(space.gates, 0, k, load(bias, group, k))
    space.responses[:] = 0
    _multiply(space.x, 0, linear, space.gates, 0)
    _multiply(space.x, 0, filters, space.responses, 0)
    for f in range(len(pooling)):
        response = load(space.responses, 0, f)
        store(space.squares, 0, f, response * response * -0.5)
    _multiply(space.squares, 0, pooling, space.gates, n_gates - pooling.shape[1])
    for k in range(n_gates):
        if scored:
            log_density = log_density + softplus(load(space.gates, 0, k))
        store(space.gates, 0, k, sigmoid(load(space.gates, 0, k)))
    space.squares[:] = 0
    _multiply(space.gates, n_gates - pooling.shape[1], pooling_back, space.squares, 0)
    for f in range(len(pooling)):
        store(space.squares, 0, f, load(space.squares, 0, f) * load(space.responses, 0, f) * -1.0)
    for d in range(len(linear)):
        x = load(space.x, 0, d)
        log_density = log_density - x * x * 0.5
        store(space.pull, 0, d, x * -1.0)
    _multiply(space.gates, 0, linear_back, space.pull, 0)
    _multiply(space.squares, 0, filters_back, space.pull, 0)
    return log_density


@inner
def _kick(base: tuple, group: int, space: _Workspace, beta: Any, step: Any) -> None:
    centres, precisions = base
    for d in range(centres.shape[1]):
        own = (load(centres, group, d) - load(space.x, 0, d)) * load(precisions, group, d)
        pull = (load(space.pull, 0, d) - own) * beta + own
        store(space.momentum, 0, d, pull * step + load(space.momentum, 0, d))


@inner
def _balance(base: tuple, group: int, space: _Workspace) -> tuple:
    """Return the base's log-density, and the momentum's."""
    centres, precisions = base
    own = kinetic = repeated(0.0)
    for d in range(centres.shape[1]):
        away, momentum = load(space.x, 0, d) - load(centres, group, d), load(space.momentum, 0, d)
        own, kinetic = away * away * load(precisions, group, d) + own, momentum * momentum + kinetic
    return own * -0.5, kinetic * -0.5


@kernel
def run_trajectories(
    weights: tuple,
    bias: NDArray,
    base: tuple,
    curvatures: tuple,
    states: NDArray,
    streams: NDArray,
    betas: NDArray,
    gains: NDArray,
    start: int,
    stop: int,
) -> None:
    """Advance groups `start` to `stop` in place, by a trajectory for each of their `betas`.

    `weights` are the three matrices and then their transposes. `base` is a normal's centres and
    precisions. `curvatures` bound the base's and the model's. At beta = 0 the draw is exact.
    """
    n_units, n_filters = weights[1].shape
    space = _Workspace(
        empty_lanes(1, n_units),
        empty_lanes(1, n_units),
        empty_lanes(1, n_units),
        empty_lanes(1, n_filters),
        empty_lanes(1, n_filters),
        empty_lanes(1, bias.shape[1]),
    )
    pulls = empty_lanes(1, n_units)
    for group in range(start, stop):
        space.x[0] = states[group]
        present = _feel(weights, bias, group, space, True)
        pulls[:] = space.pull
        for column in range(betas.shape[1]):
            beta = load(betas, group, column)
            cold = below(beta, 1e-30)
            curvature = beta * (curvatures[1] - curvatures[0]) + curvatures[0]
            step = exp_magnitude(draw_uniforms(streams, group) * _LOG_STEP_RANGE)
            step = step * 0.4 / square_root(curvature)
            for d in range(n_units):
                store(space.momentum, 0, d, draw_normals(streams, group))
            own, kinetic = _balance(base, group, space)
            for leap in range(LEAPS):
                _kick(base, group, space, beta, step * (1.0 if leap else 0.5))
                for d in range(n_units):
                    x = load(space.momentum, 0, d) * step + load(space.x, 0, d)
                    if cold and leap == LEAPS - 1:
                        fresh = draw_normals(streams, group) / square_root(load(base[1], group, d))
                        x = where(cold, fresh + load(base[0], group, d), x)
                    store(space.x, 0, d, x)
                proposed = _feel(weights, bias, group, space, leap == LEAPS - 1)
            _kick(base, group, space, beta, step * 0.5)
            new_own, new_kinetic = _balance(base, group, space)
            change = ((proposed - new_own) - (present - own)) * beta + (new_own - own)
            change = change + (new_kinetic - kinetic)
            taken = cold | below(logarithm(draw_uniforms(streams, group)), change)
            for d in range(n_units):
                store(space.x, 0, d, where(taken, load(space.x, 0, d), load(states, group, d)))
                store(space.pull, 0, d, where(taken, load(space.pull, 0, d), load(pulls, 0, d)))
                store(states, group, d, load(space.x, 0, d))
                store(pulls, 0, d, load(space.pull, 0, d))
            present = where(taken, proposed, present)
            store(gains, group, column, present - where(taken, new_own, own))
