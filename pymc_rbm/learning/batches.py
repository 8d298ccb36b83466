"""Shuffled batches of rows, with any gaps filled by the model as it stands."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import EnergyModel
from pymc_rbm.tables import Table

_SWEEPS_PER_VISIT = 3


class Batches:
    """Each pass visits every row that has an observed cell once.

    An incomplete row keeps its filled-in cells as a Markov chain, which makes learning a
    stochastic EM.
    """

    def __init__(
        self, table: Table, size: int, model: EnergyModel, rng: np.random.Generator
    ) -> None:
        self.table, self.rng = table, rng
        self.rows = np.flatnonzero(table.filled)
        self.size, self.queue = min(size, len(self.rows)), self.rows[:0]
        self.incomplete = self.rows[table.filled[self.rows] < len(table.columns)]
        self.fills = np.zeros((len(self.incomplete), len(table.columns)), model.visible.storage)

    def next(self, model: EnergyModel) -> NDArray:
        """Return the next batch."""
        if len(self.queue) < self.size:
            self.queue = np.concatenate([self.queue, self.rng.permutation(self.rows)])
        rows, self.queue = self.queue[: self.size], self.queue[self.size :]
        return self.complete(rows, model)

    def complete(self, rows: NDArray, model: EnergyModel) -> NDArray:
        """Return some rows with their gaps redrawn. A model with many biases has one a row."""
        states = self.table.take(rows)
        if not len(self.incomplete):
            return states
        some = np.flatnonzero(self.table.filled[rows] < states.shape[1])
        if len(some):
            places, known = np.searchsorted(self.incomplete, rows[some]), ~np.isnan(states[some])
            start = np.where(known, states[some], self.fills[places])
            chains = model.rows(some).chains(start, self.rng, clamped=known)
            chains.sweep(_SWEEPS_PER_VISIT)
            states[some] = self.fills[places] = chains.visible
        return states
