"""Threads for kernels that release the GIL.

The pool lives for one public call, because a forked `pm.sample` worker would inherit a lasting one
without its threads. ``NUMBA_NUM_THREADS`` sets its size.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise

import numba
from threadpoolctl import ThreadpoolController

# Multiply-adds that outweigh handing a task to another thread.
_WORTH_A_THREAD = 2e7

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (numba's products use SciPy's BLAS, which must be loaded)

    return ThreadpoolController().select(user_api="blas")


def single_threaded_blas() -> AbstractContextManager:
    """Keep matrix products on one thread, so that their rounding does not depend on the count."""
    return _blas().limit(limits=1)


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Keep one pool for all the kernel calls made inside this block."""
    if (pool := _pool.get()) is not None:
        yield pool
        return
    pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)
    token = _pool.set(pool)
    try:
        yield pool
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def map_in_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """Yield the function's result for each task, in order."""
    tasks = list(tasks)
    if len(tasks) == 1:
        yield function(tasks[0])
    else:
        with thread_pool() as pool:
            yield from pool.map(function, tasks)


def split_over_threads[R](function: Callable[[int, int], R], n_items: int, work: float) -> list[R]:
    """Call ``function(start, stop)`` on as many parts of a range as `work` multiply-adds merit.

    The parts depend on the number of threads, so each item's result must not.
    """
    n_parts = int(min(numba.config.NUMBA_NUM_THREADS, n_items, work / _WORTH_A_THREAD))
    if n_parts <= 1:
        return [function(0, n_items)]
    own, *others = pairwise(n_items * part // n_parts for part in range(n_parts + 1))
    with thread_pool() as pool:
        futures = [pool.submit(function, *part) for part in others]
        return [function(*own), *(future.result() for future in futures)]
