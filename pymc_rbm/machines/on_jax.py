"""A machine's sweeps, gradients and exact sums on JAX, traced from the layers' own formulas.

This module is imported only when that backend is asked for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from numpy.typing import NDArray

from pymc_rbm.layers.component import Structure
from pymc_rbm.layers.formulas import tracing_with
from pymc_rbm.machines import bipartite, sweeps
from pymc_rbm.machines.enumerator import BLOCK, FormulaEnumerator, narrow_side

_BLOCKS_AT_ONCE = 16


class _OnJax:
    softplus, sigmoid = staticmethod(jax.nn.softplus), staticmethod(jax.nn.sigmoid)
    softmax = staticmethod(jax.nn.softmax)

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name, None) or getattr(special, name)

    def ndtri_exp(self, x: Any) -> Any:
        return special.ndtri(jnp.exp(jnp.maximum(x.astype("float64"), -700)))

    def erfcx(self, x: Any) -> Any:
        wide = x.astype("float64")
        return (2 * jnp.exp(wide**2 + special.log_ndtr(-wide * 2**0.5))).astype(x.dtype)


class _Generator:
    """The part of NumPy's generator that layers draw with."""

    def __init__(self, key: Any) -> None:
        self.key = key

    def _draw(self, sampler: Callable, shape: tuple, dtype: Any = "float32") -> Any:
        self.key, key = jax.random.split(self.key)
        return sampler(key, shape, dtype)

    def random(self, shape: tuple) -> Any:
        return self._draw(jax.random.uniform, shape)

    def standard_normal(self, shape: tuple, dtype: Any) -> Any:
        return self._draw(jax.random.normal, shape, dtype)

    def standard_exponential(self, shape: tuple) -> Any:
        return self._draw(jax.random.exponential, shape)


@contextmanager
def _in_full_precision() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def _compiled(function: Callable) -> Callable:
    """Compile a function of a structure and arrays, once for each structure and set of shapes."""
    jitted = jax.jit(wraps(function)(tracing_with(_OnJax())(function)), static_argnums=0)
    return _in_full_precision()(lambda *arguments: jitted(*arguments))


def _padded(count: int) -> NDArray:
    """Return row numbers, with the last repeated, so that few lengths need compiling."""
    step = 2 ** max(count.bit_length() - 3, 3)
    return np.minimum(np.arange(-(-count // step) * step), count - 1)


@_compiled
def _sweep(
    structure: Structure, own: tuple, state: tuple, clamped: Any, seed: Any, count: Any
) -> Any:
    machine, key = structure.build(own), jax.random.key(seed)

    def step(number: Any, state: tuple) -> tuple:
        rng = _Generator(jax.random.fold_in(key, number))
        return tuple(x.astype(own[0].dtype) for x in sweeps.sweep(machine, state[0], clamped, rng))

    return jax.lax.fori_loop(0, count, step, state)


@_compiled
def _temper(
    structure: Structure,
    own: tuple,
    base: tuple,
    state: tuple,
    clamped: Any,
    seed: Any,
    betas: Any,
    count: Any,
) -> Any:
    path, key = sweeps.Path(structure.build(own), structure.build(base)), jax.random.key(seed)

    def step(number: Any, carry: tuple) -> tuple:
        rng = _Generator(jax.random.fold_in(key, number))
        position, gains = path.sweep(carry[0], betas[:, number], clamped, rng)
        position = jax.tree.map(lambda x: x.astype(own[0].dtype), position)
        return position, carry[1].at[:, number].set(jnp.stack(gains, 1).astype(betas.dtype))

    start = jax.tree.map(lambda x: x.astype(own[0].dtype), path.start(*state))
    position, gains = jax.lax.fori_loop(0, count, step, (start, jnp.zeros_like(betas)))
    return (position.visible, position.hidden), gains


class JaxChains:
    """Block Gibbs whose states stay on the device between calls."""

    def __init__(
        self, machine: Any, start: NDArray, rng: np.random.Generator, base: Any, clamped: Any
    ) -> None:
        self.rng, self.count = np.random.default_rng(rng.integers(2**63)), len(start)
        self.rows, self.origin = _padded(len(start)), base
        self.state: tuple = (start,)
        self.retarget(machine, clamped)

    def _arrays(self, model: Any) -> tuple:
        own = model.for_each_row(self.count).rows(self.rows).parameters.values()
        with _in_full_precision():
            return tuple(jnp.asarray(x, self.dtype) for x in own)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self.machine, states = model, np.asarray(self.state[0])[: self.count]
        self.dtype = model.for_draws().W.dtype if clamped is None else model.W.dtype
        self.own, self.visible = self._arrays(model), states
        self.base = self.own if self.origin is None else self._arrays(self.origin)
        self.clamped = None if clamped is None else clamped[self.rows]

    @property
    def visible(self) -> NDArray:
        return np.asarray(self.state[0])[: self.count].astype(self.machine.visible.storage)

    @visible.setter
    def visible(self, states: NDArray) -> None:
        hidden = np.zeros((len(self.rows), self.machine.hidden.n_units), self.dtype)
        self.state = states[self.rows].astype(self.dtype), hidden

    @property
    def hidden(self) -> NDArray:
        return np.asarray(self.state[1])[: self.count].astype(self.machine.hidden.storage)

    def sweep(self, count: int) -> None:
        rest = self.state, self.clamped, self.rng.integers(2**63), count
        self.state = _sweep(self.machine.structure, self.own, *rest)

    def temper(self, betas: NDArray) -> NDArray:
        count = betas.shape[1] // 2
        pairs = np.broadcast_to(betas, (self.count, 2 * count)).reshape(self.count, count, 2)
        pairs = pairs[self.rows][:, np.minimum(np.arange(2 ** count.bit_length()), count - 1)]
        rest = self.state, self.clamped, self.rng.integers(2**63), pairs.astype(self.dtype), count
        self.state, gains = _temper(self.machine.structure, self.own, self.base, *rest)
        return np.asarray(gains)[: self.count, :count].reshape(self.count, -1)


@_compiled
def _look(structure: Structure, own: tuple, owners: Any, states: Any) -> tuple:
    machine = structure.build(own).rows(owners)
    field = bipartite.hidden_field(machine, states)
    return -bipartite.free_energy(machine, states), machine.hidden.mean(field)


@_compiled
def _differentiate(
    structure: Structure, own: tuple, owners: Any, states: Any, weights: Any
) -> tuple:
    return jax.grad(
        lambda x: -weights @ bipartite.free_energy(structure.build(x).rows(owners), states)
    )(own)


class JaxScored:
    """Scores by the free energy, and gradients by differentiating it."""

    def __init__(self, states: NDArray) -> None:
        self.states, self.rows = states, _padded(len(states))

    def aim(self, model: Any, with_masses: bool = True) -> NDArray:
        self.model, count, dtype = model, len(self.states), model.for_draws().W.dtype
        with _in_full_precision():
            own = tuple(jnp.asarray(x, dtype) for x in model.parameters.values())
            states = jnp.asarray(self.states[self.rows], dtype)
        self.arguments = model.structure, own, self.rows * model.n_members // count, states
        masses, self.means = _look(*self.arguments)
        return np.asarray(masses, float)[:count]

    def gradient(self, weights: NDArray) -> dict[str, NDArray]:
        padded = np.pad(weights, (0, len(self.rows) - len(weights))).astype(self.means.dtype)
        slopes = _differentiate(*self.arguments, padded)
        return dict(zip(self.model.parameters, map(np.array, slopes), strict=True))

    def statistics(self) -> dict[str, NDArray]:
        layer, count = self.model.for_each_row(len(self.states)).visible, len(self.states)
        visible = layer.statistic(self.states.astype(self.means.dtype))
        return {"visible": visible, "hidden": np.asarray(self.means)[:count]}


@_compiled
def _sum_blocks(structure: Structure, own: tuple, blocks: Any) -> Any:
    layer, free_energy = narrow_side(machine := structure.build(own))

    def log_mass(block: Any) -> Any:
        numbers = block * BLOCK + jnp.arange(int(min(layer.n_states, BLOCK)))
        masses = -free_energy(machine, layer.states(numbers).astype("float64")[:, None])
        return special.logsumexp(masses, 0, where=numbers[:, None] < layer.n_states)

    return jax.lax.map(log_mass, blocks, batch_size=_BLOCKS_AT_ONCE)


class JaxEnumerator(FormulaEnumerator):
    """The blocks' masses come from the device, in double precision."""

    def log_masses(self, start: int, stop: int) -> NDArray:
        own = tuple(np.asarray(x, float) for x in self.machine.parameters.values())
        blocks = start + (_padded(stop - start) if stop - start > 1 else np.arange(1))
        return np.asarray(_sum_blocks(self.machine.structure, own, blocks))[: stop - start].T


class JaxEngine:
    """What takes the place of a machine's own engine."""

    def __init__(self, machine: Any) -> None:
        if machine.visible.kernel == "counts":
            raise ValueError('Word counts cannot use backend="jax".')
        self.chains, self.scored = partial(JaxChains, machine), JaxScored
        self.enumerator = partial(JaxEnumerator, machine)
