"""Which kernel serves which operation."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.pseudo import pseudo_log_probs
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import tile_both_ways
from pymc_rbm.machines.binary.chains import BinaryChains
from pymc_rbm.machines.binary.enumerator import BinaryEnumerator
from pymc_rbm.machines.binary.log_z import binary_log_z
from pymc_rbm.machines.binary.scored import BinaryScored
from pymc_rbm.machines.general import FormulaEngine
from pymc_rbm.machines.model import Chains, Enumerator, Scored


class BinaryEngine(FormulaEngine):
    """Kernels in place of the formulas."""

    term_cost = 1.0

    @cached_property
    def tiles(self) -> tuple[NDArray, NDArray, int]:
        """The weights into the visible and into the hidden layer, and sweeps between refreshes."""
        W = np.require(self.machine.W, np.float32, ["C", "W"])
        to_visible, to_hidden, largest = tile_both_ways(W)
        return to_visible, to_hidden, 64 if largest < 64 else 1

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        return BinaryChains(self, start, rng, base, clamped)

    def enumerator(self) -> Enumerator:
        return BinaryEnumerator(self.machine)

    def log_z_graph(self) -> TensorVariable:
        return binary_log_z(self.machine.W, self.machine.visible.bias, self.machine.hidden.bias)

    def scored(self, states: NDArray) -> Scored:
        return BinaryScored(states)

    def pseudo_log_prob(self, states: NDArray) -> NDArray:
        def score(start: int, stop: int) -> NDArray:
            part = self.machine.rows(slice(start, stop))
            arrays = (part.W, np.atleast_2d(part.visible.bias), np.atleast_2d(part.hidden.bias))
            return pseudo_log_probs(*(np.array(a, float) for a in arrays), states[start:stop] > 0)

        work = 8.0 * len(states) * self.machine.sweep_cost
        return np.concatenate(split_over_threads(score, len(states), work))
