"""Finding annealing paths that between them reach all of a model's mass.

A forward run can miss a mode altogether, and a backward run from its own end points then agrees
with it. So *probes*, from dispersed starts, are annealed back too. One that finds more mass than
the forward run allows gets a path of its own, from a base fitted around it. Each state is shared
among the paths in proportion to their bases' probabilities for it, so nothing is counted twice.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.machines import EnergyModel
from pymc_rbm.progress import ignore
from pymc_rbm.sampling.annealing import Run, Schedule, anneal, effective_size, log_mean
from pymc_rbm.sampling.sweeps import dispersed_starts

_PROBES, _PILOT_CHAINS, _RETESTS, _FIRST_STEPS = 64, 64, 16, 64
_MAX_PATHS = 32
_NEGLIGIBLE = 8.0  # nats below the whole


class OutOfSweeps(Exception):
    """The budget does not cover the next run."""


@dataclass(eq=False)
class Path:
    """A base, the way from it to the model, and the latest runs along that way."""

    base: EnergyModel
    schedule: Schedule
    n_chains: int = _PILOT_CHAINS
    pilot: Run | None = None
    earlier_variance: float = np.inf


def default_sweeps(model: EnergyModel) -> int:
    """Return the budget of sweeps, over all chains, which takes a few minutes at most."""
    return int(min(1e14 / model.sweep_cost, 3e8))


def observe(
    model: EnergyModel,
    states: NDArray,
    sweeps: int,
    rng: np.random.Generator,
    clamped: NDArray | None = None,
) -> NDArray:
    """Return eight looks at chains from the given states, as ``(chains, 8, units)``."""
    chains, looks = model.chains(states, rng, clamped=clamped), []
    for _ in range(8):
        chains.sweep(sweeps)
        looks.append(chains.visible)
    return np.stack(looks, axis=1)


def suitable_base(model: EnergyModel, starts: NDArray, rng: np.random.Generator) -> EnergyModel:
    """Return the base that learning recorded or else one amid the modes that `starts` fall into."""
    if model.hints is not None and not model.batch_shape:
        return model.hints.base
    looks = observe(model, starts, 8, rng)[:, 4:]
    return model.base(looks.reshape(*model.batch_shape, -1, looks.shape[-1]), rng)


class Survey:
    """The paths to one model, and the budget that they draw on."""

    def __init__(
        self,
        model: EnergyModel,
        rng: np.random.Generator,
        max_sweeps: float,
        known: NDArray | None = None,
        advance: Callable[[float], None] = ignore,
    ) -> None:
        self.model, self.rng, self.advance = model, rng, advance
        self.max_sweeps, self.spent = max_sweeps, 0
        starts = dispersed_starts(model, _PROBES, rng, known)
        self.probes = observe(model, starts, 4, rng)[:, -1]
        # Each probe's latest backward estimate of log Z, and the path that it took.
        self.claims, self.claimed_on = np.full(_PROBES, np.nan), np.zeros(_PROBES, int)
        steps = int(np.clip(max_sweeps // (_PROBES + _PILOT_CHAINS), 1, _FIRST_STEPS))
        self.paths = [Path(suitable_base(model, starts, rng), Schedule(steps))]

    def run(self, path: Path, start: int | NDArray) -> Run:
        """Anneal along a path, forward or backward, if the budget allows."""
        sweeps = (start if isinstance(start, int) else len(start)) * path.schedule.steps
        if self.spent + sweeps > max(self.max_sweeps, _PROBES + _PILOT_CHAINS):
            raise OutOfSweeps
        self.spent += sweeps
        return anneal(self.model, path.base, path.schedule, start, self.rng, self.advance)

    def log_shares(self, states: NDArray) -> NDArray:
        """Return the log of each path's share of each state, as ``(paths, states)``."""
        if len(self.paths) == 1:
            return np.zeros((1, len(states)))
        bases = [path.base for path in self.paths]
        log_q = np.array([-b.row_free_energy(states) - b.independent_log_z() for b in bases])
        return log_q - log_sum(log_q, 0)

    def credited(self, path: Path, run: Run) -> NDArray:
        """Return a forward run's log weights for the part of Z that its path answers for."""
        return run.log_weights + self.log_shares(run.states)[self.paths.index(path)]

    def pilots(self) -> list[tuple[Path, Run]]:
        """Return each path that has been tried, with its latest forward run."""
        return [(path, path.pilot) for path in self.paths if path.pilot is not None]

    def weighty(self) -> list[tuple[Path, Run]]:
        """Return the tried paths whose part of Z may matter."""
        pilots = self.pilots()
        parts = [log_mean(self.credited(path, run))[0] for path, run in pilots]
        floor = log_sum(np.array(parts)) - _NEGLIGIBLE
        return [
            (path, run)
            for (path, run), part in zip(pilots, parts, strict=True)
            if part + run.log_weights.var() > floor or (self.probed(path) > floor).any()
        ]

    def probed(self, path: Path) -> NDArray:
        """Return the log mass that each of a path's probes has lately claimed."""
        return self.claims[(self.claimed_on == self.paths.index(path)) & ~np.isnan(self.claims)]

    def explore(self) -> None:
        """Lengthen and add paths until their weights are even and no probe finds more mass."""
        while True:
            for path in self.paths:
                if path.pilot is None or path.pilot.steps != path.schedule.steps:
                    path.pilot = self.run(path, path.n_chains)
                    self.claims[self._own_probes(path)] = np.nan
                self._probe(path)
            troubled = [path for path, _ in self.weighty() if not self._clear_suspects(path)]
            short = [
                path
                for path, pilot in self.weighty()
                if path in troubled or not self._is_ready(path, pilot)
            ]
            if not short:
                return
            for path in short:
                self.lengthen(path)

    def _is_ready(self, path: Path, pilot: Run) -> bool:
        # A pilot's weights can look even by luck. Their variance tells, unless it comes from frozen
        # modes, which shows by its not falling with more steps.
        hasty = 1.5 < pilot.log_weights.var() < 0.6 * path.earlier_variance
        return not hasty and (_is_even(pilot.log_weights) or _is_even(self.credited(path, pilot)))

    def watch(self, state: NDArray) -> None:
        """Make a state a probe, in place of the one that claims the least."""
        place = np.argmin(np.nan_to_num(self.claims, nan=np.inf))
        self.probes[place], self.claims[place] = state, np.nan

    def _clear_suspects(self, path: Path) -> bool:
        while (suspect := self._suspect(path)) is not None:
            if len(self.paths) == _MAX_PATHS or not self._add_path(
                suspect, path.schedule.steps // 4
            ):
                return False
        return True

    def _add_path(self, suspect: NDArray, max_steps: int) -> bool:
        # A path of its own helps a mode only if that is much shorter than the one it has.
        # Otherwise the suspect merely shows that annealing is still too fast.
        copies = np.repeat(suspect[None], _RETESTS, 0)
        looks = observe(self.model, copies, 1, self.rng)
        path = Path(
            self.model.base(looks.reshape(-1, looks.shape[-1]), self.rng), Schedule(_FIRST_STEPS)
        )
        while True:
            path.pilot = self.run(path, path.n_chains)
            if _is_even(path.pilot.log_weights) and np.median(
                self.run(path, copies).log_weights
            ) <= _limit(path.pilot):
                break
            self.lengthen(path)
            if path.schedule.steps > max_steps:
                return False
        self.paths.append(path)
        if self.log_shares(suspect[None]).argmax() != len(self.paths) - 1:
            self.paths.pop()
            return False
        for each in self.paths:
            self._probe(each)
        return True

    def lengthen(self, path: Path) -> None:
        """Give a path more steps, and more chains in case it is the modes that are uneven."""
        assert path.pilot is not None
        path.earlier_variance = path.pilot.log_weights.var()
        factor = np.clip(path.earlier_variance / 0.8, 2, 6)
        path.schedule = path.schedule.adapted([path.pilot], int(path.schedule.steps * factor))
        path.n_chains += _PILOT_CHAINS // 8

    def _own_probes(self, path: Path) -> NDArray:
        return np.flatnonzero(self.log_shares(self.probes).argmax(0) == self.paths.index(path))

    def _probe(self, path: Path) -> None:
        own, place = self._own_probes(path), self.paths.index(path)
        due = own[np.isnan(self.claims[own]) | (self.claimed_on[own] != place)]
        if len(due):
            self.claims[due], self.claimed_on[due] = (
                self.run(path, self.probes[due]).log_weights,
                place,
            )

    def _suspect(self, path: Path) -> NDArray | None:
        assert path.pilot is not None
        whole = log_sum(np.array([log_mean(self.credited(*each))[0] for each in self.pilots()]))
        limit, own = max(_limit(path.pilot), whole - _NEGLIGIBLE), self._own_probes(path)
        for probe in own[np.argsort(-self.claims[own])[:3]]:
            if self.claims[probe] > limit:
                again = self.run(path, np.repeat(self.probes[probe][None], _RETESTS, 0))
                self.claims[probe] = np.median(again.log_weights)
                if self.claims[probe] > limit:
                    return self.probes[probe]
        return None


def _is_even(log_weights: NDArray) -> bool:
    return effective_size(log_weights) > _PILOT_CHAINS / 3


def typical_spread(forward: Run) -> float:
    """Return the log weights' standard deviation, but for chains lost in light modes."""
    weights = forward.log_weights
    return min(weights.std(), 2 * weights[weights >= np.median(weights)].std())


def _limit(forward: Run) -> float:
    # If the forward log weights are normal, backward ones from true draws have the same spread,
    # and a mean that is higher by their variance.
    spread = typical_spread(forward)
    return log_mean(forward.log_weights)[0] + spread**2 / 2 + 2 * spread + 0.5
