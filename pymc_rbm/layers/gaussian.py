"""Real-valued units."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.kernels.elementwise import normals
from pymc_rbm.layers.component import Array, as_parameter, known_shape
from pymc_rbm.layers.formulas import functions, suits_kernels
from pymc_rbm.layers.layer import Layer

_LOG_ROOT_TAU = float(np.log(2 * np.pi) / 2)


class Gaussian(Layer):
    """Normal units with mean ``bias + field``, in the form of Cho, Ilin and Raiko (2011).

    A unit's energy is ``(x - bias)**2 / (2 * scale**2)``, and ``x / scale**2`` meets the weights.

    Parameters
    ----------
    bias : array or tensor
        Shaped ``(..., units)``.
    scale : number, array or tensor
        The standard deviation given the other layer.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> pr.layers.Gaussian([170.0, 70.0], scale=[7.0, 12.0])
    Gaussian(2 units)
    """

    arrays: ClassVar = {"bias": 1, "scale": 1}
    kind = "gaussian"
    dtype, storage = "float64", np.float64
    mirror: ClassVar[float | None] = 0.0
    scale: Array

    def __init__(self, bias: Array, scale: Array = 1.0) -> None:
        super().__init__(bias)
        scale = as_parameter("scale", scale, 0)
        if known_shape(scale)[-1:] in ((), (1,)):
            length = self.n_units or self.bias.shape[-1]
            scale = as_parameter("scale", scale * functions(length).ones((length,)), 1)
        vars(self)["scale"] = scale
        self.check()

    def check(self) -> None:
        check_scale(self.scale, self.n_units)

    def conditions(self) -> list[Array]:
        return [self.scale > 0]

    @property
    def spreads(self) -> Array:
        return self.scale

    def statistic(self, x: Array) -> Array:
        return x / self.scale**2

    def reported(self, x: Array) -> Array:
        return x

    def unit_log_base(self, x: Array) -> Array:
        return -(((x - self.bias) / self.scale) ** 2) / 2

    def unit_log_normaliser(self, field: Array) -> Array:
        volume = functions(self).log(self.scale) + _LOG_ROOT_TAU
        return field * (self.bias + field / 2) / self.scale**2 + volume

    def mean(self, field: Array) -> Array:
        return self.statistic(self.moments(field)[0])

    def moments(self, field: Array) -> tuple[Array, Array]:
        mean = self.bias + field
        return mean, self.scale**2 + functions(self, field).zeros_like(mean)

    def gradient(self, x: NDArray, field: NDArray | None) -> dict[str, NDArray]:
        assert field is not None
        away = x - self.bias
        return {"bias": away / self.scale**2, "scale": (away**2 - 2 * x * field) / self.scale**3}

    def normaliser_gradient(self, field: NDArray) -> dict[str, NDArray]:
        mean, variance = self.moments(field)
        at_mean = self.gradient(mean, field)
        return at_mean | {"scale": at_mean["scale"] + variance / self.scale**3}

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        mean = self.bias + field
        if suits_kernels(mean):
            return mean + self.scale * normals(mean.shape, rng)
        return mean + self.scale * rng.standard_normal(mean.shape, mean.dtype)

    def contains(self, x: Array) -> Array:
        return abs(x) < np.inf

    def support_point(self) -> Array:
        return self.bias

    def matching(self, states: NDArray) -> Self:
        # The spread over rows is at least that given the other layer, whatever a few rows show.
        known = ~np.isnan(states)
        count = np.maximum(known.sum(-2), 1)
        mean = np.nansum(states, -2, float) / count
        spread = np.sqrt(np.nansum(np.square(states - mean[..., None, :]), -2) / count)
        return self.with_parameters(bias=mean, scale=np.maximum(spread, _typical(self.scale)))

    def extremes(self, directions: NDArray, reach: NDArray) -> NDArray:
        return _typical(self.bias) + np.sign(directions) * (reach + 3 * _typical(self.scale))

    def tempered(self, base: Self, beta: NDArray) -> Self:
        return self.with_parameters(**tempered_normals(self, base, beta))


def _typical(values: NDArray) -> NDArray:
    return values.reshape(-1, values.shape[-1]).mean(0)


def check_scale(scale: Array, n_units: int | None) -> None:
    """Raise unless there is a positive scale for each unit."""
    if None not in (n_units, length := known_shape(scale)[-1]) and length != n_units:
        raise ValueError(f"There are {n_units} units, but scale has shape {known_shape(scale)}.")
    if not isinstance(scale, Variable) and not (scale > 0).all():
        raise ValueError(f"scale must be positive, but holds {scale.min()}.")


def tempered_normals(own: Array, base: Array, beta: NDArray) -> dict[str, NDArray]:
    """Blend two layers' precisions, and their means by precision."""
    share = beta / own.scale**2
    precision = share + (1 - beta) / base.scale**2
    pull = (share / precision)[..., own.bias_owners]
    return {"bias": base.bias + pull * (own.bias - base.bias), "scale": precision**-0.5}
