"""Binary units, 64 at a time: their states as bits, their input and their draws."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import (
    LANES,
    below,
    empty_lanes,
    lane_numbers,
    load,
    minimum,
    store,
    to_floats,
    view_floats,
    view_words,
    where,
)

kernel = njit(cache=True, nogil=True, error_model="numpy")
# Without reference counts: threads would otherwise fight over those of the arrays they share.
inner = njit(error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True)

_ROUNDER = 1.5 * 2**23  # adding it leaves a float32's nearest integer in the low bits
_LOG_2 = np.log(2.0)


@inner
def exp_magnitude(field: Any) -> Any:
    """Return exp(min(|field|, 60)), to about one part in a million."""
    magnitude = minimum(view_floats(view_words(field) & 0x7FFFFFFF), 60.0)
    rounded = magnitude * (1 / _LOG_2) + _ROUNDER
    rest = magnitude - (rounded - _ROUNDER) * _LOG_2
    series = ((rest * (1 / 720) + 1 / 120) * rest + 1 / 24) * rest + 1 / 6
    series = ((series * rest + 0.5) * rest + 1.0) * rest + 1.0
    return view_floats(view_words(series) + (view_words(rounded) << 23))


@inner
def next_key(streams: NDArray, chain: int) -> np.uint64:
    """Advance a chain's stream, by SplitMix64."""
    counter = streams[chain] = streams[chain] + np.uint64(0x9E3779B97F4A7C15)
    key = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inner
def uniforms(key: np.uint64) -> Any:
    """Return 64 numbers in (0, 1]: each lane hashes its own number under the key."""
    words = ((lane_numbers(0) * 0x9E3779B9) ^ key) * 0xED5AD4BB
    words = ((words ^ (words >> 15)) + (key >> np.uint64(32))) * 0xAC4C1B51
    words = (words ^ (words >> 15)) * 0x31848BAB
    return to_floats((words ^ (words >> 14)) >> 1) * 2.0**-31 + 2.0**-32


@inner
def draw_word(field: Any, streams: NDArray, chain: int) -> np.uint64:
    """Draw 64 units from their log-odds, advancing the chain's stream. Infinite fields clamp."""
    # Drawing the rarer outcome keeps both tails as fine as the smallest uniform.
    rare = below(uniforms(next_key(streams, chain)) * (exp_magnitude(field) + 1.0), 1.0)
    return rare ^ ~below(field, 0.0)


@inner
def draw_groups(
    fields: NDArray, flat: NDArray, groups: NDArray, words: NDArray, streams: NDArray, chain: int
) -> None:
    """Turn on one bit of each group, by the softmax of its `fields`, which are overwritten."""
    for group in range(len(groups)):
        start, stop = np.uint64(groups[group, 0]), np.uint64(groups[group, 1])
        peak = flat[start]
        for k in range(start, stop):
            peak = flat[k] if flat[k] > peak else peak
        for k in range(start, stop):
            flat[k] -= peak
    for tile in range(fields.shape[1]):
        store(fields, 0, tile, where(np.uint64(0), 0.0, 1.0) / exp_magnitude(load(fields, 0, tile)))
    for group in range(len(groups)):
        start, stop = np.uint64(groups[group, 0]), np.uint64(groups[group, 1])
        whole = np.float32(0)
        for k in range(start, stop):
            whole += flat[k]
            flat[k] = whole
        mark = whole * np.float32(((next_key(streams, chain) >> np.uint64(40)) + 0.5) * 2.0**-24)
        chosen = start
        for k in range(start, stop):
            chosen += np.uint64(flat[k] < mark)
        while start < stop:
            count = min(stop - start, np.uint64(64) - start % np.uint64(64))
            ones = ~np.uint64(0) >> (np.uint64(64) - count)
            words[start // np.uint64(64)] &= ~(ones << start % np.uint64(64))
            start += count
        words[chosen // np.uint64(64)] |= np.uint64(1) << chosen % np.uint64(64)


@inner
def add_rows(
    lanes: Any, tiles: NDArray, tile: int, rows: NDArray, scales: NDArray, start: int, stop: int
) -> Any:
    """Add the listed rows of one tile to `lanes`, each times its scale."""
    for k in range(np.uint64(start), np.uint64(stop)):
        lanes = load(tiles, tile, rows[k]) * scales[k] + lanes
    return lanes


@kernel
def tile_both_ways(W: NDArray) -> tuple[NDArray, NDArray, np.float32]:
    """Cut W.T and W into contiguous tiles of 64 columns, and find the largest magnitude."""
    n_visible, n_hidden = W.shape
    to_visible = empty_lanes(-(-n_visible // LANES), n_hidden)
    to_hidden = empty_lanes(-(-n_hidden // LANES), n_visible)
    to_visible[-1], to_hidden[-1] = 0, 0
    magnitudes, largest = W.view(np.int32), 0
    for down in range(len(to_visible)):
        top, height = np.uint64(down * LANES), np.uint64(min(LANES, n_visible - down * LANES))
        for across in range(len(to_hidden)):
            left, width = (
                np.uint64(across * LANES),
                np.uint64(min(LANES, n_hidden - across * LANES)),
            )
            for i in range(height):
                for j in range(width):
                    to_hidden[across, top + i, j] = W[top + i, left + j]
                    largest = max(largest, magnitudes[top + i, left + j] & 0x7FFFFFFF)
            for j in range(width):
                for i in range(height):
                    to_visible[down, left + j, i] = to_hidden[across, top + i, j]
    return to_visible, to_hidden, np.int32(largest).view(np.float32)


def new_streams(rng: np.random.Generator, count: int = 1) -> NDArray[np.uint64]:
    """Return the states of some of the kernels' random streams."""
    return rng.integers(2**64, size=count, dtype=np.uint64)


def pad_rows(rows: NDArray, fill: float) -> NDArray[np.float32]:
    """Lay out rows of biases as ``(rows, words, LANES)``."""
    n_units = rows.shape[-1]
    padded = np.full((rows.size // n_units, -(-n_units // LANES) * LANES), fill, np.float32)
    padded[:, :n_units] = rows.reshape(-1, n_units)
    return padded.reshape(len(padded), -1, LANES)


def pack(states: NDArray) -> NDArray[np.uint64]:
    """Turn rows of 0 and 1 into rows of 64-bit words."""
    n_rows, n_units = states.shape
    packed = np.zeros((n_rows, -(-n_units // LANES) * 8), np.uint8)
    packed[:, : -(-n_units // 8)] = np.packbits(states > 0, axis=1, bitorder="little")
    return packed.view(np.uint64)


def unpack(words: NDArray[np.uint64], n_units: int) -> NDArray[np.int8]:
    """Turn rows of 64-bit words into rows of 0 and 1."""
    return np.unpackbits(words.view(np.uint8), 1, n_units, "little").view(np.int8)
