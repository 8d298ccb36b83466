"""The pseudo-likelihood of sparse ratings, as something for the loop to climb.

Each rating is predicted from its user's others, which is exact, needs no chains, and is how the
machine will be used. Most items have few ratings, so each is shrunk towards what all share.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit

from pymc_rbm.layers import Bernoulli, Categorical
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.learning.batches import Shuffler
from pymc_rbm.learning.monitor import Monitor
from pymc_rbm.learning.objective import Objective, default_updates
from pymc_rbm.learning.settings import Settings
from pymc_rbm.machines import EnergyModel, Machine
from pymc_rbm.machines.ratings import Raters
from pymc_rbm.tables import Columns

_SHARED_RATE = 0.1
_CELLS_PER_USER, _SCORED_CELLS = 8, 4000
#: Precisions of the priors on an item's own weights, its appeal, and its bias for each level.
_PRECISIONS = {"W": 40.0, "appeal": 4.0, "levels": 10.0}


class RatingObjective(Objective):
    """The mean log-probability of a rating, given its user's others.

    For `ordered` ratings an item has two rows of weights: for being rated, and for how highly.
    """

    kept = ("parameters", "shuffler", "monitor", "rng")
    rate = 0.04

    def __init__(
        self,
        codes: sparse.csr_array,
        valid: Any,
        columns: Columns,
        ordered: bool,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.codes, self.valid, self.columns, self.settings, self.rng = (
            codes,
            valid,
            columns,
            settings,
            rng,
        )
        n_items, n_levels = codes.shape[1], len(columns.levels[0])
        rates = np.bincount(codes.data, minlength=n_levels) / codes.nnz
        steps = np.arange(n_levels) - rates @ np.arange(n_levels)
        self.steps = (steps / np.sqrt(rates @ steps**2)).astype(np.float32)
        basis = np.c_[np.ones(n_levels), self.steps] if ordered else np.eye(n_levels)
        self.basis = basis.astype(np.float32)
        W = rng.normal(0, 0.01, (n_items, basis.shape[1], settings.n_hidden))
        self.shapes = {
            "W": W,
            "shared_W": rng.normal(0, 0.01, W.shape[1:]),
            "appeal": np.zeros((n_items, 1)),
            "levels": np.zeros((n_items, n_levels)),
            "shared_levels": np.log(rates),
            "c": np.full(settings.n_hidden, logit(settings.sparsity or 0.5)),
        }
        self.parameters = np.concatenate(
            [x.ravel() for x in self.shapes.values()], dtype=np.float32
        )
        self.users = np.flatnonzero(np.diff(codes.indptr))
        self.shuffler = Shuffler(None, self.users, settings.rows_per_batch, rng)
        self.decay = settings.decay(
            len(self.users), _PRECISIONS["W"] / (1 if ordered else n_levels)
        )
        self.updates = default_updates(settings.updates, codes.nnz / 1000, self._machine())
        self.monitor = Monitor()

    def _raters(self, codes: sparse.csr_array) -> Raters:
        own = self.split(self.parameters)
        W = own["W"] + own["shared_W"]
        # Centring: with every hidden unit half on, the weights leave an item's biases as they are.
        centre = W @ np.full(W.shape[-1], 0.5, np.float32) @ self.basis.T
        bias = own["levels"] + own["shared_levels"] + own["appeal"] * self.steps - centre
        return Raters(codes, W, self.basis, bias, own["c"])

    def _machine(self) -> Machine:
        nobody = self._raters(self.codes[:0])
        hidden = Bernoulli(self.split(self.parameters)["c"])
        W = (self.basis @ nobody.W).reshape(nobody.bias.size, -1)
        return Machine(Categorical(nobody.bias.ravel(), len(self.steps)), hidden, W)

    def gradient(self) -> NDArray:
        batch = self.codes[self.shuffler.next()]
        raters, size = self._raters(batch), _CELLS_PER_USER * batch.shape[0]
        cells = self.rng.integers(batch.nnz, size=size)
        users, items, given = (
            np.searchsorted(batch.indptr, cells, "right") - 1,
            batch.indices[cells],
            batch.data[cells],
        )
        logits, odds = raters.logits(users, items)
        signed = -ON_ARRAYS.softmax(logits, 1)
        signed[np.arange(size), given] += 1
        signed *= batch.nnz * len(self.users) / (batch.shape[0] * size * self.codes.nnz)
        by_level = signed[..., None] * (ON_ARRAYS.sigmoid(odds) - 0.5)
        pulls = by_level.sum(1)
        by_level[np.arange(size), given] -= pulls  # a rating is no part of its own field
        to_users, to_items = _adder(users, batch.shape[0]), _adder(items, batch.shape[1])
        slope = np.empty_like(self.parameters)
        own, values = self.split(slope), self.split(self.parameters)
        direct = to_items @ (self.basis.T @ by_level).reshape(size, -1)
        own["W"][:] = (raters.statistics.T @ (to_users @ pulls)).reshape(
            own["W"].shape
        ) + direct.reshape(own["W"].shape)
        own["levels"][:], own["c"][:] = to_items @ signed, pulls.sum(0)
        own["appeal"][:, 0] = own["levels"] @ self.steps
        own["shared_W"][:], own["shared_levels"][:] = own["W"].sum(0), own["levels"].sum(0)
        for name, precision in (_PRECISIONS | {"W": self.decay * len(self.users)}).items():
            own[name] -= precision / self.codes.nnz * values[name]
        if self.settings.sparsity:
            own["c"] += self.settings.sparsity - ON_ARRAYS.sigmoid(raters.fields).mean(0)
        return slope

    def move(self, step: NDArray, pace: float) -> None:
        self.split(step)["shared_W"] *= _SHARED_RATE  # every rating of a user feels it
        self.parameters += step
        self.monitor.moved(step)

    def scores(self, effort: float) -> dict[str, float]:
        raters, scores = self._raters(self.codes), {}
        for part, codes in {"train": self.codes, "valid": self.valid}.items():
            if codes is not None:
                cells, some = codes.tocoo(), slice(None, None, -(-codes.nnz // _SCORED_CELLS))
                logits = raters.logits(cells.row[some], cells.col[some])[0]
                own = logits[np.arange(len(logits)), cells.data[some]]
                scores[f"{part}_rating_log_likelihood"] = np.mean(
                    own - ON_ARRAYS.logsumexp(logits, 1)
                )
        return scores

    def record(self) -> None:
        self.monitor.record(self.split(self.parameters)["W"])

    def row_variance(self, noise: float) -> float:
        """Return the variance of one user's gradient, given that of a whole update's."""
        return noise * self.shuffler.size

    def finish(self) -> tuple[EnergyModel, dict, dict]:
        """Return the machine of all items, an empty point, and facts about the data."""
        n_users, n_items = len(self.users), self.codes.shape[1]
        facts = {
            "rows": n_users,
            "empty_rows": self.codes.shape[0] - n_users,
            "gaps": n_users * n_items - self.codes.nnz,
        }
        facts |= {
            "method": "pseudo-likelihood",
            "weight_decay": self.decay,
            "training": "collaborative",
        }  # type: ignore[arg-type]
        return self._machine().annotated(columns=self.columns), {}, facts


def _adder(owners: NDArray, count: int) -> sparse.csr_array:
    ones = np.ones(len(owners), np.float32)
    return sparse.csr_array((ones, (owners, np.arange(len(owners)))), (count, len(owners)))
