"""The pseudo-likelihood of two binary layers."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_LOG_RANGE = 600.0


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def pseudo_log_probs(W: NDArray, b: NDArray, c: NDArray, states: NDArray) -> NDArray:
    """Return each row's sum of log p(v_i | the rest). `b` and `c` have one row, or one a state.

    Flipping a unit multiplies p(v) by a mean of exp(+-W) under p(h | v), so no exp is left in the
    inner loop unless a weight is too large for that.
    """
    n_visible, n_hidden = W.shape
    largest = np.abs(W).max()
    stride = max(int(_LOG_RANGE / (largest + 1e-9)), 1)
    factors = np.stack((np.exp(W), np.exp(-W)))
    sums = np.zeros(len(states))
    for row in range(len(states)):
        field = c[row % len(c)].copy()
        for i in range(n_visible):
            if states[row, i]:
                field += W[i]
        on, off = 1 / (1 + np.exp(-field)), 1 / (1 + np.exp(field))
        for i in range(n_visible):
            state = int(states[row, i])
            change = (1 - 2 * state) * b[row % len(b), i]
            if largest > _LOG_RANGE:
                flipped = field + (1 - 2 * state) * W[i]
                change += (np.logaddexp(0.0, flipped) - np.logaddexp(0.0, field)).sum()
            else:
                for first in range(0, n_hidden, stride):
                    product = 1.0
                    for j in range(np.uint64(first), np.uint64(min(first + stride, n_hidden))):
                        product *= off[j] + on[j] * factors[state, i, j]
                    change += np.log(product)
            sums[row] -= np.logaddexp(0.0, change)
    return sums
