"""The coordinates in which a machine learns well: centred, and damped where units move together.

Centring (Montavon and Müller, 2012) takes each unit's running mean off it before it meets the
weights. The optimum is the same, but the way there no longer depends on which state is called 1.

The directions in which a layer varies most tell modes apart. An optimiser that treats each weight
alone moves all the weights along one together, which shifts the modes' log-odds by hundreds of nats
in a few updates. Chains cannot follow, their gradient goes stale, and the weights run away.
Dividing the step by the variance, as the natural gradient does, leaves them time.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import split_over_threads
from pymc_rbm.kernels.updates import PASS_COST, centre, uncentre
from pymc_rbm.machines import EnergyModel

_OFFSET_RATE = 0.05
_UPDATES_PER_LOOK, _FIRST_LOOKS = 16, 32
_RANK, _MOST_ROWS = 32, 256
_UNDAMPED_VARIANCE = 1.0  # as when four fair binary units always agree
_MEMORY = 0.1


class LeadingDirections:
    """A running estimate of the leading eigenvectors of a layer's covariance."""

    kept = ("axes", "variances", "looks", "damped", "removed")

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.axes = np.linalg.qr(rng.standard_normal((width, min(_RANK, width)), np.float32))[0]
        self.variances, self.looks = np.zeros(self.axes.shape[1], np.float32), 0
        self.damped = self.removed = self.axes[:, :0]

    def observe(self, statistics: NDArray) -> None:
        """Take one step of subspace iteration on some rows."""
        self.looks += 1
        centred, weight = statistics - statistics.mean(0), max(_MEMORY, 1 / self.looks)
        product = centred.T @ (centred @ self.axes) * (weight / len(centred))
        product += self.axes * ((1 - weight) * self.variances + 1e-6)
        squares, turn = np.linalg.eigh(product.T.astype(float) @ product)
        self.variances = np.sqrt(np.maximum(squares, 1e-12)).astype(np.float32)
        self.axes = product @ turn.astype(np.float32) / self.variances
        shares = 1 - _UNDAMPED_VARIANCE / np.maximum(self.variances, _UNDAMPED_VARIANCE)
        self.damped = np.ascontiguousarray(self.axes[:, shares > 0])
        self.removed = self.damped * shares[shares > 0]

    def damp(self, step: NDArray) -> None:
        """Damp, in place, a step in this layer's bias."""
        step -= (step @ self.damped) @ self.removed.T


def damp_weights(step: NDArray, rows: LeadingDirections, columns: LeadingDirections) -> None:
    """Damp, in place, a step in the weights between two layers."""
    # Both sides' corrections go into one product. Its two halves are the same on any thread.
    work, middle = 8.0 * step.size * (len(rows.damped.T) + len(columns.damped.T)), len(step) // 2
    if not work:
        return
    down, across = _both(lambda: rows.damped.T @ step, lambda: step @ columns.damped, work)
    left = np.hstack([rows.removed, across - rows.removed @ (down @ columns.damped)])
    right = np.vstack([down, columns.removed.T])

    def correct(part: slice) -> None:
        step[part] -= left[part] @ right

    _both(partial(correct, slice(middle)), partial(correct, slice(middle, None)), work)


def _both(first: Callable, second: Callable, work: float) -> list:
    tasks = first, second
    parts = split_over_threads(lambda start, stop: [run() for run in tasks[start:stop]], 2, work)
    return [result for part in parts for result in part]


def _step_units(layer: Any) -> Any:
    # In these units a continuous unit's statistic varies, given the other layer, as a fair coin.
    if not layer.is_continuous:
        return 1.0
    spreads = layer.spreads.reshape(-1, layer.width)[0]
    return np.where(spreads > 0, spreads / 2, 1)


class Centring:
    """Takes gradients into these coordinates, and steps back out of them."""

    kept = ("updates", "offsets", "directions")
    #: Whether steps are damped along the leading directions, or only centred.
    damps = True

    def __init__(self, model: EnergyModel, rng: np.random.Generator) -> None:
        widths = {part: getattr(model, part).width for part in model.parts}
        self.couplings, self.updates = model.couplings, 0
        self.directions = {part: LeadingDirections(width, rng) for part, width in widths.items()}
        # For each layer, its running mean and the latest gradient in a field on it.
        self.offsets = {part: np.zeros((2, width), np.float32) for part, width in widths.items()}

    def observe(self, model: EnergyModel, statistics: dict[str, NDArray]) -> None:
        """Take in one batch of data. Chains stay out of it: where they stray, nothing is damped."""
        for part, rows in statistics.items():
            mean = self.offsets[part][0]
            mean += max(_OFFSET_RATE, 1 / (self.updates + 1)) * (rows.mean(0) - mean)
            if self.damps and (
                self.updates % _UPDATES_PER_LOOK == 0 or self.updates < _FIRST_LOOKS
            ):
                units = _step_units(getattr(model, part))
                self.directions[part].observe((rows[:_MOST_ROWS] * units).astype(np.float32))
        self.updates += 1

    def centre(
        self, name: str, slope: NDArray, fields: Mapping[str, Any], weights: NDArray, prior: NDArray
    ) -> None:
        """Centre a weight matrix's gradient in place, given those in a field on each layer."""
        for part in self.couplings[name]:
            self.offsets[part][1] = fields[part]
        offsets = (self.offsets[part] for part in self.couplings[name])
        fill = partial(centre, slope, weights, prior, *offsets)
        split_over_threads(fill, len(slope), PASS_COST * slope.size)

    def restore(
        self, model: EnergyModel, steps: dict[str, NDArray], constrain: Callable = id
    ) -> None:
        """Damp centred steps and turn them, in place, into steps in the model's parameters.

        `constrain` may set some of the weights' steps to zero.
        """
        biases = {part: steps[f"{part}_bias"] for part in model.parts if f"{part}_bias" in steps}
        for part, step in biases.items():
            if step.shape == self.offsets[part][0].shape:
                self.directions[part].damp(step)
        continuous = {
            part: layer for part in model.parts if (layer := getattr(model, part)).is_continuous
        }
        for part, layer in continuous.items():
            if part in biases:
                biases[part] *= _step_units(layer)[np.searchsorted(layer.owners, layer.bias_owners)]
        for name, parts in self.couplings.items():
            damp_weights(steps[name], *(self.directions[part] for part in parts))
            constrain(steps[name])
            if continuous:
                steps[name] *= np.outer(*(_step_units(getattr(model, part)) for part in parts))
            fields = uncentre(steps[name], *(self.offsets[part][0] for part in parts))
            for part, field in zip(parts, fields, strict=True):
                if part in biases:
                    biases[part] += getattr(model, part).bias_for(field)
