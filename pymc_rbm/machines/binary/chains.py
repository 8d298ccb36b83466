"""Gibbs chains of two binary layers."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.gibbs import run_sweeps
from pymc_rbm.kernels.lanes import LANES
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import new_streams, pack, unpack
from pymc_rbm.machines.kernel_chains import KernelChains, bias_path

_NO_GROUPS = np.empty((0, 2), np.int64)


class BinaryChains(KernelChains):
    """Chains whose states are bits.

    Of the visible bits from the start to the stop of each of the `groups`, exactly one is on.
    """

    def __init__(
        self,
        engine: Any,
        start: NDArray,
        rng: np.random.Generator,
        base: Any,
        clamped: Any,
        groups: NDArray = _NO_GROUPS,
    ) -> None:
        self.n_visible, self.n_hidden = engine.machine.W.shape
        self.groups = groups
        self.visible_bits = pack(start)
        self.hidden_bits = np.zeros((len(start), -(-self.n_hidden // LANES)), np.uint64)
        self.streams = new_streams(rng, len(start))
        self.base = base
        self._aim(engine, clamped)

    @property
    def visible(self) -> NDArray:
        return unpack(self.visible_bits, self.n_visible)

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.visible_bits[:] = pack(states)

    @property
    def hidden(self) -> NDArray:
        return unpack(self.hidden_bits, self.n_hidden)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self._aim(model._engine, clamped)

    def _aim(self, engine: Any, clamped: NDArray | None) -> None:
        machine = engine.machine
        *tiles, self.refresh_every = engine.tiles
        self.sweep_cost, base = len(self.streams) * machine.sweep_cost, self.base
        seen = None if clamped is None else unpack(self.visible_bits, self.n_visible)
        visible = bias_path(machine.visible.bias, base and base.visible.bias, clamped, seen)
        hidden = bias_path(machine.hidden.bias, base and base.hidden.bias)
        self.layers = (tiles[0], *visible, self.visible_bits), (tiles[1], *hidden, self.hidden_bits)

    def _run(self, betas: NDArray, gains: NDArray) -> None:
        run = partial(
            run_sweeps, *self.layers, self.groups, self.streams, betas, gains, self.refresh_every
        )
        split_over_threads(run, len(self.streams), self.sweep_cost * betas.shape[1] / 2)
