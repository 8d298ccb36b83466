"""Gibbs updates of binary causes, given the binary units that they explain together."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import load, store, total
from pymc_rbm.kernels.units import kernel
from pymc_rbm.kernels.variates import repeated, softplus


@kernel
def explain_away(
    rows: NDArray, fields: NDArray, drives: NDArray, states: NDArray, start: int, stop: int
) -> None:
    """Redraw each cause of chains `start` to `stop` in turn, and keep the `fields` below in step.

    `rows` has each cause's weights. `drives` are the causes' log-odds, less logistic noise, and
    leaving out what they do to the normaliser of the layer below.
    """
    for chain in range(start, stop):
        present = repeated(0.0)
        for tile in range(rows.shape[1]):
            present = present + softplus(load(fields, chain, tile))
        for unit in range(len(rows)):
            sign, other = np.float32(1 - 2 * states[chain, unit]), repeated(0.0)
            for tile in range(rows.shape[1]):
                other = other + softplus(load(rows, unit, tile) * sign + load(fields, chain, tile))
            if sign * drives[chain, unit] > total(other - present):
                states[chain, unit], present = 1 - states[chain, unit], other
                for tile in range(rows.shape[1]):
                    changed = load(rows, unit, tile) * sign + load(fields, chain, tile)
                    store(fields, chain, tile, changed)
