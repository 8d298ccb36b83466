"""Deciding which two labels a column of words has, and which of them means on."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.tables.columns import Levels, is_numeric, some

_OPPOSITES = (
    ("n", "y"),
    ("no", "yes"),
    ("false", "true"),
    ("f", "t"),
    ("off", "on"),
    ("absent", "present"),
    ("0", "1"),
    ("-1", "1"),
    ("-1", "+1"),
    ("-", "+"),
)
_GAP_MARKS = {"", "?", "na", "n/a", "nan", "null", "#n/a", ".", "missing", "<na>"}


def _plain(label: Hashable) -> str:
    return str(label).strip().casefold()


def observed_labels(column: pd.Series, where: str) -> list[Hashable]:
    """Return a column's one or two labels, off first, refusing what could be read in two ways."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.dtype.categories) == 2:
        declared = column.dtype.categories.tolist()
        return declared if column.dtype.ordered else _off_first(declared)
    labels = column.dropna().unique().tolist()
    if marks := [label for label in labels if _plain(label) in _GAP_MARKS]:
        raise ValueError(
            f"In {where}, {some(marks)} looks like a missing value. Replace it with NaN (in "
            "pandas.read_csv, by na_values=), or declare it a level of a pandas Categorical."
        )
    if len({_plain(label) for label in labels}) < len(labels):
        raise ValueError(
            f"In {where}, some of the levels {some(labels)} differ only by case, spaces or type. "
            "Spell each one way, for example with .str.strip().str.lower()."
        )
    if len(labels) > 2:
        raise ValueError(
            f"In {where}, there are {len(labels)} levels ({some(labels)}), but a binary unit has "
            "two. Recode the column, drop it if it is an ID, or check how the file was read."
        )
    return _off_first(sorted(labels, key=str))


def _off_first(labels: list[Hashable]) -> list[Hashable]:
    return labels[::-1] if tuple(map(_plain, labels[::-1])) in _OPPOSITES else labels


def complete_levels(labels: list[Hashable], pairs: Sequence[Levels], where: str) -> Levels:
    """Find the label that a constant column lacks, from other columns' `pairs` or from English."""
    if len(labels) == 2:
        return tuple(labels)
    label = labels[0]
    found = {pair for pair in pairs if label in pair}
    if not found and isinstance(label, str):
        style = str.title if label.istitle() else str.upper if label.isupper() else str
        found = {tuple(map(style, pair)) for pair in _OPPOSITES[:-3] if _plain(label) in pair}
    if len(found) != 1 or label not in (pair := found.pop()):
        raise ValueError(
            f"In {where}, every value is {label!r}, so its other level is unknown. Make the "
            "column a pandas Categorical with both levels, or drop it."
        )
    return pair


def encode(column: pd.Series, levels: Levels, where: str) -> NDArray:
    """Return each cell's place among `levels`, with NaN for gaps."""
    codes, labels = pd.factorize(column)
    if unknown := [label for label in labels if label not in levels]:
        wanted = "0 or 1" if is_numeric(levels) and levels[0] == 0 else f"one of {some(levels)}"
        raise ValueError(f"In {where}, {some(unknown)} is not {wanted}.")
    return np.array([*(levels.index(label) for label in labels), np.nan], np.float32)[codes]
