"""The fully visible Boltzmann machine."""

import math
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.ising import descend
from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.kernels.units import pad_rows
from pymc_rbm.layers import Bernoulli
from pymc_rbm.layers.component import Array, Structure, as_parameter, known_shape
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.layers.layer import CERTAIN
from pymc_rbm.limits import whole_number
from pymc_rbm.machines.bipartite import times
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.energy import EnergyModel, check_shapes
from pymc_rbm.machines.ising.chains import IsingChains
from pymc_rbm.machines.ising.sums import IsingEnumerator, IsingScored, log_z_graph
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.machines.protocols import Chains, Enumerator, Scored

_PLAIN = Structure("IsingMachine", (), (("visible", Structure("Bernoulli")),))


class IsingMachine(EnergyModel):
    """Binary units with a weight for every pair: the Ising model, in the states 0 and 1.

    The energy is ``E(v) = -v @ b - v @ W @ v / 2``, so ``W[i, j]`` is the log odds ratio of two
    units given all the others.

    Parameters
    ----------
    W : array or tensor
        A symmetric matrix with zeros on its diagonal, or a vector of the pairs in the order of
        ``np.triu_indices(units, 1)``. Of a matrix of tensors, only the upper triangle is read.
    b : array or tensor
        Shaped ``(..., units)``.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> machine = pr.IsingMachine(W=[4.0], b=[-2.0, -2.0])
    >>> pr.moments(machine, given={0: 1}).mean.round(2)
    array([1.  , 0.88])
    """

    arrays: ClassVar = {"W": 2}
    parts = ("visible",)
    couplings: ClassVar = {"W": ("visible", "visible")}
    sweep_factor = 1.0
    W: Array

    def __init__(self, W: Array, b: Array) -> None:
        vars(self).update(visible=Bernoulli(as_parameter("b", b, 1)), W=_symmetric(W))
        self.check()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.visible.n_units} units)"

    def check(self) -> None:
        check_shapes(self, {"W": (self.visible.n_units,) * 2}, "(units, units) = ")
        if isinstance(self.W, Variable):
            return
        if not np.allclose(self.W, self.W.mT, rtol=1e-6, atol=1e-9):
            raise ValueError("W must be symmetric. To give one triangle, pass W + W.T.")
        if np.diagonal(self.W, 0, -2, -1).any():
            raise ValueError("W's diagonal must be zero: a unit's own term is its bias.")

    @samplewise
    def recall(self, start: Any, sweeps: int | None = None, *, random_seed: Any = None) -> Any:
        """Flip one unit at a time, in a random order, for as long as that lowers the energy.

        Gaps in the rows of `start` are first set to what the other cells suggest. `sweeps` limits
        the passes over all units. The result is shaped and labelled like `start`.
        """
        machine, table = paired(concrete(self), start)
        limit = math.inf if sweeps is None else whole_number("sweeps", sweeps, 0)
        rng, cues = np.random.default_rng(random_seed), table.take().astype(float)
        states = np.empty(cues.shape, np.int8)
        for rows, own in machine.by_shared_weights(table.shape):
            guesses = own.inputs(np.nan_to_num(cues[rows], nan=0.5)) > 0
            found = np.where(np.isnan(cues[rows]), guesses, cues[rows]).astype(np.int8)
            W, inputs, done = np.array(own.W, float), own.inputs(found), 0
            tie = 1e-9 * np.abs(W).max()
            while done < limit and descend(W, inputs, found, rng.permutation(len(W)), tie):
                done += 1
            states[rows] = found
        return table.label_cells(states)

    @property
    def edges(self) -> pd.DataFrame:
        """W, with the columns' names on both axes."""
        return pd.DataFrame(concrete(self).W, self.labels.index, self.labels.index)

    def inputs(self, states: NDArray) -> NDArray:
        """Return each unit's log-odds given the others."""
        return self.visible.bias + evaluate(times, states, self.W)

    def lateral(self, states: Array) -> Array:
        return (times(states, self.W) * states).sum(-1) / 2

    def free_energy_formula(self, v: Array) -> Array:
        return -self.visible.log_base(v) - self.lateral(v)

    @cached_property
    def _rows(self) -> NDArray:
        return pad_rows(self.W, 0)

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Self | None = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        self.require_numba()
        return IsingChains(self, start, rng, base, clamped)

    def base(self, states: NDArray, rng: np.random.Generator) -> Self:
        bias = self.visible.matching(states).bias
        return self.structure.build([np.zeros(self.W.shape[-2:]), bias]).snapshot()

    def independent_log_z(self) -> NDArray:
        return self.visible.log_normaliser(np.zeros(self.visible.n_units))

    def extreme_states(self, count: int, rng: np.random.Generator) -> NDArray:
        # Modes tend to lie at the ends of the weights' leading directions.
        W = self.rows(0).W
        fields = rng.standard_normal((-(-count // 2), len(W)))
        leading = fields[1 : 1 + min(len(fields) // 2, len(W), 16)].T
        with single_threaded_blas():
            for _ in range(8 if leading.size else 0):
                leading = np.linalg.qr(W @ leading + 1e-6 * leading)[0]
        fields[0], fields[1 : 1 + leading.shape[1]] = 1.0, leading.T
        return (np.stack([-fields, fields], 1).reshape(-1, len(W))[:count] > 0).astype(np.int8)

    @property
    def sweep_cost(self) -> float:
        return (self.visible.n_units + 512.0) * self.visible.n_units + 4096

    @property
    def n_enumerated(self) -> float:
        return self.visible.n_states

    @property
    def enumeration_cost(self) -> float:
        return 64 * self.n_enumerated

    def enumerator(self) -> Enumerator:
        self.require_numba()
        return IsingEnumerator(self)

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        return IsingEnumerator(self).mixture(block)

    def log_z_gradient(self) -> dict[str, NDArray]:
        pairs = IsingEnumerator(self).pair_means()
        means = pairs.diagonal()
        return {"W": (pairs - np.diag(means)) / 2, "visible_bias": means, "visible": means}

    def log_z_graph(self) -> TensorVariable:
        return log_z_graph(self)

    def log_mass_graph(self, v: TensorVariable, known: TensorVariable) -> TensorVariable:
        seen = v * known
        bias = pt.where(known, -CERTAIN, self.visible.bias + times(seen, self.W))
        return self.with_parameters(visible_bias=bias).log_z_graph() - self.free_energy_formula(
            seen
        )

    def scored(self, states: NDArray) -> Scored:
        return IsingScored(states)

    def cell_log_odds(self, states: NDArray) -> NDArray:
        """Return the log-odds of each cell's own value, given the rest of its row."""
        return (2.0 * states - 1) * self.inputs(states)

    def pseudo_log_prob(self, states: NDArray, most_units: int | None = None) -> NDArray:
        return -np.logaddexp(0, -self.cell_log_odds(states)).sum(1)

    def given(self, values: NDArray, gaps: NDArray) -> tuple["IsingMachine", NDArray]:
        seen = values.astype(float)
        np.put_along_axis(seen, gaps, 0, -1)
        if self.W.ndim > 2:
            W = self.W[np.arange(len(gaps))[:, None, None], gaps[:, :, None], gaps[:, None]]
        else:
            places = gaps[0] if (gaps == gaps[0]).all() else gaps
            W = self.W[places[..., :, None], places[..., None, :]]
        conditional = _PLAIN.build([W, np.take_along_axis(self.inputs(seen), gaps, -1)])
        return conditional, -self.row_free_energy(seen)

    def given_first(self, v: Array, count: int) -> tuple["IsingMachine", Array]:
        """Return the machine of the units after the first `count`, and what those add to log Z."""
        W, b = self.W, self.visible.bias
        rest = _PLAIN.build(
            [W[..., count:, count:], b[..., count:] + times(v, W[..., :count, count:])]
        )
        return rest, -_PLAIN.build([W[..., :count, :count], b[..., :count]]).free_energy_formula(v)

    def mean_field(self, sweeps: int) -> NDArray:
        bias, sigmoid = self.visible.bias, functions().sigmoid
        means = sigmoid(bias + np.zeros((*self.batch_shape, 1), bias.dtype))
        for _ in range(sweeps):
            for unit in range(means.shape[-1]):  # in turn, since all at once may oscillate
                field = np.einsum("...u,...u->...", means, self.W[..., unit, :])
                means[..., unit] = sigmoid(bias[..., unit] + field)
        return means


def _symmetric(W: Array) -> Array:
    W = as_parameter("W", W, 1)
    if W.ndim > 1 and not isinstance(W, Variable):
        return W
    if W.ndim > 1:
        return pt.triu(W, 1) + pt.triu(W, 1).mT
    n_pairs = known_shape(W)[0]
    n_pairs = int(W.shape[0].eval(mode="FAST_COMPILE")) if n_pairs is None else n_pairs
    n_units = round((1 + math.sqrt(1 + 8 * n_pairs)) / 2)
    if n_pairs != math.comb(n_units, 2):
        raise ValueError(f"A vector W has a weight for each pair of units, which {n_pairs} is not.")
    places = np.zeros((n_units, n_units), int)
    places[np.triu_indices(n_units, 1)] = np.arange(1, n_pairs + 1)
    return as_parameter("W", functions(W).concatenate([np.zeros(1), W])[places + places.T], 2)
