"""Rectified-linear units."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import functions
from pymc_rbm.layers.gaussian import Gaussian


class Rectified(Gaussian):
    """Hidden units that are `Gaussian` ones cut off below zero.

    A unit's mean is a smooth ``max(0, bias + field)``. Unlike a noisy rectifier it has a density.

    Parameters
    ----------
    bias : array or tensor
    scale : number, array or tensor

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> pr.layers.Rectified([0.0, 0.0]).mean(np.array([-20.0, 20.0])).round(1)
    array([ 0., 20.])
    """

    kind = "rectified"
    mirror = None

    def unit_log_normaliser(self, field: Array) -> Array:
        kept = functions(self, field).log_ndtr((self.bias + field) / self.scale)
        return super().unit_log_normaliser(field) + kept

    def moments(self, field: Array) -> tuple[Array, Array]:
        xp, centre = functions(self, field), (self.bias + field) / self.scale
        hazard = float(np.sqrt(2 / np.pi)) / xp.erfcx(-xp.minimum(centre, 12) * 0.5**0.5)
        mean = centre + hazard
        return self.scale * mean, self.scale**2 * xp.maximum(1 - hazard * mean, 0)

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        xp, centre = functions(), (self.bias + field) / self.scale
        tail = xp.log_ndtr(centre) - rng.standard_exponential(centre.shape)
        return (self.scale * xp.maximum(centre - xp.ndtri_exp(tail), 0)).astype(centre.dtype)

    def contains(self, x: Array) -> Array:
        return (x >= 0) & (x < np.inf)
