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
from threading import Lock, current_thread

import numba
from threadpoolctl import ThreadpoolController

# Multiply-adds that outweigh handing a task to another thread.
_WORTH_A_THREAD = 2e7
_NAME = "pymc_rbm"

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (numba's products use SciPy's BLAS, which must be loaded)

    return ThreadpoolController().select(user_api="blas")


class _SingleThreadedBlas:
    """The limit is the whole process's, so it holds until the last thread that needs it is done."""

    def __init__(self) -> None:
        self.lock, self.users = Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.limit = _blas().limit(limits=1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


def single_threaded_blas() -> AbstractContextManager:
    """Keep matrix products on one thread, so that their rounding does not depend on the count."""
    return _single_threaded_blas


def n_threads() -> int:
    """Return how many threads the caller may use: one, if it is itself one of the pool's."""
    return 1 if current_thread().name.startswith(_NAME) else numba.config.NUMBA_NUM_THREADS


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Keep one pool for all the kernel calls made inside this block."""
    if (pool := _pool.get()) is not None:
        yield pool
        return
    pool = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, _NAME)
    token = _pool.set(pool)
    try:
        yield pool
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def map_in_threads[T, R](function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """Yield the function's result for each task, in order."""
    tasks = list(tasks)
    if len(tasks) == 1 or n_threads() == 1:
        yield from map(function, tasks)
    else:
        with thread_pool() as pool:
            yield from pool.map(function, tasks)


def split_over_threads[R](function: Callable[[int, int], R], n_items: int, work: float) -> list[R]:
    """Call ``function(start, stop)`` on as many parts of a range as `work` multiply-adds merit.

    The parts depend on the number of threads, so each item's result must not.
    """
    n_parts = int(min(n_threads(), n_items, work / _WORTH_A_THREAD))
    if n_parts <= 1:
        return [function(0, n_items)]
    own, *others = pairwise(n_items * part // n_parts for part in range(n_parts + 1))
    with thread_pool() as pool:
        futures = [pool.submit(function, *part) for part in others]
        return [function(*own), *(future.result() for future in futures)]
