"""The pseudo-likelihood of any two layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.formulas import ON_ARRAYS, evaluate
from pymc_rbm.machines import bipartite
from pymc_rbm.tables.table import row_chunks

_MOST_POINTS = 2000


def pseudo_log_prob(machine: Any, states: NDArray, most_units: int | None) -> NDArray:
    """Return each row's sum of log p(unit | the rest), or scale it up from evenly spaced units."""
    n_units = states.shape[1]
    units = np.arange(0, n_units, -(-n_units // (most_units or n_units)))
    states, sums = states.astype(float), np.zeros(len(states))
    field = evaluate(bipartite.hidden_field, machine, states)
    for unit in units:
        layer = machine.visible.select(np.full((max(machine.n_members, 1), 1), unit))
        W, own = (
            machine.weights_of(np.flatnonzero(machine.visible.owners == unit)),
            states[:, [unit]],
        )
        rest = field - np.einsum("nk,kh->nh", layer.statistic(own), W)

        def log_mass(
            x: NDArray, layer: Any = layer, W: NDArray = W, rest: NDArray = rest
        ) -> NDArray:
            whole = rest + np.einsum("...k,kh->...h", layer.statistic(x), W)
            return layer.log_base(x) + machine.hidden.log_normaliser(whole)

        points, log_step = _points(layer, W, own, machine.hidden.is_continuous)
        masses = [log_mass(points[part]) for part in row_chunks(len(points), rest.size)]
        sums += log_mass(own) - ON_ARRAYS.logsumexp(np.concatenate(masses), 0) - log_step
    return sums * n_units / len(units)


def _points(layer: Any, W: NDArray, own: NDArray, unbounded: bool) -> tuple[NDArray, Any]:
    if not layer.is_continuous:
        return np.arange(layer.n_states)[:, None, None], 0.0
    # The density is a mixture of normals, for which the trapezoid rule at steps of their scale is
    # good to 1e-8.
    if unbounded:
        low, span = own - 100 * layer.scale, 200 * layer.scale
    else:
        low, span = (
            layer.bias + np.minimum(W, 0).sum() - 7 * layer.scale,
            np.abs(W).sum() + 14 * layer.scale,
        )
    count = int(min(np.max(span / layer.scale) + 2, _MOST_POINTS))
    return low + span * np.linspace(0, 1, count)[:, None, None], np.log(span[:, 0] / (count - 1))
