"""One formula for graphs and for arrays: it asks `functions` for PyTensor's or for NumPy's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers.component import Array, Component


class _OnGraphs:
    softmax = staticmethod(pt.special.softmax)

    def __getattr__(self, name: str) -> Any:
        return getattr(pt, name)

    def log_ndtr(self, x: Array) -> Array:
        below, above = pt.minimum(x, 0) / np.sqrt(2), pt.maximum(x, 0) / np.sqrt(2)
        return pt.where(
            x < 0, pt.log(pt.erfcx(-below) / 2) - below**2, pt.log1p(-pt.erfc(above) / 2)
        )


class _OnArrays:
    def __getattr__(self, name: str) -> Any:
        from scipy import special  # slow to import

        found = getattr(np, name, None) or getattr(special, name)
        setattr(self, name, found)
        return found

    # These are several times as fast as SciPy's, since NumPy vectorises exp and log.
    def softplus(self, x: NDArray) -> NDArray:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), _range(x))))

    def sigmoid(self, x: NDArray) -> NDArray:
        return 1 / (1 + np.exp(np.minimum(-x, _range(x))))

    def logsumexp(self, x: NDArray, axis: int) -> NDArray:
        peak = x.max(axis, keepdims=True)
        return np.log(np.exp(x - peak).sum(axis)) + peak.squeeze(axis)

    def softmax(self, x: NDArray, axis: int) -> NDArray:
        masses = np.exp(x - x.max(axis, keepdims=True))
        return masses / masses.sum(axis, keepdims=True)


def _range(x: NDArray) -> float:
    return 60.0 if x.dtype == np.float32 else 700.0


ON_GRAPHS: Any = _OnGraphs()
ON_ARRAYS: Any = _OnArrays()
_for_arrays: ContextVar[Any] = ContextVar("for_arrays", default=ON_ARRAYS)


def functions(*arguments: Array) -> Any:
    """Return the array functions that suit some components and values."""
    symbolic = any(
        x.symbolic if isinstance(x, Component) else isinstance(x, Variable) for x in arguments
    )
    return ON_GRAPHS if symbolic else _for_arrays.get()


@contextmanager
def tracing_with(library: Any) -> Iterator[None]:
    """Hand formulas another library's array functions, inside this block."""
    token = _for_arrays.set(library)
    try:
        yield
    finally:
        _for_arrays.reset(token)


def suits_kernels(values: Array, *others: Array) -> bool:
    """Tell whether arrays are in single precision, and the first is large enough to gain."""
    single = all(type(x) is np.ndarray and x.dtype == np.float32 for x in (values, *others))
    return single and values.size >= 512


def evaluate(formula: Callable, *arguments: Component | NDArray) -> Any:
    """Return ``formula(*arguments)`` in double precision, whatever the number of threads."""
    with single_threaded_blas():
        return formula(
            *(x if isinstance(x, Component) else np.asarray(x, float) for x in arguments)
        )
