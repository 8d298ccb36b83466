"""The interface of an energy model: all that annealing, enumeration and learning ask of one."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.component import Array, known_shape
from pymc_rbm.layers.formulas import ON_ARRAYS, evaluate
from pymc_rbm.machines.context import conditioned, paired
from pymc_rbm.machines.model import Model
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.protocols import Enumerator, Scored
from pymc_rbm.machines.rowwise import for_rows
from pymc_rbm.tables import Table
from pymc_rbm.tables.table import row_chunks

MEAN_FIELD_SWEEPS = 20


class EnergyModel(Model):
    """A model whose free energy has a closed form, so that only its normaliser Z is unknown."""

    @property
    def core(self) -> Self:
        return self

    @abstractmethod
    def free_energy_formula(self, v: Array) -> Array:
        """Return minus the unnormalised log-probability of visible states, which are not read."""

    @abstractmethod
    def base(self, states: NDArray, rng: np.random.Generator) -> Self:
        """Return a model of independent units that resembles this one near the given states."""

    @abstractmethod
    def independent_log_z(self) -> NDArray:
        """Return log Z with the couplings left out, which is a base's own."""

    @property
    @abstractmethod
    def sweep_factor(self) -> float:
        """How much slower a sweep is than one of as many binary units."""

    @property
    @abstractmethod
    def n_enumerated(self) -> float:
        """The number of states that an exact sum visits."""

    @abstractmethod
    def enumerator(self) -> Enumerator:
        """Prepare exact sums."""

    @abstractmethod
    def log_z_graph(self) -> TensorVariable:
        """Return the exact log Z as a differentiable expression."""

    @abstractmethod
    def scored(self, states: NDArray) -> Scored:
        """Prepare states for scores and gradients under models of this structure."""

    def log_mass_formula(self, v: Array) -> Array:
        return -self.free_energy_formula(v)

    def hidden_mean_formula(self, v: Array) -> Array:
        """Return the means of the units that the free energy sums out."""
        return v[..., :0]

    def features(self, means: NDArray) -> NDArray:
        """Arrange hidden units' means with a column for each set of weights."""
        return means

    def mean_field(self, sweeps: int) -> NDArray:
        """Return, by row, the visible means of the independent binary units that come closest."""
        raise self.lacks("give a mean field")

    def log_z_bound(self) -> NDArray:
        """Return the lower bound on each row's log Z that the mean field gives."""
        with single_threaded_blas():
            means = np.atleast_2d(self.snapshot(np.float32).mean_field(MEAN_FIELD_SWEEPS))
        means = means.astype(float)
        return (ON_ARRAYS.entr(means) + ON_ARRAYS.entr(1 - means)).sum(1) - self.row_free_energy(
            means
        )

    def log_z_gradient(self) -> dict[str, NDArray]:
        """Return one model's exact gradient of log Z: by parameter, and in each layer's field."""
        raise self.lacks('be learned by method="exact"')

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        """Return one block of an exact sum as components with independent visible units.

        These are their log weights, and the units' means and variances, by component and row.
        """
        raise self.lacks("give exact covariances")

    @property
    def mixture_cost(self) -> float:
        """The multiply-adds of exact covariances from `mixture`."""
        return self.n_enumerated * (self.visible.width + 400.0) * (self.visible.width + 16)

    def pseudo_log_prob(self, states: NDArray, most_units: int | None = None) -> NDArray:
        """Return each row's sum of its units' log-probabilities given all the others.

        Where that is slow, it may be scaled up from `most_units` of them.
        """
        raise self.lacks("give a pseudo-likelihood")

    def log_conditionals(self, states: NDArray, hidden: NDArray) -> NDArray:
        """Return log p(v | h) for every pair, as ``(states, hidden states)``."""
        raise self.lacks('use method="csl"')

    def narrowed(self) -> tuple["EnergyModel", Callable[[dict], dict]]:
        """Return a model with the same Z and the fewest visible units, and gradients' way back."""
        return self, dict

    def shifted(self, **fields: Array) -> Self:
        """Return the model with a field added to the named layers."""
        changes: dict[str, Array] = {}
        for part, field in fields.items():
            layer = getattr(self, part).shifted(field)
            changes |= {f"{part}_{name}": value for name, value in layer.parameters.items()}
        return self.with_parameters(**changes)

    def row_free_energy(self, states: NDArray) -> NDArray:
        """Return F for states that need no reading. Rows of biases split them as in `Chains`."""
        owners = np.arange(len(states)) * self.n_members // len(states)
        chunks = row_chunks(len(states), self.width)
        formula = type(self).free_energy_formula
        return np.concatenate([evaluate(formula, self.rows(owners[c]), states[c]) for c in chunks])

    @samplewise
    def free_energy(self, v: Any, *, covariates: Any = None) -> Any:
        """Return F(v) for each row, where ``p(v) = exp(-F(v)) / Z``."""
        return self._of_visible(type(self).free_energy_formula, "free_energy", v, covariates)

    def _paired(self, v: Any, covariates: Any) -> tuple[Self, Table | None]:
        if isinstance(v, Variable) or self.visible.n_units is None:
            return conditioned(self, covariates), None
        machine, table = paired(self, v, covariates, soft=True)
        return machine, table.require_complete(
            "pr.log_prob, pr.impute and pr.draw_hidden take gaps."
        )

    def _whole(self, v: Any, covariates: Any) -> tuple[Self, Table | None, Array]:
        machine, table = self._paired(v, covariates)
        states = v if table is None else table.take().astype(float).reshape(*table.shape, -1)
        return machine, table, states

    def _of_visible(
        self, formula: Callable, name: str, v: Any, covariates: Any, axis: pd.Index | None = None
    ) -> Any:
        if self.symbolic or isinstance(v, Variable) or isinstance(covariates, Variable):
            machine, _, states = self._whole(v, covariates)
            return formula(machine, pt.as_tensor(states))
        machine, table = self._paired(v, covariates)
        assert table is not None
        return table.label_rows(for_rows(partial(evaluate, formula), machine, table), name, axis)


def check_shapes(model: Model, wanted: dict[str, tuple], rule: str = "") -> None:
    """Raise unless parameters end in the `wanted` shapes, and their batches broadcast."""
    shapes = {name: known_shape(value) for name, value in model.parameters.items()}
    listed = ", ".join(f"{name.replace('_', ' ')} {shape}" for name, shape in shapes.items())
    for name, core in wanted.items():
        own = shapes[name][-len(core) :]
        if any(None not in pair and pair[0] != pair[1] for pair in zip(own, core, strict=True)):
            advice = " Is it transposed, or are the biases swapped?" * (own == core[::-1])
            raise ValueError(
                f"{name} must be shaped {rule}{core}. The shapes are {listed}.{advice}"
            )
    if any(layer.n_units == 0 for layer in model.layers):
        raise ValueError(f"Each layer needs at least one unit. The shapes are {listed}.")
    ndims = model.structure.core_ndims
    batches = [[n or 1 for n in shape[: len(shape) - ndims[k]]] for k, shape in shapes.items()]
    try:
        np.broadcast_shapes(*batches)
    except ValueError:
        raise ValueError(f"The parameters' leading dimensions do not match: {listed}.") from None
