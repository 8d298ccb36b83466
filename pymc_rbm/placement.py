"""Where a public call runs: on which backend, and over which executor's workers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import wraps
from typing import Any

from pymc_rbm.kernels.threads import map_in_threads, n_threads, single_threaded_blas

BACKENDS = ("numba", "jax")

_backend: ContextVar[str] = ContextVar("backend", default="numba")
_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


def backend() -> str:
    """Return the backend of the call under way."""
    return _backend.get()


def has_executor() -> bool:
    """Tell whether the call under way was given one."""
    return _executor.get() is not None


@contextmanager
def running_on(backend: str | None, executor: Executor | None = None) -> Iterator[None]:
    """Choose both for all that happens inside the block. None keeps an outer choice."""
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend must be 'numba' or 'jax', not {backend!r}.")
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    tokens = _backend.set(backend or _backend.get()), _executor.set(executor or _executor.get())
    try:
        yield
    finally:
        _backend.reset(tokens[0])
        _executor.reset(tokens[1])


def placed[F: Callable](function: F) -> F:
    """Make a function's keywords `backend` and `executor` hold for all that it calls."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with running_on(kwargs.get("backend"), kwargs.get("executor")):
            return function(*args, **kwargs)

    return run  # type: ignore[return-value]


def spread[R](
    function: Callable[..., R], tasks: Sequence[tuple], threads: bool = False
) -> Iterator[R]:
    """Yield ``function(*task)`` for each task, in order, from the executor if there is one.

    Each task must bring its own seed. So one that is run again gives the same result, and those of
    a pool that has lost a worker can be run here. With no executor, `threads` may share them.
    """
    executor, futures = _executor.get(), []
    if executor is None and threads and len(tasks) >= n_threads() and backend() == "numba":
        yield from map_in_threads(lambda task: function(*task), tasks)
        return
    if executor is None or len(tasks) < 2:
        yield from (function(*task) for task in tasks)
        return
    done = 0
    try:
        with single_threaded_blas():
            futures += [executor.submit(_afresh, backend(), function, task) for task in tasks]
            for future in futures:
                yield future.result()
                done += 1
    except BrokenExecutor:
        yield from (_afresh(backend(), function, task) for task in tasks[done:])
    finally:
        for future in futures[done:]:
            future.cancel()


def _afresh(backend: str, function: Callable, task: tuple) -> Any:
    # A forked worker would otherwise inherit its parent's executor and thread pool.
    return Context().run(running_on(backend)(function), *task)
