"""The likelihood of documents under a topic machine, as something for the loop to climb.

An error e in a state's log S costs a document of D words D times e. So the chains cover all
lengths, with the words summed out, and the steps are shaped to leave log S nearly as it is.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logit

from pymc_rbm.layers import Bernoulli, Counts
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.learning.batches import Shuffler
from pymc_rbm.learning.monitor import Monitor, table_facts
from pymc_rbm.learning.objective import Objective, default_updates
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.scores import evenly_spaced
from pymc_rbm.learning.settings import Settings
from pymc_rbm.likelihood.lengths import rough_log_z
from pymc_rbm.machines import EnergyModel, Hints, Machine
from pymc_rbm.machines.topics import Topics, corners

_CHAINS, _LONG_CHAINS, _SCOUTS = 128, 16, 8
_SCOUTING = 0.25  # the share of updates
_PRIOR_PRECISION = 10.0
_LENGTH_BIAS_RATE = 0.1  # beside the weights'
_DAMPING, _DAMPED_VARIANCE = 0.9, 0.01


class TopicObjective(Objective):
    """The mean log-likelihood of a word. Each unit has a plain bias, and one by length."""

    kept = ("parameters", "means", "topics.states", "topics.log_sums", "shuffler", "monitor", "rng")

    def __init__(self, sets: dict[str, Rows], settings: Settings, rng: np.random.Generator) -> None:
        self.sets, self.settings, self.rng = sets, settings, rng
        rows, n_hidden = sets["train"], settings.n_hidden
        self.rate = min(0.02, 1 / n_hidden)  # every pair of units adds its error to log S
        self.counts = sparse.csr_array(rows.table.values, dtype=np.float32)
        weights = np.ones(len(rows.table)) if rows.weights is None else rows.weights
        totals, self.lengths = weights @ self.counts + 0.5, self.counts.sum(1)
        self.rates = (totals / totals.sum()).astype(np.float32)
        self.n_words = rows.count * np.average(self.lengths[rows.used], weights=weights[rows.used])
        self.decay = settings.decay(rows.count, _PRIOR_PRECISION)
        W = rng.normal(0, 0.01, (len(totals), n_hidden))
        bias = np.full(n_hidden, logit(settings.sparsity or 0.5))
        self.shapes = {
            "W": W - self.rates @ W,
            "b": np.log(self.rates),
            "c": bias,
            "by_length": 0 * bias,
        }
        self.parameters = np.concatenate(
            [x.ravel() for x in self.shapes.values()], dtype=np.float32
        )
        self.shuffler = Shuffler(rows, rows.used, settings.rows_per_batch, rng)
        self.means = ON_ARRAYS.sigmoid(bias).astype(np.float32)
        # Long documents hold more words, so they get more chains, each of less weight.
        order = rows.used[np.argsort(self.lengths[rows.used], kind="stable")]
        edges = (weights[order] * np.sqrt(self.lengths[order])).cumsum()
        self.sizes = self.lengths[
            order[np.searchsorted(edges, (np.arange(_CHAINS) + 0.5) / _CHAINS * edges[-1])]
        ]
        size = np.round(np.median(self.lengths[rows.used]))
        self.start = Machine(Counts(self.shapes["b"], size), Bernoulli(bias), W)
        self.topics = Topics(self._model(), rng.random((_CHAINS, n_hidden)) < self.means)
        self.updates = default_updates(settings.updates, rows.count / 4, self._model())
        self.monitor = Monitor()

    def _model(self) -> Any:
        own = self.split(self.parameters)
        return self.start.with_parameters(W=own["W"], visible_bias=own["b"], hidden_bias=own["c"])

    def _swapped(self) -> NDArray:
        # Chains trade lengths as in parallel tempering, with near neighbours and far ones.
        order, log_sums = np.arange(_CHAINS), self.topics.log_sums
        for stride in 2 ** np.arange(6):
            pairs = np.roll(np.arange(_CHAINS), self.rng.integers(2 * stride)).reshape(
                -1, 2, stride
            )
            one, other = pairs[:, 0].ravel(), pairs[:, 1].ravel()
            gain = (self.sizes[one] - self.sizes[other]) * (
                log_sums[order[other]] - log_sums[order[one]]
            )
            taken = -self.rng.exponential(size=len(one)) < gain
            order[one[taken]], order[other[taken]] = order[other[taken]], order[one[taken]]
        return self.topics.states[order]

    def _scouted(self, model: Any, states: NDArray) -> NDArray:
        # A long document has next to no entropy, so its chain belongs wherever the mass is larger.
        if self.rng.random() < _SCOUTING:
            chains = self.rng.choice(np.arange(_CHAINS - _LONG_CHAINS, _CHAINS), _SCOUTS, False)
            own, scouts = (
                Topics(model, states[chains]),
                Topics(model, corners(model, _SCOUTS, self.rng)),
            )
            scouts.sweep(self.sizes[chains], 3, self.rng)
            gains = (scouts.states - own.states) @ model.hidden.bias + self.sizes[chains] * (
                scouts.log_sums - own.log_sums
            )
            states[chains[gains > 0]] = scouts.states[gains > 0]
        return states

    def gradient(self) -> NDArray:
        model, rows = self._model(), self.shuffler.next()
        self.topics = topics = Topics(model, self._scouted(model, self._swapped()))
        topics.sweep(self.sizes, 1, self.rng)
        by_document, by_word = (x / x.sum() for x in (self.sizes**-0.5, self.sizes**0.5))
        batch, lengths = self.counts[rows], self.lengths[rows]
        active = ON_ARRAYS.sigmoid(batch @ model.W + model.hidden.bias)
        batch, shares = batch / lengths.sum(), lengths / lengths.sum()
        self.means += 0.02 * (shares @ active - self.means)
        data, chains = active - self.means, (topics.states - self.means) * by_word[:, None]
        slope = np.empty_like(self.parameters)
        own = self.split(slope)
        own["b"][:] = (
            batch.sum(0)
            - by_word @ topics.chances
            + (1 - len(self.rates) * self.rates) / (2 * self.n_words)
        )
        own["c"][:] = active.mean(0) - by_document @ topics.states
        if self.settings.sparsity:
            own["c"] += self.settings.sparsity - active.mean(0)
        own["by_length"][:] = shares @ data - chains.sum(0)
        own["W"][:] = batch.T @ data - topics.chances.T @ chains
        shrink = self.decay * self.sets["train"].count / self.n_words
        own["W"] -= self.rates[:, None] * own["by_length"] + shrink * (
            model.W - self.rates @ model.W
        )
        return slope

    def move(self, step: NDArray, pace: float) -> None:
        own, W = self.split(step), self._model().W
        own["W"] -= self.rates @ own["W"]
        # Steps along the present weights would change every pair of units' coupling in log S.
        W = W - self.rates @ W
        weighted = (W * self.rates[:, None]).T
        overlaps = weighted @ W + _DAMPED_VARIANCE * np.eye(W.shape[1], dtype=np.float32)
        own["W"] -= _DAMPING * W @ np.linalg.solve(overlaps, weighted @ own["W"])
        own["b"] -= own["W"] @ self.means
        own["W"] += _LENGTH_BIAS_RATE * own["by_length"]
        self.parameters += step
        self.monitor.moved(step)

    def scores(self, effort: float) -> dict[str, float]:
        model, batches = self._model().snapshot(), {}
        for part, rows in self.sets.items():
            batches[part] = sparse.csr_array(
                rows.table.values[evenly_spaced(rows, 2000)], dtype=float
            )
        sizes = np.unique(np.concatenate([batch.sum(1) for batch in batches.values()]))
        log_z, scores = rough_log_z(model, sizes, np.random.default_rng(0)), {}
        for part, batch in batches.items():
            masses = batch @ model.visible.bias + model.hidden.log_normaliser(batch @ model.W)
            normalisers = log_z[np.searchsorted(sizes, batch.sum(1))]
            scores[f"{part}_word_log_likelihood"] = (masses - normalisers).sum() / batch.sum()
        return scores

    def record(self) -> None:
        W = self._model().W
        self.monitor.record(W - self.rates @ W)

    def row_variance(self, noise: float) -> float:
        return noise / (1 / self.shuffler.size + 1 / _CHAINS)

    def finish(self) -> tuple[EnergyModel, dict, dict]:
        """Return the machine at the median length, an empty point, and facts about the data."""
        machine, table = self._model().snapshot(), self.sets["train"].table
        starts = machine.visible.draw(machine.visible_field(self.topics.states), self.rng)
        starts = starts.astype(machine.visible.storage)
        hints = Hints(machine.base(starts, self.rng), starts, ())
        facts = {
            "method": "chains of all lengths",
            "weight_decay": self.decay,
            **table_facts(table.filled, len(table.columns)),
        }
        return machine.annotated(columns=table.columns, hints=hints), {}, facts
