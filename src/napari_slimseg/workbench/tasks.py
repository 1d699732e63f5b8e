"""Running jobs off the owner's thread. Workers touch nothing of the workbench: they queue calls for `deliver`."""

import queue
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from psygnal import Signal

from napari_slimseg.jobs import Job, Progress, finish

_REPORT_SECONDS = 0.1


class Threads:
    """Where background work runs, and what time it is. Tests put one in its place that decides both."""

    def start(self, work: Callable[[], object], after: float = 0) -> None:
        """These threads are no daemons, so even quitting waits for the last save."""
        if threading.main_thread().is_alive():
            timer = threading.Timer(after, work)
            timer.name = "slimseg"
            timer.start()

    def now(self) -> float:
        return time.monotonic()


class _CancelledError(Exception):
    pass


@dataclass(eq=False)
class Task:
    """A job in its slot. One that is `quiet` shows no progress, and Cancel passes it over."""

    owner: Hashable
    purpose: str
    quiet: bool = False
    progress: Progress | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)


def as_job[T](work: Callable[[], T], stage: str = "Working") -> Job[T]:
    """A job of one step."""
    yield Progress(stage, 0)
    return work()


def _ignore(*_: object) -> None:
    pass


class Tasks:
    """One slot for each owner and purpose, in which the latest job wins.

    Parameters
    ----------
    threads
        Runs the jobs.
    report
        Gets what a job or a delivered call raised.
    must_wait
        While it is true, as during a stroke, nothing is delivered.

    Attributes
    ----------
    wake
        Called on any thread when there is something to deliver. A window makes it post an event.
    """

    changed = Signal()

    def __init__(self, threads: Threads, report: Callable[[Exception], object], must_wait: Callable[[], bool]) -> None:
        self.threads = threads
        self.running: list[Task] = []
        self.wake: Callable[[], object] = _ignore
        self._report = report
        self._must_wait = must_wait
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._posted = threading.Event()

    def post(self, call: Callable[[], object]) -> None:
        """Have the owner's thread make a call. Any thread may ask."""
        self._calls.put(call)
        self._posted.set()
        self.wake()

    def deliver(self) -> None:
        self._posted.clear()
        while not self._calls.empty() and not self._must_wait():
            try:
                self._calls.get()()
            except Exception as error:
                self.wake()  # Reporting may raise, and the other calls must still be made.
                self._report(error)

    def wait(self) -> None:
        """For scripts: deliver until every job has ended, or a stroke is in the way."""
        self.deliver()
        while self.running and not self._must_wait():
            self._posted.wait()
            self.deliver()

    def start[T](
        self,
        owner: Hashable,
        purpose: str,
        job: Job[T],
        done: Callable[[T], object] = _ignore,
        *,
        quiet: bool = False,
        failed: Callable[[Exception], object] | None = None,
        ended: Callable[[], object] = _ignore,
        dropped: Callable[[T], object] = _ignore,
        watch: Callable[[Progress], object] = _ignore,
    ) -> Task:
        """Run a job in place of any that has this `owner` and `purpose`.

        `watch` is called on the job's thread, and the others on the owner's. `ended` comes first, however the job
        ends. `dropped` gets a result that came although the job was cancelled.
        """
        self.cancel(owner, purpose)
        task = Task(owner, purpose, quiet)
        reported_at = -_REPORT_SECONDS

        def on_progress(progress: Progress) -> None:
            nonlocal reported_at
            # The main thread has ended when the program quits, and waits for this one.
            if task.cancelled.is_set() or not threading.main_thread().is_alive():
                raise _CancelledError
            task.progress = progress
            watch(progress)
            if not task.quiet and time.monotonic() - reported_at > _REPORT_SECONDS:
                reported_at = time.monotonic()
                self.post(self.changed.emit)

        def end(take: Callable[[Any], object], drop: Callable[[Any], object], outcome: object) -> None:
            self.running.remove(task)
            ended()
            try:
                (drop if task.cancelled.is_set() else take)(outcome)
            finally:
                self.changed.emit()

        def work() -> None:
            try:
                self.post(partial(end, done, dropped, finish(job, on_progress)))
            except _CancelledError:
                self.post(partial(end, _ignore, _ignore, None))
            except Exception as error:
                self.post(partial(end, failed or self._report, _ignore, error))

        self.running.append(task)
        self.threads.start(work)
        return task

    def find(self, owner: Hashable, purpose: str) -> Task | None:
        return next((task for task in self._live() if (task.owner, task.purpose) == (owner, purpose)), None)

    def cancel(self, owner: Hashable, purpose: str | None = None) -> None:
        """Without a purpose, cancel all the owner's jobs."""
        for task in self._live():
            if task.owner == owner and purpose in (None, task.purpose):
                task.cancelled.set()

    def cancel_all(self) -> None:
        for task in self.running:
            task.cancelled.set()

    def shown(self) -> Task | None:
        """The latest job with progress to show. Cancel is for it alone, lest a segmentation's end a training."""
        return next((task for task in reversed(self._live()) if task.progress and not task.quiet), None)

    def cancel_shown(self) -> None:
        if task := self.shown():
            task.cancelled.set()
            self.changed.emit()

    def _live(self) -> list[Task]:
        return [task for task in self.running if not task.cancelled.is_set()]
