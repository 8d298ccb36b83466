"""A Boltzmann machine of which only the first units are seen."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers import Layer
from pymc_rbm.layers.component import Array
from pymc_rbm.machines.deep.latent import FEW_STATES, LatentModel
from pymc_rbm.machines.energy import MEAN_FIELD_SWEEPS
from pymc_rbm.machines.enumerator import choose
from pymc_rbm.machines.protocols import Chains

_SETTLING_SWEEPS = 20


class Marginal(LatentModel):
    """The distribution of the first ``sizes[0]`` units of a `joint` machine."""

    parts = ("joint",)
    options = ("sizes",)
    joint: Any
    sizes: tuple[int, ...]

    @property
    def core(self) -> Any:
        return self.joint.annotated(hints=self.hints)

    @property
    def visible(self) -> Layer:  # type: ignore[override]
        layer = self.joint.visible
        return layer.with_parameters(bias=layer.bias[..., : self.sizes[0]])

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return self.sizes[1:]

    @property
    def first_weights(self) -> NDArray:
        return self.joint.W[: self.sizes[0], : self.sizes[1] if self.joint.reconstructs else None]

    @abstractmethod
    def in_layer_order(self, rest: NDArray, hidden: NDArray) -> NDArray:
        """Join values for the joint machine's other visible units, and for its hidden ones."""

    def check(self) -> None:
        self.joint.check()

    def emit(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        return states[..., : self.sizes[0]]

    def padded(self, values: NDArray, fill: Any) -> NDArray:
        """Extend values for the visible units to all those of the joint machine."""
        extra = self.joint.visible.n_units - self.sizes[0]
        return np.concatenate(
            [values, np.full((*values.shape[:-1], extra), fill, values.dtype)], -1
        )

    def conditional(self, v: Array) -> tuple[Any, Array]:
        """Return the machine of the hidden units given each row, and the rest of its log mass."""
        with single_threaded_blas():
            return self.joint.given_first(v, self.sizes[0])

    def given(self, values: NDArray, gaps: NDArray) -> tuple[Self, NDArray]:
        hidden = np.arange(self.sizes[0], self.joint.visible.n_units)
        free = np.concatenate([gaps, np.broadcast_to(hidden, (len(gaps), len(hidden)))], 1)
        joint, rest = self.joint.given(self.padded(values, 0), free)
        options = (("sizes", (gaps.shape[1], *self.hidden_sizes)),)
        structure = replace(self.structure, options=options, parts=(("joint", joint.structure),))
        return structure.build(joint.parameters.values()), rest

    def tilted(self, change: NDArray) -> Self:
        return self._rebuilt(self.joint.tilted(self.padded(change, 0)).parameters.values())

    def log_mass_formula(self, v: Array) -> TensorVariable:
        conditional, rest = self.conditional(v)
        return rest + conditional.log_z_graph()

    def log_mass_bound(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        conditional, rest = self.conditional(states.astype(float))
        return rest + conditional.log_z_bound()

    def inferred(self, states: NDArray) -> NDArray:
        conditional = self.conditional(states.astype(float))[0]
        with single_threaded_blas():
            means = conditional.mean_field(MEAN_FIELD_SWEEPS)
            return self.in_layer_order(means, conditional.hidden_mean_formula(means))

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Any = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return _MarginalChains(self, start, rng, clamped)


class _MarginalChains:
    """Chains of the joint machine, whose hidden units last from one call to the next.

    Few hidden units are redrawn exactly whenever anything was changed from outside, since another
    step method may have moved the parameters with them summed out.
    """

    def __init__(
        self, model: Marginal, start: NDArray, rng: np.random.Generator, clamped: NDArray | None
    ) -> None:
        self.model, self.rng, self.stale = model, np.random.default_rng(rng.integers(2**63)), True
        everything = model.padded(np.ones(start.shape, bool), False)
        self.joint = model.joint.chains(model.padded(start, 0), rng, clamped=everything)
        self.joint.sweep(_SETTLING_SWEEPS)
        self.retarget(model, clamped)

    @property
    def visible(self) -> NDArray:
        return self.joint.visible[:, : self.model.sizes[0]]

    @visible.setter
    def visible(self, states: NDArray) -> None:
        whole = self.joint.visible
        whole[:, : self.model.sizes[0]] = states
        self.joint.visible, self.stale = whole, True

    @property
    def hidden(self) -> NDArray:
        rest = self.joint.visible[:, self.model.sizes[0] :]
        return self.model.in_layer_order(rest, self.joint.hidden)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self.model, self.stale = model, True
        self.joint.retarget(model.joint, None if clamped is None else model.padded(clamped, False))

    def sweep(self, count: int) -> None:
        if self.stale and self.model.n_summed <= FEW_STATES:
            visible, rows = self.visible, np.arange(len(self.visible))
            sums = (
                self.model.for_each_row(len(rows))
                .conditional(visible.astype(float))[0]
                .enumerator()
            )
            blocks = choose(sums.log_masses(0, sums.n_blocks), rows, self.rng)
            self.joint.visible = np.concatenate([visible, sums.draw(rows, blocks, self.rng)], 1)
        self.stale = False
        self.joint.sweep(count)

    def temper(self, betas: NDArray) -> NDArray:
        raise self.model.lacks("be tempered here")
