"""Priors on the weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each pulls a weight by strength * w / (a + b |w| + c w^2). Columns that all but exclude each other
# need a few large weights, which the heavy tails allow.
_SHAPES = {
    "normal": (1.0, 0.0, 0.0),
    "student": (1.0, 0.0, 0.25),  # 2 log(1 + w^2 / 4)
    "sparse": (0.005, 1.01, 2.0),  # log(1 + 2 |w|) / 2, with its corner rounded
}


class Prior(NamedTuple):
    """A penalty on each weight, against the summed log-likelihood of all rows."""

    shape: str
    strength: float

    def coefficients(self, n_rows: float) -> NDArray:
        """Return the terms of the pull on a weight, for one row."""
        return np.array([self.strength / n_rows, *_SHAPES[self.shape]], np.float32)

    def pull(self, weights: NDArray, n_rows: float) -> NDArray:
        """Return the pull on each weight, for one row."""
        (strength, flat, linear, square), size = self.coefficients(n_rows), np.abs(weights)
        return strength * weights / (flat + size * (linear + square * size))

    def times(self, factor: float) -> "Prior":
        """Return a stronger or a weaker prior."""
        return Prior(self.shape, self.strength * factor)


FLAT = Prior("normal", 0.0)
