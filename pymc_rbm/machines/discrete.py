"""Categorical and ordinal visible units on the binary kernels, with a bit for each level."""

from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from pymc_rbm.kernels.units import pack, unpack
from pymc_rbm.machines.binary.chains import BinaryChains
from pymc_rbm.machines.binary.log_z import BINARY
from pymc_rbm.machines.binary.scored import BinaryScored
from pymc_rbm.machines.general import FormulaEngine
from pymc_rbm.machines.protocols import Chains, Scored


class _Coding:
    """From states to bits and back. Each bit meets one row of the weights, times its score."""

    def __init__(self, layer: Any) -> None:
        self.owners, units = layer.bias_owners, np.arange(layer.n_units)
        self.starts, stops = (
            np.searchsorted(self.owners, units, side) for side in ("left", "right")
        )
        grouped = np.array(layer.kinds) != "bernoulli"
        self.groups = np.stack([self.starts, stops], 1)[grouped]
        within = np.arange(len(self.owners)) - self.starts[self.owners]
        self.codes = (within + ~grouped[self.owners]).astype(np.int16)
        self.scores = layer.bias_for(np.ones(layer.width, np.float32))[:, None]
        by_level = (np.array(layer.kinds) == "categorical")[self.owners]
        self.rows = np.searchsorted(layer.owners, self.owners) + within * by_level
        self.one_row_each = len(self.rows) == layer.width and (self.scores == 1).all()

    def bits(self, states: NDArray) -> NDArray:
        return states.take(self.owners, 1) == self.codes

    def states(self, bits: NDArray) -> NDArray:
        return np.add.reduceat(bits * self.codes, self.starts, axis=1, dtype=np.int16)


_coding = cached(LRUCache(256), key=lambda layer: layer.structure, lock=Lock())(_Coding)


class DiscreteEngine(FormulaEngine):
    """Sweeps and gradients by kernels. Exact sums stay with the formulas."""

    sweep_factor = 2.0

    @cached_property
    def in_bits(self) -> Any:
        """The binary machine with the same energy for every one-hot state."""
        machine, coding = self.machine, _coding(self.machine.visible)
        W = machine.W if coding.one_row_each else machine.W[coding.rows] * coding.scores
        return BINARY.build([W, machine.visible.bias, machine.hidden.bias])

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        return _DiscreteChains(self, start, rng, base, clamped)

    def scored(self, states: NDArray) -> Scored:
        return _DiscreteScored(states, _coding(self.machine.visible))


class _DiscreteChains(BinaryChains):
    def __init__(
        self, engine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        self.coding = coding = _coding(engine.machine.visible)
        super().__init__(
            engine.in_bits._engine,
            coding.bits(start),
            rng,
            base,
            self._clamps(clamped),
            coding.groups,
        )

    def _clamps(self, clamped: NDArray | None) -> NDArray | None:
        return None if clamped is None else clamped[:, self.coding.owners]

    @property
    def visible(self) -> NDArray:
        return self.coding.states(unpack(self.visible_bits, self.n_visible))

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.visible_bits[:] = pack(self.coding.bits(states))

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        super().retarget(model._engine.in_bits, self._clamps(clamped))


class _DiscreteScored(BinaryScored):
    def __init__(self, states: NDArray, coding: _Coding) -> None:
        super().__init__(coding.bits(states))
        self.coded, self.coding = states, coding

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.whole = model
        return super().aim(model._engine.in_bits, with_masses)

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        found, coding = super().gradient(weights), self.coding
        if not coding.one_row_each:
            firsts = np.flatnonzero(np.diff(coding.rows, prepend=-1))
            found["W"] = np.add.reduceat(found["W"] * coding.scores, firsts)
        return {
            k: found[k] if k in found else np.zeros_like(x)
            for k, x in self.whole.parameters.items()
        }

    def statistics(self) -> dict[str, NDArray]:
        found = super().statistics()
        if not self.coding.one_row_each:
            found["visible"] = self.whole.visible.statistic(self.coded.astype(np.float32))
        return found
