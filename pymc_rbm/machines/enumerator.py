"""Exact sums over the states of one finite layer, with all else summed out by a formula."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable

from pymc_rbm.layers.formulas import ON_ARRAYS, evaluate
from pymc_rbm.machines import bipartite
from pymc_rbm.tables.table import row_chunks

BLOCK = 1024


def enumerates_hidden(machine: Any) -> bool:
    """Tell whether the hidden layer is the one with fewer states."""
    return machine.hidden.n_states <= machine.visible.n_states


def narrow_side(machine: Any) -> tuple[Any, Any]:
    """Return the layer to sum over, and the free energy of its states."""
    if enumerates_hidden(machine):
        return machine.hidden, bipartite.hidden_free_energy
    return machine.visible, bipartite.free_energy


def log_mass_graph(
    machine: Any, v: Any = None, known: Any = None, side: Callable = narrow_side
) -> TensorVariable:
    """Return log Z as a sum over all states, or the log mass of the `known` cells."""
    # Built for one machine and row and then vectorised, so that the states' axis can come first.
    ndims = machine.structure.core_ndims
    inputs = [(pt.as_tensor(x), ndims[name]) for name, x in machine.parameters.items()]
    inputs += [] if v is None else [(v, 1), (known, 1)]
    cores = {pt.tensor(dtype=x.dtype, shape=x.type.shape[x.ndim - n :]): x for x, n in inputs}
    single = machine.structure.build(cores)
    layer, free_energy = side(single)
    states = layer.states(pt.arange(int(layer.n_states))).astype("float64")
    if v is None:
        return vectorize_graph(pt.logsumexp(-free_energy(single, states)), cores)
    v, known = list(cores)[-2:]
    if layer is not single.visible:
        own, field = bipartite.known_terms(single, v, known)
        free = single.visible.unit_log_normaliser(bipartite.visible_field(single, states))
        terms = own + layer.log_base(states) + layer.statistic(states) @ field + free @ ~known
    else:
        terms = pt.where((pt.eq(states, v) | ~known).all(-1), -free_energy(single, states), -np.inf)
    return vectorize_graph(pt.logsumexp(terms), cores)


class FormulaEnumerator:
    """Sums over the layer with fewer states, in blocks of consecutive states."""

    side = staticmethod(narrow_side)

    def __init__(self, machine: Any) -> None:
        self.machine, self.over_hidden = machine, self.side(machine)[0] is not machine.visible
        self.n_blocks = -(-int(machine.n_enumerated) // BLOCK)

    def block(self, machine: Any, block: int) -> tuple[NDArray, NDArray]:
        """Return a block's states, and their log masses under each row of a machine."""
        layer, free_energy = self.side(machine)
        states = layer.states(
            np.arange(block * BLOCK, int(min((block + 1) * BLOCK, layer.n_states)))
        )
        parts = row_chunks(len(states), machine.width * max(machine.n_members // 8, 1))
        energies = [evaluate(free_energy, machine, states[part, None]) for part in parts]
        return states, -np.concatenate(energies)

    def log_masses(self, start: int, stop: int) -> NDArray:
        sums = [ON_ARRAYS.logsumexp(self.block(self.machine, k)[1], 0) for k in range(start, stop)]
        return np.stack(sums, -1)

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        """Return a block's log weights, and the visible means and variances under each."""
        states, log_weights = self.block(self.machine, block)
        if self.over_hidden:
            means, variances = self.moments(states[:, None])
        else:
            means, variances = self.machine.visible.reported(states[:, None]), np.zeros(1)
        shape = (*log_weights.shape, means.shape[-1])
        return log_weights, np.broadcast_to(means, shape), np.broadcast_to(variances, shape)

    def means(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        masses, means = [], []
        for log_weights, given, _ in map(self.mixture, range(start, stop)):
            masses.append(ON_ARRAYS.logsumexp(log_weights, 0))
            means.append(np.einsum("sr,srv->rv", np.exp(log_weights - masses[-1]), given))
        return np.stack(masses, -1), np.einsum(
            "br,brv->rv", ON_ARRAYS.softmax(np.array(masses), 0), means
        )

    def draw(self, rows: NDArray, blocks: NDArray, rng: np.random.Generator) -> NDArray:
        picked = np.empty((len(rows), self.side(self.machine)[0].n_units))
        for block in np.unique(blocks):
            members = np.flatnonzero(blocks == block)
            distinct, place = np.unique(rows[members], return_inverse=True)
            states, log_weights = self.block(self.machine.rows(distinct), block)
            picked[members] = states[choose(log_weights.T, place, rng)]
        return self.emit(self.machine.rows(rows), picked, rng) if self.over_hidden else picked

    def moments(self, hidden: NDArray) -> tuple[NDArray, NDArray]:
        """Return the visible units' means and variances given hidden states."""
        return evaluate(bipartite.visible_moments, self.machine, hidden)

    def emit(self, each: Any, hidden: NDArray, rng: np.random.Generator) -> NDArray:
        """Draw the visible units given hidden states, each under its own row of a machine."""
        return each.visible.draw(evaluate(bipartite.visible_field, each, hidden), rng)


def choose(log_weights: NDArray, rows: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw a column of `log_weights` for each of the given rows."""
    cumulative = np.exp(log_weights - log_weights.max(1, keepdims=True)).cumsum(1)
    # Row r spans (r, r + 1], so that one search serves all rows.
    edges = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]
    found = np.searchsorted(edges.ravel(), rows + rng.random(len(rows)), side="right")
    return np.minimum(found - rows * edges.shape[1], edges.shape[1] - 1)
