"""Single-site updates of bits that are all joined to each other.

Each chain keeps its units' inputs, and adds a row of weights whenever one of them flips.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import empty_lanes, load, store
from pymc_rbm.kernels.units import inner, kernel, next_key
from pymc_rbm.kernels.variates import draw_logistics

_HALVES_PER_REFRESH = 64


@inner
def _flip(rows: NDArray, inputs: NDArray, flat: NDArray, unit: Any, sign: np.float32) -> np.float32:
    gain = sign * flat[unit]
    for tile in range(rows.shape[1]):
        store(inputs, 0, tile, load(rows, unit, tile) * sign + load(inputs, 0, tile))
    return gain


@kernel
def run_scans(
    rows: NDArray,
    base: NDArray,
    slope: NDArray,
    states: NDArray,
    streams: NDArray,
    betas: NDArray,
    gains: NDArray,
    start: int,
    stop: int,
) -> None:
    """Advance chains `start` to `stop` in place, with arguments as in `gibbs.run_sweeps`.

    A column of `betas` redraws one half of the units, in a random direction, so it is reversible.
    """
    n_units, n_tiles = rows.shape[:2]
    inputs, marks = empty_lanes(1, n_tiles), empty_lanes(1, n_tiles)
    flat_inputs, flat_marks = inputs.reshape(-1), marks.reshape(-1)
    for chain in range(start, stop):
        state, gain = states[chain], 0.0
        for column in range(betas.shape[1]):
            if column % _HALVES_PER_REFRESH == 0:  # before rounding builds up
                for tile in range(n_tiles):
                    store(inputs, 0, tile, load(slope, chain * len(slope) // len(states), tile))
                gain = 0.0
                for unit in range(np.uint64(n_units)):
                    if state[unit]:
                        gain += _flip(rows, inputs, flat_inputs, unit, np.float32(1))
            if column % 2 == 0:
                for tile in range(n_tiles):
                    bias = load(base, chain * len(base) // len(states), tile)
                    store(marks, 0, tile, draw_logistics(streams, chain) - bias)
            beta = betas[chain if len(betas) > 1 else 0, column]
            low, high = (n_units // 2, n_units) if column % 2 else (0, n_units // 2)
            first, step = (low, 1) if next_key(streams, chain) & np.uint64(1) else (high - 1, -1)
            for count in range(high - low):
                site = np.uint64(first + step * count)
                change = np.int8(beta * flat_inputs[site] > flat_marks[site]) - state[site]
                if change:
                    state[site] += change
                    gain += _flip(rows, inputs, flat_inputs, site, np.float32(change))
            if gains.size:
                gains[chain, column] = gain


@njit(cache=True, nogil=True)
def descend(W: NDArray, inputs: NDArray, states: NDArray, order: NDArray, tie: float) -> int:
    """Visit units in order, flip each that lowers the energy by over `tie`, and count the flips."""
    flips = 0
    for row in range(len(states)):
        state, own = states[row], inputs[row]
        for unit in order:
            sign = 1 - 2 * state[unit]
            if sign * own[unit] > tie:
                state[unit] += sign
                flips += 1
                for other in range(len(own)):
                    own[other] += sign * W[unit, other]
    return flips
