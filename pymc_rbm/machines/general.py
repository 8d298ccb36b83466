"""Sweeps, scores and gradients for any two layers, straight from their formulas."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.machines import sweeps
from pymc_rbm.machines.enumerator import FormulaEnumerator, enumerates_hidden, log_mass_graph
from pymc_rbm.machines.protocols import Chains, Enumerator, Scored
from pymc_rbm.machines.pseudo import pseudo_log_prob


class FormulaEngine:
    """The operations of one machine. A subclass replaces them with kernels where that pays."""

    #: The cost of one term of an exact sum, and of a sweep, in the binary kernels' multiply-adds.
    term_cost, sweep_factor = 32.0, 8.0

    def __init__(self, machine: Any) -> None:
        self.machine = machine

    @cached_property
    def enumeration_cost(self) -> float:
        """The cost of summing over the layer that has fewer states."""
        machine = self.machine
        wide = machine.visible if enumerates_hidden(machine) else machine.hidden
        terms = wide.width if wide.kernel == "binary" else len(wide.bias_owners)
        return machine.n_enumerated * (terms + 64) * self.term_cost

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        """Start chains."""
        return FormulaChains(self.machine, start, rng, base, clamped)

    def enumerator(self) -> Enumerator:
        """Prepare exact sums."""
        return FormulaEnumerator(self.machine)

    def log_z_gradient(self) -> dict[str, NDArray]:
        """Return the exact gradient of log Z in each parameter, and in a field on each layer."""
        machine, enumerator = self.machine, FormulaEnumerator(self.machine)
        total: dict[str, NDArray] = {}
        blocks = [enumerator.block(machine, k) for k in range(enumerator.n_blocks)]
        log_z = np.logaddexp.reduce(np.concatenate([masses for _, masses in blocks]))
        for states, masses in blocks:
            weights = np.exp(masses - log_z)[:, 0]
            for name, x in self._expected(states, weights, enumerator.over_hidden).items():
                total[name] = total.get(name, 0) + x
        return total

    def _expected(self, states: NDArray, weights: NDArray, hidden: bool) -> dict[str, NDArray]:
        machine = self.machine
        own, other = machine.parts[::-1] if hidden else machine.parts
        states = states.astype(machine.W.dtype)
        statistic = getattr(machine, own).statistic(states)
        field = (machine.down if hidden else machine.up)(statistic)
        by_state = {own: statistic, other: getattr(machine, other).mean(field)}
        for part, found in (
            (own, getattr(machine, own).gradient(states, None)),
            (other, getattr(machine, other).normaliser_gradient(field)),
        ):
            by_state |= {f"{part}_{name}": x for name, x in found.items()}
        pairs = machine.pairs(by_state["visible"], weights[:, None] * by_state["hidden"])
        return {"W": pairs} | {name: (weights[:, None] * x).sum(0) for name, x in by_state.items()}

    def log_z_graph(self) -> TensorVariable:
        """Return log Z as a sum over all states."""
        return log_mass_graph(self.machine)

    def log_mass_graph(self, v: TensorVariable, known: TensorVariable) -> TensorVariable:
        """Return the log mass of the known cells."""
        return log_mass_graph(self.machine, v, known)

    def scored(self, states: NDArray) -> Scored:
        """Prepare states for scoring."""
        return FormulaScored(states)

    def pseudo_log_prob(self, states: NDArray, most_units: int | None = None) -> NDArray:
        """Sum each unit out in turn."""
        return pseudo_log_prob(self.machine, states, most_units)


def sum_runs(weights: NDArray, rows: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Return the weighted sum of each run of rows that shares a parameter of the given shape."""
    n_runs = int(np.prod(shape[:-1]))
    runs = weights.reshape(n_runs, -1), rows.reshape(n_runs, -1, shape[-1])
    return np.einsum("rn,rnu->ru", *runs).reshape(shape)


class FormulaScored:
    """Scores by the free energy, and gradients from each layer's own."""

    def __init__(self, states: NDArray) -> None:
        self.states = states

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model, self.each = model, model.for_each_row(len(self.states))
        self.x, visible, hidden = (
            self.states.astype(model.W.dtype),
            self.each.visible,
            self.each.hidden,
        )
        self.statistic = visible.statistic(self.x)
        with single_threaded_blas():
            self.field = model.up(self.statistic)
        self.means = hidden.mean(self.field)
        return (
            visible.log_base(self.x) + hidden.log_normaliser(self.field)
            if with_masses
            else np.empty(0)
        )

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        model, each, weights = self.model, self.each, weights.astype(self.x.dtype)[:, None]
        with single_threaded_blas():
            found = {"W": model.pairs(weights * self.statistic, self.means)}
            back = model.down(self.means) if each.visible.is_continuous else None
        layers = each.visible.gradient(self.x, back), each.hidden.normaliser_gradient(self.field)
        for part, by_row in zip(model.parts, layers, strict=True):
            for name, rows in by_row.items():
                shape = getattr(getattr(model, part), name).shape
                found[f"{part}_{name}"] = sum_runs(weights[:, 0], rows, shape)
        return found

    def statistics(self) -> dict[str, NDArray]:
        return {"visible": self.statistic, "hidden": self.means}


class FormulaChains:
    """Block Gibbs by each layer's `draw`."""

    def __init__(
        self, machine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        machine = machine.for_draws() if clamped is None else machine
        self.states = np.array(start, machine.W.dtype)
        self.rng, self.hidden = np.random.default_rng(rng.integers(2**63)), np.empty(0)
        self.base = base and base.snapshot(machine.W.dtype).for_each_row(len(start))
        self.retarget(machine, clamped)

    @property
    def visible(self) -> NDArray:
        return self.states.astype(self.machine.visible.storage)

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.states = np.array(states, self.states.dtype)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        model = model.for_draws() if clamped is None else model
        self.states = self.states.astype(model.W.dtype, copy=False)
        self.machine, self.clamped = model.for_each_row(len(self.states)), clamped

    def sweep(self, count: int) -> None:
        with single_threaded_blas():
            for _ in range(count):
                self.states, self.hidden = sweeps.sweep(
                    self.machine, self.states, self.clamped, self.rng
                )

    def temper(self, betas: NDArray) -> NDArray:
        path, gains = sweeps.Path(self.machine, self.base or self.machine), []
        with single_threaded_blas():
            position = path.start(self.states, self.hidden)
            for pair in betas.astype(self.states.dtype).reshape(len(betas), -1, 2).swapaxes(0, 1):
                position, found = path.sweep(position, pair, self.clamped, self.rng)
                gains += found
        self.states, self.hidden = position[:2]
        return np.stack(gains, 1)
