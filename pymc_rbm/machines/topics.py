"""Chains of a topic machine, which move on its hidden layer with the words summed out."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas, split_over_threads
from pymc_rbm.kernels.words import sweep_topics
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.general import FormulaChains, FormulaEngine
from pymc_rbm.machines.protocols import Chains


class Topics:
    """Hidden states under one set of weights, with their words' `chances` and `log_sums`.

    At a length of D words a state's log mass is ``hidden bias @ state + D * log_sum``.
    """

    def __init__(self, machine: Any, states: NDArray) -> None:
        self.states, self.factors = np.array(states, np.int8), machine._engine.factors
        self.bias = np.broadcast_to(machine.hidden.bias, states.shape).astype(float)
        with single_threaded_blas():
            logits = self.states.astype(machine.W.dtype) @ machine.W.T + machine.visible.bias
        peaks = logits.max(1, keepdims=True)
        masses = np.exp(logits - peaks)
        sums = masses.sum(1, keepdims=True)
        self.chances = (masses / sums).astype(self.factors.dtype, copy=False)
        self.log_sums = (np.log(sums) + peaks)[:, 0].astype(float)

    def keep(self, chains: NDArray) -> None:
        """Go on with copies of some chains."""
        for name in ("states", "bias", "chances", "log_sums"):
            setattr(self, name, getattr(self, name)[chains])

    def sweep(self, sizes: NDArray | float, count: int, rng: np.random.Generator) -> None:
        """Redraw every unit `count` times, each chain at its own length."""
        n_chains, n_hidden = self.states.shape
        noise, sizes = (
            rng.logistic(size=(n_chains, count, n_hidden)),
            np.full(n_chains, sizes, float),
        )
        run = partial(
            sweep_topics,
            self.factors,
            self.bias,
            sizes,
            self.states,
            self.chances,
            self.log_sums,
            noise,
        )
        split_over_threads(run, n_chains, 4.0 * noise.size * self.chances.shape[1])


def corners(machine: Any, count: int, rng: np.random.Generator) -> NDArray:
    """Return hidden states that each favour one word all they can, the likeliest words mostly.

    Such a state, or one near it, can hold all the mass of long documents, far from any chain.
    """
    W = machine.W - np.einsum(
        "v,vh->h", ON_ARRAYS.softmax(machine.visible.bias + machine.W.sum(1) / 2, 0), machine.W
    )
    ranked = np.argsort(-machine.visible.bias - np.maximum(W, 0).sum(1))
    ranks = (len(ranked) ** rng.random(count)).astype(int) - 1
    return W[ranked[ranks]] > 0


class TopicEngine(FormulaEngine):
    """For counts under binary hidden units."""

    @cached_property
    def factors(self) -> NDArray:
        """What turning each hidden unit on, and off, does to each word's mass."""
        W = self.machine.W.T
        # Single precision would lose the words that a large weight all but rules out.
        dtype = np.float32 if np.abs(W).max() < 15 else np.float64
        on = np.exp(np.clip(W, -300, 300), dtype=dtype, order="C")
        return np.stack([on, 1 / on])

    def chains(
        self, start: NDArray, rng: np.random.Generator, base: Any, clamped: NDArray | None
    ) -> Chains:
        return _TopicChains(self.machine, start, rng, base, clamped)


class _TopicChains(FormulaChains):
    def sweep(self, count: int) -> None:
        machine = self.machine
        with single_threaded_blas():
            self.hidden = machine.hidden.draw(
                bipartite.hidden_field(machine, self.states), self.rng
            )
            for done in range(1, count, 16):
                topics = Topics(machine, self.hidden)
                topics.sweep(machine.visible.size[..., 0], min(16, count - done), self.rng)
                self.hidden = topics.states.astype(self.states.dtype)
            if count:
                self.states = machine.visible.draw(
                    bipartite.visible_field(machine, self.hidden), self.rng
                )
