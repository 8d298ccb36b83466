"""Binary units under probabilistic max-pooling."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.elementwise import pooled
from pymc_rbm.layers.bernoulli import Bernoulli
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import functions, suits_kernels


class Pooled(Bernoulli):
    """Hidden units in pools of `size`, of which at most one is on (Lee et al., 2009).

    The first members of all pools come first, then the second ones, and so on.
    """

    options = ("size",)
    kind = "pooled"
    kernel = None  # type: ignore[assignment]
    mirror = None  # type: ignore[assignment]
    size: int

    def __init__(self, bias: Array, size: int) -> None:
        super().__init__(bias)
        vars(self)["size"] = size

    @property
    def n_pools(self) -> int:
        """The number of pools."""
        return self.n_units // self.size

    @property
    def n_states(self) -> float:
        return float(self.size + 1) ** min(self.n_pools, 900 // (self.size + 1).bit_length())

    def by_pool(self, values: Array) -> Array:
        """Split the last axis into members and pools."""
        return values.reshape((*tuple(values.shape)[:-1], self.size, self.n_pools))

    def _flat(self, values: Array) -> Array:
        return values.reshape((*tuple(values.shape)[:-2], self.n_units))

    def states(self, numbers: Array) -> Array:
        choices = numbers[..., None] // (self.size + 1) ** np.arange(self.n_pools) % (self.size + 1)
        chosen = functions(numbers).equal(choices[..., None, :], np.arange(self.size)[:, None] + 1)
        return self._flat(chosen.astype("int64"))

    def _pool_log_normalisers(self, field: Array) -> Array:
        xp = functions(self, field)
        return xp.softplus(xp.logsumexp(self.by_pool(self.bias + field), -2))

    def unit_log_normaliser(self, field: Array) -> Array:
        raise ValueError("Pooled units cannot be summed out one by one.")

    def log_normaliser(self, field: Array) -> Array:
        return self._pool_log_normalisers(field).sum(-1)

    def mean(self, field: Array) -> Array:
        xp, logits = functions(self, field), self.by_pool(self.bias + field)
        if suits_kernels(logits):
            return self._flat(pooled(logits))
        return self._flat(xp.exp(logits - self._pool_log_normalisers(field)[..., None, :]))

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        if suits_kernels(field, self.bias):
            return self._flat(pooled(self.by_pool(self.bias + field), rng))
        edges = self.by_pool(chances := self.mean(field)).cumsum(-2)
        marks = rng.random(edges[..., :1, :].shape)
        return self._flat((marks < edges) & ((marks < edges).cumsum(-2) == 1)).astype(chances.dtype)

    def matching(self, states: NDArray) -> Self:
        on = self.by_pool(states.sum(-2, dtype=float)) + 0.5 / self.size
        off = states.shape[-2] + 1 - on.sum(-2, keepdims=True)
        return self.with_parameters(bias=self._flat(np.log(on / off)))
