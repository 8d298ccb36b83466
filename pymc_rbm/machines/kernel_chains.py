"""What chains of binary units share, when a kernel runs them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.units import pad_rows

_NO_GAINS = np.empty((0, 0), np.float32)
_ONES = np.ones((1, 8192), np.float32)
_WORK_PER_CALL = 2e10  # a tenth of a second, so that Ctrl-C is heard


class KernelChains(ABC):
    """Chains whose random streams are one word each."""

    streams: NDArray
    #: Of all the chains together.
    sweep_cost: float

    @abstractmethod
    def _run(self, betas: NDArray, gains: NDArray) -> None: ...

    def sweep(self, count: int) -> None:
        stride = int(min(max(_WORK_PER_CALL / self.sweep_cost, 8), _ONES.size // 2))
        for done in range(0, count, stride):
            self._run(_ONES[:, : 2 * min(stride, count - done)], _NO_GAINS)

    def temper(self, betas: NDArray) -> NDArray:
        gains = np.empty((len(self.streams), betas.shape[1]), np.float32)
        self._run(np.ascontiguousarray(betas, np.float32), gains)
        return gains


def bias_path(
    bias: NDArray, origin: NDArray | None, clamped: NDArray | None = None, states: Any = None
) -> tuple[NDArray, NDArray]:
    """Lay out a layer's bias at beta = 0, and its slope in beta. An infinite bias clamps a unit."""
    start, slope = (bias, np.zeros(bias.shape[-1])) if origin is None else (origin, bias - origin)
    if clamped is not None:
        start = start.reshape(-1, start.shape[-1])
        each = np.repeat(start, len(states) // len(start), axis=0)
        start = np.where(clamped, np.where(states, 1e37, -1e37), each)
    return pad_rows(start, -np.inf), pad_rows(slope, 0)
