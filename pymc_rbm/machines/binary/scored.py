"""Scores and gradients of fixed binary states."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.gradient import count_units, dot_rows, list_active, sum_out, sum_pairs
from pymc_rbm.kernels.lanes import empty_lanes
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import pack, pad_rows


class BinaryScored:
    """States as lists of the units that are on, which serve any number of machines."""

    def __init__(self, states: NDArray) -> None:
        self.states, self.bits = states, pack(states)
        self.lists, self.means = list_active(self.bits, states.shape[1]), empty_lanes(0, 0)

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model, tiles = model, model._engine.tiles[1]
        if not self.means.size:
            self.means = empty_lanes(len(tiles), len(self.bits))
        sums = np.empty((len(tiles), len(self.bits) * with_masses))
        self._by_tiles(
            partial(
                sum_out, tiles, pad_rows(model.hidden.bias, -np.inf), self.lists, self.means, sums
            )
        )
        return (
            sums.sum(0) + dot_rows(self.bits, pad_rows(model.visible.bias, 0))
            if with_masses
            else sums
        )

    def _by_tiles(self, fill: Any) -> None:
        split_over_threads(fill, len(self.means), len(self.bits) * self.model.sweep_cost / 2)

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        (n_visible, n_hidden), weights = self.model.W.shape, weights.astype(np.float32)
        b, c = self.model.visible.bias, self.model.hidden.bias
        pairs, by_run = (empty_lanes(n, len(self.means)) for n in (n_visible, c.size // n_hidden))
        self._by_tiles(partial(sum_pairs, self.lists, self.means, weights, pairs, by_run))
        sums = pairs, count_units(self.bits, weights, b.size // n_visible), by_run
        return {
            name: padded.reshape(len(padded), -1)[:, : value.shape[-1]].reshape(value.shape)
            for (name, value), padded in zip(self.model.parameters.items(), sums, strict=True)
        }

    def statistics(self) -> dict[str, NDArray]:
        hidden = self.means.swapaxes(0, 1).reshape(len(self.bits), -1)[:, : self.model.W.shape[1]]
        return {"visible": self.states.astype(np.float32, copy=False), "hidden": hidden}
