"""Data that have been read, from which an objective can be built for any plan."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from scipy import sparse

from pymc_rbm.learning.in_model import ModelObjective
from pymc_rbm.learning.methods import Draws, Method
from pymc_rbm.learning.methods.tempered import most_sweeps
from pymc_rbm.learning.monitor import RETURNED
from pymc_rbm.learning.ratings import RatingObjective
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.settings import Settings
from pymc_rbm.limits import MAX_WEIGHTS, one_of
from pymc_rbm.tables import Columns
from pymc_rbm.tables.ratings import read_ratings
from pymc_rbm.tables.table import row_chunks

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 5000
_ROWS_TO_TUNE = 500
_MOST_HIDDEN, _MOST_ENUMERATED = 1024, 12
_SECONDS_PER_UPDATE, _SECONDS_PER_OPERATION = 4e-4, 4e-12


def _held_out_share(count: int) -> float:
    return min(_HELD_OUT_SHARE, _MOST_HELD_OUT / count)


class DataTask:
    """What a search needs to know of any data."""

    settings: Settings
    columns: Columns
    #: Whether held-out rows can steer more than the size.
    steerable = False
    #: That of a single run.
    plan = Plan()

    @property
    def _is_slow(self) -> bool:
        return "gaussian" in self.columns.kinds or self.settings.hidden != "bernoulli"

    @property
    def most_hidden(self) -> int:
        """The largest size to try."""
        width = sum(self.columns.widths)
        small = isinstance(self.settings.method, Draws) and (
            self._is_slow or width > _MOST_ENUMERATED
        )
        return min(_MOST_ENUMERATED if small else _MOST_HIDDEN, MAX_WEIGHTS // width)

    def effort(self, plan: Plan) -> float:
        """Return a plan's seconds, roughly and from sizes alone."""
        width, slow = sum(self.columns.widths), self._is_slow
        size = (width + 64) * ((plan.n_hidden or width) + 64)
        binary = set(self.columns.kinds) == {"bernoulli"}
        sweeps = 80 if slow else (6 + most_sweeps(size)) * (1 if binary else 5)
        row = size * sweeps * _SECONDS_PER_OPERATION
        return plan.updates * (_SECONDS_PER_UPDATE * (4 if slow else 1) + plan.batch_size * row)


class TableTask(DataTask):
    """Training rows and any held-out ones, for an objective whose scores may steer a search."""

    def __init__(
        self,
        sets: dict[str, Rows],
        settings: Settings,
        objective: Any,
        steers: bool,
        plan: Plan = DataTask.plan,
    ) -> None:
        self.sets, self.settings, self.build, self.plan = sets, settings, objective, plan
        rows, self.borrowed = sets["train"], "valid" not in sets
        self.columns = rows.table.columns
        # A few patterns with huge counts need no more passes than a modest table.
        self.n_rows = int(max(len(rows.used), min(rows.count, _MOST_HELD_OUT)))
        settings.check_size(self.columns)
        # Few held-out rows would steer by chance.
        self.steerable = steers and (not self.borrowed or self.n_rows >= _ROWS_TO_TUNE)

    def objective(self, plan: Plan, seed: int, rng: np.random.Generator) -> Any:
        """Build what a plan climbs. The seed decides which rows are held out, if any."""
        sets, rows = self.sets, self.sets["train"]
        if plan.trial and self.borrowed:
            rest, held = rows.split(_held_out_share(self.n_rows), np.random.default_rng(seed))
            sets = (
                {"train": rows, RETURNED: held} if plan.returned else {"train": rest, "valid": held}
            )
        return self.build(sets, _planned(self.settings, plan), rng)

    def effort(self, plan: Plan) -> float:
        return self.build.slowness * super().effort(plan)

    def contents(self) -> Iterator:
        """Yield all that tells these data from others."""
        yield self.columns
        for rows in self.sets.values():
            yield from (rows.covariates, rows.weights)
            if sparse.issparse(rows.table.values):
                yield rows.table.values
            else:
                yield from map(rows.table.take, row_chunks(len(rows.table), len(self.columns)))
            if rows.table.lengths is not None:
                yield rows.table.lengths


class RatingTask(DataTask):
    """Sparse ratings, of which single cells are held out."""

    def __init__(self, data: Any, settings: Settings, valid: Any, visible: Any) -> None:
        self.settings, (self.codes, self.columns) = settings, read_ratings(data)
        settings.check_size(self.columns)
        self.valid = None if valid is None else read_ratings(valid, self.columns)[0]
        if self.valid is not None and self.valid.shape != self.codes.shape:
            raise ValueError(
                f"valid must hold other ratings by the same users, in the shape {self.codes.shape}."
            )
        one_of("visible", visible or "ordinal", ("ordinal", "categorical"))
        self.ordered, self.borrowed = visible != "categorical", valid is None
        self.n_rows = self.codes.shape[0]

    def objective(self, plan: Plan, seed: int, rng: np.random.Generator) -> RatingObjective:
        """Build what a plan climbs. The seed decides which ratings are held out, if any."""
        codes, valid = self.codes, self.valid
        if plan.trial and self.borrowed:
            cells, order = codes.tocoo(), np.random.default_rng(seed).permutation(codes.nnz)
            held = order < _held_out_share(codes.nnz) * codes.nnz
            codes, valid = (
                sparse.csr_array((cells.data[x], (cells.row[x], cells.col[x])), cells.shape)
                for x in (~held, held)
            )
        settings = _planned(self.settings, plan)
        return RatingObjective(codes, valid, self.columns, self.ordered, settings, rng)

    def contents(self) -> Iterator:
        """Yield all that tells these data from others."""
        yield from (self.columns, self.ordered, self.codes, self.valid)


class ModelTask:
    """A PyMC model, which brings its own data and priors."""

    settings = None

    def __init__(self, model: pm.Model, method: Method | None, updates: int | None) -> None:
        if method is not None and not method.persistent:
            raise ValueError(
                "A model's mode needs draws or persistent chains: method='pt' or 'pcd', say."
            )
        self.arguments = model, method, updates

    def objective(self, plan: Plan, seed: int, rng: np.random.Generator) -> ModelObjective:
        """Build the model's logp."""
        return ModelObjective(*self.arguments, rng)


def _planned(settings: Settings, plan: Plan) -> Settings:
    names = ("n_hidden", "updates", "batch_size", "prior")
    return replace(settings, **{k: x for k in names if (x := getattr(plan, k))})
