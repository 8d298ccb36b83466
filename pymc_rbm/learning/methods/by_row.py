"""Methods for a conditional machine, whose batches hold other rows every time."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.methods.enumerated import Draws
from pymc_rbm.learning.methods.method import Memory, Method, Weighted, equally_weighted
from pymc_rbm.learning.methods.persistent import PCD
from pymc_rbm.learning.methods.tempered import Tempering
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.sweeps import swept

_SWEEPS_FOR_LADDERS = 18


def advance_rows(
    method: Method,
    memory: Memory,
    model: EnergyModel,
    rows: NDArray,
    batch: NDArray,
    rng: np.random.Generator,
) -> Weighted:
    """Draw for each row, or go on from where its chain stood at its last visit.

    `memory` starts with "seen", which is false for every row of the table.
    """
    if not isinstance(method, PCD | Tempering):
        fresh = Draws(1) if isinstance(method, Draws) else method
        return fresh.advance(fresh.start(model, batch, rng), model, batch, rng)
    if "states" not in memory:
        memory["states"] = np.zeros((len(memory["seen"]), batch.shape[1]), model.visible.storage)
    starts = np.where(memory["seen"][rows, None], memory["states"][rows], batch)
    states = swept(model, starts, method.sweeps or _SWEEPS_FOR_LADDERS, rng)
    memory["states"][rows], memory["seen"][rows] = states, True
    return equally_weighted(states)
