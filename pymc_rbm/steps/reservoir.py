"""Parallel tempering beside a chain of `pm.sample`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.layer import CERTAIN
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.survey import observe
from pymc_rbm.sampling.sweeps import dispersed_starts
from pymc_rbm.sampling.tempering import Ladders, Temperatures
from pymc_rbm.steps.moves import GroupLogps

_FEWEST_LADDERS, _STARTS = 8, 1024


class Reservoir:
    """Ladders for each row, whose tops offer a state in exchange for the row's own.

    The ladders follow the machine only during warm-up. Afterwards they depend on no variable of
    the model, so other step methods may ignore them, and the exchange corrects for the difference.
    """

    def __init__(
        self, model: EnergyModel, states: NDArray, clamped: NDArray | None, rng: np.random.Generator
    ) -> None:
        if any(model.parameters[name].ndim > 2 for name in model.matrices):
            raise ValueError("tempering=True needs all rows to share their weights.")
        self.rng, self.rounds = rng, 0
        # One ladder alone may see one mode all through warm-up, and be spaced for that.
        self.copies = max(_FEWEST_LADDERS // len(states), 1)
        starts = np.repeat(states.astype(model.visible.storage), self.copies, 0)
        self.states, self.clamped = states, clamped
        self.ladders = Ladders.even(self._rungs(model), starts, rng)

    def _rungs(self, model: EnergyModel) -> Temperatures:
        self.frozen = frozen = model.snapshot()
        n_rows = frozen.n_members if self.clamped is None else len(self.states)
        # A base that leans to one mode by chance would keep the ladders in that mode for long.
        count = max(_STARTS // n_rows, 16)
        starts = np.tile(dispersed_starts(model, count, self.rng), (n_rows, 1))
        clamped = None if self.clamped is None else np.repeat(self.clamped, count, 0)
        if clamped is not None:
            starts = np.where(clamped, np.repeat(self.states, count, 0), starts)
        looks = observe(frozen, starts, 4, self.rng, clamped)
        base = frozen.base(looks.reshape(*[n_rows] * (n_rows > 1), -1, looks.shape[-1]), self.rng)
        forced = np.abs(frozen.visible.bias) > CERTAIN / 2
        bias = np.where(forced, frozen.visible.bias, base.visible.bias)
        return Temperatures(frozen, base.with_parameters(visible_bias=bias), self.clamped)

    def tune(self, model: EnergyModel, n_tune: int) -> None:
        """At doubling intervals, catch up with the machine and respace the rungs."""
        self.rounds += 1
        if self.rounds >= 4 and self.rounds.bit_count() == 1:
            self.ladders.adapt()
            if 4 * self.rounds > n_tune and model.fingerprint() == self.frozen.fingerprint():
                return  # a new base would undo the spacing
            states, self.ladders.rungs = self.ladders.states(), self._rungs(model)
            self.ladders.place(self.ladders.positions, states, self.rng)

    def exchange(
        self, model: EnergyModel, states: NDArray, group_logps: GroupLogps | None
    ) -> NDArray:
        """Advance the ladders, and swap with their tops where Metropolis allows."""
        tops = self.ladders.advance(self.ladders.order.shape[1])
        offered = tops[self.rng.integers(self.copies) :: self.copies]
        log_ratio: Any = sum(
            sign * (model.row_free_energy(rows) - self.frozen.row_free_energy(rows))
            for sign, rows in ((1, states), (-1, offered))
        )
        if group_logps is not None:
            with np.errstate(invalid="ignore"):
                gain = group_logps(offered) - group_logps(states)
            log_ratio = gain + log_ratio.reshape(len(gain), -1).sum(1)
        swapped = np.broadcast_to(
            -self.rng.exponential(size=len(log_ratio)) < log_ratio, len(states)
        )[:, None]
        states, offered[:] = np.where(swapped, offered, states), np.where(swapped, states, offered)
        self.ladders.replace_top(tops)
        return states
