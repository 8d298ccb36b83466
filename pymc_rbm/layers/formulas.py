"""Running a PyTensor formula on arrays, compiled once for each structure."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.component import Component, Structure

_one_at_a_time = Lock()  # a compiled function keeps its inputs in shared storage


def evaluate(formula: Callable, *arguments: Component | NDArray, dtype: str = "float64") -> Any:
    """Return ``formula(*arguments)`` as arrays.

    Each array argument is a batch of vectors, which broadcasts with the components' batches.
    """
    layout: list[Structure | None] = []
    values, batches = [], []
    for argument in arguments:
        if isinstance(argument, Component):
            layout.append(argument.structure)
            found = zip(
                argument.parameters.values(), argument.structure.core_ndims.values(), strict=True
            )
        else:
            layout.append(None)
            found = zip([argument], [1], strict=True)
        for value, core_ndim in found:
            values.append(np.require(value, dtype, ["C", "W"]))
            batches.append(value.shape[: value.ndim - core_ndim])
    whole = np.broadcast_shapes(*batches)
    shapes = tuple(
        tuple(
            1 if n < m else None
            for n, m in zip(batch, whole[len(whole) - len(batch) :], strict=True)
        )
        + (None,) * (value.ndim - len(batch))
        for value, batch in zip(values, batches, strict=True)
    )
    with _one_at_a_time, single_threaded_blas():
        return _compiled(formula, tuple(layout), shapes, dtype)(*values)


@cache
def _compiled(formula: Callable, layout: tuple, shapes: tuple, dtype: str) -> Callable:
    inputs = [pt.tensor(dtype=dtype, shape=shape) for shape in shapes]
    remaining = iter(inputs)
    arguments = [next(remaining) if part is None else part.build(remaining) for part in layout]
    outputs = formula(*arguments)
    return pytensor.function(inputs, outputs, "NUMBA", on_unused_input="ignore", trust_input=True)
