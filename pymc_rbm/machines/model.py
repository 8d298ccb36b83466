"""What every model offers, whether it is one energy or is built on top of one."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers import Layer
from pymc_rbm.layers.component import Array, Component
from pymc_rbm.machines.context import Effects
from pymc_rbm.machines.protocols import Chains
from pymc_rbm.placement import backend
from pymc_rbm.tables import Columns, Table, read_table


@dataclass(frozen=True, eq=False)
class Hints:
    """What learning knows that helps to anneal: base rates, modes, and the way to the model."""

    base: Any
    starts: NDArray
    checkpoints: tuple

    @cached_property
    def fingerprint(self) -> str:
        """A digest that tells these hints from others."""
        return f"{self.base.fingerprint()}:{zlib.crc32(self.starts.tobytes())}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hints) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)


class Model(Component, ABC):
    """A distribution over visible states, whose normaliser and draws come from its `core`."""

    #: Each weight matrix, with the two layers that it joins.
    couplings: ClassVar[dict[str, tuple[str, str]]]
    #: Whether the visible units are independent given the hidden layer of a sweep.
    reconstructs: ClassVar[bool] = False
    visible: Layer
    columns: Columns | None = None
    #: These are about the core.
    hints: Hints | None = None
    effects: Effects | None = None
    #: For a posterior, the names and labels of the batch's dimensions: chain, draw and any rows.
    coords: dict[str, NDArray] | None = None

    @property
    @abstractmethod
    def core(self) -> Any:
        """The energy model that has the same Z."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the parameters do not fit together."""

    def conditions(self) -> list[Array]:
        """Return what must hold of the parameters, beyond being finite, for Z to be so."""
        return []

    def log_mass_formula(self, v: Array) -> Array:
        """Return the exact unnormalised log-probability of states, which are not read."""
        raise self.lacks("give log masses")

    @property
    def n_summed(self) -> float:
        """The number of hidden states that this takes a sum over."""
        return 1.0

    def log_mass_graph(self, v: Array, known: Array) -> Array:
        """Return the unnormalised log-probability of the `known` cells, as an expression."""
        raise self.lacks("sum out gaps in a model")

    def emit(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        """Draw visible states, given those of the core."""
        return states

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Any = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        """Start a chain at each row. Visible units marked in `clamped` keep their values."""
        raise self.lacks("run chains")

    def extreme_states(self, count: int, rng: np.random.Generator) -> NDArray:
        """Return visible states that lie far apart, the farthest first."""
        return self.emit(self.core.extreme_states(count, rng), rng)

    @property
    def sweep_cost(self) -> float:
        """Roughly, the multiply-adds in one sweep of one chain."""
        return self.core.sweep_cost

    @property
    def enumeration_cost(self) -> float:
        """Roughly, the multiply-adds in exact moments for one row of the batch."""
        return np.inf

    def visible_field(self, hidden: NDArray) -> NDArray:
        """Return the field that `Chains.hidden` puts on the visible units, a row for each row."""
        return np.zeros((len(hidden), self.visible.width))

    def lateral(self, states: NDArray) -> Any:
        """Return what the visible units add to each other's log-density, beyond that field."""
        return np.zeros(len(states))

    @property
    def emitting(self) -> Layer:
        """The visible layer as chains draw it, with any evidence."""
        return self.visible

    def tilted(self, change: NDArray) -> Self:
        """Return, for chains, the model times evidence that acts as a change of visible bias."""
        return self.with_parameters(visible_bias=self.visible.bias + change).rows(slice(None))

    def given(self, values: NDArray, gaps: NDArray) -> tuple["Model", NDArray]:
        """Return the batch of models for each row's `gaps`, whose columns each have one form.

        The second result is what the rows' other `values` add to each model's log Z.
        """
        raise self.lacks("sum out gaps or be given cells")

    def lacks(self, ability: str) -> TypeError:
        """Return the error for asking what this kind of model cannot do."""
        return TypeError(f"This {type(self).__name__} cannot {ability}.")

    def require_numba(self) -> None:
        """Raise if another backend was asked for."""
        if backend() != "numba":
            raise self.lacks(f'use backend="{backend()}"')

    @property
    def first_weights(self) -> NDArray:
        """The weights that meet the visible layer."""
        return self.parameters["W"]

    def identity(self) -> tuple:
        """Return a key under which results for this model can be remembered."""
        return self.fingerprint(), self.hints and self.hints.fingerprint, backend()

    def own_rng(self) -> np.random.Generator:
        """Return a generator that depends on the parameters alone."""
        return np.random.default_rng(int(self.fingerprint(), 16))

    def annotated(self, **notes: Any) -> Self:
        """Return the same model with other `columns`, `hints`, `effects` or `coords`."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **notes)
        return copy

    @property
    def layers(self) -> list[Layer]:
        """All layers, those of any inner models included."""
        parts = [getattr(self, name) for name in self.parts]
        return [x for part in parts for x in (part.layers if isinstance(part, Model) else [part])]

    @property
    def width(self) -> int:
        """The numbers that one row takes up while it is worked on, in layers of at least 64."""
        return sum(max(layer.bias.shape[-1], 64) for layer in self.layers)

    @property
    def labels(self) -> Columns:
        """The columns that the model learned from, or plain ones."""
        return self.columns or Columns.coded(self.visible.kinds, self.visible.n_levels.tolist())

    def read(self, data: Any) -> Table:
        """Read data as this model's visible states."""
        return read_table(data, self.labels)

    def for_data(self, data: Any) -> tuple[Any, Table]:
        """Read data, and return with them the model that their rows follow."""
        return self, self.read(data)

    def typical(self) -> Any:
        """Return one plain energy model that stands for this one, as at the mean covariates."""
        return self.annotated(effects=None).core.rows(0)

    def for_each_row(self, n_rows: int) -> Self:
        """Return the model with its batch repeated, so that it splits the rows in equal runs."""
        return self.rows(np.arange(n_rows) * self.n_members // n_rows) if self.batch_shape else self

    def by_shared_weights(self, shape: tuple[int, ...]) -> Iterator[tuple[NDArray, Self]]:
        """Split the batch, broadcast to `shape` and flattened, into rows that share weights."""
        if not self.batch_shape:
            yield np.arange(np.prod(shape, dtype=int)), self
            return
        owners = np.zeros(shape, int)
        for name in self.matrices:
            batch = self.parameters[name].shape[:-2]
            count = np.prod(batch, dtype=int)
            owners = owners * count + np.arange(count).reshape(batch)
        order = np.argsort(owners, axis=None, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(owners.ravel()[order])) + 1):
            first = self.rows(rows[0], shape).parameters
            shared = self.with_parameters(**{name: first[name] for name in self.matrices})
            yield rows, shared.rows(rows, shape)

    @property
    def matrices(self) -> list[str]:
        """The parameters that chains must share."""
        return [name for name, ndim in self.structure.core_ndims.items() if ndim == 2]

    def _rebuilt(self, parameters: Iterable[Array]) -> Self:
        built = self.structure.build(parameters)
        vars(built).update(columns=self.columns, hints=self.hints, effects=self.effects)
        return built


def as_model(machine: Any) -> Any:
    """Return the argument of a public function, if it is a model."""
    if not isinstance(machine, Model):
        advice = " Pass its .machine." if hasattr(machine, "machine") else ""
        raise TypeError(f"Expected a Machine, not a {type(machine).__name__}.{advice}")
    return machine


def concrete(machine: Any) -> Any:
    """Return the argument of a public function, if it is a model that holds arrays."""
    if as_model(machine).symbolic:
        raise TypeError(
            "This machine's parameters are PyTensor variables, and arrays are needed. "
            "In a model, use pr.RBM with pm.logp or pm.draw."
        )
    return machine
