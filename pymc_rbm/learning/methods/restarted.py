"""Chains that restart from the data in every update."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.learning.methods.method import Memory, Method, Weighted, equally_weighted
from pymc_rbm.limits import whole_number
from pymc_rbm.sampling.sweeps import swept


@dataclass(frozen=True)
class CD(Method):
    """Contrastive divergence (Hinton, 2002). It is biased, and less so with more sweeps.

    Parameters
    ----------
    sweeps : int
        Gibbs sweeps in each update: the k of CD-k.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=pr.learning.CD(5), updates=10, progressbar=False)
    """

    sweeps: int = 1
    conditional = True

    def __post_init__(self) -> None:
        whole_number("sweeps", self.sweeps)

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        return equally_weighted(swept(model, batch, self.sweeps, rng))


@dataclass(frozen=True)
class AverageCD(CD):
    """Average contrastive divergence (Ma and Wang, 2016): CD's mean, with less noise.

    Parameters
    ----------
    sweeps : int
        As in `CD`.
    repeats : int
        The chains that start from each row.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> method = pr.learning.AverageCD(repeats=10)
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=method, updates=10, progressbar=False)
    """

    repeats: int = 4
    conditional = False

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("repeats", self.repeats)

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        return super().advance(memory, model, np.repeat(batch, self.repeats, 0), rng)


@dataclass(frozen=True)
class PopulationCD(CD):
    """Population CD (Krause, Fischer and Igel, 2015): CD's states, with importance weights.

    Each weight is p(v) / p(v | h), for the hidden state that v was drawn from. The bias vanishes as
    the batch grows, but in a large machine a few states take all the weight.

    Parameters
    ----------
    sweeps : int
        As in `CD`.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method="pop-cd", updates=10, progressbar=False)
    """

    conditional, two_layers = False, True

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        chains = model.chains(batch, rng)
        chains.sweep(self.sweeps)
        layer, field = model.visible, model.visible_field(chains.hidden)
        states = chains.visible
        values = states.astype(field.dtype)
        proposed = layer.log_base(values) + (layer.statistic(values) * field).sum(1)
        log_weights = model.scored(states).aim(model) - proposed + layer.log_normaliser(field)
        return states, ON_ARRAYS.softmax(log_weights, 0).astype(np.float32)
