"""The moves of `BlockGibbs`. Each leaves the variable's conditional distribution as it is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import Chains, EnergyModel

type GroupLogps = Callable[[NDArray], NDArray]


class Blocks:
    """A chain for each row, in as many sets as there are weight matrices."""

    def __init__(
        self, model: EnergyModel, states: NDArray, clamped: NDArray | None, rng: np.random.Generator
    ) -> None:
        self.clamped, self.shape = clamped, states.shape
        parts = list(model.by_shared_weights(states.shape[:1]))
        self.rows: list[Any] = [rows for rows, _ in parts] if len(parts) > 1 else [slice(None)]
        self.chains: list[Chains] = [
            part.chains(states[rows], rng, clamped=self._clamps(rows)) for rows, part in parts
        ]

    def _clamps(self, rows: NDArray | slice) -> NDArray | None:
        return None if self.clamped is None else self.clamped[rows]

    def retarget(self, model: EnergyModel) -> None:
        """Go on under other parameters."""
        parts = (
            [model]
            if len(self.rows) == 1
            else [part for _, part in model.by_shared_weights(self.shape[:1])]
        )
        for rows, chains, part in zip(self.rows, self.chains, parts, strict=True):
            chains.retarget(part, self._clamps(rows))

    def sweep(self, states: NDArray, count: int) -> NDArray:
        """Return the states after some sweeps."""
        for rows, chains in zip(self.rows, self.chains, strict=True):
            chains.visible = states[rows]
            chains.sweep(count)
        return self.gather("visible")

    def gather(self, layer: str) -> NDArray:
        """Return one layer's states, in the order of the rows."""
        parts = [getattr(chains, layer) for chains in self.chains]
        return (
            parts[0]
            if len(parts) == 1
            else np.concatenate(parts)[np.argsort(np.concatenate(self.rows))]
        )


def scan_cells(
    states: NDArray,
    log_odds: NDArray,
    free: NDArray,
    group_logps: GroupLogps,
    rng: np.random.Generator,
) -> NDArray:
    """Redraw the free cells in turn given the hidden layer, one in every group at a time.

    A group that is impossible wanders until it is not.
    """
    states = states.copy()
    present = group_logps(states)
    cells, log_odds, free = (x.reshape(len(present), -1).T for x in (states, log_odds, free))
    needed = rng.logistic(size=cells.shape) - np.where(cells, -log_odds, log_odds)
    with np.errstate(invalid="ignore"):
        for place in np.flatnonzero(free.any(1)):
            cells[place] ^= free[place]
            proposed = group_logps(states)
            gain = proposed - present
            accepted = free[place] & np.where(
                np.isnan(gain), rng.random(len(gain)) < 0.5, gain > needed[place]
            )
            cells[place] ^= free[place] & ~accepted
            present = np.where(accepted, proposed, present)
    return states
