"""Learning all layers of a deep Boltzmann machine together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pymc_rbm.learning.from_table import TableObjective
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.steadying import first_log_odds
from pymc_rbm.machines import DeepMachine, Machine

_UPPER_SHARE = 0.3
_MEAN_FIELD_SWEEPS, _SETTLED = 10, 0.01


def joined(machines: list[Machine], means: list[NDArray]) -> DeepMachine:
    """Return a stack of RBMs as one machine. `means` are those of all hidden layers but the top.

    The lowest RBM already holds most of its hidden units' correlations, so the upper ones join with
    a share of their weights, and leave each layer's mean field as it was.
    """
    weights, biases = [machines[0].W], [machines[0].visible.bias, machines[0].hidden.bias]
    for machine, mean in zip(machines[1:], means, strict=True):
        # Each unit that is often on loosens the mean field, so those of a wide layer start off.
        field = np.full(machine.hidden.n_units, 2 * first_log_odds(machine.hidden.n_units))
        weights.append(W := _UPPER_SHARE * machine.W)
        biases[-1] = biases[-1] - W @ expit(field)
        biases.append(field - mean @ W)
    return DeepMachine(weights, biases)


class _Inferrer:
    """Joins rows to a draw from the mean field of the even hidden layers."""

    kept = ()

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.table, self.rng = rows.table, rng

    def __call__(self, rows: NDArray, model: Machine) -> NDArray:
        states = self.table.drawn(rows, self.rng)
        means = model.given_first(states, states.shape[1])[0].mean_field(
            _MEAN_FIELD_SWEEPS, _SETTLED
        )
        return np.hstack([states, self.rng.random(means.shape, np.float32) < means])


class JointObjective(TableObjective):
    """The odd layers against the even ones, of which the hidden are drawn from their mean field."""

    def first_machine(self, states: NDArray, activity: float | None) -> Machine:
        deep = self.settings.start
        blocks = [np.ones_like(W) for W in deep.weights]
        self.mask = None if len(blocks) == 2 else DeepMachine(blocks, deep.biases).joint.W > 0
        return deep.joint

    def feed(self, rows: Rows, n_rows: float | None = None) -> None:
        super().feed(rows, n_rows)
        if not rows.table.n_gaps:  # otherwise each row keeps a chain, for gaps and hidden units
            self.complete = _Inferrer(rows, self.rng)

    def constrain(self, step: NDArray) -> None:
        if self.mask is not None:
            step *= self.mask

    follow, count_busy = RowObjective.follow, RowObjective.count_busy

    def machine(self) -> Any:
        deep = DeepMachine.around(self.own.model.snapshot(), self.settings.start.sizes)
        return deep.annotated(columns=self.columns)
