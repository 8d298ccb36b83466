"""The restricted Boltzmann machine: two layers and the weights between them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.layers import Layer
from pymc_rbm.layers.component import Array, as_parameter, known_shape
from pymc_rbm.layers.formulas import evaluate
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.binary.engine import BinaryEngine
from pymc_rbm.machines.general import FormulaEngine, FormulaEnumerator
from pymc_rbm.machines.model import Chains, EnergyModel, Enumerator, Scored
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.rowwise import broadcast_table, for_rows

_ENGINES: dict[tuple, type[FormulaEngine]] = {("binary", "binary"): BinaryEngine}


class Machine(EnergyModel):
    """A restricted Boltzmann machine, as an immutable value.

    With binary units the energy is ``E(v, h) = -v @ b - h @ c - v @ W @ h``. Methods return
    PyTensor expressions if a parameter or an argument is one, and otherwise arrays, labelled like
    their input.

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
        return f"Machine(visible={self.visible}, hidden={self.hidden}{batch})"

    @samplewise
    def energy(self, v: Any, h: Any) -> Any:
        """Return the energy of each row's visible and hidden state."""
        if self._any_symbolic(v, h):
            return bipartite.energy(self, self._tensor(v), pt.as_tensor(h))
        table = self._complete(v)
        h = self._hidden_values(h)
        states = table.take().reshape(*table.shape, -1)
        return table.label_rows(evaluate(bipartite.energy, self, states, h), "energy")

    @samplewise
    def free_energy(self, v: Any) -> Any:
        """Return F(v) for each row, where ``p(v) = exp(-F(v)) / Z``."""
        return self._of_visible(bipartite.free_energy, v)

    @samplewise
    def hidden_mean(self, v: Any) -> Any:
        """Return the hidden units' means given each row: if binary, their chances of being on."""
        return self._of_visible(bipartite.hidden_mean, v, vector=True)

    @samplewise
    def visible_mean(self, h: Any) -> Any:
        """Return the visible units' means given each hidden state, or mean hidden state."""
        if self._any_symbolic(h):
            return bipartite.visible_mean(self, pt.as_tensor(h))
        return self.labels.like(h, evaluate(bipartite.visible_mean, self, self._hidden_values(h)))

    def _any_symbolic(self, *arguments: Any) -> bool:
        return self.symbolic or any(isinstance(argument, Variable) for argument in arguments)

    def _complete(self, v: Any) -> Any:
        table = self.read(v).require_complete(
            "pr.log_prob, pr.impute and pr.draw_hidden take gaps."
        )
        return table if self.symbolic else broadcast_table(self, table)

    def _tensor(self, v: Any) -> TensorVariable:
        if isinstance(v, Variable) or self.visible.n_units is None:
            return pt.as_tensor(v)
        table = self._complete(v)
        return pt.as_tensor(table.take().astype(float).reshape(*table.shape, -1))

    def _hidden_values(self, h: Any) -> NDArray:
        h = as_parameter("h", h, 1)
        if h.shape[-1] != self.hidden.n_units:
            raise ValueError(
                f"h has shape {h.shape}, but the layer has {self.hidden.n_units} units."
            )
        self.hidden.check_means(h)
        return h

    def _of_visible(self, formula: Callable, v: Any, vector: bool = False) -> Any:
        if self._any_symbolic(v):
            return formula(self, self._tensor(v))
        table = self._complete(v)
        axis = pd.RangeIndex(self.hidden.width, name="hidden") if vector else None
        values = for_rows(partial(evaluate, formula), self, table)
        return table.label_rows(values, formula.__name__, axis)

    def check(self) -> None:
        shapes = {name: known_shape(value) for name, value in self.parameters.items()}
        listed = ", ".join(f"{name.replace('_', ' ')} {shape}" for name, shape in shapes.items())
        widths = (self.visible.width, self.hidden.width)
        if any(
            None not in pair and pair[0] != pair[1]
            for pair in zip(shapes["W"][-2:], widths, strict=True)
        ):
            advice = (
                " Is W transposed, or are the biases swapped?"
                if shapes["W"][-2:] == widths[::-1]
                else ""
            )
            raise ValueError(
                f"W must be shaped (visible, hidden) = {widths}. The shapes are {listed}.{advice}"
            )
        if 0 in widths:
            raise ValueError(f"Each layer needs at least one unit. The shapes are {listed}.")
        ndims = self.structure.core_ndims
        batches = [[n or 1 for n in shape[: len(shape) - ndims[k]]] for k, shape in shapes.items()]
        try:
            np.broadcast_shapes(*batches)
        except ValueError:
            raise ValueError(
                f"The parameters' leading dimensions do not match: {listed}."
            ) from None

    @cached_property
    def _engine(self) -> FormulaEngine:
        engine = _ENGINES.get((self.visible.kernel, self.hidden.kernel), FormulaEngine)
        return engine(self.with_parameters())  # a copy, so that there is no cycle to collect

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Self | None = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return self._engine.chains(start, rng, base, clamped)

    def base(self, states: NDArray, rng: np.random.Generator) -> Self:
        chains = self.chains(states.reshape(-1, states.shape[-1]), rng)
        chains.sweep(1)
        hidden = self.hidden.matching(chains.hidden.reshape(*states.shape[:-1], -1))
        return type(self)(self.visible.matching(states), hidden, np.zeros(self.W.shape[-2:]))

    def independent_log_z(self) -> NDArray:
        return evaluate(bipartite.independent_log_z, self)

    def extreme_states(self, count: int, rng: np.random.Generator) -> NDArray:
        # Modes tend to lie at the ends of the weights' leading directions.
        n_pairs, width = -(-count // 2), self.visible.width
        fields = rng.standard_normal((n_pairs, width))
        n_leading = min(n_pairs // 2, *self.W.shape, 16)
        leading = fields[1 : 1 + n_leading].T
        for _ in range(4 if leading.size else 0):
            leading = np.linalg.qr(
                np.einsum("vh,hk->vk", self.W, np.einsum("vh,vk->hk", self.W, leading))
            )[0]
        fields[0], fields[1 : 1 + n_leading] = 1.0, leading.T
        return self.visible.extremes(np.stack([-fields, fields], 1).reshape(-1, width)[:count])

    @property
    def sweep_cost(self) -> float:
        return (self.visible.width + 64.0) * (self.hidden.width + 64.0)

    @property
    def n_enumerated(self) -> float:
        return min(self.visible.n_states, self.hidden.n_states)

    @property
    def enumeration_cost(self) -> float:
        return self._engine.enumeration_cost

    def enumerator(self) -> Enumerator:
        return self._engine.enumerator()

    def log_z_graph(self) -> TensorVariable:
        return self._engine.log_z_graph()

    def log_mass_graph(self, v: TensorVariable, known: TensorVariable) -> TensorVariable:
        seen = v * known
        field = bipartite.known_field(self, seen, known)
        own = self.visible.log_base(seen) + bipartite.absorbed(self.hidden, field)
        biases = {
            "visible_bias": self.visible.silenced(known).bias,
            "hidden_bias": self.hidden.shifted(field).bias,
        }
        if v.ndim != 2 or not all(self.W.broadcastable[:-2]):
            return own + self.with_parameters(**biases).log_z_graph()
        (gappy,) = pt.nonzero(~known.all(-1))  # whole rows need no enumeration
        rest = self.with_parameters(**{name: bias[gappy] for name, bias in biases.items()})
        return pt.set_subtensor((-self.free_energy(seen))[gappy], own[gappy] + rest.log_z_graph())

    def visible_field(self, hidden: NDArray) -> NDArray:
        return evaluate(bipartite.visible_field, self, hidden)

    def scored(self, states: NDArray) -> Scored:
        return self._engine.scored(states)

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        return FormulaEnumerator(self).mixture(block)

    def narrowed(self) -> tuple[EnergyModel, Callable[[dict], dict]]:
        if (
            self.visible.width <= self.hidden.width
            or self.visible.structure != self.hidden.structure
        ):
            return self, dict

        def mirror(arrays: dict) -> dict:
            return {
                "W": arrays["W"].mT,
                "visible_bias": arrays["hidden_bias"],
                "hidden_bias": arrays["visible_bias"],
            }

        return self.structure.build(mirror(self.parameters).values()), mirror

    def pseudo_log_prob(self, states: NDArray) -> NDArray:
        groups = self.by_shared_weights((len(states),))
        sums = np.empty(len(states))
        for rows, machine in groups:
            sums[rows] = machine._engine.pseudo_log_prob(states[rows])
        return sums

    def log_conditionals(self, states: NDArray, hidden: NDArray) -> NDArray:
        return evaluate(bipartite.log_conditionals, self, states, hidden[:, None]).T

    def given(self, values: NDArray, gaps: NDArray) -> tuple[Self, NDArray]:
        known = np.ones(values.shape, bool)
        np.put_along_axis(known, gaps, False, -1)
        units = np.nonzero(known)[1].reshape(len(values), -1)
        seen = self.visible.select(units)
        log_base = evaluate(bipartite.log_base, seen, np.take_along_axis(values, units, -1))
        field = evaluate(bipartite.known_field, self, np.where(known, values, 0), known)
        log_base = log_base + evaluate(bipartite.absorbed, self.hidden, field)
        W = self.W[gaps] if self.W.ndim == 2 else np.take_along_axis(self.W, gaps[..., None], -2)
        return type(self)(self.visible.select(gaps), self.hidden.shifted(field), W), log_base
