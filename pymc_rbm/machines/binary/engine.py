"""Which kernel serves which operation."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.enumeration import sum_states
from pymc_rbm.kernels.pseudo import cell_log_odds
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import tile_both_ways
from pymc_rbm.layers.layer import CERTAIN
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.binary.chains import BinaryChains
from pymc_rbm.machines.binary.enumerator import BinaryEnumerator
from pymc_rbm.machines.binary.log_z import binary_log_z
from pymc_rbm.machines.binary.scored import BinaryScored
from pymc_rbm.machines.general import FormulaEngine
from pymc_rbm.machines.protocols import Chains, Enumerator, Scored


class BinaryEngine(FormulaEngine):
    """Kernels in place of the formulas."""

    term_cost = sweep_factor = 1.0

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

    def log_z_gradient(self) -> dict[str, NDArray]:
        arrays = (np.array(x, float)[None] for x in self.machine.parameters.values())
        pairs, visible, hidden = (x[0] for x in sum_states(*arrays, True)[1:])
        means = {"visible": visible, "hidden": hidden}
        return {"W": pairs, "visible_bias": visible, "hidden_bias": hidden} | means

    def log_z_graph(self) -> TensorVariable:
        return binary_log_z(self.machine.W, self.machine.visible.bias, self.machine.hidden.bias)

    def log_mass_graph(self, v: TensorVariable, known: TensorVariable) -> TensorVariable:
        machine, seen = self.machine, v * known
        W, b = machine.W, machine.visible.bias
        silenced = pt.where(known, -CERTAIN, b)
        own, c = (seen * b).sum(-1), machine.hidden.bias + bipartite.hidden_field(machine, seen)
        if v.ndim != 2 or not all(W.broadcastable[:-2]):
            return own + binary_log_z(W, silenced, c)
        (gappy,) = pt.nonzero(~known.all(-1))  # whole rows need no enumeration
        rest = binary_log_z(W, silenced[gappy], c[gappy])
        return pt.set_subtensor((-bipartite.free_energy(machine, seen))[gappy], own[gappy] + rest)

    def scored(self, states: NDArray) -> Scored:
        return BinaryScored(states)

    def pseudo_log_prob(self, states: NDArray, most_units: int | None = None) -> NDArray:
        return -np.logaddexp(0, -self.cell_log_odds(states)).sum(1)

    def cell_log_odds(self, states: NDArray) -> NDArray:
        """Return the log-odds of each cell's own value, given the rest of its row."""

        def score(start: int, stop: int) -> NDArray:
            part = self.machine.rows(slice(start, stop))
            arrays = (part.W, np.atleast_2d(part.visible.bias), np.atleast_2d(part.hidden.bias))
            return cell_log_odds(*(np.array(a, float) for a in arrays), states[start:stop] > 0)

        work = 8.0 * len(states) * self.machine.sweep_cost
        return np.concatenate(split_over_threads(score, len(states), work))
