"""What a model hands to algorithms: its chains, its exact sums, and scores of fixed states."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Chains(Protocol):
    """Markov chains on the path from a base (beta = 0) to a model (beta = 1).

    The log-density at beta is the base's plus beta times a state's *gain*. If the model has a row
    of biases for each of r rows, the chains are split among them in r equal runs.
    """

    #: The visible states, a row for each chain. They can be set.
    visible: NDArray

    @property
    def hidden(self) -> NDArray:
        """The hidden states of the last sweep."""

    def sweep(self, count: int) -> None:
        """Run sweeps at beta = 1."""

    def temper(self, betas: NDArray) -> NDArray:
        """Run half a sweep for each column of `betas`, and return the gain after each, by chain.

        `betas` has one row or a row for each chain, and an even number of columns. Two
        temperatures in a sweep give up to twice the precision of one, at the same cost.
        """

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        """Keep the states, and go on under another model of the same structure."""


class Enumerator(Protocol):
    """Exact sums over a model with at most one batch dimension, block by block."""

    n_blocks: int

    def log_masses(self, start: int, stop: int) -> NDArray:
        """Return the log mass of some blocks, as ``(rows, blocks)``."""

    def means(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        """Return the same, and the mean of what the visible layer reports over those blocks."""

    def draw(self, rows: NDArray, blocks: NDArray, rng: np.random.Generator) -> NDArray:
        """Draw one visible state from each given row and block. Repeats should be adjacent."""


class Scored(Protocol):
    """Fixed visible states, to be weighed under one model after another, in single precision.

    Rows of biases split the states as in `Chains`.
    """

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        """Turn to a model and, if asked, return the states' unnormalised log-probabilities."""

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        """Differentiate the weighted sum of those in each parameter."""

    def statistics(self) -> dict[str, NDArray]:
        """Return each layer's mean statistic given each state."""
