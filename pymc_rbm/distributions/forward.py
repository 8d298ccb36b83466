"""Forward draws inside a graph, where predictive sampling asks for them one at a time."""

from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from pytensor.graph import Apply

from pymc_rbm.distributions.python_op import PythonOp
from pymc_rbm.machines import Model
from pymc_rbm.sampling.equilibrium import draw_states

_MOST_SPARE_ROWS = 1024
_spares: LRUCache = LRUCache(16)
_lock = Lock()


def draw_in_series(model: Model, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray:
    """Draw once, and draw ahead if the same generator keeps asking for the same model.

    Spare draws are filed under the state in which the generator is left, so only its next call can
    find them, and a seed still fixes the whole series.
    """
    request = (model.identity(), shape)
    with _lock:
        spare, batch = _spares.pop((request, str(rng.bit_generator.state)), ((), 0))
    seed = rng.integers(2**63)
    if not len(spare):
        batch = max(min(4 * batch, _MOST_SPARE_ROWS // max(int(np.prod(shape)), 1)), 1)
        spare = draw_states(model, (batch, *shape), np.random.default_rng(seed))[0]
    with _lock:
        _spares[request, str(rng.bit_generator.state)] = spare[1:] if len(spare) > 1 else (), batch
    return spare[0]


class WholeBatch(PythonOp):
    """A random variable drawn in one call. Under numba it would otherwise be drawn row by row."""

    __props__ = ("variable",)

    def __init__(self, variable: Any) -> None:
        self.variable, self.hints, self.destroy_map = variable, variable.hints, variable.destroy_map

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [out.type() for out in self.variable.make_node(*inputs).outputs])

    def compute(self, *inputs: Any) -> tuple:
        outputs: list = [[None], [None]]
        self.variable.perform(None, inputs, outputs)
        return outputs[0][0], outputs[1][0]
