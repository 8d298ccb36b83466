"""Objectives that compare each binary row with its neighbours, and so need no log Z.

Each is a sum over cells of a function of the log-odds that the cell has its own value, given the
rest. Its gradient pulls the row up and the row with that cell flipped down, so the flipped rows can
stand in for the model. They are drawn in proportion to their weights, which keeps the gradient
unbiased at the cost of a few batches.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pymc_rbm.learning.methods.method import Memory, Method, Weighted
from pymc_rbm.limits import whole_number
from pymc_rbm.sampling.annealing import resample

_SUREST = 4.0


@dataclass(frozen=True)
class _ByNeighbours(Method):
    neighbours: int = 8
    likelihood = False

    def __post_init__(self) -> None:
        whole_number("neighbours", self.neighbours)

    @abstractmethod
    def slope(self, log_odds: NDArray) -> NDArray:
        """Return the derivative of each cell's term in its log-odds."""

    def start(self, model: Any, data: NDArray, rng: np.random.Generator) -> Memory:
        if {layer.kernel for layer in model.layers} != {"binary"}:
            raise ValueError(f"{type(self).__name__} needs binary columns and hidden units.")
        return {}

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        pulls = self.slope(model.cell_log_odds(batch)).ravel() / len(batch) + 1e-30
        count = self.neighbours * len(batch)
        cells, repeats = np.unique(resample(np.log(pulls), count, rng), return_counts=True)
        rows, columns = np.divmod(cells, batch.shape[1])
        flipped, weights = batch[rows], repeats * pulls.sum() / count
        flipped[np.arange(len(rows)), columns] = 1 - batch[rows, columns]
        own = 1 / len(batch) - np.bincount(rows, weights, len(batch))
        return np.concatenate([batch, flipped]), np.concatenate([own, weights], dtype=np.float32)


@dataclass(frozen=True)
class Pseudolikelihood(_ByNeighbours):
    """Maximise the sum of each cell's log-probability given the rest (Besag, 1975).

    Parameters
    ----------
    neighbours : int
        How many flipped cells stand for a row's, on average.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method="pseudolikelihood", updates=9, progressbar=False)
    """

    def slope(self, log_odds: NDArray) -> NDArray:
        return expit(-log_odds)


@dataclass(frozen=True)
class RatioMatching(_ByNeighbours):
    """Minimise twice the squared chance of each cell's other value (Hyvärinen, 2007).

    Parameters
    ----------
    neighbours : int
        As in `Pseudolikelihood`.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method="ratio-matching", updates=10, progressbar=False)
    """

    def slope(self, log_odds: NDArray) -> NDArray:
        return 4 * expit(-log_odds) ** 2 * expit(log_odds)


@dataclass(frozen=True)
class ScoreMatching(_ByNeighbours):
    """Generalised score matching (Lyu, 2009), in the form of Marlin et al. (2010).

    It minimises ``(1 / u**2 - 2 * u) / 8``, where u is the odds of a cell's own value. That has no
    floor where a row's neighbour never occurs, so odds count only up to 55.

    Parameters
    ----------
    neighbours : int
        As in `Pseudolikelihood`.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method="score-matching", updates=10, progressbar=False)
    """

    def slope(self, log_odds: NDArray) -> NDArray:
        odds = np.exp(np.clip(log_odds, -_SUREST, _SUREST))
        return (odds**-2 + odds) / 4 * (log_odds < _SUREST)
