"""A stack of machines, unrolled into a feed-forward classifier."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.tables import Columns


@dataclass(frozen=True, eq=False)
class Network:
    """Sigmoid layers under a softmax. It reads ``(visible statistic - centres) / units``.

    `target` is the one column of class labels.
    """

    weights: tuple[NDArray, ...]
    biases: tuple[NDArray, ...]
    centres: NDArray
    units: NDArray
    target: Columns

    def log_chances(self, statistic: NDArray) -> NDArray:
        """Return each class's log-probability."""
        activity = ((statistic - self.centres) / self.units).astype(np.float32)
        with single_threaded_blas():
            for W, bias in zip(self.weights, self.biases, strict=True):
                field = activity @ W + bias
                activity = ON_ARRAYS.sigmoid(field)
        return field - ON_ARRAYS.logsumexp(field.astype(float), 1)[:, None]
