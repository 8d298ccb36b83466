"""Log masses of binary states and their gradient, reading only the units that are on."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import (
    LANES,
    below,
    count_bits,
    empty_lanes,
    load,
    lowest_bit,
    product,
    store,
    total,
    where,
)
from pymc_rbm.kernels.units import add_rows, exp_magnitude, kernel

_CHUNK = 256  # rows whose means stay in cache while every unit reads them


@kernel
def list_active(words: NDArray, n_units: int) -> tuple[tuple, tuple, NDArray]:
    """List the units that are on as (ends, indices): by row, and by unit within chunks of rows."""
    row_ends = np.zeros(len(words) + 1, np.int64)
    for row in range(len(words)):
        row_ends[row + 1] = row_ends[row]
        for word in words[row]:
            row_ends[row + 1] += count_bits(word)
    units, end = np.empty(row_ends[-1], np.uint32), 0
    counts = np.zeros(-(-len(words) // _CHUNK) * n_units + 1, np.int64)
    for row in range(len(words)):
        for index in range(words.shape[1]):
            word = words[row, index]
            while word:
                units[end] = index * LANES + lowest_bit(word)
                counts[row // _CHUNK * n_units + units[end] + 1] += 1
                word &= word - np.uint64(1)
                end += 1
    unit_ends = np.cumsum(counts)
    filled, rows = unit_ends.copy(), np.empty(end, np.uint32)
    for row in range(len(words)):
        for k in range(row_ends[row], row_ends[row + 1]):
            slot = row // _CHUNK * n_units + units[k]
            rows[filled[slot]] = row % _CHUNK
            filled[slot] += 1
    return (row_ends, units), (unit_ends, rows), np.ones(end, np.float32)


@kernel
def sum_out(
    tiles: NDArray,
    bias: NDArray,
    lists: tuple,
    means: NDArray,
    sums: NDArray,
    start: int,
    stop: int,
) -> None:
    """Fill tiles `start` to `stop` of the other layer's `means` and, unless empty, softplus `sums`.

    Both are by tile and row. `bias` has one row, or one for each equal run of rows.
    """
    (row_ends, units), _, ones = lists
    run = means.shape[1] // len(bias)
    for tile in range(start, stop):
        for owner in range(len(bias)):
            for row in range(owner * run, (owner + 1) * run):
                field = load(bias, owner, tile)
                field = add_rows(field, tiles, tile, units, ones, row_ends[row], row_ends[row + 1])
                odds, negative = exp_magnitude(field), below(field, 0.0)
                likelier = odds / (odds + 1.0)
                store(means, tile, row, where(negative, likelier / odds, likelier))
                if sums.size:
                    sums[tile, row] = total(where(negative, 0.0, field)) - np.log(product(likelier))


@kernel
def sum_pairs(
    lists: tuple,
    means: NDArray,
    weights: NDArray,
    pairs: NDArray,
    by_run: NDArray,
    start: int,
    stop: int,
) -> None:
    """Fill tiles of the weighted means' sums: over the rows where each unit is on, and by run."""
    _, (unit_ends, rows), ones = lists
    weighted, run = empty_lanes(1, _CHUNK), len(weights) // len(by_run)
    zero = where(np.uint64(0), 0.0, 0.0)
    for tile in range(start, stop):
        sums, owner = zero, 0
        for first in range(0, len(weights), _CHUNK):
            for row in range(first, min(first + _CHUNK, len(weights))):
                lanes = load(means, tile, row) * weights[row]
                store(weighted, 0, row - first, lanes)
                sums = sums + lanes
                if row + 1 == (owner + 1) * run:
                    store(by_run, owner, tile, sums)
                    sums, owner = zero, owner + 1
            for unit in range(len(pairs)):
                slot = first // _CHUNK * len(pairs) + unit
                lanes = add_rows(
                    zero, weighted, 0, rows, ones, unit_ends[slot], unit_ends[slot + 1]
                )
                store(pairs, unit, tile, lanes + load(pairs, unit, tile) if first else lanes)


@kernel
def dot_rows(words: NDArray, bias: NDArray) -> NDArray:
    """Return each row's sum of the biases of its units that are on."""
    out, run = np.empty(len(words)), len(words) // len(bias)
    for owner in range(len(bias)):
        for row in range(owner * run, (owner + 1) * run):
            lanes = where(np.uint64(0), 0.0, 0.0)
            for word in range(words.shape[1]):
                lanes = lanes + where(words[row, word], load(bias, owner, word), 0.0)
            out[row] = total(lanes)
    return out


@kernel
def count_units(words: NDArray, weights: NDArray, n_runs: int) -> NDArray:
    """Return, for each run of rows, the weight of those in which each unit is on."""
    out, run = empty_lanes(n_runs, words.shape[1]), len(words) // n_runs
    for owner in range(n_runs):
        for word in range(words.shape[1]):
            lanes = where(np.uint64(0), 0.0, 0.0)
            for row in range(owner * run, (owner + 1) * run):
                lanes = lanes + where(words[row, word], weights[row], 0.0)
            store(out, owner, word, lanes)
    return out
