"""The default estimate of log Z beyond enumeration: annealing in both directions."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.sampling.annealing import Run, log_mean, resample
from pymc_rbm.sampling.survey import OutOfSweeps, Path, Survey, typical_spread

#: Standard errors in half a bracket.
WIDTH = 2.58
_MARGIN = 1.3  # the fresh run is planned this much tighter than it has to be
_MIN_CHAINS = 128
_RANGE = 2.5  # nats below a typical weight, within which the directions are compared


class Leg(NamedTuple):
    """The runs along one path, and the forward log weights for its part of Z."""

    path: Path
    forward: Run
    credited: NDArray
    backward: Run | None = None

    def gap(self) -> tuple[float, float]:
        """Return how far the backward estimate lies above the forward one, and its error."""
        weights = self.forward.log_weights
        if self.backward is None:
            return weights.var(), 0.0
        # Backward chains cannot see the light modes in which forward ones may end, so both
        # directions leave those out: Crooks' identity holds for any range of weights.
        floor = np.average(weights, weights=np.exp(self.credited - self.credited.max())) - _RANGE
        kept, kept_error = log_mean(np.where(weights > floor, self.credited - weights, -np.inf))
        back = self.backward.log_weights
        inverse, error = log_mean(np.where(back > floor, -back, -np.inf))
        return kept - inverse - log_mean(self.credited)[0], np.hypot(error, kept_error)


def bracket(survey: Survey, tol: float) -> tuple[Estimate, list[Leg]]:
    """Return the estimate, and the runs that it rests on.

    Earlier runs decide when to stop. The estimate comes from a fresh one.
    """
    legs: list[Leg] = []
    try:
        for attempt in itertools.count(1):
            survey.explore()
            legs = _fresh_legs(survey, tol / WIDTH / (_MARGIN * 1.15 ** max(attempt - 2, 0)))
            if (estimate := _combine(survey, legs, tol)).converged:
                return estimate, legs
            for leg in legs:
                survey.watch(leg.forward.states[leg.credited.argmax()])
                gap, error = leg.gap()
                if abs(gap) > max(tol, WIDTH * np.hypot(error, log_mean(leg.credited)[1])):
                    survey.lengthen(leg.path)
    except OutOfSweeps:
        legs = legs or [Leg(path, run, survey.credited(path, run)) for path, run in survey.pilots()]
    rough = _combine(survey, legs, tol)
    lower = min(rough.lower, rough.value - tol)
    upper = max(rough.upper, rough.value + tol, float(np.nanmax(survey.claims, initial=-np.inf)))
    return replace(rough, lower=lower, upper=upper, converged=False), legs


def _fresh_legs(survey: Survey, error: float) -> list[Leg]:
    pilots, legs = survey.weighty(), []
    credited = [survey.credited(path, run) for path, run in pilots]
    whole = log_sum(np.array([log_mean(weights)[0] for weights in credited]))
    # A small pilot seldom shows its weights' tail, so a log-normal one is the least to expect.
    spreads = np.array(
        [
            max(
                shares.std(ddof=1),
                shares.mean() * np.sqrt(np.expm1(min(typical_spread(run), 1) ** 2)),
            )
            for shares, (_, run) in zip((np.exp(w - whole) for w in credited), pilots, strict=True)
        ]
    )
    for (path, pilot), spread in zip(pilots, spreads, strict=True):
        # Where the log weights vary, more steps cost no more than more chains, and thin the tails.
        needed = spread * spreads.sum() / error**2
        stretch = 1.0 + (needed > 2 * _MIN_CHAINS) * min(pilot.log_weights.var(), 1.0) / 2
        count = max(int(min(needed / stretch, 1e15)), _MIN_CHAINS)
        path.schedule = path.schedule.adapted([pilot], int(path.schedule.steps * stretch))
        path.pilot = forward = survey.run(path, count)
        weights = survey.credited(path, forward)
        ends = forward.states[resample(weights, max(count // 2, _MIN_CHAINS), survey.rng)]
        legs.append(Leg(path, forward, weights, survey.run(path, ends)))
    return legs


def _combine(survey: Survey, legs: list[Leg], tol: float) -> Estimate:
    parts, errors = np.array([log_mean(leg.credited) for leg in legs]).T
    value = float(log_sum(parts))
    shares = np.exp(parts - value)
    error = float(np.linalg.norm(shares * errors))
    gaps, gap_errors = np.array([leg.gap() for leg in legs]).T
    gap, gap_error = (
        float(log_sum(parts + gaps)) - value,
        float(np.linalg.norm(shares * gap_errors)),
    )
    agree = abs(gap) <= np.clip(WIDTH * np.hypot(error, gap_error), tol, 2 * tol)
    rounding = 2e-7 * abs(value) + 1e-6  # the kernels sum in float32
    rows = []
    for number, leg in enumerate(legs):
        back = None if leg.backward is None else leg.backward.log_weights
        found = {
            "forward": leg.forward.log_weights,
            "backward": back,
            "probe": survey.probed(leg.path),
        }
        rows += [(name, number, leg.forward.steps, w) for name, w in found.items() if w is not None]
    return Estimate(
        value,
        value + min(-WIDTH * error, gap) - rounding,
        value + max(WIDTH * error, gap) + rounding,
        error,
        "annealing",
        bool(WIDTH * error <= tol and agree),
        runs_table(rows).assign_attrs(sweeps=survey.spent, forward=value, backward=value + gap),
    )


def runs_table(rows: Iterable[tuple[str, int, int, NDArray]]) -> xr.Dataset:
    """Tabulate (direction, path, steps, log weights) with one entry for each chain."""
    *labels, weights = zip(*rows, strict=True)
    counts = [len(part) for part in weights]
    names = ("direction", "path", "steps")
    coords = {
        name: ("run", np.repeat(label, counts)) for name, label in zip(names, labels, strict=True)
    }
    return xr.Dataset({"log_z": ("run", np.concatenate(weights))}, coords)
