"""What a method is: weighted states that stand for the model in the likelihood's gradient."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import EnergyModel, Machine

#: What a part remembers from one update to the next: arrays and numbers, so that it can be saved.
type Memory = dict[str, Any]
type Weighted = tuple[NDArray, NDArray]


@dataclass(frozen=True)
class Method(ABC):
    """The base of all methods. It holds settings, and each run has its own memory.

    The gradient is that of the batch's mean log mass, less that of the states' weighted sum.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> class FromNoise(pr.learning.Method):
    ...     def advance(self, memory, model, batch, rng):
    ...         chains = model.chains(rng.integers(2, size=batch.shape), rng)
    ...         chains.sweep(20)
    ...         return chains.visible, np.full(len(batch), 1 / len(batch))
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=FromNoise(), updates=10, progressbar=False)
    """

    #: Whether the states come from the model alone, and follow its distribution in the long run.
    persistent: ClassVar[bool] = False
    #: Whether the gradient is that of the likelihood, if only roughly.
    likelihood: ClassVar[bool] = True
    #: Whether it can serve a model with a row of biases for each row of data.
    conditional: ClassVar[bool] = False
    #: Whether it needs two plain layers.
    two_layers: ClassVar[bool] = False

    def check(self, model: EnergyModel, conditional: bool) -> None:
        """Raise if the method cannot serve a model, whose rows may each have their own biases."""
        name = type(self).__name__
        if conditional and not self.conditional:
            raise ValueError(
                f"method={name} cannot be used with covariates or sequences. "
                'Use "draws", "pt", "pcd" or "cd".'
            )
        if self.two_layers and type(model) is not Machine:
            raise ValueError(f'method={name} is for plain RBMs. Use "pt", "pcd" or "cd".')

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> Memory:
        """Begin at a model, given some rows of data: one for each row of biases, if it has many."""
        return {}

    @abstractmethod
    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        """Return states for this update, and weights that sum to one."""


def equally_weighted(states: NDArray) -> Weighted:
    """Return the states with equal weights."""
    return states, np.full(len(states), 1 / len(states), np.float32)


def overlap(before: NDArray, after: NDArray) -> float:
    """Return the share of the spread between chains that has lasted from one look to the next."""
    before, after = (x - x.mean(0, dtype=np.float32) for x in (before, after))
    spread = np.sqrt(np.square(before).sum() * np.square(after).sum())
    return float((before * after).sum() / spread) if spread else 1.0
