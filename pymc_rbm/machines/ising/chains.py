"""Single-site Gibbs chains of an Ising machine."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.ising import run_scans
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import new_streams
from pymc_rbm.machines.kernel_chains import KernelChains, bias_path


class IsingChains(KernelChains):
    """A sweep visits every unit once."""

    def __init__(
        self, machine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        self.visible, self.streams, self.base = start, new_streams(rng, len(start)), base
        self.hidden = np.empty((len(start), 0), np.int8)
        self.retarget(machine, clamped)

    @property
    def visible(self) -> NDArray:
        return self.states.copy()

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.states = np.array(states, np.int8, order="C")

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self.sweep_cost = len(self.streams) * model.sweep_cost
        origin = None if self.base is None else self.base.visible.bias
        self.arrays = model._rows, *bias_path(model.visible.bias, origin, clamped, self.states)

    def _run(self, betas: NDArray, gains: NDArray) -> None:
        run = partial(run_scans, *self.arrays, self.states, self.streams, betas, gains)
        split_over_threads(run, len(self.streams), self.sweep_cost * betas.shape[1] / 2)
