"""What the loop climbs."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.monitor import Monitor
from pymc_rbm.learning.optimizers import Optimizer
from pymc_rbm.limits import MAX_WORK, refuse_past
from pymc_rbm.machines import EnergyModel, Model


class Objective(ABC):
    """A function of one flat vector of parameters, whose gradient can be estimated."""

    parameters: NDArray
    #: Arrays that give the names and shapes of the vector's parts.
    shapes: dict[str, NDArray]
    monitor: Monitor
    rng: np.random.Generator
    #: The number of updates in a run, and Adam's first rate, unless others are asked for.
    updates: int
    rate: float
    #: Whether the scores are good enough to choose between the last parameters and their average.
    averaged = False
    #: Whether the first parameters were learned before.
    warm = False
    #: How much longer a row takes than under an RBM of the same size.
    slowness = 1.0

    @abstractmethod
    def gradient(self) -> NDArray:
        """Estimate the gradient for one row, in the coordinates that the optimiser should see."""

    @abstractmethod
    def move(self, step: NDArray, pace: float) -> None:
        """Take a step in those coordinates, made at `pace` times the first rate."""

    @abstractmethod
    def record(self) -> None:
        """Tell the monitor how learning stands, without changing its course."""

    @abstractmethod
    def row_variance(self, noise: float) -> float:
        """Return the variance of one row's gradient, given that of a whole update's."""

    @abstractmethod
    def finish(self) -> tuple[Model, dict, dict]:
        """Return the machine, a model's other variables, and facts about the data."""

    def split(self, flat: NDArray) -> dict[str, NDArray]:
        """Return named views of a vector like the parameters."""
        return split_like(flat, self.shapes)

    def serve(self, optimizer: Optimizer) -> None:
        """Prepare for an optimiser, or refuse it."""
        if optimizer.geometric:
            raise ValueError(
                f"optimizer={type(optimizer).__name__} needs the likelihood of a table of binary "
                'or categorical columns, with binary hidden units and no covariates. Use "adam".'
            )

    def restored(self) -> None:  # noqa: B027
        """Take note that the parameters were changed from outside."""

    def scores(self, effort: float) -> dict[str, float]:
        """Return mean scores of training and held-out rows, in a small part of `effort` updates."""
        return {}

    def can_be_assessed(self) -> bool:
        """Tell whether the machine's log Z can be bracketed with little effort."""
        return True

    def count_busy(self) -> int:
        """Return how many hidden units do any work, or 0 if that is not looked into."""
        return 0

    def chain_summary(self) -> dict[str, Any]:
        """Return the chains' free energies and means, if they stand for one machine."""
        return {}


def split_like(flat: NDArray, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    """Return views of a flat vector, named and shaped like `arrays`."""
    views, start = {}, 0
    for name, array in arrays.items():
        views[name] = flat[start : start + array.size].reshape(array.shape)
        start += array.size
    return views


def default_rate(parameters: NDArray) -> float:
    """Return Adam's first rate. Many weights that move together change an energy by more."""
    return min(0.08, 12 / len(parameters) ** 0.5)


def updates_for(n_rows: float) -> int:
    """Return the default number of updates in a single run."""
    return int(np.clip(round(200 * n_rows**0.5, -3), 3000, 20_000))


def default_updates(updates: int | None, n_rows: float, model: EnergyModel) -> int:
    """Return the number of updates, if that can finish."""
    updates = updates or updates_for(n_rows)
    refuse_past(
        MAX_WORK, updates * 1000 * int(model.sweep_cost), "operations", f"updates={updates}"
    )
    return updates
