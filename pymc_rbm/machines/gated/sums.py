"""Sums over a gated model's gates, and its gradients at given states."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.machines.bipartite import times
from pymc_rbm.machines.enumerator import FormulaEnumerator
from pymc_rbm.machines.general import sum_runs


def _normal_given(machine: Any, gates: Array) -> tuple[Array, Array]:
    """Return the Cholesky factor of x's precision, and its mean times that factor."""
    xp, (linear, filters, pooling) = functions(machine, gates), machine.gating()
    first = 0 if machine.shares_gates else machine.n_linear
    gains = times(gates[..., first:], pooling.mT)
    precision = np.eye(machine.visible.n_units) + (filters * gains[..., None, :]) @ filters.mT
    root, pull = xp.linalg.cholesky(precision), times(gates[..., : machine.n_linear], linear.mT)
    return root, xp.linalg.solve(root, pull[..., None])[..., 0]


def _free_energy(machine: Any, gates: Array) -> Array:
    xp, (root, mean) = functions(machine, gates), _normal_given(machine, gates)
    normal = (mean**2 / 2 - xp.log(xp.diagonal(root, 0, -2, -1))).sum(-1)
    return -machine.hidden.log_base(gates) - normal - machine.log_volume()


def gates_side(machine: Any) -> tuple[Any, Any]:
    """Return the layer to sum over, and the free energy of its states."""
    return machine.hidden, _free_energy


class GatedEnumerator(FormulaEnumerator):
    """The model as a mixture of normals."""

    side = staticmethod(gates_side)

    def moments(self, hidden: NDArray) -> tuple[NDArray, NDArray]:
        return _placed(self.machine, hidden, 0.0), np.full(1, np.nan)

    def emit(self, each: Any, hidden: NDArray, rng: np.random.Generator) -> NDArray:
        noise = rng.standard_normal((len(hidden), each.visible.n_units))
        if each.batch_shape:
            return _placed(each, hidden, noise)
        drawn, (distinct, places) = np.empty_like(noise), np.unique(hidden, False, True, axis=0)
        order = np.argsort(places, kind="stable")
        for gates, rows in zip(
            distinct, np.split(order, np.bincount(places).cumsum()), strict=False
        ):
            root, mean = evaluate(_normal_given, each, gates[None])
            drawn[rows] = evaluate(np.linalg.solve, root[0].T, (mean + noise[rows]).T).T
        return each.coloured(drawn)


def _placed(machine: Any, gates: NDArray, noise: Any) -> NDArray:
    root, mean = evaluate(_normal_given, machine, gates)
    return machine.coloured(evaluate(np.linalg.solve, root.mT, (mean + noise)[..., None])[..., 0])


class GatedScored:
    """Scores by the free energy, and gradients by the chain rule."""

    def __init__(self, states: NDArray) -> None:
        self.states = states

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model, each = model, model.for_each_row(len(self.states))
        self.scale = each.visible.scale
        self.z = ((self.states - each.visible.bias) / self.scale).astype(model.whitening.dtype)
        with single_threaded_blas():
            self.x = self.z @ model.whitening
            field, self.responses = model.gate_field(self.x)
        self.means = each.hidden.mean(field)
        if not with_masses:
            return np.empty(0)
        return each.hidden.log_normaliser(field) - np.square(self.x).sum(1) / 2

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        model, weights = self.model, weights.astype(self.x.dtype)
        linear, filters, pooling = model.gating()
        first, last = self.means[:, : linear.shape[1]], self.means[:, -pooling.shape[1] :]
        with single_threaded_blas():
            on_responses, x = -(last @ pooling.T) * self.responses, self.x.T * weights
            squares = np.square(self.responses).T * (weights / -2)
            found = model.pulled_back(x @ first, x @ on_responses, squares @ last)
            on_x = first @ linear.T + on_responses @ filters.T - self.x
            found["whitening"] = (self.z.T * weights) @ on_x
            on_bias = on_x @ model.whitening.T / -self.scale
        rows = {
            "visible_bias": on_bias,
            "visible_scale": on_bias * self.z,
            "hidden_bias": self.means,
        }
        shapes = {name: value.shape for name, value in model.parameters.items()}
        return found | {name: sum_runs(weights, x, shapes[name]) for name, x in rows.items()}

    def statistics(self) -> dict[str, NDArray]:
        return {"visible": self.x, "hidden": self.means}
