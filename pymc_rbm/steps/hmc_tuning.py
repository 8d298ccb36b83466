"""What `ParticleHMC` learns during warm-up: the metric, the step and the trajectory's length."""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from pymc.step_methods.step_sizes import DualAverageAdaptation

_MOST_GRADIENTS, _MOST_DIRECTIONS = 800, 128
MOST_STEPS = 128


class Metric:
    """A linear map from a space in which the posterior is roughly round.

    It scales each coordinate, and shrinks the few stiff directions that remain: in an RBM, those
    in which a bias can make up for a whole row of weights.
    """

    def __init__(self, size: int) -> None:
        self.scale, self.axes, self.shrink = np.ones(size), np.zeros((0, size)), np.zeros(0)

    def _shrunk(self, vector: NDArray) -> NDArray:
        return vector - (self.shrink * (self.axes @ vector)) @ self.axes

    def push(self, velocity: NDArray) -> NDArray:
        """Return a velocity in the model's coordinates."""
        return self.scale * self._shrunk(velocity)

    def pull(self, gradient: NDArray) -> NDArray:
        """Return a gradient in the round ones."""
        return self._shrunk(self.scale * gradient)

    def learn(self, positions: NDArray, gradients: NDArray) -> None:
        """Fit draws and gradients, whose variances are each other's inverses for a Gaussian."""
        spread = positions.var(0) + 0.05 * np.median(positions.var(0)) + 1e-12
        self.scale = (spread / (gradients.var(0) + 1e-12)) ** 0.25
        scaled = (gradients - gradients.mean(0)) * self.scale / np.sqrt(len(gradients))
        _, singular, axes = np.linalg.svd(scaled, full_matrices=False)
        variances = singular[:_MOST_DIRECTIONS] ** 2
        # What is left when the leading directions are gone sets the level that they come down to.
        level = max(variances[-1], np.median(np.square(scaled).sum(0)) / 2, 1e-12)
        stiff = variances > level
        self.axes, self.shrink = axes[: stiff.sum()], 1 - np.sqrt(level / variances[stiff])


class Tuning:
    """Stan's plan: growing windows, each ending with a new metric and a new search for the step."""

    def __init__(self, size: int, n_tune: int, target_accept: float) -> None:
        self.metric, self.target_accept = Metric(size), target_accept
        self.step_size, self.steps, self.done = 0.02, 8.0, 0
        self.ends = {int(share * n_tune) for share in (0.05, 0.1, 0.2, 0.35, 0.55, 0.8)}
        self._restart()

    def _restart(self) -> None:
        self.search = DualAverageAdaptation(self.step_size, self.target_accept, 0.05, 0.75, 10)
        self.positions: list[NDArray] = []
        self.gradients: deque[NDArray] = deque(maxlen=_MOST_GRADIENTS)

    def update(
        self, position: NDArray, gradients: list[NDArray], acceptance: float, too_long: bool
    ) -> bool:
        """Take in one trajectory, and tell whether a window has ended."""
        self.done += 1
        self.search.update(acceptance, True)
        self.step_size = float(self.search.current(True))
        # In balance, one trajectory in five is too long.
        self.steps = float(np.clip(self.steps * np.exp(-0.12 if too_long else 0.03), 1, MOST_STEPS))
        self.positions.append(position)
        self.gradients.extend(gradients[:: max(len(gradients) // 4, 1)])
        if self.done not in self.ends or min(len(self.positions), len(self.gradients)) < 10:
            return False
        self.metric.learn(np.array(self.positions), np.array(self.gradients))
        self._restart()
        return True

    def finish(self) -> None:
        """Settle on the average of the last window's steps."""
        self.step_size = float(self.search.current(False))
