"""A temporal machine's memory, forward through frames and back."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_kernel
def remember(drives: NDArray, U: NDArray, firsts: NDArray, memories: NDArray) -> NDArray:
    """Return each frame's hidden means, and pass them on as the next frame's memory.

    The frames marked in `firsts` keep the memories that they come with.
    """
    means = drives.copy()
    for frame in range(len(means)):
        field, memory = means[frame], memories[frame]
        if not firsts[frame]:
            memory[:] = means[frame - 1]
        for i in range(len(U)):
            for j in range(len(field)):
                field[j] += memory[i] * U[i, j]
        for j in range(len(field)):
            field[j] = 1 / (1 + np.exp(-max(field[j], -60)))
    return means


@_kernel
def blame(pulls: NDArray, means: NDArray, U: NDArray, firsts: NDArray) -> NDArray:
    """Return the gradient in each frame's drive. `pulls`, that in its memory, is completed."""
    slopes = np.zeros_like(pulls)
    for frame in range(len(pulls) - 2, -1, -1):
        if not firsts[frame + 1]:
            slope = slopes[frame]
            for j in range(len(slope)):
                slope[j] = pulls[frame + 1, j] * means[frame, j] * (1 - means[frame, j])
            for i in range(len(U)):
                total = pulls[frame, i]
                for j in range(len(slope)):
                    total += U[i, j] * slope[j]
                pulls[frame, i] = total
    return slopes
