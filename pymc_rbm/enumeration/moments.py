"""Exact means and covariances of the visible units."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import exact_log_z, log_sum, over_blocks
from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.machines import EnergyModel
from pymc_rbm.machines.enumerator import BLOCK
from pymc_rbm.tables.table import row_chunks


def exact_means(model: EnergyModel) -> NDArray:
    """Return ``(members, units)`` for a model with at most one batch dimension."""
    log_z = np.full((model.n_members, 1), -np.inf)
    means = np.zeros((model.n_members, model.visible.width))
    for rows, (log_masses, part) in over_blocks(model, "means", False):
        mass = log_sum(log_masses)[:, None]
        log_z[rows] = np.logaddexp(log_z[rows], mass)
        means[rows] += np.exp(mass - log_z[rows]) * (part - means[rows])
    return means


def exact_covariances(model: EnergyModel, means: NDArray) -> NDArray:
    """Return ``(members, units, units)``, given the exact means."""
    width, log_z = means.shape[1], exact_log_z(model).ravel()
    covariances, diagonal = np.zeros((len(means), width, width)), np.arange(width)
    for rows in row_chunks(len(means), int(min(model.n_enumerated, BLOCK)) * model.width // 16):
        for block in range(-(-int(model.n_enumerated) // BLOCK)):
            log_weights, given, variances = (
                x.swapaxes(0, 1) for x in model.rows(rows).mixture(block)
            )
            weights, centred = (
                np.exp(log_weights - log_z[rows, None])[..., None],
                given - means[rows, None],
            )
            with single_threaded_blas():
                covariances[rows] += (weights * centred).mT @ centred
            covariances[rows, diagonal, diagonal] += (weights * variances).sum(1)
    # The levels of one categorical unit exclude each other, even given the hidden layer.
    owners = model.visible.owners
    exclusive = (owners[:, None] == owners) & ~np.eye(width, dtype=bool)
    return (
        np.where(exclusive, -means[:, :, None] * means[:, None], covariances)
        if exclusive.any()
        else covariances
    )
