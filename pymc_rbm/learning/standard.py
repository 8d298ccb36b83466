"""Standard units for learning, so that grams and kilometres need no scaling by the user."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.learning.rows import Rows

#: The least scale, as a share of a column's standard deviation, and of the step between its values.
_FLOOR, _FLOOR_PER_STEP = 0.02, 0.5


class Standard:
    """Each measurement's mean and standard deviation, and 0 and 1 for the other columns."""

    def __init__(self, rows: Rows, sample: NDArray) -> None:
        table = rows.table
        self.real = np.array(table.columns.kinds) == "gaussian"
        self.centres, self.units, self.floors = (
            np.zeros(len(self.real)),
            *np.ones((2, len(self.real))),
        )
        if not self.real.any():
            return

        def average(term: Any) -> NDArray:
            sums = np.zeros((2, len(self.real)))
            for states, weights in rows.pieces():
                values = term(states)
                sums += np.einsum("n,knu->ku", weights, [np.nan_to_num(values), ~np.isnan(values)])
            return sums[0] / sums[1]

        means = average(lambda x: x)
        spreads = np.sqrt(average(lambda x: np.square(x - means)))
        self.constant = constant = spreads <= 1e-14 * np.abs(means)
        self.centres = means * self.real
        self.units = np.where(
            self.real, np.where(constant, np.where(means, np.abs(means), 1), spreads), 1
        )
        # A scale below the step between rounded values would put a spike on each.
        steps = np.diff(np.sort(table.take(sample), 0), axis=0)
        step = np.where(steps > 0, steps, np.inf).min(0, initial=np.inf) / self.units
        floors = np.clip(_FLOOR_PER_STEP * np.where(step < np.inf, step, 0), _FLOOR, 0.5)
        self.floors = np.where(self.real, floors, 1)

    def states(self, natural: NDArray) -> NDArray:
        """Return rows in standard units."""
        return (
            ((natural - self.centres) / self.units).astype(np.float32)
            if self.real.any()
            else natural
        )

    def natural_states(self, states: NDArray) -> NDArray:
        """Return rows in the data's units."""
        return self.centres + self.units * states if self.real.any() else states

    def natural(self, model: Any) -> Any:
        """Return the same distribution in the data's units."""
        return _rescaled(model, self.centres, self.units) if self.real.any() else model

    def standardised(self, model: Any) -> Any:
        """Undo `natural`."""
        return (
            _rescaled(model, -self.centres / self.units, 1 / self.units)
            if self.real.any()
            else model
        )


def _rescaled(model: Any, centres: NDArray, units: NDArray) -> Any:
    model = model.snapshot()
    layer = model.visible
    scale, W = units * layer.scale, units[model.weight_owners, None] * model.W
    bias = centres[layer.bias_owners] + units[layer.bias_owners] * layer.bias
    model = model.with_parameters(W=W, visible_bias=bias, visible_scale=scale)
    with single_threaded_blas():
        return model.shifted(hidden=-model.up((centres / scale**2)[layer.owners]))
