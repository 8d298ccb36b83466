"""The spike-and-slab and the mean-covariance machine."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers import Bernoulli, Gaussian
from pymc_rbm.layers.component import Array, as_parameter, known_shape
from pymc_rbm.layers.formulas import functions
from pymc_rbm.machines.energy import check_shapes
from pymc_rbm.machines.gated.chains import HamiltonianChains, SlabChains
from pymc_rbm.machines.gated.model import GatedModel
from pymc_rbm.machines.protocols import Chains


class SpikeSlabMachine(GatedModel):
    """The spike-and-slab RBM (Courville, Bergstra and Bengio, 2011), with vector slabs.

    Each hidden unit j is a binary spike h, and a slab s of real numbers. A spike that is on adds
    variance along its slab's weights. With ``x = (v - bias) / scale @ whitening``, the energy is
    ``x @ x / 2 + sum(|s - h * slab_mean[j]|**2 / 2 - h * (x @ W[:, j] @ s + c[j]))``.

    Parameters
    ----------
    visible : layers.Gaussian
    hidden : layers.Bernoulli
        The spikes, with their biases c.
    W : array or tensor
        Shaped ``(visible, hidden, slabs)``. It is kept as ``(visible, hidden * slabs)``, which
        must have singular values below 1, or the density could not be normalised.
    slab_mean : array or tensor, optional
        Shaped ``(hidden, slabs)``, and by default zero.
    whitening : array or tensor, optional
        An invertible matrix, by default the identity.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, spike = pr.layers.Gaussian([0.0]), pr.layers.Bernoulli([0.0])
    >>> machine = pr.SpikeSlabMachine(visible, spike, W=[[[0.6, 0.6]]])
    >>> machine.hidden_mean([[0.0], [-3.0], [3.0]]).round(2).ravel()
    array([0.5 , 0.96, 0.96])
    """

    arrays: ClassVar = {"W": 2, "slab_mean": 2, "whitening": 2}
    couplings: ClassVar = {"W": ("visible", "hidden")}
    shares_gates = True
    curvature = 1.0
    W: Array
    slab_mean: Array

    def __init__(
        self,
        visible: Gaussian,
        hidden: Bernoulli,
        W: Array,
        slab_mean: Array = None,
        whitening: Array = None,
    ) -> None:
        W = as_parameter("W", W, 1)
        if len(shape := known_shape(W)) != 3 or None in shape:
            raise ValueError(f"W must be shaped (visible, hidden, slabs), not {shape}.")
        slab_mean = np.zeros(shape[1:]) if slab_mean is None else slab_mean  # type: ignore[arg-type]
        flat = W.reshape((shape[0], shape[1] * shape[2]))  # type: ignore[operator]
        self._hold(visible, hidden, whitening, W=flat, slab_mean=slab_mean)

    @property
    def n_filters(self) -> int:
        return self.hidden.n_units * known_shape(self.slab_mean)[-1]  # type: ignore[operator]

    def check(self) -> None:
        super().check()
        wanted = {
            "slab_mean": (self.hidden.n_units, None),
            "W": (self.visible.n_units, self.n_filters),
        }
        check_shapes(self, wanted)
        if not self.symbolic and not self.conditions()[-1].all():
            raise ValueError(
                "The density cannot be normalised unless W, with all slabs side by side, has "
                "singular values below 1. Shrink it."
            )

    def conditions(self) -> list[Array]:
        largest = functions(self.W).linalg.svd(self.W, compute_uv=False)[..., 0]
        return [*super().conditions(), largest < 1]

    def gating(self) -> tuple[Array, Array, Array]:
        n_hidden = self.hidden.n_units
        owners = np.repeat(np.eye(n_hidden, dtype=self.W.dtype), self.n_filters // n_hidden, 0)
        by_slab = self.W.reshape((*tuple(self.W.shape)[:-1], n_hidden, self.n_filters // n_hidden))
        return (by_slab * self.slab_mean[..., None, :, :]).sum(-1), self.W, -owners

    def pulled_back(
        self, linear: NDArray, filters: NDArray, pooling: NDArray
    ) -> dict[str, NDArray]:
        by_slab = self.W.reshape(*linear.shape, -1)
        return {
            "W": filters + (linear[..., None] * self.slab_mean).reshape(self.W.shape),
            "slab_mean": np.einsum("vh,vhk->hk", linear, by_slab),
        }

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Self | None = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return SlabChains(self, start, rng, base, clamped)


class MeanCovarianceMachine(GatedModel):
    """The mean-covariance RBM (Ranzato and Hinton, 2010), whose visible units move by HMC.

    Mean units shift ``x = (v - bias) / scale @ whitening``. A covariance unit that is on narrows it
    along the factors that it pools. With hidden states m and k, and their biases c, the energy is
    ``x @ x / 2 - x @ W @ m + (x @ factors)**2 @ pooling @ k / 2 - [m, k] @ c``.

    Parameters
    ----------
    visible : layers.Gaussian
    hidden : layers.Bernoulli
        The mean units, and then the covariance units.
    W : array or tensor
        Shaped ``(visible, mean units)``.
    factors : array or tensor
        Shaped ``(visible, factors)``.
    pooling : array or tensor, optional
        Shaped ``(factors, covariance units)``, and not negative. By default each unit has a factor.
    whitening : array or tensor, optional
        An invertible matrix, by default the identity.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Gaussian([0.0, 0.0]), pr.layers.Bernoulli([0.0, 9.0])
    >>> machine = pr.MeanCovarianceMachine(visible, hidden, [[0.0], [0.0]], [[3.0], [-3.0]])
    >>> float(pr.moments(machine, random_seed=1).correlation[0, 1].round(1))
    0.9
    """

    arrays: ClassVar = {"W": 2, "factors": 2, "pooling": 2, "whitening": 2}
    couplings: ClassVar = dict.fromkeys(("W", "factors"), ("visible", "hidden"))
    shares_gates = False
    W: Array
    factors: Array
    pooling: Array

    def __init__(
        self,
        visible: Gaussian,
        hidden: Bernoulli,
        W: Array,
        factors: Array,
        pooling: Array = None,
        whitening: Array = None,
    ) -> None:
        W, factors = as_parameter("W", W, 2), as_parameter("factors", factors, 2)
        if None in (known_shape(W)[-1], n_factors := known_shape(factors)[-1]):
            raise ValueError("The sizes of W and factors must be known. Give them a shape or dims.")
        pooling = np.eye(n_factors) if pooling is None else pooling  # type: ignore[arg-type]
        self._hold(visible, hidden, whitening, W=W, factors=factors, pooling=pooling)

    @property
    def n_filters(self) -> int:
        return known_shape(self.factors)[-1]  # type: ignore[return-value]

    @property
    def n_linear(self) -> int:
        return known_shape(self.W)[-1]  # type: ignore[return-value]

    def check(self) -> None:
        super().check()
        n_visible, n_gates = self.visible.n_units, self.hidden.n_units - self.n_linear
        check_shapes(self, {"W": (n_visible, None), "factors": (n_visible, None)})
        check_shapes(self, {"pooling": (self.n_filters, n_gates)}, "(factors, covariance units) = ")
        if not self.n_linear or not n_gates:
            raise ValueError("The machine needs both mean units and covariance units.")
        if not self.symbolic and (self.pooling < 0).any():
            raise ValueError(
                "pooling must not be negative, or the density could not be normalised."
            )

    def conditions(self) -> list[Array]:
        return [*super().conditions(), self.pooling >= 0]

    def gating(self) -> tuple[Array, Array, Array]:
        return self.W, self.factors, self.pooling

    def pulled_back(
        self, linear: NDArray, filters: NDArray, pooling: NDArray
    ) -> dict[str, NDArray]:
        return {"W": linear, "factors": filters, "pooling": pooling}

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Self | None = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return HamiltonianChains(self, start, rng, base, clamped)
