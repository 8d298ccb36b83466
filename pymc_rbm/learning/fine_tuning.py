"""Unrolling a belief network into a classifier."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.learning.batches import Shuffler
from pymc_rbm.learning.conduct import Job
from pymc_rbm.learning.monitor import Monitor, table_facts
from pymc_rbm.learning.objective import Objective, default_updates
from pymc_rbm.learning.optimizers import Adam
from pymc_rbm.learning.result import Fit
from pymc_rbm.learning.rows import Rows, held_out_rows, training_rows
from pymc_rbm.learning.scores import evenly_spaced
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.machines import BeliefNetwork, Model
from pymc_rbm.machines.deep.network import Network
from pymc_rbm.sampling.sweeps import Seed, with_gaps_filled
from pymc_rbm.tables import Table

_KEPT_INPUTS, _KEPT_UNITS = 0.8, 0.8  # under dropout
_LARGEST_RATE = 0.02


def fine_tune(
    fit: Fit,
    data: Any,
    target: Any,
    *,
    valid: Any = None,
    updates: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Unroll a belief network, put a softmax on top, and train the whole to classify.

    The network's distribution stays as it was, and `classify` uses the result.

    Parameters
    ----------
    fit : Fit
        Learned with ``kind="dbn"``, perhaps from many more rows than have labels.
    data : table
        Binary columns may hold probabilities, such as grey levels.
    target, valid, updates, random_seed, progressbar
        As in `fit`.

    Returns
    -------
    Fit
        Its ``idata.fine_tuning`` holds the curves.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> rows, quick = [[0, 0, 1], [1, 1, 0]] * 9, {"updates": 200, "progressbar": False}
    >>> fit = pr.fit(rows, (2, 4), kind="dbn", random_seed=1, **quick)
    >>> tuned = pr.fine_tune(fit, rows, ["a", "b"] * 9, random_seed=1, **quick)
    >>> pr.classify(tuned.machine, rows[:2]).argmax(1)
    array([0, 1])
    """
    if not isinstance(getattr(fit, "machine", None), BeliefNetwork):
        raise TypeError('fine_tune takes the result of pr.fit(..., kind="dbn").')
    known = replace(fit.machine.labels, fractions=True)
    sets = {"train": training_rows(data, None, None, target, None, known)}
    if valid is not None:
        sets["valid"] = held_out_rows(valid, sets["train"], target)
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    job = Job(Adam(), seed, np.inf, time.perf_counter(), progressbar)
    return fine_tuned(fit, sets, Settings(n_hidden=0, updates=updates), job)


def fine_tuned(fit: Fit, sets: dict[str, Rows], settings: Settings, job: Job) -> Fit:
    """Return a fit with the classifier that is learned from rows with a target."""
    settings = replace(settings, start=fit.machine, method=None)
    tuned, idata = job.conduct(TableTask(sets, settings, NetworkObjective, False)), fit.idata.copy()
    idata["fine_tuning"] = tuned.idata["learning"].to_dataset()
    idata.attrs = idata.attrs | {"seconds": idata.attrs["seconds"] + tuned.idata.attrs["seconds"]}
    if not tuned.finished:
        idata.attrs |= {k: tuned.idata.attrs[k] for k in ("updates", "planned_updates", "ended_by")}
    return Fit(tuned.machine, idata)


def without_labels(rows: Rows) -> Rows:
    """Return the rows with their target left out."""
    return replace(rows, table=rows.table.without_target())


class NetworkObjective(Objective):
    """The mean log-probability of the labels, under dropout (Srivastava et al., 2014)."""

    kept = ("parameters", "shuffler", "monitor", "rng")

    def __init__(self, sets: dict[str, Rows], settings: Settings, rng: np.random.Generator) -> None:
        self.stack, self.rng, self.monitor = settings.start, rng, Monitor()
        self.sets = {part: _labelled(rows) for part, rows in sets.items()}
        rows, first = self.sets["train"], self.stack.below
        self.target = rows.table.columns.select([rows.table.columns.target or 0])
        statistic, real = (
            self._inputs(rows.table, rows.sample(2000, rng), rng)[0],
            first.visible.spreads > 0,
        )
        spreads = statistic.std(0)
        self.centres, self.units = (
            statistic.mean(0) * real,
            np.where(real & (spreads > 0), spreads, 1),
        )
        weights = [machine.W for machine in self.stack.machines]
        biases = [machine.hidden.bias for machine in self.stack.machines]
        weights[0], biases[0] = self.units[:, None] * first.W, biases[0] + self.centres @ first.W
        weights.append(np.zeros((len(biases[-1]), n_classes := len(self.target.levels[0]))))
        arrays = [*weights, *biases, np.zeros(n_classes)]
        self.shapes = {str(k): x for k, x in enumerate(arrays)}
        self.parameters = np.concatenate([x.ravel() for x in arrays], dtype=np.float32)
        self.rate = min(_LARGEST_RATE, 6 / len(self.parameters) ** 0.5)
        self.shuffler = Shuffler(rows, rows.used, settings.rows_per_batch, rng)
        self.updates = default_updates(settings.updates, rows.count, self.stack.core)

    def _layers(self, flat: NDArray) -> tuple[list[NDArray], list[NDArray]]:
        arrays = list(self.split(flat).values())
        return arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]

    def _inputs(
        self, table: Table, rows: NDArray, rng: np.random.Generator
    ) -> tuple[NDArray, NDArray]:
        cells, first, place = table.take(rows), self.stack.below, table.columns.target
        states = np.delete(cells, place, 1)  # type: ignore[arg-type]
        if (gaps := np.isnan(states)).any():
            states = np.where(
                gaps,
                with_gaps_filled(first, states, 8, rng),
                states,
            )
        return first.visible.statistic(states), cells[:, place].astype(int)

    def _network(self) -> Network:
        weights, biases = self._layers(self.parameters.copy())
        return Network(tuple(weights), tuple(biases), self.centres, self.units, self.target)

    def _thinned(self, values: NDArray, share: float) -> NDArray:
        kept = self.rng.integers(256, size=values.shape, dtype=np.uint8) < round(256 * share)
        return values * kept * np.float32(256 / round(256 * share))

    def gradient(self) -> NDArray:
        statistic, labels = self._inputs(self.sets["train"].table, self.shuffler.next(), self.rng)
        (weights, biases), slope = self._layers(self.parameters), np.empty_like(self.parameters)
        means = [((statistic - self.centres) / self.units).astype(np.float32)]
        # Among few columns each may be needed.
        inputs = [self._thinned(means[0], max(_KEPT_INPUTS, 1 - statistic.shape[1] / 500))]
        for W, bias in zip(weights[:-1], biases, strict=False):
            means.append(ON_ARRAYS.sigmoid(inputs[-1] @ W + bias))
            inputs.append(self._thinned(means[-1], _KEPT_UNITS))
        pull = -ON_ARRAYS.softmax(inputs[-1] @ weights[-1] + biases[-1], 1)
        pull[np.arange(len(labels)), labels] += 1
        pull /= len(labels)
        for k, (pairs, sums) in reversed(list(enumerate(zip(*self._layers(slope), strict=True)))):
            np.matmul(inputs[k].T, pull, out=pairs)
            sums[:] = pull.sum(0)
            if k:
                pull = pull @ weights[k].T * inputs[k] * (1 - means[k])
        return slope

    def move(self, step: NDArray, pace: float) -> None:
        self.parameters += step
        self.monitor.moved(step)

    def scores(self, effort: float) -> dict[str, float]:
        network, rng, scores = self._network(), np.random.default_rng(0), {}
        for part, rows in self.sets.items():
            statistic, labels = self._inputs(rows.table, evenly_spaced(rows, 5000), rng)
            chances = network.log_chances(statistic)
            scores[f"{part}_label_log_likelihood"] = chances[np.arange(len(labels)), labels].mean()
            scores[f"{part}_error_rate"] = np.mean(chances.argmax(1) != labels)
        return scores

    def record(self) -> None:
        self.monitor.record(self.parameters)

    def row_variance(self, noise: float) -> float:
        return noise * self.shuffler.size

    def finish(self) -> tuple[Model, dict, dict]:
        table, columns = self.sets["train"].table, replace(self.stack.labels, fractions=True)
        facts = {"method": "back-propagation", **table_facts(table.filled, len(table.columns))}
        return self.stack.annotated(network=self._network(), columns=columns), {}, facts


def _labelled(rows: Rows) -> Rows:
    labels = rows.table.map_rows(lambda states, _: states[:, rows.table.columns.target])
    return replace(rows, chosen=rows.used[~np.isnan(labels[rows.used])])
