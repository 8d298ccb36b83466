"""The operations of a machine with two binary layers, on the numba kernels."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from scipy.special import expit

from pymc_rbm.kernels import enumeration
from pymc_rbm.kernels.gibbs import run_sweeps
from pymc_rbm.kernels.gradient import accumulate_pairs, list_active
from pymc_rbm.kernels.lanes import LANES, empty_lanes
from pymc_rbm.kernels.pseudo import pseudo_log_probs
from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.units import pack, pad_rows, tile_both_ways, unpack
from pymc_rbm.machines.binary_log_z import binary_log_z
from pymc_rbm.machines.general import FormulaEngine, enumerates_hidden
from pymc_rbm.machines.model import Chains, Enumerator, Gradient

_NO_GAINS = np.empty((0, 0), np.float32)
_ONES = np.ones((1, 8192), np.float32)
_WORK_PER_CALL = 2e10  # a tenth of a second, so that Ctrl-C is heard


class BinaryEngine(FormulaEngine):
    """Kernels in place of the formulas."""

    term_cost = 1.0

    @cached_property
    def tiles(self) -> tuple[NDArray, NDArray, int]:
        """The weights into the visible and into the hidden layer, and sweeps between refreshes."""
        W = np.require(self.machine.W, np.float32, ["C", "W"])
        to_visible, to_hidden, largest = tile_both_ways(W)
        return to_visible, to_hidden, 64 if largest < 64 else 1

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        return BinaryChains(self, start, rng, base, clamped)

    def enumerator(self) -> Enumerator:
        return BinaryEnumerator(self.machine)

    def log_z_graph(self) -> TensorVariable:
        return binary_log_z(self.machine.W, self.machine.visible.bias, self.machine.hidden.bias)

    def gradient(self, states: NDArray, weights: NDArray) -> Gradient:
        machine, to_hidden = self.machine, self.tiles[1]
        n_visible, n_hidden = machine.W.shape
        weights = weights.astype(np.float32)
        lists = list_active(pack(states), weights, n_visible)
        means, pairs = (
            empty_lanes(len(to_hidden), len(states)),
            empty_lanes(n_visible, len(to_hidden)),
        )
        fill = partial(
            accumulate_pairs, to_hidden, pad_rows(machine.hidden.bias, 0), *lists, means, pairs
        )
        split_over_threads(fill, len(to_hidden), len(states) * machine.sweep_cost)
        hidden = means.swapaxes(0, 1).reshape(len(states), -1)[:, :n_hidden]
        parameters = {"W": pairs.reshape(n_visible, -1)[:, :n_hidden]}
        positive = np.maximum(weights, 0)
        both = np.stack([weights, positive / max(positive.sum(), 1e-30)])
        fields, centres = {}, {}
        for part, statistic in {"visible": states, "hidden": hidden}.items():
            statistic = statistic.astype(np.float32, copy=False)
            fields[part], centres[part] = np.einsum("kn,nu->ku", both, statistic)
            bias = getattr(machine, part).bias
            by_row = fields[part]
            if bias.size > bias.shape[-1]:
                runs = statistic.reshape(len(bias), -1, bias.shape[-1])
                by_row = np.einsum("rn,rnu->ru", weights.reshape(len(bias), -1), runs)
            parameters[f"{part}_bias"] = by_row.reshape(bias.shape)
        return Gradient(parameters, fields, centres)

    def pseudo_log_prob(self, states: NDArray) -> NDArray:
        def score(start: int, stop: int) -> NDArray:
            part = self.machine.rows(slice(start, stop))
            arrays = (part.W, np.atleast_2d(part.visible.bias), np.atleast_2d(part.hidden.bias))
            return pseudo_log_probs(*(np.array(a, float) for a in arrays), states[start:stop] > 0)

        work = 8.0 * len(states) * self.machine.sweep_cost
        return np.concatenate(split_over_threads(score, len(states), work))


class BinaryChains:
    """Chains whose states are bits, and whose random streams are one word each."""

    def __init__(
        self,
        engine: BinaryEngine,
        start: NDArray,
        rng: np.random.Generator,
        base: Any,
        clamped: Any,
    ) -> None:
        self.n_visible, self.n_hidden = engine.machine.W.shape
        self.visible_bits = pack(start)
        self.hidden_bits = np.zeros((len(start), -(-self.n_hidden // LANES)), np.uint64)
        self.streams = rng.integers(2**64, size=len(start), dtype=np.uint64)
        self.base, self.flip_rate = base, 0.0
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

    def _aim(self, engine: BinaryEngine, clamped: NDArray | None) -> None:
        machine = engine.machine
        *tiles, self.refresh_every = engine.tiles
        self.sweep_cost, self.layers = len(self.streams) * machine.sweep_cost, []
        for part, weights, bits in zip(
            machine.parts, tiles, (self.visible_bits, self.hidden_bits), strict=True
        ):
            base = getattr(machine, part).bias
            slope = np.zeros(base.shape[-1])
            if self.base is not None:
                origin = getattr(self.base, part).bias
                base, slope = origin, base - origin
            if clamped is not None and part == "visible":
                base = base.reshape(-1, self.n_visible)
                each = np.repeat(base, len(bits) // len(base), axis=0)
                base = np.where(clamped, np.where(self.visible, np.inf, -np.inf), each)
            self.layers.append((weights, pad_rows(base, -np.inf), pad_rows(slope, 0), bits))

    def _run(self, betas: NDArray, gains: NDArray) -> int:
        run = partial(run_sweeps, *self.layers, self.streams, betas, gains, self.refresh_every)
        return sum(split_over_threads(run, len(self.streams), self.sweep_cost * betas.shape[1] / 2))

    def sweep(self, count: int) -> None:
        stride = int(min(max(_WORK_PER_CALL / self.sweep_cost, 8), _ONES.size // 2))
        flips = 0
        for done in range(0, count, stride):
            flips += self._run(_ONES[:, : 2 * min(stride, count - done)], _NO_GAINS)
        self.flip_rate = flips / (max(count, 1) * len(self.streams) * self.n_visible)

    def temper(self, betas: NDArray) -> NDArray:
        gains = np.empty((len(self.streams), betas.shape[1]), np.float32)
        flips = self._run(np.ascontiguousarray(betas, np.float32), gains)
        self.flip_rate = 2 * flips / (gains.size * self.n_visible)
        return gains


class BinaryEnumerator:
    """Sums over the narrower layer, in the blocks of the enumeration kernel."""

    def __init__(self, machine: Any) -> None:
        self.machine, self.over_hidden = machine, enumerates_hidden(machine)
        W, wide, narrow = machine.W, machine.visible.bias, machine.hidden.bias
        if not self.over_hidden:
            W, wide, narrow = W.mT, narrow, wide
        self.arrays = [
            np.require(value.reshape(-1, *value.shape[-ndim:]), float, ["C", "W"])
            for value, ndim in ((W, 2), (wide, 1), (narrow, 1))
        ]
        self.n_blocks = 2 ** max(W.shape[-1] - enumeration.LOW_BITS, 0)

    def log_masses(self, start: int, stop: int) -> NDArray:
        return enumeration.sum_blocks(*self.arrays, start, stop, False)[0]

    def draw(self, rows: NDArray, blocks: NDArray, rng: np.random.Generator) -> NDArray:
        W, wide, narrow = self.arrays
        order, uniforms = np.lexsort((blocks, rows)), rng.random(len(rows))
        numbers = np.empty(len(rows), np.int64)

        def pick(start: int, stop: int) -> None:
            part = order[start:stop]
            numbers[part] = enumeration.pick_states(
                *self.arrays, rows[part], blocks[part], uniforms[part]
            )

        split_over_threads(pick, len(rows), min(len(rows), self.n_blocks) * 256.0 * W.shape[1])
        states = (numbers[:, None] >> np.arange(narrow.shape[1]) & 1).astype(np.int8)
        if not self.over_hidden:
            return states
        h = states.astype(float)
        field = (
            np.einsum("nh,vh->nv", h, W[0]) if len(W) == 1 else np.einsum("nh,nvh->nv", h, W[rows])
        )
        return (rng.random(field.shape) < expit(field + wide[rows % len(wide)])).view(np.int8)
