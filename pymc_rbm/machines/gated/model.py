"""What the spike-and-slab and the mean-covariance machine share."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers import Bernoulli, Gaussian
from pymc_rbm.layers.component import Array, as_parameter
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.layers.mixed import side_by_side
from pymc_rbm.machines.bipartite import times
from pymc_rbm.machines.energy import EnergyModel, check_shapes
from pymc_rbm.machines.enumerator import log_mass_graph
from pymc_rbm.machines.gated.sums import GatedEnumerator, GatedScored, gates_side
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.protocols import Enumerator, Scored


class GatedModel(EnergyModel):
    """Standard normal coordinates x, under binary gates whose fields are quadratic in them.

    With ``x = (v - bias) / scale @ whitening``, the gates' field is
    ``x @ linear - (x @ filters)**2 @ pooling / 2``. `linear` feeds the first gates, and `pooling`
    the last. Given the gates, v is normal.
    """

    parts = ("visible", "hidden")
    couplings: ClassVar[dict[str, tuple[str, str]]]
    #: Whether both matrices feed every gate. Otherwise each gate has one of them.
    shares_gates: ClassVar[bool]
    sweep_factor = 8.0
    visible: Gaussian
    hidden: Bernoulli
    whitening: Array

    def _hold(self, visible: Gaussian, hidden: Bernoulli, whitening: Any, **arrays: Array) -> None:
        if type(visible) is not Gaussian or not isinstance(hidden, Bernoulli):
            raise TypeError("visible must be pr.layers.Gaussian, and hidden pr.layers.Bernoulli.")
        if visible.n_units is None or hidden.n_units is None:
            raise ValueError("The layers' sizes must be known. Give their biases a shape or dims.")
        whitening = np.eye(visible.n_units) if whitening is None else whitening
        for name, value in (arrays | {"whitening": whitening}).items():
            vars(self)[name] = as_parameter(name, value, 2)
        vars(self).update(visible=visible, hidden=hidden)
        self.check()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(visible={self.visible}, hidden={self.hidden})"

    @abstractmethod
    def gating(self) -> tuple[Array, Array, Array]:
        """Return `linear`, `filters` and `pooling`."""

    @abstractmethod
    def pulled_back(
        self, linear: NDArray, filters: NDArray, pooling: NDArray
    ) -> dict[str, NDArray]:
        """Turn gradients in those three into gradients in the weights."""

    def check(self) -> None:
        self.visible.check()
        check_shapes(self, {"whitening": (self.visible.n_units,) * 2}, "(visible, visible) = ")
        if not isinstance(self.whitening, Variable) and np.any(
            np.linalg.cond(self.whitening) > 1e12
        ):
            raise ValueError("whitening must be invertible.")

    def conditions(self) -> list[Array]:
        return self.visible.conditions()

    @samplewise
    def hidden_mean(self, v: Any) -> Any:
        """Return each hidden unit's chance of being on, given each row."""
        axis = pd.RangeIndex(self.hidden.n_units, name="hidden")
        return self._of_visible(GatedModel.hidden_mean_formula, "hidden_mean", v, None, axis)

    @property
    def first_weights(self) -> NDArray:
        return self.visible.scale[:, None] * (self._colouring.T @ self.gating()[1])

    def whitened(self, v: Array) -> Array:
        """Return x."""
        return times((v - self.visible.bias) / self.visible.scale, self.whitening)

    def coloured(self, x: NDArray) -> NDArray:
        """Return v."""
        return self.visible.bias + self.visible.scale * evaluate(times, x, self._colouring)

    @cached_property
    def _colouring(self) -> NDArray:
        return evaluate(np.linalg.inv, self.whitening)

    def gate_field(self, x: Array) -> tuple[Array, Array]:
        """Return the gates' field, and the filters' responses."""
        linear, filters, pooling = self.gating()
        responses = times(x, filters)
        shifts, narrowings = times(x, linear), -times(responses**2, pooling) / 2
        field = shifts + narrowings if self.shares_gates else side_by_side([shifts, narrowings])
        return field, responses

    def hidden_mean_formula(self, v: Array) -> Array:
        return self.hidden.mean(self.gate_field(self.whitened(v))[0])

    @property
    def n_linear(self) -> int:
        """The number of gates that `linear` feeds."""
        return self.hidden.n_units

    def free_energy_formula(self, v: Array) -> Array:
        x = self.whitened(v)
        return (x**2).sum(-1) / 2 - self.hidden.log_normaliser(self.gate_field(x)[0])

    def log_volume(self) -> Array:
        """Return the log of the integral over v of ``exp(-x @ x / 2)``."""
        xp, A = functions(self), self.whitening
        root = xp.linalg.cholesky(A @ A.mT)
        own = xp.log(self.visible.scale) + np.log(2 * np.pi) / 2
        return own.sum(-1) - xp.log(xp.diagonal(root, 0, -2, -1)).sum(-1)

    def base(self, states: NDArray, rng: np.random.Generator) -> Self:
        # Its coordinates are this model's, each with its own centre and scale.
        centres = states.mean(-2)
        x = evaluate(
            times, (states - centres[..., None, :]) / self.rows(0).visible.scale, self.whitening
        )
        spreads = np.maximum(x.reshape(-1, x.shape[-1]).std(0), self.curvature**-0.5)
        changes = {name: 0 * self.parameters[name] for name in self.couplings}
        changes |= {"whitening": self.whitening / spreads, "visible_bias": centres}
        return self.structure.build((self.parameters | changes).values()).snapshot()

    @property
    def curvature(self) -> float:
        """The largest precision that any gates give to x."""
        _, filters, pooling = self.rows(0).gating()
        gains = np.sqrt(np.maximum(pooling.sum(1), 0))
        with single_threaded_blas():
            return 1 + float(np.linalg.eigvalsh((filters * gains) @ (filters * gains).T)[-1])

    def independent_log_z(self) -> NDArray:
        return self.log_volume() + self.hidden.log_normaliser(np.zeros(self.hidden.n_units))

    def extreme_states(self, count: int, rng: np.random.Generator) -> NDArray:
        one = self.rows(0)
        sizes = np.resize([0.0, 4.0, 0.25, 2.0, 1.0], count)[:, None]
        return one.coloured(sizes * rng.standard_normal((count, one.visible.n_units)))

    @property
    def n_weights(self) -> int:
        """The multiply-adds in one field."""
        return self.visible.n_units * (self.hidden.n_units + self.n_filters)

    @property
    @abstractmethod
    def n_filters(self) -> int:
        """The number of columns of `filters`."""

    @property
    def sweep_cost(self) -> float:
        return 64.0 * (self.n_weights + 512)

    @property
    def n_enumerated(self) -> float:
        return self.hidden.n_states

    @property
    def enumeration_cost(self) -> float:
        size = self.visible.n_units
        return self.n_enumerated * 16.0 * (size**2 * (size + self.n_filters + 32) + 1024)

    mixture_cost = np.inf  # the visible units are not independent given the gates

    def enumerator(self) -> Enumerator:
        self.require_numba()
        return GatedEnumerator(self)

    def log_z_graph(self) -> TensorVariable:
        return log_mass_graph(self, side=gates_side)

    def scored(self, states: NDArray) -> Scored:
        return GatedScored(states)
