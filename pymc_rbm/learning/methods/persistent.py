"""Chains that carry on from one update to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.methods.method import Memory, Method, Weighted, equally_weighted
from pymc_rbm.limits import fraction, positive, whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.sweeps import swept

FEWEST_CHAINS = 128


def first_states(model: EnergyModel, data: NDArray, chains: int | None) -> NDArray:
    """Return rows of the data as chains: by default as many as a batch, and equally many a bias."""
    n_rows = model.n_members
    count = -(-(chains or max(len(data), FEWEST_CHAINS)) // n_rows) * n_rows
    return data[np.arange(count) * len(data) // count].astype(model.visible.storage)


@dataclass(frozen=True)
class PCD(Method):
    """Persistent contrastive divergence (Younes, 1989; Tieleman, 2008).

    Parameters
    ----------
    sweeps : int
        Gibbs sweeps in each update.
    chains : int, optional
        By default as many as a batch has rows, and at least 128. Where biases differ by row,
        every row gets at least one.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> method = pr.learning.PCD(sweeps=25)
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=method, updates=10, progressbar=False)
    """

    sweeps: int = 8
    chains: int | None = None
    persistent = conditional = True

    def __post_init__(self) -> None:
        whole_number("sweeps", self.sweeps)
        if self.chains is not None:
            whole_number("chains", self.chains)

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> Memory:
        return {"states": first_states(model, data, self.chains)}

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        memory["states"] = swept(model, memory["states"], self.sweeps, rng)
        return equally_weighted(memory["states"])


@dataclass(frozen=True)
class FastPCD(PCD):
    """Persistent chains under fast weights (Tieleman and Hinton, 2009), for discrete units.

    The fast weights learn quickly and are forgotten quickly. They raise the energy wherever the
    chains linger, which drives them on to other modes.

    Parameters
    ----------
    sweeps, chains : int
        As in `PCD`.
    rate : float
        What the fast weights take of each centred gradient.
    decay : float
        The share of them that lasts to the next update.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> method = pr.learning.FastPCD(rate=0.1)
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=method, updates=10, progressbar=False)
    """

    rate: float = 0.05
    decay: float = 0.95
    persistent = conditional = False
    two_layers = True

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("rate", self.rate)
        fraction("decay", self.decay)

    def start(self, model: Any, data: NDArray, rng: np.random.Generator) -> Memory:
        if model.visible.is_continuous or model.hidden.is_continuous:
            raise ValueError('method="fpcd" needs discrete units: others could lose their bounds.')
        fast = {name: np.zeros(getattr(model, name).width, np.float32) for name in model.parts}
        return super().start(model, data, rng) | fast | {"W": np.zeros(model.W.shape, np.float32)}

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        hastened = model.with_parameters(W=model.W + memory["W"]).shifted(
            **{part: memory[part] for part in model.parts}
        )
        states, weights = super().advance(memory, hastened, batch, rng)
        scored = hastened.scored(np.concatenate([batch, states]))
        scored.aim(hastened, with_masses=False)
        signed = self.rate * np.concatenate([equally_weighted(batch)[1], -weights])
        v, h = scored.statistics().values()
        v_mean, h_mean = v[: len(batch)].mean(0), h[: len(batch)].mean(0)
        pairs = (v - v_mean).T @ (signed[:, None] * (h - h_mean))
        fields = {"visible": signed @ v - pairs @ h_mean, "hidden": signed @ h - v_mean @ pairs}
        for name, step in (fields | {"W": pairs}).items():
            memory[name] = self.decay * memory[name] + step
        return states, weights
