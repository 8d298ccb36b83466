"""Weighted states that stand for the model in the likelihood's gradient."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration import exact_draws
from pymc_rbm.limits import whole_number
from pymc_rbm.machines import EnergyModel

#: From the model and a batch of data to states, and weights that sum to one.
type StandIn = Callable[[EnergyModel, NDArray], tuple[NDArray, NDArray]]


class Method(Protocol):
    """Settings, from which each run makes its own state."""

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> StandIn:
        """Begin at a model, given some rows of data: one for each row of biases, if it has many."""


def _equally_weighted(states: NDArray) -> tuple[NDArray, NDArray]:
    return states, np.full(len(states), 1 / len(states), np.float32)


def _exact_interval(model: EnergyModel, chains: int) -> float:
    # Updates between exact draws, such that these take about as long as the rest of learning.
    update_cost = 2e6 + chains * model.sweep_cost / 2
    draw_cost = 3e6 + model.enumeration_cost * np.prod(model.batch_shape) * (1 + min(chains * 256 / model.n_enumerated, 1))
    return max(np.ceil(draw_cost / update_cost), 4) if draw_cost < 1e3 * update_cost else np.inf


@dataclass(frozen=True)
class PCD:
    """Persistent contrastive divergence (Tieleman, 2008): chains that carry on between updates.

    Parameters
    ----------
    sweeps : int
        Gibbs sweeps in each update.
    chains : int
        The number of chains. Where biases differ by row, every row gets at least one.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> method = pr.learning.PCD(sweeps=25)
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=method, updates=10, progressbar=False)
    """

    sweeps: int = 8
    chains: int = 128

    def __post_init__(self) -> None:
        whole_number("sweeps", self.sweeps)
        whole_number("chains", self.chains)

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> StandIn:
        n_rows = int(np.prod(model.batch_shape))
        count = -(-self.chains // n_rows) * n_rows
        chains = model.chains(data[np.arange(count) * len(data) // count], rng)
        interval, updates = _exact_interval(model, count), itertools.count(1)

        def advance(model: EnergyModel, batch: NDArray) -> tuple[NDArray, NDArray]:
            if next(updates) % interval == 0:
                chains.visible = exact_draws(model, (count // n_rows, n_rows), rng).swapaxes(0, 1).reshape(count, -1)
            chains.retarget(model)
            chains.sweep(self.sweeps)
            return _equally_weighted(chains.visible)

        return advance


@dataclass(frozen=True)
class CD:
    """Contrastive divergence (Hinton, 2002): chains that restart from the data. It is biased.

    Parameters
    ----------
    sweeps : int
        Gibbs sweeps in each update.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=pr.learning.CD(1), updates=10, progressbar=False)
    """

    sweeps: int = 1

    def __post_init__(self) -> None:
        whole_number("sweeps", self.sweeps)

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> StandIn:
        def restart(model: EnergyModel, batch: NDArray) -> tuple[NDArray, NDArray]:
            chains = model.chains(batch, rng)
            chains.sweep(self.sweeps)
            return _equally_weighted(chains.visible)

        return restart


METHODS = {"pcd": PCD, "cd": CD}
