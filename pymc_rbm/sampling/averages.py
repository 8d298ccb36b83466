"""Means from checked chains, which unlike draws can use every sweep."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.sources import PlainChains
from pymc_rbm.tables.table import row_chunks

_SWEEPS_TO_CHECK = 2**14  # over all chains. What mixes more slowly is left to `draw`.


def chain_means(
    model: EnergyModel, draws: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Return each row's visible means and their errors, as precise as `draws` independent draws.

    Rows whose plain chains do not pass their check get NaN.
    """
    found = np.full((2, model.n_members, model.visible.width), np.nan)
    for rows, shared in model.by_shared_weights(found.shape[1:2]):
        for part in row_chunks(len(rows), 256 * model.width):
            found[:, rows[part]] = _averaged(shared.rows(part), draws, rng)
    return found[0], found[1]


def _averaged(model: EnergyModel, draws: int, rng: np.random.Generator) -> NDArray:
    source, layer = PlainChains(model, _SWEEPS_TO_CHECK, rng), model.rows(0).visible
    n_rows, n_chains, n_units = source.states.shape
    chains, origin = (
        model.chains(source.states.reshape(-1, n_units), rng),
        layer.reported(source.states[:, :1]),
    )
    (sums, squares), count = np.zeros((2, n_rows, n_chains, layer.width)), 0
    least = -(-draws // n_chains)
    while source.settled.any():
        for _ in range(least if not count else -(-count // 3)):
            chains.sweep(1)
            values = layer.reported(chains.visible.reshape(source.states.shape)) - origin
            sums, squares, count = (
                sums + values,
                squares + np.square(values, dtype=float),
                count + 1,
            )
        # The chains are independent, so their spread gives the error, whatever their memory.
        means, noise = sums.mean(1) / count, (sums / count).var(1, ddof=1) / n_chains
        variances = squares.mean(1) / count - means**2
        if noise.sum() <= variances.sum() / draws or count >= least * source.spacing:
            errors = np.maximum(np.sqrt(noise), (not layer.is_continuous) / draws)
            return np.where(source.settled[:, None], [origin[:, 0] + means, errors], np.nan)
    return np.full((2, 1, 1), np.nan)
