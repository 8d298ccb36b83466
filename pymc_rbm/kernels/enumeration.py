"""Exact sums over one binary layer, with the other summed out and no exp in the inner loop.

A state of the narrow layer is a block (its high bits) and a place in the block (its low bits).
A wide unit then contributes ``1 + exp(high) * exp(low)``, and exp(low) is tabulated once. The
factors are multiplied up, and the product's exponent is moved aside before it can overflow.

`W` is ``(rows, wide, narrow)``, `wide` and `narrow` are rows of biases, and any of the three may
have a single row for all. A wide bias of -inf removes its unit.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

LOW_BITS = 8
_LOG_RANGE = 650.0  # how far a float64 product may safely stray from 1

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_kernel
def _subset_sums(values: NDArray, out: NDArray) -> None:
    out[0] = 0.0
    for bit in range(len(values)):
        for place in range(1 << bit):
            out[(1 << bit) + place] = out[place] + values[bit]


@_kernel
def _tabulate(W: NDArray) -> tuple[NDArray, NDArray]:
    # A unit whose low weights reach too far for a product keeps their sums, not their exps.
    low = min(W.shape[1], LOW_BITS)
    table, reach = np.ones((len(W), 1 << low)), np.ones(len(W))
    for unit in range(len(W)):
        for bit in range(low):
            reach[unit] += abs(W[unit, bit])
        if reach[unit] > _LOG_RANGE:
            _subset_sums(W[unit, :low], table[unit])
            continue
        for bit in range(low):
            factor = np.exp(W[unit, bit])
            for place in range(1 << bit):
                table[unit, (1 << bit) + place] = table[unit, place] * factor
    return table, reach


@_kernel
def _weigh_block(
    W: NDArray, wide: NDArray, narrow: NDArray, tables: tuple, block: int, space: tuple
) -> NDArray:
    table, reach = tables
    fields, off, on, product, log_weights = space
    low, n_places = min(len(narrow), LOW_BITS), np.uint64(table.shape[1])
    _subset_sums(narrow[:low], log_weights)
    shared = 0.0
    for unit in range(len(W)):
        fields[unit] = wide[unit]
    for bit in range(low, len(narrow)):
        if block >> (bit - low) & 1:
            shared += narrow[bit]
            for unit in range(len(W)):
                fields[unit] += W[unit, bit]
    product[:] = 1.0
    bits, strayed = product.view(np.int64), 0.0
    for unit in range(len(W)):
        field = fields[unit]
        if reach[unit] > _LOG_RANGE:
            for place in range(n_places):
                whole = field + table[unit, place]
                tail = np.log1p(np.exp(-abs(whole))) if abs(whole) < 40 else 0.0
                log_weights[place] += max(whole, 0.0) + tail
            continue
        if strayed + reach[unit] > _LOG_RANGE:
            for place in range(n_places):
                log_weights[place] += ((bits[place] >> 52) - 1023) * np.log(2.0)
                bits[place] = bits[place] & (2**52 - 1) | (1023 << 52)
            strayed = 0.0
        strayed += reach[unit]
        small = np.exp(-abs(field))
        weight_off, weight_on = (small, 1.0) if field > 0 else (1.0, small)
        off[unit], on[unit] = weight_off, weight_on
        shared += max(field, 0.0)
        for place in range(n_places):
            product[place] *= weight_off + weight_on * table[unit, place]
    for place in range(n_places):
        log_weights[place] += shared + np.log(product[place])
    return log_weights


@_kernel
def _workspace(n_wide: int, n_narrow: int) -> tuple:
    n_places = 1 << min(n_narrow, LOW_BITS)
    wide, places = np.empty((3, n_wide)), np.empty((2, n_places))
    return wide[0], wide[1], wide[2], places[0], places[1]


@_kernel
def _exponentiate(log_weights: NDArray, peak: float) -> float:
    mass = 0.0
    for place in range(len(log_weights)):
        log_weights[place] = np.exp(log_weights[place] - peak)
        mass += log_weights[place]
    return mass


@_kernel
def _add_block(weights: NDArray, tables: tuple, block: int, space: tuple, sums: tuple) -> None:
    # The last row of both sums stands for a unit that is always on: the narrow layer's own means.
    table, reach = tables
    fields, off, on = space[:3]
    by_place, by_bit = sums
    low, n_places = min(by_bit.shape[1], LOW_BITS), np.uint64(len(weights))
    for unit in range(len(by_place)):
        mass = 0.0
        if unit == len(table):
            for place in range(n_places):
                by_place[unit, place] += weights[place]
                mass += weights[place]
        elif reach[unit] > _LOG_RANGE:
            for place in range(n_places):
                share = weights[place] / (1 + np.exp(-fields[unit] - table[unit, place]))
                by_place[unit, place] += share
                mass += share
        else:
            weight_off, weight_on = off[unit], on[unit]
            for place in range(n_places):
                odds = weight_on * table[unit, place]
                share = weights[place] * odds / (weight_off + odds)
                by_place[unit, place] += share
                mass += share
        for bit in range(low, by_bit.shape[1]):
            by_bit[unit, bit] += mass * (block >> (bit - low) & 1)


@_kernel
def _fold_places(by_place: NDArray, by_bit: NDArray) -> None:
    # Halving the places gives each low bit's sum, and leaves the unit's total in place 0.
    for unit in range(len(by_place)):
        for bit in range(min(by_bit.shape[1], LOW_BITS) - 1, -1, -1):
            half, mass = np.uint64(1 << bit), 0.0
            for place in range(half):
                mass += by_place[unit, half + place]
                by_place[unit, place] += by_place[unit, half + place]
            by_bit[unit, bit] = mass


@_kernel
def sum_blocks(
    W: NDArray, wide: NDArray, narrow: NDArray, start: int, stop: int, moments: bool
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return each row's log mass in each of the blocks `start` to `stop`, and moments over them.

    The moments are the means of the pairs, the wide units and the narrow units. They have no
    rows unless asked for.
    """
    n_rows = max(len(W), len(wide), len(narrow)) if min(len(W), len(wide), len(narrow)) else 0
    n_wide, n_narrow = W.shape[1:]
    log_masses, kept = np.empty((n_rows, stop - start)), n_rows if moments else 0
    pairs = np.empty((kept, n_wide, n_narrow))
    wide_means, narrow_means = np.empty((kept, n_wide)), np.empty((kept, n_narrow))
    space = _workspace(n_wide, n_narrow)
    by_place, by_bit = np.empty((n_wide + 1, len(space[3]))), np.empty((n_wide + 1, n_narrow))
    for row in range(n_rows):
        weights = W[row % len(W)]
        if row < len(W):
            tables = _tabulate(weights)
        if moments:
            by_place[:], by_bit[:] = 0.0, 0.0
        peak = -np.inf
        for block in range(start, stop):
            places = _weigh_block(
                weights, wide[row % len(wide)], narrow[row % len(narrow)], tables, block, space
            )
            top = places.max()
            if moments and top > peak:
                by_place *= np.exp(peak - top)
                by_bit *= np.exp(peak - top)
                peak = top
            log_masses[row, block - start] = top + np.log(_exponentiate(places, top))
            if moments:
                places *= np.exp(top - peak)
                _add_block(places, tables, block, space, (by_place, by_bit))
        if moments:
            _fold_places(by_place, by_bit)
            scale = 1 / by_place[n_wide, 0]
            for bit in range(n_narrow):
                narrow_means[row, bit] = by_bit[n_wide, bit] * scale
            for unit in range(n_wide):
                wide_means[row, unit] = by_place[unit, 0] * scale
                for bit in range(n_narrow):
                    pairs[row, unit, bit] = by_bit[unit, bit] * scale
    return log_masses, pairs, wide_means, narrow_means


@_kernel
def pick_states(
    W: NDArray, wide: NDArray, narrow: NDArray, rows: NDArray, blocks: NDArray, uniforms: NDArray
) -> NDArray:
    """Return the number of one state from each given row and block. Repeats should be adjacent."""
    space = _workspace(W.shape[1], W.shape[2])
    states = np.empty(len(rows), np.int64)
    for k in range(len(rows)):
        row, block = rows[k], blocks[k]
        if k == 0 or (len(W) > 1 and row != rows[k - 1]):
            tables = _tabulate(W[row % len(W)])
        if k == 0 or row != rows[k - 1] or block != blocks[k - 1]:
            places = _weigh_block(
                W[row % len(W)],
                wide[row % len(wide)],
                narrow[row % len(narrow)],
                tables,
                block,
                space,
            )
            _exponentiate(places, places.max())
            cumulative = np.cumsum(places)
        place = 0
        while place < len(cumulative) - 1 and cumulative[place] <= uniforms[k] * cumulative[-1]:
            place += 1
        states[k] = block * len(cumulative) + place
    return states


@_kernel
def sum_states(
    W: NDArray, b: NDArray, c: NDArray, moments: bool
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return each row's log Z and, if asked, the means of v h, v and h."""
    if W.shape[1] != b.shape[1] or W.shape[2] != c.shape[1]:
        raise ValueError("W must be shaped (visible, hidden), to match the two biases.")
    for rows, others in ((len(W), len(b)), (len(W), len(c)), (len(b), len(c))):
        if rows != others and rows != 1 and others != 1:
            raise ValueError("The parameters have different numbers of rows.")
    n_narrow = min(W.shape[1], W.shape[2])
    if n_narrow > 32:
        raise ValueError("The exact log Z needs a layer of at most 32 units.")
    swapped = W.shape[1] < W.shape[2]
    if swapped:
        W, b, c = _transposed(W), c, b
    log_masses, pairs, wide, narrow = sum_blocks(
        W, b, c, 0, 1 << max(n_narrow - LOW_BITS, 0), moments
    )
    log_z = np.empty(len(log_masses))
    for row in range(len(log_z)):
        peak = log_masses[row].max()
        log_z[row] = peak + np.log(_exponentiate(log_masses[row], peak))
    return (log_z, _transposed(pairs), narrow, wide) if swapped else (log_z, pairs, wide, narrow)


@_kernel
def _transposed(matrices: NDArray) -> NDArray:
    out = np.empty((len(matrices), matrices.shape[2], matrices.shape[1]))
    for row, i, j in np.ndindex(matrices.shape):
        out[row, j, i] = matrices[row, i, j]
    return out
