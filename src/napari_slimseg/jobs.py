"""Long jobs are generators: they yield progress, return their result, and stop wherever their caller closes them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from threadpoolctl import ThreadpoolController


@dataclass(frozen=True)
class Progress:
    """A share `done` of the current `stage` is over."""

    stage: str
    done: float


type Job[T] = Generator[Progress, None, T]


def finish[T](job: Job[T], watch: Callable[[Progress], object] = lambda _: None) -> T:
    """Run a job to its end."""
    try:
        while True:
            watch(next(job))
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        job.close()


def runs_of(length: int, count: int) -> list[range]:
    """Cut `count` items into runs of at most `length`."""
    return [range(start, min(start + length, count)) for start in range(0, count, length)]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _SingleThreadedBlas:
    """While our threads have the cores, numpy's own would only spin against them and cost a third of the time."""

    def __init__(self) -> None:
        self._holders, self._lock = 0, threading.RLock()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        """Finding them takes milliseconds."""
        return ThreadpoolController()

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._limit = self._libraries.limit(limits=1, user_api="blas")

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


_BLAS = _SingleThreadedBlas()


def in_threads[Item, T](work: Callable[[Item], T], items: Iterable[Item], threads: int) -> Generator[T, None, None]:
    """Like `map`, but a few items ahead of the consumer, and no more: memory stays flat and closing is prompt.

    A single thread is the caller's own, as a job on a GPU needs.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[T]] = deque()
    _BLAS.hold()
    try:
        if threads == 1:
            yield from map(work, items)
            return
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        _BLAS.release()
