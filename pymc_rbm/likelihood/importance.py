"""The textbook estimators, which take their effort from the user and check one side only."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.likelihood.bracket import WIDTH, runs_table
from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.limits import MAX_CELLS, MAX_WORK, refuse_past, whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.progress import progress_bar
from pymc_rbm.sampling.annealing import Run, Schedule, anneal, effective_size, log_mean
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.survey import suitable_base
from pymc_rbm.sampling.sweeps import dispersed_starts
from pymc_rbm.tables.table import row_chunks

#: The default numbers of chains and of steps.
EFFORT = {
    "is": (100_000, 1),
    "ais": (500, 5000),
    "reverse-ais": (500, 5000),
    "raise": (10, 5000),
    "csl": (10_000, 1),
}


class Estimator:
    """One named method on one model, with its effort checked."""

    def __init__(
        self,
        model: EnergyModel,
        method: str,
        chains: int | None,
        steps: int | None,
        rng: np.random.Generator,
        progressbar: bool,
    ) -> None:
        self.model, self.method, self.rng, self.progressbar = model, method, rng, progressbar
        self.chains = EFFORT[method][0] if chains is None else whole_number("chains", chains, 2)
        self.steps = EFFORT[method][1] if steps is None else whole_number("steps", steps)
        self._afford(1)
        self.base = suitable_base(model, dispersed_starts(model, 64, rng), rng)

    def _afford(self, n_rows: int) -> None:
        request = f"{self.method!r} with {self.chains} chains and {self.steps} steps"
        refuse_past(MAX_CELLS, self.chains * self.model.visible.n_units, "cells", request)
        refuse_past(
            MAX_WORK,
            n_rows * self.chains * self.steps * int(self.model.sweep_cost),
            "operations",
            request,
        )

    def _anneal(self, start: int | NDArray, advance: Callable[[float], None]) -> Run:
        return anneal(self.model, self.base, Schedule(self.steps), start, self.rng, advance)

    def _bar(self, n_rows: int = 1):  # type: ignore[no-untyped-def]
        return progress_bar("Annealing", n_rows * self.chains * self.steps, self.progressbar)

    def weighted_states(self) -> tuple[NDArray, NDArray]:
        """Return states, and log weights whose mean exponential is unbiased for Z."""
        if self.method == "ais":
            with self._bar() as advance:
                run = self._anneal(self.chains, advance)
            return run.states, run.log_weights
        chains = self.base.chains(
            np.zeros((self.chains, self.model.visible.n_units), np.int8), self.rng
        )
        chains.sweep(1)
        states = chains.visible
        log_proposal = -self.base.row_free_energy(states) - self.base.independent_log_z()
        return states, -self.model.row_free_energy(states) - log_proposal

    def log_z(self, tol: float) -> Estimate:
        """Estimate log Z: from below, or by reverse annealing from above."""
        sign = -1 if self.method == "reverse-ais" else 1
        if sign > 0:
            log_weights = self.weighted_states()[1]
        else:
            start = draw_states(self.model, (self.chains,), self.rng, progressbar=self.progressbar)[
                0
            ]
            with self._bar() as advance:
                log_weights = self._anneal(start, advance).log_weights
        value, error = log_mean(sign * log_weights)
        lower, upper = sorted([sign * (value - WIDTH * error), sign * np.inf])
        # With few effective weights the error is itself a guess.
        converged = WIDTH * error <= tol and effective_size(sign * log_weights) >= min(
            30, self.chains / 2
        )
        runs = runs_table([("forward" if sign > 0 else "backward", 0, self.steps, log_weights)])
        return Estimate(sign * value, lower, upper, error, self.method, bool(converged), runs)

    def raise_log_prob(self, states: NDArray) -> NDArray:
        """Anneal backward from each row (Burda, Grosse and Salakhutdinov, 2015)."""
        self._afford(len(states))
        inverse_z = np.empty(len(states))
        with self._bar(len(states)) as advance:
            for rows in row_chunks(len(states), self.chains * states.shape[1]):
                run = self._anneal(np.repeat(states[rows], self.chains, 0), advance)
                inverse_z[rows] = log_sum(-run.log_weights.reshape(-1, self.chains))
        return inverse_z - np.log(self.chains) - self.model.row_free_energy(states)

    def conservative(self) -> Callable[[NDArray], NDArray]:
        """Return the log of the mean of p(v | h) over draws of h (Bengio, Yao and Cho, 2014)."""
        start = draw_states(self.model, (self.chains,), self.rng, progressbar=self.progressbar)[0]
        chains = self.model.chains(start, self.rng)
        chains.sweep(1)
        hidden = chains.hidden

        def log_prob(states: NDArray) -> NDArray:
            total = np.full(len(states), -np.inf)
            for part in row_chunks(self.chains, max(states.shape)):
                conditionals = self.model.log_conditionals(states, hidden[part])
                total = np.logaddexp(total, log_sum(conditionals))
            return total - np.log(self.chains)

        return log_prob
