"""Turning values into states, once the columns are known."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pymc_rbm.tables.cells import extent, holds_numbers, holds_truths, numbers, pieces
from pymc_rbm.tables.columns import (
    SPINS,
    TRUTH,
    ZERO_ONE,
    Columns,
    Levels,
    are_codes,
    some,
    takes_codes,
)
from pymc_rbm.tables.stores import Store
from pymc_rbm.tables.table import Table

_LARGEST = 1e15


def encode_table(values: Any, columns: Columns) -> Table:
    """Check a matrix of numbers or a frame. Its columns come back coded as they were found."""
    matrix = not isinstance(values, pd.DataFrame)
    spins = matrix and set(columns.levels) == {SPINS} and not extent(values).has_zero
    if matrix and not spins and _holds_states(values, columns):
        truths = values.dtype == bool and columns.container == "frame"
        columns = replace(columns, levels=tuple(_as_codes(own, truths) for own in columns.levels))
    elif not spins:
        if sparse.issparse(values):
            raise ValueError("This machine's columns have labels that a sparse table cannot hold.")
        if isinstance(values, Store):
            raise ValueError(
                "A table that stays on disk must hold measurements, -1 and +1, or the codes 0, 1, "
                "... of each column's levels. Recode it, or load it into memory."
            )
        values, columns = _encode_frame(pd.DataFrame(values, copy=False), columns)
    filled, soft = _check_states(values, columns, spins)
    if columns.kinds[0] == "counts":
        filled = filled * (np.asarray(values.sum(1)) > 0)
    return Table(values, columns, (values.shape[0],), filled, spins=spins, soft=soft)


def _holds_states(values: Any, columns: Columns) -> bool:
    distinct = set(columns.levels)
    coded = all(are_codes(own) or takes_codes(own) for own in distinct)
    return coded and not (SPINS in distinct and extent(values).low < 0)


def _as_codes(levels: Levels, truths: bool) -> Levels:
    if len(levels) == 2:
        return TRUTH if truths else ZERO_ONE
    return tuple(range(len(levels)))


def _encode_frame(frame: pd.DataFrame, columns: Columns) -> tuple[Any, Columns]:
    real = "gaussian" in columns.kinds
    values = np.empty(frame.shape, float if real else np.float32, order="F")
    found = list(columns.levels)
    spins = [k for k, levels in enumerate(found) if levels == SPINS]
    spins_are_coded = bool(spins) and bool((frame.iloc[:, spins] == 0).any(axis=None))
    for place, (_, column) in enumerate(frame.items()):
        levels, where = found[place], columns.describe(place)
        coded = spins_are_coded if levels == SPINS else are_codes(levels) or takes_codes(levels)
        if coded and holds_numbers(column):
            values[:, place] = numbers(column)
            if column.notna().any():
                found[place] = _as_codes(levels, holds_truths(column))
        elif not levels:
            raise ValueError(f"In {where}, there is text, but the machine needs numbers.")
        else:
            values[:, place] = _codes(column, levels, where)
    return values, replace(columns, levels=tuple(found))


def _codes(column: pd.Series, levels: Levels, where: str) -> NDArray:
    places, labels = pd.factorize(column)
    codes = {label: code for code, label in enumerate(levels)}
    if unknown := [label for label in labels if label not in codes]:
        raise ValueError(
            f"In {where}, {some(unknown)} is not one of {some(levels)}. A level that the training "
            "rows lack can be listed beforehand, in a pandas Categorical."
        )
    return np.array([*(codes[label] for label in labels), np.nan])[places]


def _check_states(values: Any, columns: Columns, spins: bool) -> tuple[NDArray, bool]:
    kinds, n_levels = np.array(columns.kinds), np.array([len(x) for x in columns.levels])
    real, binary = kinds == "gaussian", kinds == "bernoulli"
    lows, highs = np.where(real, -_LARGEST, -int(spins)), np.where(n_levels, n_levels - 1, _LARGEST)
    needs_whole = ~real & ~(binary & columns.fractions)
    filled, soft = np.full(values.shape[0], len(columns), np.int32), False
    for piece in pieces(values):
        cells, rows, places = piece
        if cells.dtype.kind != "f" and lows.max() <= cells.min() and cells.max() <= highs.min():
            continue
        gaps, broken = np.isnan(cells), np.floor(cells) < cells
        wrong = (cells < lows[places]) | (cells > highs[places]) | (broken & needs_whole[places])
        if (wrong := wrong | (gaps & (kinds[0] == "counts"))).any():
            row, place, value = piece.first(wrong)
            raise ValueError(_complaint(columns, place, row, value))
        if gaps.any():
            np.subtract.at(filled, np.broadcast_to(rows, gaps.shape)[gaps], 1)
        soft = soft or (columns.fractions and bool((broken & binary[places]).any()))
    return filled, soft


def _complaint(columns: Columns, place: int, row: int, value: float) -> str:
    kind, where = columns.kinds[place], columns.describe(place)
    if kind == "bernoulli" and value == -1:
        return f"In {where}, there is a -1 among 0 and 1. If it marks a gap, replace it with NaN."
    expected = {
        "bernoulli": "Binary columns hold 0 and 1, or all of them -1 and +1, with NaN for gaps. "
        "To learn from other numbers, declare their type with visible=.",
        "gaussian": f"Measurements must be finite and below {_LARGEST:.0e}, with NaN for gaps.",
        "counts": "Counts are whole numbers, neither negative nor missing.",
    }
    codes = f"That is not one of its codes, 0 to {len(columns.levels[place]) - 1}."
    return f"In {where}, row {row} holds {value!r}. {expected.get(kind, codes)}"
