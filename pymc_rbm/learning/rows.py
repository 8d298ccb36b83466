"""The rows that a fit learns from or is scored on, with their covariates, labels and weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.tables import Columns, Table, read_table
from pymc_rbm.tables.columns import are_numbers, some
from pymc_rbm.tables.covariates import Design, in_row_order
from pymc_rbm.tables.reading import as_container, some_rows
from pymc_rbm.tables.table import row_chunks


@dataclass(frozen=True)
class Rows:
    """A table, with standardised `covariates` by their `design` and any unequal `weights`."""

    table: Table
    design: Design | None = None
    covariates: NDArray | None = None
    weights: NDArray | None = None
    chosen: NDArray | None = None

    def split(self, share: float, rng: np.random.Generator) -> tuple["Rows", "Rows"]:
        """Return the rows less a random share, and that share. No cell is copied.

        A row that counts several times is split as its copies would be.
        """
        held = rng.permutation(len(self.handy)) < np.ceil(share * len(self.used))
        if self.table.store:
            held = np.isin(self.used, self.handy[held], kind="table")
        if self.weights is None:
            return replace(self, chosen=self.used[~held]), replace(self, chosen=self.used[held])
        rest, copies = np.modf(self.weights[self.used])
        taken = np.zeros(len(self.weights))
        taken[self.used] = rng.binomial(np.maximum(copies - 1, 0).astype(int), share)
        taken[self.used] += held * (rest + (copies > 0))
        train, valid = (
            replace(self, weights=x, chosen=self.used[x[self.used] > 1e-9 * x.max()])
            for x in (self.weights - taken, taken)
        )
        return train, valid

    @cached_property
    def used(self) -> NDArray:
        """The rows that have an observed cell, and are not set aside."""
        return np.flatnonzero(self.table.filled) if self.chosen is None else self.chosen

    @cached_property
    def handy(self) -> NDArray:
        """Those of them that can be read quickly, in any order."""
        if (store := self.table.store) is None:
            return self.used
        return store.handy[np.isin(store.handy, self.used, kind="table")]

    def pieces(self) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield states and their weights: of the whole table or, if it is on disk, of a sample."""
        rows = self.handy if self.table.store else np.arange(len(self.table))
        for part in (rows[k] for k in row_chunks(len(rows), len(self.table.columns))):
            yield (
                self.table.take(part),
                np.ones(len(part)) if self.weights is None else self.weights[part],
            )

    @cached_property
    def count(self) -> float:
        """How many rows these are worth, for the strength of priors."""
        total = 0 if self.weights is None else self.weights[self.used].sum()
        return float(max(total, len(self.used)))

    def sample(self, most: int, rng: np.random.Generator) -> NDArray:
        """Return up to `most` rows in order, or with weights exactly as many."""
        if self.weights is None:
            return np.sort(rng.choice(self.handy, min(most, len(self.handy)), replace=False))
        chances = self.weights[self.handy]
        return np.sort(
            rng.choice(self.handy, min(most, 4 * int(self.count)), p=chances / chances.sum())
        )


def training_rows(
    data: Any,
    visible: Any = None,
    covariates: Any = None,
    target: Any = None,
    weights: Any = None,
    known: Columns | None = None,
) -> Rows:
    """Read everything that describes the training rows. Those of no weight are never looked at."""
    data = as_container(data)
    if data.ndim != 2:
        raise ValueError(
            f"data must be a table of rows and columns, but its shape is {data.shape}. Flatten "
            "each observation into one row, as by data.reshape(len(data), -1)."
        )
    companions = {
        "covariates": covariates,
        "weights": weights,
        "target": target if _lists_labels(target) else None,
    }
    covariates, weights, labels = (_beside(name, x, data) for name, x in companions.items())
    if weights is not None:
        weights = _checked_weights(weights)
        if not weights.all():
            kept = np.flatnonzero(weights)
            data, covariates, weights, labels = (
                x if x is None else x.iloc[kept] if isinstance(x, pd.Series) else some_rows(x, kept)
                for x in (data, covariates, weights, labels)
            )
        weights = None if (weights == 1).all() else weights
    if known is not None and labels is None:  # a machine's columns, and one more that has labels
        if not isinstance(data, pd.DataFrame) or target not in data.columns:
            raise ValueError(
                f"target must hold the labels, or name a frame's column, not {target!r}."
            )
        data, labels = data.drop(columns=[target]), data[target]
    if labels is None and target is not None:
        table = _with_named_target(data, visible, target)
    else:
        table = read_table(data, known, visible)
        table = table if labels is None else _with_labels(table, labels, None)
    _refuse_empty(table, "data")
    _refuse_empty_columns(table)
    design = None if covariates is None else Design.learned_from(covariates)
    return Rows(table, design, design.matrix(covariates) if design else None, weights)


def held_out_rows(valid: Any, train: Rows, target: Any) -> Rows:
    """Read `valid`, a tuple if the training rows came with covariates or separate labels."""
    needed = [
        "rows",
        *["covariates"] * (train.design is not None),
        *["labels"] * _lists_labels(target),
    ]
    parts = valid if len(needed) > 1 else (valid,)
    if np.isscalar(valid) or not isinstance(parts, tuple) or len(parts) != len(needed):
        form = "a table of held-out rows" if len(needed) == 1 else f"a tuple: ({', '.join(needed)})"
        raise TypeError(f"valid must be {form}, not this {type(valid).__name__}.")
    data, columns = as_container(parts[0]), train.table.columns
    given = {
        name: _beside(f"valid's {name}", x, data)
        for name, x in zip(needed[1:], parts[1:], strict=True)
    }
    try:
        if "labels" in given:
            table = read_table(data, columns.select(range(len(columns) - 1)))
            table = _with_labels(table, given["labels"], columns)
        else:
            table = read_table(data, columns)
    except ValueError as error:
        raise ValueError(f"In valid: {error}") from None
    _refuse_empty(table, "valid")
    design = train.design
    return Rows(table, design, design.matrix(given["covariates"]) if design else None)


def _lists_labels(target: Any) -> bool:
    return target is not None and not isinstance(target, tuple) and np.ndim(target) > 0


def _beside(name: str, companion: Any, data: Any) -> Any:
    if companion is None:
        return None
    names = [companion] if isinstance(companion, str) else companion
    if (
        isinstance(names, list)
        and (names is not companion or len(names) != data.shape[0])
        and all(isinstance(x, str) for x in names)
    ):
        raise TypeError(
            f"{name} takes values, not names: pass data[{companion!r}], and drop it from data."
        )
    companion = in_row_order(companion, data)
    companion = (
        companion if isinstance(companion, pd.Series | pd.Categorical) else as_container(companion)
    )
    if companion.shape[:1] != data.shape[:1] or (companion.ndim != 1 and "covariates" not in name):
        raise ValueError(
            f"{name} needs an entry for each of {data.shape[0]} rows, not shape {companion.shape}."
        )
    return pd.Series(companion) if isinstance(companion, pd.Categorical) else companion


def _checked_weights(weights: Any) -> NDArray:
    weights = np.asarray(weights, float)
    if (wrong := ~((weights >= 0) & (weights < np.inf))).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"weights must be finite and not negative, but row {row} has {weights[row]}."
        )
    if not weights.any():
        raise ValueError("All weights are zero, so there is nothing to learn.")
    return weights


def _with_named_target(data: Any, visible: Any, target: Any) -> Table:
    names = list(
        data.columns
        if isinstance(data, pd.DataFrame)
        else getattr(data, "indexes", {}).get(getattr(data, "dims", [0])[-1], range(data.shape[1]))
    )
    if target not in names:
        raise ValueError(f"target={target!r} is not one of the columns, {some(names)}.")
    declared = dict.fromkeys(names, visible) if isinstance(visible, str) else dict(visible or {})
    table = read_table(data, None, declared | {target: "categorical"})
    return replace(
        table,
        columns=_classes_checked(replace(table.columns, target=names.index(target)), len(table)),
    )


def _with_labels(table: Table, labels: Any, columns: Columns | None) -> Table:
    own, frame = table.columns, pd.DataFrame({"label": getattr(labels, "array", labels)})
    if own.kinds[0] == "counts":
        raise ValueError("Word counts cannot be joined by labels. Classify on machine.hidden_mean.")
    read = read_table(
        frame, columns and replace(columns.select([len(own)]), names=None), "categorical"
    )
    name = "label" if getattr(labels, "name", None) is None else labels.name
    if own.names and name in own.names:
        raise ValueError(f"The data already have a column {name!r}. Pass target={name!r}.")
    given, columns = (
        columns,
        columns
        or replace(
            own,
            levels=own.levels + read.columns.levels,
            kinds=(*own.kinds, "categorical"),
            names=own.names and (*own.names, name),
            target=len(own),
        ),
    )
    return table.with_column(
        columns if given else _classes_checked(columns, len(table)), read.take()[:, 0]
    )


def _classes_checked(columns: Columns, n_rows: int) -> Columns:
    assert columns.target is not None
    if len(classes := columns.levels[columns.target]) < 2:
        raise ValueError(f"The target has only one class, {some(classes)}.")
    if are_numbers(classes) and len(classes) > max(20, n_rows / 4):
        raise ValueError(
            f"The target has {len(classes)} different numbers, and looks like a measurement. To "
            "predict one, learn without target= and use pr.impute. Many classes must be text."
        )
    return columns


def _refuse_empty(table: Table, name: str) -> None:
    if not table.filled.any():
        words = table.columns.kinds[0] == "counts"
        raise ValueError(f"{name} has no words." if words else f"Every cell of {name} is missing.")


def _refuse_empty_columns(table: Table) -> None:
    if table.n_gaps and table.columns.kinds[0] != "counts":
        chunks = row_chunks(len(table), len(table.columns))
        empty = np.logical_and.reduce([np.isnan(table.take(rows)).all(0) for rows in chunks])
        if empty.any():
            where = table.columns.describe(int(empty.argmax()))
            raise ValueError(
                f"In {where}, every cell is missing, so there is nothing to learn. Drop it."
            )
