"""Means and draws for whole float32 arrays, each in one pass.

A row's last 64 numbers overlap those before them, so that no length needs padding.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import LANES, below, empty_lanes, load, maximum, store, where
from pymc_rbm.kernels.units import exp_magnitude, kernel, new_streams
from pymc_rbm.kernels.variates import draw_normals, draw_uniforms, repeated


@kernel
def _fill_pools(fields: NDArray, size: int, streams: NDArray, out: NDArray) -> None:
    masses, length = empty_lanes(1, size), fields.shape[1]
    for first in range(0, len(fields), size):
        for start in range(0, length, LANES):
            place, peak = min(start, length - LANES), repeated(0.0)
            for member in range(size):
                peak = maximum(peak, load(fields, first + member, place))
            whole = repeated(1.0) / exp_magnitude(peak)
            for member in range(size):
                mass = repeated(1.0) / exp_magnitude(peak - load(fields, first + member, place))
                store(masses, 0, member, mass)
                whole = whole + mass
            if not len(streams):
                for member in range(size):
                    store(out, first + member, place, load(masses, 0, member) / whole)
                continue
            mark, taken = draw_uniforms(streams, 0) * whole, np.uint64(0)
            for member in range(size):
                mark = mark - load(masses, 0, member)
                passed = below(mark, 0.0)
                store(out, first + member, place, where(passed & ~taken, 1.0, 0.0))
                taken |= passed


@kernel
def _fill_normals(streams: NDArray, out: NDArray) -> None:
    for tile in range(out.shape[1]):
        store(out, 0, tile, draw_normals(streams, 0))


def pooled(fields: NDArray, rng: np.random.Generator | None = None) -> NDArray:
    """Return means or, given a generator, draws of units of which at most one in a pool is on.

    `fields` is shaped ``(..., members of a pool, pools)``.
    """
    size, length = fields.shape[-2:]
    if length < LANES:
        padding = [(0, 0)] * (fields.ndim - 1) + [(0, LANES - length)]
        return pooled(np.pad(fields, padding), rng)[..., :length]
    flat = np.ascontiguousarray(fields, np.float32).reshape(-1, length, 1)
    out, streams = np.empty_like(flat), np.empty(0, np.uint64) if rng is None else new_streams(rng)
    _fill_pools(flat, size, streams, out)
    return out.reshape(fields.shape)


def coins(log_odds: NDArray, rng: np.random.Generator | None = None) -> NDArray:
    """Return means or, given a generator, draws of independent binary units."""
    return pooled(log_odds.reshape(1, -1), rng).reshape(log_odds.shape)


def normals(shape: Any, rng: np.random.Generator) -> NDArray[np.float32]:
    """Draw standard normals."""
    size = int(np.prod(shape))
    _fill_normals(new_streams(rng), out := np.empty((1, -(-size // LANES), LANES), np.float32))
    return out.ravel()[:size].reshape(shape)
