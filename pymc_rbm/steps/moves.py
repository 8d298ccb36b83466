"""The moves of `BlockGibbs`. Each leaves the variable's conditional distribution as it is."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import Chains, Model

type GroupLogps = Callable[[NDArray], NDArray]


class Blocks:
    """A chain for each row, in as many sets as there are weight matrices."""

    def __init__(
        self, model: Model, states: NDArray, clamped: NDArray | None, rng: np.random.Generator
    ) -> None:
        self.clamped, self.shape = clamped, states.shape
        parts = list(model.by_shared_weights(states.shape[:1]))
        self.rows: list[Any] = [rows for rows, _ in parts] if len(parts) > 1 else [slice(None)]
        self.chains: list[Chains] = [
            part.chains(states[rows], rng, clamped=self._clamps(rows)) for rows, part in parts
        ]

    def _clamps(self, rows: NDArray | slice) -> NDArray | None:
        return None if self.clamped is None else self.clamped[rows]

    def retarget(self, model: Model) -> None:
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


class Scanner:
    """Redraws free cells in turn given the hidden layer, one in every group at a time.

    Once a flip has proved impossible it flips pairs too, since a constraint such as a fixed sum
    allows no single one. A group that is itself impossible wanders until it is not.
    """

    def __init__(self, free: NDArray, rng: np.random.Generator) -> None:
        self.free, self.rng, self.constrained = free, rng, False

    def scan(self, states: NDArray, log_odds: NDArray, group_logps: GroupLogps) -> NDArray:
        """Return the states after one pass."""
        states = states.copy()
        present = group_logps(states)
        cells, log_odds, free = (
            x.reshape(len(present), -1).T for x in (states, log_odds, self.free)
        )
        places = np.flatnonzero(free.any(1))
        moves = [places[:, None]]
        if self.constrained and len(places) > 1:
            moves.append(np.stack([places, np.roll(places, self.rng.integers(1, len(places)))], 1))
        with np.errstate(invalid="ignore"):
            for move in chain(*moves):
                flips, noise = free[move], self.rng.logistic(size=len(present))
                prior_gain = (flips * (1 - 2 * cells[move]) * log_odds[move]).sum(0)
                cells[move] ^= flips
                proposed = group_logps(states)
                gain = proposed - present
                accepted = np.where(np.isnan(gain), 0, gain + prior_gain) > noise
                cells[move] ^= flips & ~accepted
                present = np.where(accepted, proposed, present)
                self.constrained = self.constrained or proposed.min() == -np.inf
        return states


def redraw_cells(
    states: NDArray,
    offers: NDArray,
    free: NDArray,
    group_logps: GroupLogps,
    rng: np.random.Generator,
    whole_rows: bool,
) -> NDArray:
    """Offer units of any type a draw given the hidden layer, one in every group at a time.

    That draw is the prior's own, so only the other terms judge it. Counts move as whole rows.
    """
    states = states.copy()
    present = group_logps(states)
    size = states.shape[1] if whole_rows else 1
    cells, offers, free = (x.reshape(len(present), -1, size) for x in (states, offers, free))
    with np.errstate(invalid="ignore"):
        for place in np.flatnonzero(free.any((0, 2))):
            before = cells[:, place].copy()
            cells[:, place] = np.where(free[:, place], offers[:, place], before)
            proposed = group_logps(states)
            accepted = ~(proposed - present < -rng.exponential(size=len(present)))
            cells[~accepted, place] = before[~accepted]
            present = np.where(accepted, proposed, present)
    return states
