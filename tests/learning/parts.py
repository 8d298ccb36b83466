"""What the tests of methods and optimisers share."""

from dataclasses import dataclass

import numpy as np

import pymc_rbm as pr
from pymc_rbm.learning.from_table import TableObjective
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.rows import training_rows
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.tasks import TableTask
from tests import truth

_BARS = np.repeat(truth.states(3)[:, :, None], 3, axis=2)
#: Blank and full occur twice. Independent units score -99.8 in all, and no model beats -41.6.
BARS_AND_STRIPES = np.concatenate([_BARS, _BARS.mT]).reshape(16, 9)


def bars_and_stripes(n_hidden=4, **options):
    options = {"weight_decay": 0, "random_seed": 1, "progressbar": False} | options
    machine = pr.fit(BARS_AND_STRIPES, n_hidden, **options).machine
    W, b, c = machine.parameters.values()
    return truth.log_probs(W, b, c)[truth.number(BARS_AND_STRIPES)].sum()


def flat(parameters):
    return np.concatenate([np.ravel(x) for x in parameters], dtype=float)


def unflat(vector, like):
    pieces = np.split(vector, np.cumsum([np.size(x) for x in like])[:-1])
    return [piece.reshape(np.shape(x)) for piece, x in zip(pieces, like, strict=True)]


def differentiate(function, parameters, step=1e-5):
    """Central differences, with a first axis that runs over the parameters."""
    at = flat(parameters)
    return np.array(
        [
            (function(*unflat(at + shift, parameters)) - function(*unflat(at - shift, parameters)))
            / (2 * step)
            for shift in step * np.eye(len(at))
        ]
    )


@dataclass(frozen=True)
class AllStates(pr.learning.Method):
    def advance(self, memory, model, batch, rng):
        weights = truth.probs(*model.parameters.values())
        return truth.states(batch.shape[1]), weights.astype(np.float32)


def table_task(data, settings, weights=None):
    return TableTask(
        {"train": training_rows(data, weights=weights)}, settings, TableObjective, True
    )


def objective_at(parameters, chances, optimizer, method=None):
    """The likelihood of a whole distribution, with neither noise nor a prior to speak of."""
    settings = Settings(len(parameters[2]), method or AllStates(), 1, 2**15, weight_decay=0)
    task = table_task(truth.states(len(parameters[1])), settings, weights=1e9 * chances)
    objective = task.objective(Plan(), 0, np.random.default_rng(0))
    objective.parameters[:], objective.steadying = flat(parameters), None
    objective.restored()
    objective.serve(optimizer)
    return objective


def one_step(objective, optimizer, memory=None):
    """Make an update, and return the change in the plain, uncentred parameters."""
    before = objective.parameters.astype(float)
    memory = optimizer.start(objective) if memory is None else memory
    objective.move(optimizer.step(memory, objective.gradient(), 1.0, objective), 1.0)
    return objective.parameters - before
