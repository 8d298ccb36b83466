"""Binary units."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.elementwise import coins
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import ON_ARRAYS, functions, suits_kernels
from pymc_rbm.layers.layer import Layer

_MOST_FACTORS = 1000


class Bernoulli(Layer):
    """Units that are 0 or 1, with log-odds ``bias + field``.

    Parameters
    ----------
    bias : array or tensor
        Shaped ``(..., units)``. Leading dimensions give each row its own bias.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> pr.layers.Bernoulli([0.5, -1.0, 0.0])
    Bernoulli(3 units)
    """

    kind = "bernoulli"
    storage = np.int8
    kernel = "binary"
    mirror = 1.0

    @property
    def n_levels(self) -> NDArray:
        return np.full(self.n_units, 2)

    @property
    def n_states(self) -> float:
        return 2.0 ** min(self.n_units, 900)

    def unit_log_base(self, x: Array) -> Array:
        return x * self.bias

    def unit_log_normaliser(self, field: Array) -> Array:
        return functions(self, field).softplus(self.bias + field)

    def log_normaliser(self, field: Array) -> Array:
        if functions(self, field) is not ON_ARRAYS or self.n_units > _MOST_FACTORS:
            return super().log_normaliser(field)
        # One log for all the units. No factor is over 2, so the product cannot overflow.
        odds = self.bias + field
        factors = np.abs(odds)
        np.exp(np.negative(np.minimum(factors, 60, out=factors), out=factors), out=factors)
        factors += 1
        return np.maximum(odds, 0, out=odds).sum(-1) + np.log(factors.prod(-1, float), dtype=float)

    def mean(self, field: Array) -> Array:
        return functions(self, field).sigmoid(self.bias + field)

    def moments(self, field: Array) -> tuple[Array, Array]:
        mean = self.mean(field)
        return mean, mean * (1 - mean)

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        if suits_kernels(field, self.bias):
            return coins(self.bias + field, rng)
        chances = self.mean(field)
        return (rng.random(chances.shape) < chances).astype(chances.dtype)

    def contains(self, x: Array) -> Array:
        return functions(x).equal(x, 0) | functions(x).equal(x, 1)

    def support_point(self) -> Array:
        length = self.n_units or self.bias.shape[-1]
        return functions(length).arange(length) % 2

    def matching(self, states: NDArray) -> Self:
        on, off = np.nansum(states, -2, float), np.nansum(1 - states, -2, float)
        return self.with_parameters(bias=np.log((on + 0.5) / (off + 0.5)))

    def extremes(self, directions: NDArray, reach: NDArray) -> NDArray:
        return (directions > 0).astype(np.int8)

    def pseudo_count(self) -> NDArray:
        return np.full(self.n_units, 0.5)

    def check_means(self, values: NDArray) -> None:
        if (outside := (values < 0) | (values > 1)).any():
            raise ValueError(f"Binary units lie between 0 and 1, but one is {values[outside][0]}.")
