"""The learning gradient of two binary layers, reading only the units that are on."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import LANES, count_bits, load, lowest_bit, store, where
from pymc_rbm.kernels.units import add_rows, kernel, sigmoid


@kernel
def list_active(words: NDArray, weights: NDArray, n_units: int) -> tuple[tuple, tuple]:
    """List the units that are on, by row and again by unit, as (ends, indices, scales)."""
    row_ends = np.zeros(len(words) + 1, np.int64)
    for row in range(len(words)):
        row_ends[row + 1] = row_ends[row]
        for word in words[row]:
            row_ends[row + 1] += count_bits(word)
    units = np.empty(row_ends[-1], np.uint32)
    counts = np.zeros(n_units + 1, np.int64)
    end = 0
    for row in range(len(words)):
        for index in range(words.shape[1]):
            word = words[row, index]
            while word:
                units[end] = index * LANES + lowest_bit(word)
                counts[units[end] + 1] += 1
                word &= word - np.uint64(1)
                end += 1
    unit_ends = np.cumsum(counts)
    filled = unit_ends.copy()
    rows, scales = np.empty(end, np.uint32), np.empty(end, np.float32)
    for row in range(len(words)):
        for k in range(row_ends[row], row_ends[row + 1]):
            place = np.uint64(filled[units[k]])
            rows[place], scales[place] = row, weights[row]
            filled[units[k]] += 1
    return (row_ends, units, np.ones(end, np.float32)), (unit_ends, rows, scales)


@kernel
def accumulate_pairs(
    tiles: NDArray,
    bias: NDArray,
    by_row: tuple,
    by_unit: tuple,
    means: NDArray,
    pairs: NDArray,
    start: int,
    stop: int,
) -> None:
    """Fill tiles `start` to `stop` of the hidden `means`, and of their weighted sums by unit.

    `means` is ``(tiles, rows, LANES)`` and `pairs` is ``(visible, tiles, LANES)``. `bias` has one
    row, or one for each equal run of rows.
    """
    row_ends, units, ones = by_row
    unit_ends, rows, scales = by_unit
    n_rows = len(row_ends) - 1
    for tile in range(start, stop):
        for row in range(n_rows):
            field = load(bias, row * len(bias) // n_rows, tile)
            field = add_rows(field, tiles, tile, units, ones, row_ends[row], row_ends[row + 1])
            store(means, tile, row, sigmoid(field))
        zero = where(np.uint64(0), 0.0, 0.0)
        for unit in range(len(pairs)):
            sums = add_rows(zero, means, tile, rows, scales, unit_ends[unit], unit_ends[unit + 1])
            store(pairs, unit, tile, sums)
