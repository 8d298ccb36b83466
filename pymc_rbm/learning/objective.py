"""The likelihood of a table under one machine, climbed in centred coordinates."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.updates import centre, uncentre
from pymc_rbm.learning.batches import Batches
from pymc_rbm.learning.methods import StandIn
from pymc_rbm.learning.monitor import Monitor
from pymc_rbm.machines import EnergyModel, Gradient

_OFFSET_RATE = 0.05


def contrast(model: EnergyModel, batch: NDArray, states: NDArray, weights: NDArray) -> Gradient:
    """Return the gradient of the batch's mean log-likelihood, with `states` standing for the model.

    Where the model has a bias for each row of the batch, each row has an equal run of states.
    """
    runs = model.n_members
    own = np.full(len(batch), 1 / len(batch), np.float32)
    joined = np.concatenate([rows.reshape(runs, -1, rows.shape[1]) for rows in (batch, states)], 1)
    signed = np.concatenate([own.reshape(runs, -1), -weights.reshape(runs, -1)], 1)
    return model.gradient(joined.reshape(-1, batch.shape[1]), signed.ravel())


def split_like(flat: NDArray, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    """Return views of a flat vector, named and shaped like `arrays`."""
    pieces = np.split(flat, np.cumsum([array.size for array in arrays.values()])[:-1])
    return {
        name: piece.reshape(arrays[name].shape) for name, piece in zip(arrays, pieces, strict=True)
    }


class TableObjective:
    """Mean log-likelihood, less `decay` / 2 times the squared weights.

    Centring (Montavon and Müller, 2012) takes each unit's running mean off it before it meets the
    weights. The optimum is the same, but the way there no longer depends on which state is 1.
    """

    def __init__(
        self,
        start: EnergyModel,
        batches: Batches,
        stand_in: StandIn,
        decay: float,
        monitor: Monitor,
    ) -> None:
        self.batches, self.stand_in, self.decay, self.monitor = batches, stand_in, decay, monitor
        self.parameters = np.concatenate(
            [v.ravel() for v in start.parameters.values()], dtype=np.float32
        )
        self.slope = np.empty_like(self.parameters)
        self.values = split_like(self.parameters, start.parameters)
        self.slopes = split_like(self.slope, start.parameters)
        self.model = start.with_parameters(**self.values)
        self.offsets: dict[str, NDArray] = {}

    def gradient(self) -> NDArray:
        self.earlier = getattr(self, "states", None)
        self.batch = self.batches.next(self.model)
        self.states, weights = self.stand_in(self.model, self.batch)
        found = contrast(self.model, self.batch, self.states, weights)
        for part, mean in found.means.items():
            offset = self.offsets.setdefault(part, np.array([mean, mean], np.float32))
            offset[0] += _OFFSET_RATE * (mean - offset[0])
            offset[1] = found.fields[part]
        for name, slope in found.parameters.items():
            if name in self.model.couplings:
                left, right = (self.offsets[part] for part in self.model.couplings[name])
                centre(slope, self.values[name], self.decay, left, right, self.slopes[name])
            else:
                self.slopes[name][...] = slope
        pull = self.model.visible.pseudo_count(self.offsets["visible"][0])
        self.slopes["visible_bias"] += pull / (len(self.batches.rows) + 1)
        return self.slope

    def move(self, step: NDArray) -> None:
        self.slope[...] = step
        self.parameters += step
        for name, parts in self.model.couplings.items():
            fields = uncentre(self.slopes[name], *(self.offsets[part][0] for part in parts))
            for part, field in zip(parts, fields, strict=True):
                self.values[f"{part}_bias"][...] = getattr(self.model, part).shifted(field).bias
        self.model = self.model.with_parameters()  # forgets what it derived from the old values

    def record(self, update: int) -> None:
        self.monitor.record(update, self.model, self.batch, self.states, self.earlier)
