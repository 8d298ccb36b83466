"""Gibbs chains of a deep belief network, in which causes explain each other away."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.explaining import explain_away
from pymc_rbm.kernels.threads import single_threaded_blas, split_over_threads
from pymc_rbm.kernels.units import pad_rows
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.deep.latent import FEW_STATES
from pymc_rbm.machines.enumerator import choose


class BeliefChains:
    """A state for every layer. A sweep redraws them from the top down.

    Few causes are redrawn exactly whenever anything was changed from outside, since another step
    method may have moved the parameters with them summed out.
    """

    def __init__(self, model: Any, start: NDArray, rng: np.random.Generator, clamped: Any) -> None:
        self.rng, self.states = np.random.default_rng(rng.integers(2**63)), [start]
        self.retarget(model, clamped)
        self.visible = start
        with single_threaded_blas():
            for machine in self.machines:
                self.states.append(self._drawn_above(machine, self.states[-1]))

    @property
    def visible(self) -> NDArray:
        return self.states[0].astype(self.model.visible.storage)

    @visible.setter
    def visible(self, states: NDArray) -> None:
        self.states[0], self.stale = np.array(states, self.machines[0].W.dtype), True

    @property
    def hidden(self) -> NDArray:
        return np.hstack(self.states[1:]).astype(np.int8)

    def retarget(self, model: Any, clamped: NDArray | None = None) -> None:
        self.model, self.clamped = model.for_each_row(len(self.states[0])), clamped
        self.machines = [machine.for_draws() for machine in self.model.machines]
        self.rows = [pad_rows(machine.W.T, 0) for machine in self.machines[:-1]]
        self.stale = True

    def _drawn_above(self, machine: Any, states: NDArray) -> NDArray:
        field = bipartite.hidden_field(machine, states.astype(machine.W.dtype))
        return machine.hidden.draw(field, self.rng)

    def _redraw_exactly(self) -> None:
        model, rows = self.model, np.arange(len(self.states[0]))
        for layer in range(1, len(self.machines)):
            causes, terms = model.by_cause(self.states[layer - 1].astype(float))
            chosen = causes.reshape(len(causes), -1)[choose(terms.T, rows, self.rng)]
            self.states[layer], model = chosen.astype(self.machines[layer].W.dtype), model.above

    def _explain(self, layer: int) -> None:
        below, above = self.machines[layer - 1 : layer + 1]
        causes = self.states[layer].astype(below.W.dtype)
        drives = above.visible.bias + bipartite.visible_field(above, self.states[layer + 1])
        drives = drives + bipartite.hidden_field(below, self.states[layer - 1])
        drives, field = drives - self.rng.logistic(size=drives.shape), below.down(causes)
        if below.visible.kernel == "binary":
            fields = pad_rows(below.visible.bias + field, -1e4)
            run = partial(explain_away, self.rows[layer - 1], fields, drives, causes)
            split_over_threads(run, len(causes), 32 * len(causes) * below.sweep_cost)
        else:
            present = below.visible.log_normaliser(field)
            for unit, weights in enumerate(below.W.T):
                sign = 1 - 2 * causes[:, unit]
                other = below.visible.log_normaliser(field + sign[:, None] * weights)
                flipped = sign * drives[:, unit] > other - present
                causes[:, unit] += sign * flipped
                field += (sign * flipped)[:, None] * weights
                present = np.where(flipped, other, present)
        self.states[layer] = causes

    def sweep(self, count: int) -> None:
        with single_threaded_blas():
            if self.stale and self.model.n_summed <= FEW_STATES:
                self._redraw_exactly()
            self.stale, first = False, self.machines[0]
            for _ in range(count):
                self.states[-1] = self._drawn_above(self.machines[-1], self.states[-2])
                for layer in range(len(self.machines) - 1, 0, -1):
                    self._explain(layer)
                drawn = self.model.emitting.draw(first.down(self.states[1]), self.rng)
                kept = False if self.clamped is None else self.clamped
                self.states[0] = np.where(kept, self.states[0], drawn).astype(first.W.dtype)

    def temper(self, betas: NDArray) -> NDArray:
        raise self.model.lacks("be tempered here")
