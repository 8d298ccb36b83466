"""Sums over an Ising machine's states: all of them, or some that are given.

A state is the sum of its low bits and its high bits. Their masses form a table, which takes one
matrix product.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import ON_ARRAYS, evaluate
from pymc_rbm.machines.enumerator import BLOCK, FormulaEnumerator
from pymc_rbm.machines.general import sum_runs
from pymc_rbm.tables.table import row_chunks


def _table(machine: Any, high: NDArray, low: NDArray) -> Array:
    W, bias = machine.W, machine.visible.bias
    across, along = (bias @ x.T + (x @ W * x).sum(-1) / 2 for x in (high, low))
    return high @ W @ low.T + across[..., :, None] + along[..., None, :]


def _bits(numbers: NDArray, n_units: int) -> NDArray:
    return (numbers[:, None] >> np.arange(n_units) & 1).astype(float)


def log_z_graph(machine: Any) -> TensorVariable:
    """Return log Z as a differentiable expression."""
    if (n_units := machine.visible.n_units) is None:
        raise ValueError("The number of units must be known beforehand. Give b a shape or dims.")
    half = n_units // 2
    low, high = np.arange(2**half), np.arange(2 ** (n_units - half)) << half
    machine = machine.with_parameters(**{k: pt.as_tensor(x) for k, x in machine.parameters.items()})
    table = _table(machine, *(pt.as_tensor(_bits(x, n_units)) for x in (high, low)))
    return pt.logsumexp(table, (-2, -1))


class IsingEnumerator(FormulaEnumerator):
    """A block holds the states that have the same high bits."""

    def __init__(self, machine: Any) -> None:
        super().__init__(machine)
        self.low = _bits(np.arange(int(min(machine.n_enumerated, BLOCK))), machine.visible.n_units)

    @staticmethod
    def side(machine: Any) -> tuple[Any, Any]:
        return machine.visible, type(machine).free_energy_formula

    def _masses(self, machine: Any, start: int, stop: int) -> tuple[NDArray, NDArray]:
        high = _bits(np.arange(start, stop) * BLOCK, self.low.shape[1])
        return high, evaluate(_table, machine, high, self.low).reshape(-1, len(high), len(self.low))

    def block(self, machine: Any, block: int) -> tuple[NDArray, NDArray]:
        high, masses = self._masses(machine, block, block + 1)
        return high + self.low, masses[:, 0].T

    def log_masses(self, start: int, stop: int) -> NDArray:
        return ON_ARRAYS.logsumexp(self._masses(self.machine, start, stop)[1], -1)

    def means(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        high, masses = self._masses(self.machine, start, stop)
        by_block = ON_ARRAYS.logsumexp(masses, -1)
        chances = np.exp(masses - ON_ARRAYS.logsumexp(by_block, -1)[:, None, None])
        with single_threaded_blas():
            return by_block, chances.sum(2) @ high + chances.sum(1) @ self.low

    def pair_means(self) -> NDArray:
        """Return the mean of every product of two units, for a single machine."""
        total, log_z, low = 0.0, -np.inf, self.low
        for part in row_chunks(self.n_blocks, BLOCK):
            high, (masses,) = self._masses(self.machine, part.start, part.stop)
            weights = np.exp(masses - (peak := masses.max()))
            across = high.T @ weights @ low
            sums = (high.T * weights.sum(1)) @ high + (low.T * weights.sum(0)) @ low
            earlier, log_z = log_z, np.logaddexp(log_z, peak + np.log(weights.sum()))
            total = total * np.exp(earlier - log_z) + (sums + across + across.T) * np.exp(
                peak - log_z
            )
        return np.asarray(total)


class IsingScored:
    """Scores and gradients by dense products."""

    def __init__(self, states: NDArray) -> None:
        self.states = states.astype(np.float32)

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model = model
        return -model.row_free_energy(self.states) if with_masses else np.empty(0)

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        states, weights = self.states, weights.astype(np.float32)
        with single_threaded_blas():
            pairs = (states.T * (weights / 2)) @ states
        np.fill_diagonal(pairs, 0)
        return {
            "W": pairs,
            "visible_bias": sum_runs(weights, states, self.model.visible.bias.shape),
        }

    def statistics(self) -> dict[str, NDArray]:
        return {"visible": self.states, "hidden": self.states[:, :0]}
