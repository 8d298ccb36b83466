"""How many sweeps to make for each draw."""

import numpy as np
from numpy.typing import NDArray

_WATCHED_CELLS, _FIRST_WINDOW = 1024, 50


class Pace:
    """Chooses the sweeps per draw that give the most effective draws in a second.

    Times come from the model's size and never from the clock, so a seed fixes the choice.
    """

    def __init__(self, shape: tuple[int, ...], sweep_cost: float, alone: bool) -> None:
        sweep = shape[0] * (0.07 + sweep_cost / 2.5e5)  # microseconds
        draw = (30 if alone else 400) + 0.01 * shape[0] * shape[1]
        self.overhead = draw / sweep
        self.sweeps, self.window = max(round(self.overhead / 8), 1), _FIRST_WINDOW
        self.stride = max(shape[0] * shape[1] // _WATCHED_CELLS, 1) | 1
        self.seen: list[NDArray] = []

    def observe(self, states: NDArray) -> None:
        """Take in one draw of the warm-up."""
        self.seen.append(states.ravel()[:: self.stride].astype(np.float32))
        if len(self.seen) < self.window:
            return
        if (memory := _worst_memory(np.array(self.seen))) > 0.02:
            # If memory fades geometrically, a draw is worth (1 - memory) / (1 + memory).
            options = np.unique(np.geomspace(1, 4 * self.overhead + 1, 40).round())
            left = memory ** (options / self.sweeps)
            best = options[np.argmax((1 - left) / (1 + left) / (self.overhead + options))]
            self.sweeps = int(max(best, self.sweeps / 2))
        self.seen, self.window = [], min(2 * self.window, 400)


def _worst_memory(trace: NDArray) -> float:
    # The largest lag-one autocorrelation, less what chance alone would give the largest.
    centred = trace - trace.mean(0)
    variances, products = np.square(centred).mean(0), (centred[1:] * centred[:-1]).mean(0)
    single = (products / (variances + 0.02)).max() - 3 / np.sqrt(len(trace))
    pooled = products.sum() / (variances.sum() + 1e-9)
    return float(min(max(single, 2 * pooled), 0.99))
