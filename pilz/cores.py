"""How work reaches the processor: as compiled kernels, and on threads."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

import numba

from pilz.errors import RunError

Function = TypeVar("Function", bound=Callable[..., object])
Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()
_pool_owner: list[int] = []


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    No fast-math and no threads inside a kernel: sums must come out the same everywhere.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def idle_threads() -> int:
    """How many threads `in_parallel` would use here. NUMBA_NUM_THREADS sets the most."""
    return 1 if getattr(_thread, "is_busy", False) else int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The result for each item, in order.

    The caller's thread takes the first item, so that one alone may use an engine.
    """
    waiting = list(enumerate(items))[::-1]
    if (helpers := min(idle_threads(), len(waiting)) - 1) < 1:
        return [function(item) for _, item in reversed(waiting)]
    results: dict[int, Result] = {}
    lock, first = threading.Lock(), waiting.pop()

    def take() -> tuple[int, Item] | None:
        with lock:
            return waiting.pop() if waiting else None

    def work(task: tuple[int, Item] | None) -> None:
        _thread.is_busy = True
        try:
            while task:
                results[task[0]] = function(task[1])
                task = take()
        finally:
            _thread.is_busy = False
            with lock:  # after an error or Ctrl-C, no thread starts another item
                waiting.clear()

    with ThreadPoolExecutor(helpers) as pool:
        running = [pool.submit(lambda: work(take())) for _ in range(helpers)]
        work(first)
        for each in running:
            each.result()
    return [results[place] for place in range(len(results))]


def claim_thread_pool() -> None:
    """Call before work that needs Polars' threads. A fork copies none of them, and would hang."""
    if not _pool_owner:
        _pool_owner.append(os.getpid())
    if _pool_owner != [os.getpid()]:
        raise RunError(
            "This process was forked from one in which Pilz had already used Polars' threads, and "
            "would wait for them for ever. Start workers with multiprocessing.get_context('spawn')."
        )
