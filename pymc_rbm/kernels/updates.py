"""Parameter updates in one pass over memory."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_kernel
def adam_step(gradient: NDArray, first: NDArray, second: NDArray, settings: NDArray) -> None:
    """Update the running moments, and turn `gradient` into the step.

    `settings` holds the rate, the two moments' learning rates, and the floor of the second.
    """
    rate, first_rate, second_rate, floor = settings[0], settings[1], settings[2], settings[3]
    for k in range(len(gradient)):
        # The floor also keeps both moments clear of denormal numbers, which are slow.
        value = gradient[k] + floor
        first[k] += first_rate * (value - first[k])
        second[k] += second_rate * (value * value + floor - second[k])
        gradient[k] = rate * first[k] / np.sqrt(second[k])


@_kernel
def centre(
    pairs: NDArray, W: NDArray, decay: float, left: NDArray, right: NDArray, out: NDArray
) -> None:
    """Write the weights' gradient as it is when each layer's mean is taken off its units.

    `left` and `right` hold a layer's mean, and the gradient in its field.
    """
    shrink = np.float32(decay)
    for i in range(out.shape[0]):
        mean, field = left[0, i], left[1, i]
        for j in range(out.shape[1]):
            out[i, j] = pairs[i, j] - mean * right[1, j] - field * right[0, j] - shrink * W[i, j]


@_kernel
def uncentre(step: NDArray, left_mean: NDArray, right_mean: NDArray) -> tuple[NDArray, NDArray]:
    """Return the fields that a step in centred weights adds to the two layers."""
    left, right = np.zeros(step.shape[0], np.float32), np.zeros(step.shape[1], np.float32)
    for i in range(step.shape[0]):
        total = np.float32(0)
        for j in range(step.shape[1]):
            total -= step[i, j] * right_mean[j]
            right[j] -= step[i, j] * left_mean[i]
        left[i] = total
    return left, right
