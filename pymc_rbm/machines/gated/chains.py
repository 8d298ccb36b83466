"""Chains of a gated model, which run in its whitened coordinates."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.elementwise import coins, normals
from pymc_rbm.kernels.hamiltonian import run_trajectories
from pymc_rbm.kernels.lanes import LANES, empty_lanes
from pymc_rbm.kernels.threads import single_threaded_blas, split_over_threads
from pymc_rbm.kernels.units import new_streams
from pymc_rbm.layers.formulas import evaluate


class HamiltonianChains:
    """A sweep is one trajectory of Hamiltonian Monte Carlo, with the gates summed out."""

    def __init__(
        self, machine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        machine.require_numba()
        if clamped is not None:
            raise machine.lacks("sum out gaps or be given cells")
        self.rng, self.base = np.random.default_rng(rng.integers(2**63)), base
        self.streams = new_streams(self.rng, -(-len(start) // LANES))
        self._aim(machine, start)

    def _aim(self, machine: Any, states: NDArray) -> None:
        self.machine = machine.for_each_row(len(states))
        self.weights = tuple(np.array(x, np.float32, order="C") for x in machine.gating())
        self.visible = states
        self.earlier, self._arrays = self.x, None

    @property
    def visible(self) -> NDArray:
        return self.machine.coloured(self.x)

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.x = evaluate(type(self.machine).whitened, self.machine, states).astype(np.float32)

    @property
    def hidden(self) -> NDArray:
        field = evaluate(type(self.machine).gate_field, self.machine, self.earlier)[0]
        return self.machine.hidden.draw(field, self.rng).astype(np.int8)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self._aim(model, self.visible)

    def _by_lane(self, values: NDArray) -> NDArray:
        lanes = empty_lanes(len(self.streams), values.shape[-1])
        if values.ndim == 1:
            lanes[:] = values[:, None]
        else:  # the last group is filled up with copies of the last chain
            rows = np.minimum(np.arange(len(lanes) * LANES), len(values) - 1)
            lanes[:] = values[rows].reshape(len(lanes), LANES, -1).mT
        return lanes

    def _by_chain(self, lanes: NDArray) -> NDArray:
        return lanes.mT.reshape(-1, lanes.shape[1])[: len(self.x)]

    def _constants(self) -> tuple:
        machine, width = self.machine, self.x.shape[1]
        centres, precisions = np.zeros(width), np.ones(width)
        if self.base is not None:
            base = self.base.for_each_row(len(self.x))
            centres = evaluate(type(machine).whitened, machine, base.visible.bias)
            spread = evaluate(np.matmul, self.base._colouring, machine.whitening)
            precisions = 1 / np.square(spread).sum(-2)
        return (
            (*self.weights, *(np.ascontiguousarray(x.T) for x in self.weights)),
            self._by_lane(machine.hidden.bias),
            (self._by_lane(centres), self._by_lane(precisions)),
            (float(precisions.max()), machine.curvature),
        )

    def _run(self, betas: NDArray) -> NDArray:
        self._arrays = self._arrays or self._constants()  # type: ignore[assignment]
        states, betas = self._by_lane(self.x), self._by_lane(betas)
        gains = np.empty_like(betas)
        run = partial(run_trajectories, *self._arrays, states, self.streams, betas, gains)  # type: ignore[misc]
        split_over_threads(run, len(states), betas.size * self.machine.sweep_cost)
        self.earlier, self.x = self.x, self._by_chain(states)
        return self._by_chain(gains)

    def sweep(self, count: int) -> None:
        for done in range(0, count, 256):
            self._run(np.ones(min(256, count - done)))

    def temper(self, betas: NDArray) -> NDArray:
        # The base's gates are idle, but count in its mass.
        gates = (self.base or self.machine).for_each_row(len(self.x)).hidden
        return self._run(betas) - np.reshape(gates.log_normaliser(0.0), (-1, 1))


class SlabChains(HamiltonianChains):
    """A sweep draws the spikes with the slabs summed out, then the slabs, and then x."""

    def sweep(self, count: int) -> None:
        linear, filters, _ = self.weights
        means, rng = self.machine.slab_mean.ravel().astype(np.float32), self.rng
        bias, size = self.machine.hidden.bias.astype(np.float32), len(means) // linear.shape[1]
        with single_threaded_blas():
            for _ in range(count):
                self.earlier, responses = self.x, self.x @ filters
                terms = (responses / 2 + means) * responses
                spikes = coins(sum((terms[:, k::size] for k in range(size)), bias), rng)
                slabs = normals(responses.shape, rng)
                slabs += responses + means
                for k in range(size):
                    slabs[:, k::size] *= spikes
                self.x = slabs @ filters.T + normals(self.x.shape, rng)
