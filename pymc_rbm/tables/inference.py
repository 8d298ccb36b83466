"""Deciding each column's type of unit and its levels. What is ambiguous is refused."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pymc_rbm.limits import MAX_LEVELS, one_of
from pymc_rbm.tables.cells import extent, holds_numbers, holds_truths, numbers
from pymc_rbm.tables.columns import SPINS, TRUTH, ZERO_ONE, Columns, Levels, are_numbers, some
from pymc_rbm.tables.levels import complete_levels, refuse_stray_text, word_labels

KINDS = ("bernoulli", "gaussian", "categorical", "ordinal", "counts")
_FEW_LEVELS, _LONGEST_SCALE = 15, 101
_ID_NAME = re.compile(r"(.*[ _.])?id|index|row(name|id)?s?|unnamed: \d+", re.IGNORECASE)


def infer_columns(values: Any, outline: Columns, visible: Any) -> Columns:
    """Return `outline` with kinds and levels, for a matrix of numbers or a frame."""
    kinds = _declared(visible, outline)
    if not isinstance(values, pd.DataFrame):
        if columns := _all_alike(values, outline, set(kinds)):
            return columns
        values = pd.DataFrame(getattr(values, "handy_rows", values), copy=False)
    frame = values.set_axis(outline.index.to_flat_index(), axis=1)
    words = [
        kind is None and column.dtype != "category" and not holds_numbers(column)
        for kind, (_, column) in zip(kinds, frame.items(), strict=True)
    ]
    refuse_stray_text(frame.loc[:, words], frame)
    found = [
        _column(column, kind, outline.describe(place))
        for place, (kind, (_, column)) in enumerate(zip(kinds, frame.items(), strict=True))
    ]
    found = _constants_completed(found, kinds, outline)
    if outline.container == "array":
        found = _sharing_an_alphabet(found)
    _refuse_strays_among_binary(frame, found, kinds, outline)
    inferred, levels = zip(*found, strict=True)
    fractions = any(own == ("bernoulli", ()) for own in found)
    levels = tuple(own or (ZERO_ONE if kind == "bernoulli" else ()) for kind, own in found)
    return replace(outline, kinds=inferred, levels=levels, fractions=fractions)


def _declared(visible: Any, outline: Columns) -> list[str | None]:
    if not isinstance(visible, Mapping):
        if visible is not None:
            one_of("visible", visible, KINDS)
        return [visible] * len(outline)
    if unknown := [name for name in visible if name not in outline.index]:
        raise ValueError(
            f"visible= names {some(unknown)}, but the columns are {some(list(outline.index))}."
        )
    for name, kind in visible.items():
        one_of(f"visible[{name!r}]", kind, KINDS[:-1])
    return [visible.get(name) for name in outline.index]


def _all_alike(values: Any, outline: Columns, kinds: set) -> Columns | None:
    def alike(kind: str, levels: Levels, fractions: bool = False) -> Columns:
        width = len(outline)
        return replace(
            outline, kinds=(kind,) * width, levels=(levels,) * width, fractions=fractions
        )

    if kinds in ({"gaussian"}, {"counts"}):
        return alike(kinds.pop(), ())
    if kinds <= {None, "bernoulli"}:
        low, high, whole, has_zero = extent(values)
        if low >= 0 and high <= 1 and (whole or None not in kinds):
            truths = values.dtype == bool and outline.container == "frame"
            return alike("bernoulli", TRUTH if truths else ZERO_ONE, not whole)
        if (low, whole, has_zero) == (-1, True, False) and high <= 1:
            return alike("bernoulli", SPINS)
        if sparse.issparse(values):
            return alike("bernoulli", ZERO_ONE)  # encoding points at the cell that is not
    if sparse.issparse(values):
        raise ValueError('A sparse table must be all "bernoulli", "gaussian" or "counts".')
    return None


def _column(column: pd.Series, kind: str | None, where: str) -> tuple[str, Levels]:
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"In {where}, the type is {column.dtype}. Turn it into numbers or levels, or drop it."
        )
    listed = isinstance(column.dtype, pd.CategoricalDtype)
    if holds_numbers(column) and (
        not listed or kind in ("gaussian", "counts") or len(column.dtype.categories) < 2
    ):
        kind, levels = _of_numbers(column, kind, where)
    elif kind in ("gaussian", "counts"):
        odd = column[pd.to_numeric(column, errors="coerce").isna()].dropna().unique().tolist()
        raise ValueError(
            f"In {where}, there is text ({some(odd or column.dropna().tolist())}), but a {kind} "
            "column needs numbers. Check decimal= and na_values= in pandas.read_csv."
        )
    else:
        levels, ordered = (
            tuple(word_labels(column, where, kind is not None)),
            listed and column.dtype.ordered,
        )
        if kind == "ordinal" and not (ordered or are_numbers(levels)):
            raise ValueError(
                f"In {where}, the order of {some(levels)} is unknown. Make it a "
                "pandas.Categorical with ordered=True."
            )
        kind = kind or (
            "bernoulli" if len(levels) <= 2 else "ordinal" if ordered else "categorical"
        )
    if len(levels) > (most := 2 if kind == "bernoulli" else MAX_LEVELS):
        raise ValueError(
            f"In {where}, there are {len(levels)} levels ({some(levels)}), but a {kind} unit has "
            f"at most {most}."
        )
    return kind, levels


def _of_numbers(column: pd.Series, kind: str | None, where: str) -> tuple[str, Levels]:
    cells = numbers(column)
    if np.isinf(cells).any():
        row = int(np.argmax(np.isinf(cells)))
        raise ValueError(f"In {where}, row {row} holds {cells[row]}. If it is a gap, use NaN.")
    if kind in ("gaussian", "counts"):
        return kind, ()
    distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    whole = bool((distinct % 1 == 0).all())
    if kind == "bernoulli" and not whole and 0 <= distinct[0] <= distinct[-1] <= 1:
        return kind, ()
    if kind is None and len(distinct) > 2:
        _refuse_ambiguous(cells, distinct, counts, str(column.name), where)
        return "gaussian", ()
    if kind == "ordinal" and whole and len(distinct) > 1:  # a rating that nobody gave is still one
        step = np.gcd.reduce(np.diff(distinct).astype(np.int64))
        if np.ptp(distinct) / step < _LONGEST_SCALE:
            distinct = np.arange(distinct[0], distinct[-1] + 1, step)
    levels = tuple(map(int if whole else float, distinct))
    return kind or "bernoulli", TRUTH if holds_truths(column) else levels or ZERO_ONE


def _stray(cells: NDArray, where: str) -> ValueError:
    row = int(np.argmax((cells != 0) & (cells != 1) & ~np.isnan(cells)))
    cause = "there is a -1 among" if cells[row] == -1 else f"row {row} holds {cells[row]:g} among"
    return ValueError(
        f"In {where}, {cause} 0 and 1. If it marks a gap, replace it with NaN. If it is meant, "
        'declare the type with visible=: "bernoulli" for probabilities, or "categorical", '
        '"ordinal" or "gaussian".'
    )


def _refuse_ambiguous(
    cells: NDArray, distinct: NDArray, counts: NDArray, name: str, where: str
) -> None:
    whole, binary = (distinct % 1 == 0).all(), np.isin(distinct, (0, 1))
    if binary.sum() == 2 and counts[binary].sum() > 0.75 * counts.sum():
        raise _stray(cells, where)
    seen = cells[~np.isnan(cells)]
    counted = _ID_NAME.fullmatch(name) or (np.diff(seen) > 0).all() or np.ptp(seen) < 2 * len(seen)
    if whole and counts.max() == 1 and len(seen) > 4 and counted:
        raise ValueError(
            f"In {where}, the numbers {some(seen.astype(int).tolist())} look like an ID. Drop "
            'it, make it the index, or declare it "gaussian" with visible=.'
        )
    if len(distinct) <= _FEW_LEVELS and (whole or counts.min() > 1):
        values = some([int(x) if whole else x for x in distinct])
        raise ValueError(
            f"In {where}, there are only {len(distinct)} different numbers ({values}), which may "
            'be codes, ratings or measurements. Declare it "categorical", "ordinal" or "gaussian" '
            "with visible=, as one name or a dict by column, or drop it."
        )


def _constants_completed(found: list[tuple], declared: list, outline: Columns) -> list[tuple]:
    pairs = {levels for kind, levels in found if kind == "bernoulli" and len(levels) == 2}
    measured = not pairs and any(kind == "gaussian" for kind, _ in found)
    for place, (kind, levels) in enumerate(found):
        if kind != "bernoulli" or len(levels) != 1:
            continue
        holding = [pair for pair in pairs if levels[0] in pair and are_numbers(pair)]
        if not are_numbers(levels):
            found[place] = kind, complete_levels(levels, list(pairs), outline.describe(place))
        elif len(holding) == 1 and len(pairs) == 1:
            found[place] = kind, holding[0]
        elif declared[place] is None and (measured or levels[0] not in (-1, 0, 1)):
            found[place] = "gaussian", ()
        else:
            found[place] = kind, SPINS if levels[0] == -1 else ZERO_ONE
    return found


def _sharing_an_alphabet(found: list[tuple]) -> list[tuple]:
    # An array such as an alignment has one set of codes, of which a column may lack some.
    for kind in ("categorical", "ordinal"):
        own = [levels for each, levels in found if each == kind and are_numbers(levels)]
        alphabet = tuple(sorted(set().union(*own)))
        if len(own) >= 8 and np.median([len(levels) for levels in own]) >= 0.9 * len(alphabet) > 4:
            found = [
                (k, alphabet if k == kind and levels in own else levels) for k, levels in found
            ]
    return found


def _refuse_strays_among_binary(
    frame: pd.DataFrame, found: list[tuple], declared: list, outline: Columns
) -> None:
    if ("bernoulli", ZERO_ONE) not in found:
        return
    for place, (kind, levels) in enumerate(found):
        odd = [x for x in levels if x not in ZERO_ONE]
        if (
            declared[place] is None
            and kind == "bernoulli"
            and are_numbers(levels)
            and len(odd) == 1
        ):
            cells = numbers(frame.iloc[:, place])
            if odd[0] == -1 or odd[0] % 1 or np.sum(cells == odd[0]) == 1:
                raise _stray(cells, outline.describe(place))
