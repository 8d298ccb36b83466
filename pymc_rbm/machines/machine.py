"""The restricted Boltzmann machine: two layers and the weights between them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers import Bernoulli, Counts, Gaussian, Layer, Rectified
from pymc_rbm.layers.component import Array, Structure, as_parameter, known_shape
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.layers.layer import spans
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.binary.engine import BinaryEngine
from pymc_rbm.machines.context import conditioned
from pymc_rbm.machines.discrete import DiscreteEngine
from pymc_rbm.machines.energy import EnergyModel, check_shapes
from pymc_rbm.machines.enumerator import FormulaEnumerator
from pymc_rbm.machines.general import FormulaEngine
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.protocols import Chains, Enumerator, Scored
from pymc_rbm.machines.topics import TopicEngine
from pymc_rbm.placement import backend
from pymc_rbm.tables.columns import some

_ENGINES: dict[tuple, type[FormulaEngine]] = {
    ("binary", "binary"): BinaryEngine,
    ("discrete", "binary"): DiscreteEngine,
    ("counts", "binary"): TopicEngine,
}


class Machine(EnergyModel):
    """A restricted Boltzmann machine, as an immutable value.

    With binary units the energy is ``E(v, h) = -v @ b - h @ c - v @ W @ h``. Methods return
    PyTensor expressions if a parameter or an argument is one, and otherwise arrays, labelled like
    their input. A machine that was learned with covariates needs them in every call.

    Parameters
    ----------
    visible, hidden : Layer
        The units, with their biases.
    W : array or tensor
        The weights, shaped ``(..., visible, hidden)``.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> visible, hidden = pr.layers.Bernoulli([0.0, 0.0]), pr.layers.Bernoulli([-1.0])
    >>> machine = pr.Machine(visible, hidden, W=[[1.0], [2.0]])
    >>> machine.hidden_mean([[1, 0], [1, 1]]).round(2)
    array([[0.5 ],
           [0.88]])
    """

    arrays: ClassVar = {"W": 2}
    parts = ("visible", "hidden")
    couplings: ClassVar = {"W": ("visible", "hidden")}
    reconstructs = True
    hidden: Layer
    W: Array

    def __init__(self, visible: Layer, hidden: Layer, W: Array) -> None:
        for name, layer in {"visible": visible, "hidden": hidden}.items():
            if not isinstance(layer, Layer):
                raise TypeError(f"{name} must be a layer, such as pr.layers.Bernoulli(bias).")
        vars(self).update(visible=visible, hidden=hidden, W=as_parameter("W", W, 2))
        self.check()

    def __repr__(self) -> str:
        batch = "" if self.symbolic or not self.batch_shape else f", batch={self.batch_shape}"
        return f"{type(self).__name__}(visible={self.visible}, hidden={self.hidden}{batch})"

    @samplewise
    def energy(self, v: Any, h: Any, *, covariates: Any = None) -> Any:
        """Return the energy of each row's visible and hidden state."""
        machine, table, states = self._whole(v, covariates)
        if machine.symbolic or table is None or isinstance(h, Variable):
            return bipartite.energy(machine, pt.as_tensor(states), pt.as_tensor(h))
        values = evaluate(bipartite.energy, machine, states, self._hidden_values(h))
        return table.label_rows(values, "energy")

    @samplewise
    def hidden_mean(self, v: Any, *, covariates: Any = None) -> Any:
        """Return the hidden units' means given each row: if binary, their chances of being on."""
        axis = pd.RangeIndex(self.hidden.width or 0, name="hidden")
        return self._of_visible(bipartite.hidden_mean, "hidden_mean", v, covariates, axis)

    @samplewise
    def visible_mean(self, h: Any, *, covariates: Any = None) -> Any:
        """Return the visible units' means given each hidden state, or mean hidden state.

        A categorical unit has a column for each level.
        """
        machine = conditioned(self, covariates)
        if machine.symbolic or isinstance(h, Variable):
            return bipartite.visible_moments(machine, pt.as_tensor(h))[0]
        means = evaluate(bipartite.visible_moments, machine, self._hidden_values(h))[0]
        origins, steps = self.labels.rating_scales()
        return self.labels.by_level().like(h, origins + steps * means)

    def sized(self, size: Any) -> Self:
        """Return a topic machine for documents of a given length, or of one for each row."""
        if not isinstance(self.visible, Counts):
            raise TypeError("Only a machine of word counts has a size.")
        return self.with_parameters(visible_size=Counts(np.zeros(1), size).size)

    def for_items(self, items: Any) -> "Machine":
        """Return the machine that has only some columns: that of a user who rated those items."""
        places = self.labels.index.get_indexer(list(items))
        if not len(places) or (places < 0).any():
            unknown = [item for item, place in zip(items, places, strict=True) if place < 0]
            raise ValueError(
                f"Name some of the machine's columns, and not {some(unknown) or 'none'}."
            )
        layer = self.visible.select(places[None]).rows(0)
        W = self.weights_of(spans(self.visible.owners, places[None])[0])
        machine = Machine(layer, self.hidden, W)
        return machine.annotated(columns=self.labels.select(places))

    @property
    def slopes(self) -> dict[str, pd.DataFrame]:
        """For a conditional machine, what one unit of each covariate adds to each layer's field."""
        if self.effects is None:
            raise AttributeError("This machine was not learned with covariates.")
        labels = self.labels.by_level().index, pd.RangeIndex(self.hidden.width, name="hidden")
        return {
            part: self.effects.table(part, x) for part, x in zip(self.parts, labels, strict=True)
        }

    def _hidden_values(self, h: Any) -> NDArray:
        h = as_parameter("h", h, 1)
        if h.shape[-1] != self.hidden.n_units:
            raise ValueError(
                f"h has shape {h.shape}, but the layer has {self.hidden.n_units} units."
            )
        self.hidden.check_means(h)
        return h

    def up(self, statistic: Array) -> Array:
        """Return the field that the visible layer's statistic puts on the hidden layer."""
        return bipartite.times(statistic, self.W)

    def down(self, statistic: Array) -> Array:
        """Return the field that the hidden layer's statistic puts on the visible layer."""
        return bipartite.times(statistic, self.W.mT)

    def pairs(self, visible: NDArray, hidden: NDArray) -> NDArray:
        """Return the gradient in W of the coupling between rows of the layers' statistics."""
        return visible.T @ hidden

    def weights_of(self, places: NDArray) -> NDArray:
        """Return the weights from some places in the visible statistic to every hidden unit."""
        return self.W[places]

    @property
    def weight_owners(self) -> NDArray:
        """For each row of W, a visible unit that it serves."""
        return self.visible.owners

    def free_energy_formula(self, v: Array) -> Array:
        return bipartite.free_energy(self, v)

    def hidden_mean_formula(self, v: Array) -> Array:
        return bipartite.hidden_mean(self, v)

    def conditions(self) -> list[Array]:
        found = self.visible.conditions() + self.hidden.conditions()
        if self.visible.is_continuous and self.hidden.is_continuous:
            W = bipartite.continuous_couplings(self)
            found.append(functions(W).linalg.svd(W, compute_uv=False)[..., 0] < 1)
        return found

    def check(self) -> None:
        if isinstance(self.visible, Rectified) or not isinstance(self.hidden, Bernoulli | Gaussian):
            raise TypeError(
                "Hidden units are Bernoulli, Gaussian or Rectified. Visible ones are not Rectified."
            )
        self.visible.check()
        self.hidden.check()
        check_shapes(self, {"W": (self.visible.width, self.hidden.width)}, "(visible, hidden) = ")
        if isinstance(self.visible, Counts) and self.hidden.is_continuous:
            raise ValueError("Word counts need binary hidden units.")
        if not self.symbolic and not all(np.all(holds) for holds in self.conditions()):
            raise ValueError(
                "With continuous units in both layers, the density cannot be normalised unless W, "
                "over both layers' scales, has singular values below 1. Shrink it."
            )

    @cached_property
    def _engine(self) -> FormulaEngine:
        engine = _ENGINES.get((self.visible.kernel, self.hidden.kernel), FormulaEngine)
        return engine(self.with_parameters())  # a copy, so that there is no cycle to collect

    @property
    def _runner(self) -> Any:
        if backend() != "jax":
            return self._engine
        from pymc_rbm.machines.on_jax import JaxEngine  # an optional dependency

        return JaxEngine(self)

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Self | None = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return self._runner.chains(start, rng, base, clamped)

    def base(self, states: NDArray, rng: np.random.Generator) -> Self:
        chains = self.chains(states.reshape(-1, states.shape[-1]), rng)
        chains.sweep(1)
        hidden = self.hidden.matching(chains.hidden.reshape(*states.shape[:-1], -1))
        layers = self.visible.matching(states), hidden
        arrays = (x for layer in layers for x in layer.parameters.values())
        return self.structure.build([np.zeros(self.W.shape[-2:]), *arrays]).snapshot()

    def independent_log_z(self) -> NDArray:
        return evaluate(bipartite.independent_log_z, self)

    def extreme_states(self, count: int, rng: np.random.Generator) -> NDArray:
        # Modes tend to lie at the ends of the weights' leading directions.
        n_pairs, width = -(-count // 2), self.visible.width
        fields = rng.standard_normal((n_pairs, width))
        n_leading = min(n_pairs // 2, width, self.hidden.width, 16)
        leading = fields[1 : 1 + n_leading].T
        with single_threaded_blas():
            for _ in range(4 if leading.size else 0):
                leading = np.linalg.qr(self.down(self.up(leading.T.astype(self.W.dtype))).T)[0]
            reach = self.with_parameters(W=np.abs(self.W)).down(np.ones(self.hidden.width))
        fields[0], fields[1 : 1 + n_leading] = 1.0, leading.T
        directions = np.stack([-fields, fields], 1).reshape(-1, width)[:count]
        states = self.visible.extremes(directions, reach)
        return states.astype(self.visible.storage)

    @property
    def sweep_cost(self) -> float:
        n_levels = known_shape(self.visible.bias)[-1] or 0
        return self.sweep_factor * (n_levels + 64.0) * (self.hidden.width + 64.0)

    @property
    def sweep_factor(self) -> float:
        return self._engine.sweep_factor

    @property
    def n_enumerated(self) -> float:
        return min(self.visible.n_states, self.hidden.n_states)

    @property
    def enumeration_cost(self) -> float:
        return self._engine.enumeration_cost

    def enumerator(self) -> Enumerator:
        return self._runner.enumerator()

    def log_z_gradient(self) -> dict[str, NDArray]:
        return self._engine.log_z_gradient()

    def log_z_graph(self) -> TensorVariable:
        return self._engine.log_z_graph()

    def log_mass_graph(self, v: TensorVariable, known: TensorVariable) -> TensorVariable:
        return self._engine.log_mass_graph(v, known)

    def visible_field(self, hidden: NDArray) -> NDArray:
        return evaluate(bipartite.visible_field, self, hidden)

    def scored(self, states: NDArray) -> Scored:
        return self._runner.scored(states)

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        return FormulaEnumerator(self).mixture(block)

    @property
    def mixture_cost(self) -> float:
        # Words are not independent given the hidden layer.
        return np.inf if isinstance(self.visible, Counts) else super().mixture_cost

    def narrowed(self) -> tuple[EnergyModel, Callable[[dict], dict]]:
        if self.visible.width <= self.hidden.width or not isinstance(self._engine, BinaryEngine):
            return self, dict

        def mirror(arrays: dict) -> dict:
            return {
                "W": arrays["W"].mT,
                "visible_bias": arrays["hidden_bias"],
                "hidden_bias": arrays["visible_bias"],
            }

        return self.structure.build(mirror(self.parameters).values()), mirror

    def pseudo_log_prob(self, states: NDArray, most_units: int | None = None) -> NDArray:
        sums = np.empty(len(states))
        for rows, machine in self.by_shared_weights((len(states),)):
            sums[rows] = machine._engine.pseudo_log_prob(states[rows], most_units)
        return sums

    def cell_log_odds(self, states: NDArray) -> NDArray:
        """Return, for binary layers, the log-odds of each cell's own value given the rest."""
        assert isinstance(self._engine, BinaryEngine)
        return self._engine.cell_log_odds(states)

    def log_conditionals(self, states: NDArray, hidden: NDArray) -> NDArray:
        return evaluate(bipartite.log_conditionals, self, states, hidden)

    def given(self, values: NDArray, gaps: NDArray) -> tuple[Self, NDArray]:
        known = np.ones(values.shape, bool)
        np.put_along_axis(known, gaps, False, -1)
        with single_threaded_blas():
            log_base, field = bipartite.known_terms(self, values.astype(self.W.dtype), known)
        rows = spans(self.visible.owners, gaps)
        shared = self.W.ndim == 2 and (gaps == gaps[0]).all()
        if self.W.ndim == 2:
            W = self.weights_of(rows[0] if shared else rows)
        else:
            W = np.take_along_axis(self.W, rows[..., None], -2)
        layers = self.visible.select(gaps), self.hidden.shifted(field)
        parts = tuple(zip(self.parts, (layer.structure for layer in layers), strict=True))
        arrays = [W, *(x for layer in layers for x in layer.parameters.values())]
        conditional = Structure("Machine", (), parts).build(arrays)
        return conditional, log_base + bipartite.absorbed(self.hidden, field)

    def given_first(self, v: Array, count: int) -> tuple[Self, Array]:
        """Return the machine of binary units after the first `count`, and those's log base."""
        W, bias = self.W, self.visible.bias
        c = self.hidden.bias + bipartite.times(v, W[..., :count, :])
        rest = self.structure.build([W[..., count:, :], bias[..., count:], c])
        return rest, (v * bias[..., :count]).sum(-1)

    def mean_field(self, sweeps: int, tolerance: float = 1e-4) -> NDArray:
        means = self.visible.mean(self.down(self.hidden.mean(np.zeros(1, self.W.dtype))))
        for _ in range(sweeps):
            earlier, means = means, self.visible.mean(self.down(self.hidden_mean_formula(means)))
            if np.sqrt(np.square(means - earlier).mean()) < tolerance:
                break
        return means

    def for_draws(self) -> Self:
        """Return the machine in single precision, unless its measurements would lose digits."""
        return self if self.W.dtype == np.float32 else self._in_single_precision or self

    @cached_property
    def _in_single_precision(self) -> Self | None:
        for layer in (self.visible, self.hidden):
            if isinstance(layer, Counts):
                return None
            if layer.is_continuous:
                scale = layer.scale[..., layer.bias_owners]  # type: ignore[attr-defined]
                if (np.abs(layer.bias) > 30 * scale).any() or (np.abs(np.log(scale)) > 14).any():
                    return None
        return self.snapshot(np.float32)

    def typical(self) -> Any:
        unrated = self.columns is not None and self.columns.unrated
        return self.for_items(self.labels.index[:50]) if unrated else super().typical()
