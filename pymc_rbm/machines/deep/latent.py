"""The interface of a model whose rows each need a sum over hidden states."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.limits import whole_number
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.model import Model, concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import for_rows

#: The most hidden states that are summed for every row, in a graph or in every sweep.
FEW_STATES = 2**10


class LatentModel(Model):
    """A model with no free energy, but with a lower bound on each row's log mass."""

    @property
    @abstractmethod
    def hidden_sizes(self) -> tuple[int, ...]:
        """The number of units in each hidden layer, from the bottom up."""

    @abstractmethod
    def log_mass_bound(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        """Return the variational bound for each whole row, or an unbiased estimate of it."""

    @abstractmethod
    def inferred(self, states: NDArray) -> NDArray:
        """Return the means of all hidden units under the distribution that the bound uses."""

    @samplewise
    def hidden_mean(self, v: Any, layer: int | None = None) -> Any:
        """Return the approximate means of a hidden layer, counted from 1: by default the top."""
        sizes = self.hidden_sizes
        if (place := len(sizes) if layer is None else whole_number("layer", layer)) > len(sizes):
            raise ValueError(f"layer must be from 1 to {len(sizes)}, not {layer}.")
        machine, table = paired(concrete(self), v, soft=True)
        table.require_complete("Fill gaps first, as by pr.impute.")
        first, axis = sum(sizes[: place - 1]), pd.RangeIndex(sizes[place - 1], name="hidden")
        means = for_rows(
            lambda own, states: own.inferred(states)[:, first : first + len(axis)], machine, table
        )
        return table.label_rows(means, "hidden_mean", axis)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(visible={self.visible}, hidden={self.hidden_sizes})"
