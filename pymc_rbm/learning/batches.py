"""Shuffled batches of rows, with any gaps filled by the model as it stands."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.standard import Standard
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.annealing import resample
from pymc_rbm.sampling.sweeps import with_gaps_filled

_SWEEPS_PER_VISIT, _SWEEPS_AFRESH = 3, 20


class Shuffler:
    """Each pass visits every given row once, or in proportion to its weight."""

    kept = ("queue",)

    def __init__(self, source: Any, rows: NDArray, size: int, rng: np.random.Generator) -> None:
        self.rows, self.rng, self.queue, weights = rows, rng, rows[:0], source and source.weights
        self.store = source and source.table.store
        self.log_weights = None if weights is None else np.log(weights[rows])
        self.size = min(size, len(rows)) if weights is None else size

    def next(self) -> NDArray:
        """Return the rows of the next batch."""
        if len(self.queue) < self.size:
            rows = self.rows
            if self.log_weights is not None:
                rows = rows[resample(self.log_weights, max(len(rows), self.size), self.rng)]
            order = (
                self.store.shuffled(rows, self.rng) if self.store else self.rng.permutation(rows)
            )
            self.queue = np.concatenate([self.queue, order])
        rows, self.queue = self.queue[: self.size], self.queue[self.size :]
        return rows


class Completer:
    """Turns rows into whole states in standard units.

    Probabilities are drawn from at every visit. An incomplete row keeps its filled-in cells as a
    Markov chain, which makes learning a stochastic EM.
    """

    kept = ("fills",)

    def __init__(
        self, rows: Rows, standard: Standard, model: EnergyModel, rng: np.random.Generator
    ) -> None:
        self.table, self.standard, self.rng = rows.table, standard, rng
        width = model.visible.n_units  # which counts any hidden units that are not summed out
        # A table that stays on disk is too large to keep chains for.
        self.incomplete = rows.used[
            (self.table.filled[rows.used] < width) & (self.table.store is None)
        ]
        self.fills = np.zeros((len(self.incomplete), width), model.visible.storage)

    def __call__(self, rows: NDArray, model: EnergyModel) -> NDArray:
        """Return some rows with their gaps redrawn. A model with many biases has one a row."""
        states = self.standard.states(self.table.drawn(rows, self.rng))
        if extra := self.fills.shape[1] - states.shape[1]:
            states = np.pad(states, [(0, 0), (0, extra)], constant_values=np.nan)
        if self.table.store:
            return with_gaps_filled(model, states, _SWEEPS_AFRESH, self.rng).astype(states.dtype)
        if len(self.incomplete) and len(
            some := np.flatnonzero(self.table.filled[rows] < states.shape[1])
        ):
            places = np.searchsorted(self.incomplete, rows[some])
            states[some] = self.fills[places] = with_gaps_filled(
                model.rows(some), states[some], _SWEEPS_PER_VISIT, self.rng, self.fills[places]
            )
        return states
