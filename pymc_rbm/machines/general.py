"""Sweeps, exact sums and gradients for any two layers, straight from their formulas."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp, softmax

from pymc_rbm.layers.formulas import evaluate
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.model import Chains, Enumerator, Scored

BLOCK = 1024


class FormulaEngine:
    """The operations of one machine. A subclass replaces them with kernels where that pays."""

    #: The cost of one term of an exact sum, in the kernels' multiply-adds.
    term_cost = 64.0

    def __init__(self, machine: Any) -> None:
        self.machine = machine

    @property
    def enumeration_cost(self) -> float:
        """The cost of summing over the layer that has fewer states."""
        machine = self.machine
        wide = machine.visible if enumerates_hidden(machine) else machine.hidden
        return machine.n_enumerated * (wide.width + 64) * self.term_cost

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        """Start chains."""
        return FormulaChains(self.machine, start, rng, base, clamped)

    def enumerator(self) -> Enumerator:
        """Prepare exact sums."""
        return FormulaEnumerator(self.machine)

    def log_z_graph(self) -> TensorVariable:
        """Return log Z as a sum over all states."""
        numbers = pt.arange(int(self.machine.n_enumerated))
        return pt.logsumexp(_log_weights(self.machine, numbers), axis=-1)

    def scored(self, states: NDArray) -> Scored:
        """Prepare states for scoring."""
        return FormulaScored(states)

    def pseudo_log_prob(self, states: NDArray) -> NDArray:
        """Sum each unit out in turn."""
        sums = -states.shape[1] * self.machine.row_free_energy(states)
        for unit in range(states.shape[1]):
            single, rest = self.machine.given(states, np.full((len(states), 1), unit))
            sums -= rest + single.rows(slice(None)).enumerator().log_masses(0, 1)[:, 0]
        return sums


def enumerates_hidden(machine: Any) -> bool:
    """Tell whether the hidden layer is the one with fewer states."""
    return machine.hidden.n_states <= machine.visible.n_states


def _gradient(machine: Any, states: TensorVariable, column: TensorVariable) -> list[TensorVariable]:
    total = -(column[..., 0] * bipartite.free_energy(machine, states)).sum()
    return pt.grad(total, list(machine.parameters.values()))


def _statistics(machine: Any, states: TensorVariable) -> list[TensorVariable]:
    return [machine.visible.statistic(states) + 0, bipartite.hidden_mean(machine, states)]


class FormulaScored:
    """Scores by the free energy, and gradients by differentiating it."""

    def __init__(self, states: NDArray) -> None:
        self.states = states

    def _by_run(self, rows: NDArray) -> NDArray:
        return np.moveaxis(rows.reshape(*self.model.batch_shape, -1, rows.shape[1]), -2, 0)

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model = model
        return -model.row_free_energy(self.states) if with_masses else np.empty(0)

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        slopes = evaluate(
            _gradient, self.model, self._by_run(self.states), self._by_run(weights[:, None])
        )
        return dict(zip(self.model.parameters, slopes, strict=True))

    def statistics(self) -> dict[str, NDArray]:
        found = evaluate(_statistics, self.model, self._by_run(self.states))
        rows = [np.moveaxis(x, 0, -2).reshape(len(self.states), -1) for x in found]
        return dict(zip(self.model.parts, rows, strict=True))


def _narrow_states(machine: Any, numbers: TensorVariable) -> TensorVariable:
    layer = machine.hidden if enumerates_hidden(machine) else machine.visible
    return layer.states(numbers.astype("int64")).astype(machine.W.dtype)


def _log_weights(machine: Any, numbers: TensorVariable) -> TensorVariable:
    # Built for one machine and then vectorised, so that the states' axis comes last.
    ndims = machine.structure.core_ndims
    parameters = {name: pt.as_tensor(value) for name, value in machine.parameters.items()}
    cores = {
        pt.tensor(dtype=value.dtype, shape=value.type.shape[value.ndim - ndims[name] :]): value
        for name, value in parameters.items()
    }
    single = machine.structure.build(cores)
    free_energy = (
        bipartite.hidden_free_energy if enumerates_hidden(single) else bipartite.free_energy
    )
    return vectorize_graph(-free_energy(single, _narrow_states(single, numbers)), cores)


def _hidden_states(machine: Any, numbers: TensorVariable) -> TensorVariable:
    return machine.hidden.states(numbers.astype("int64"))


def _visible_states(machine: Any, numbers: TensorVariable) -> TensorVariable:
    return machine.visible.states(numbers.astype("int64"))


def _draw_visible(machine: Any, h: TensorVariable, noise: TensorVariable) -> TensorVariable:
    return machine.visible.draw(bipartite.visible_field(machine, h), noise)


class FormulaEnumerator:
    """Sums over the layer with fewer states, in blocks of consecutive states."""

    def __init__(self, machine: Any) -> None:
        self.machine, self.over_hidden = machine, enumerates_hidden(machine)
        self.n_blocks = -(-int(machine.n_enumerated) // BLOCK)

    def _block(self, machine: Any, block: int) -> tuple[NDArray, NDArray]:
        numbers = np.arange(block * BLOCK, min((block + 1) * BLOCK, machine.n_enumerated))
        listing = _hidden_states if self.over_hidden else _visible_states
        states = evaluate(listing, machine.rows(0), numbers)
        formula = bipartite.hidden_free_energy if self.over_hidden else bipartite.free_energy
        spread = states[:, None] if machine.batch_shape else states
        return states, -evaluate(formula, machine, spread).reshape(len(states), -1)

    def log_masses(self, start: int, stop: int) -> NDArray:
        blocks = range(start, stop)
        return np.stack([logsumexp(self._block(self.machine, k)[1], 0) for k in blocks], -1)

    def mixture(self, block: int) -> tuple[NDArray, NDArray, NDArray]:
        """Return a block's log weights, and the visible means and variances under each."""
        states, log_weights = self._block(self.machine, block)
        if self.over_hidden:
            spread = states[:, None] if self.machine.batch_shape else states
            moments = evaluate(bipartite.visible_moments, self.machine, spread)
        else:
            moments = states, np.zeros(states.shape)
        shape = (*log_weights.shape, moments[0].shape[-1])
        means, variances = (
            np.broadcast_to(x.reshape(shape[0], -1, shape[2]), shape) for x in moments
        )
        return log_weights, means, variances

    def means(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        log_weights, means, _ = map(
            np.concatenate, zip(*map(self.mixture, range(start, stop)), strict=True)
        )
        return self.log_masses(start, stop), np.einsum("sr,srv->rv", softmax(log_weights, 0), means)

    def draw(self, rows: NDArray, blocks: NDArray, rng: np.random.Generator) -> NDArray:
        narrow = self.machine.hidden if self.over_hidden else self.machine.visible
        picked = np.empty((len(rows), narrow.n_units))
        for block in np.unique(blocks):
            members = np.flatnonzero(blocks == block)
            distinct, place = np.unique(rows[members], return_inverse=True)
            states, log_weights = self._block(self.machine.rows(distinct), block)
            picked[members] = states[choose(log_weights.T, place, rng)]
        if not self.over_hidden:
            return picked
        noise = rng.random((len(rows), self.machine.visible.n_units))
        return evaluate(_draw_visible, self.machine.rows(rows), picked, noise)


def choose(log_weights: NDArray, rows: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw a column of `log_weights` for each of the given rows."""
    cumulative = np.exp(log_weights - log_weights.max(1, keepdims=True)).cumsum(1)
    # Row r spans (r, r + 1], so that one search serves all rows.
    edges = cumulative / cumulative[:, -1:] + np.arange(len(cumulative))[:, None]
    found = np.searchsorted(edges.ravel(), rows + rng.random(len(rows)), side="right")
    return np.minimum(found - rows * edges.shape[1], edges.shape[1] - 1)


def _sweep(
    machine: Any, base: Any, v: Any, betas: Any, noise_h: Any, noise_v: Any, clamped: Any
) -> list:
    def draw(part: str, field: TensorVariable, beta: TensorVariable, noise: TensorVariable) -> Any:
        own, origin = getattr(machine, part), getattr(base, part).bias
        return own.with_parameters(bias=origin + beta * (own.bias - origin)).draw(
            beta * field, noise
        )

    def gain(v: TensorVariable, h: TensorVariable, coupling: TensorVariable) -> TensorVariable:
        own = machine.visible.log_base(v) + machine.hidden.log_base(h)
        return coupling.sum(-1) + own - base.visible.log_base(v) - base.hidden.log_base(h)

    field = bipartite.hidden_field(machine, v)
    h = draw("hidden", field, betas[:, 0, None], noise_h)
    halfway = gain(v, h, field * machine.hidden.statistic(h))
    field = bipartite.visible_field(machine, h)
    v = pt.where(clamped, v, draw("visible", field, betas[:, 1, None], noise_v))
    return [v, h, pt.stack([halfway, gain(v, h, field * machine.visible.statistic(v))], 1)]


class FormulaChains:
    """Block Gibbs by each layer's `draw`."""

    def __init__(
        self, machine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        self.visible, self.hidden = np.array(start), np.empty(0)
        self.rng, self.base = rng.spawn(1)[0], base
        self.retarget(machine, clamped)

    def _for_each_chain(self, machine: Any) -> Any:
        count = len(self.visible)
        return machine.rows(np.arange(count) * machine.n_members // count)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self.machine = self._for_each_chain(model)
        self.origin = self._for_each_chain(self.base or model)
        self.clamped = np.zeros(self.visible.shape) if clamped is None else clamped

    def sweep(self, count: int) -> None:
        self.temper(np.ones((1, 2 * count)))

    def temper(self, betas: NDArray) -> NDArray:
        count, machine = len(self.visible), self.machine
        gains = np.empty((count, betas.shape[1]))
        betas = np.broadcast_to(betas, gains.shape)
        for halves in (slice(k, k + 2) for k in range(0, gains.shape[1], 2)):
            noise = (self.rng.random((count, n.n_units)) for n in (machine.hidden, machine.visible))
            self.visible, self.hidden, gains[:, halves] = evaluate(
                _sweep, machine, self.origin, self.visible, betas[:, halves], *noise, self.clamped
            )
        return gains
