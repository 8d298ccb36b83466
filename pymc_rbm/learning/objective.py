"""The likelihood of a table under one machine, climbed in centred coordinates."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.batches import Batches
from pymc_rbm.learning.coordinates import Centring
from pymc_rbm.learning.methods import StandIn
from pymc_rbm.learning.monitor import Monitor
from pymc_rbm.machines import EnergyModel


def split_like(flat: NDArray, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    """Return views of a flat vector, named and shaped like `arrays`."""
    pieces = np.split(flat, np.cumsum([array.size for array in arrays.values()])[:-1])
    return {
        name: piece.reshape(arrays[name].shape) for name, piece in zip(arrays, pieces, strict=True)
    }


class TableObjective:
    """Mean log-likelihood, less `decay` / 2 times the squared weights."""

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
        self.slopes = split_like(self.slope, start.parameters)
        self.model = start.with_parameters(**split_like(self.parameters, start.parameters))
        self.centring = Centring(start, batches.rng)

    def gradient(self) -> NDArray:
        model, self.earlier = self.model, getattr(self, "states", None)
        self.batch = self.batches.next(model)
        self.states, weights = self.stand_in(model, self.batch)
        own = np.full(len(self.batch), 1 / len(self.batch), np.float32)
        both, signed = (
            model.scored(np.concatenate([self.batch, self.states])),
            np.concatenate([own, -weights]),
        )
        both.aim(model, with_masses=False)
        self.centring.observe(both.statistics(), signed)
        for name, slope in both.gradient(signed).items():
            if name in model.couplings:
                self.centring.centre(
                    name, slope, getattr(model, name), self.decay, self.slopes[name]
                )
            else:
                self.slopes[name][...] = slope
        pull = model.visible.pseudo_count(self.centring.offsets["visible"][0])
        self.slopes["visible_bias"] += pull / (len(self.batches.rows) + 1)
        return self.slope

    def move(self, step: NDArray) -> None:
        self.slope[...] = step
        self.centring.restore(self.model, self.slopes)
        self.parameters += self.slope
        self.model = self.model.with_parameters()  # forgets what it derived from the old values

    def record(self, update: int) -> None:
        self.monitor.record(update, self.model, self.batch, self.states, self.earlier)
