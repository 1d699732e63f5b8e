"""Running jobs off the GUI thread. Workers never touch Qt: they queue calls, which a timer makes."""

import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QObject, QTimer

from napari_slimseg.jobs import Job, Progress, T, finish

_POLL_MS = 10
_REPORT_SECONDS = 0.1


class _CancelledError(Exception):
    pass


@dataclass(eq=False)
class Task:
    cancelled: threading.Event = field(default_factory=threading.Event)
    progress: Progress | None = None


def as_job(work: Callable[[], T], stage: str | None = None) -> Job[T]:
    """A job of one step. Without a `stage` it shows no progress."""
    if stage:
        yield Progress(stage, 0)
    return work()


class Runner(QObject):
    """`on_error` gets what a job raised, and `on_change` is called while jobs run and when one ends."""

    def __init__(
        self, parent: QObject, on_error: Callable[[Exception], object], on_change: Callable[[], object]
    ) -> None:
        super().__init__(parent)
        self.tasks: list[Task] = []
        self._on_error, self._on_change = on_error, on_change
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._reported_at = 0.0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._make_calls)
        self._timer.start(_POLL_MS)

    def post(self, call: Callable[[], object]) -> None:
        """Have the GUI thread make a call. Any thread may ask."""
        self._calls.put(call)

    def start(
        self,
        job: Job[T],
        done: Callable[[T], object] = lambda _: None,
        *,
        failed: Callable[[Exception], object] | None = None,
        ended: Callable[[], object] = lambda: None,
        dropped: Callable[[T], object] = lambda _: None,
        watch: Callable[[Progress], object] = lambda _: None,
    ) -> Task:
        """Run a job. `watch` is called on its thread, and the others on the GUI's.

        `ended` is called however it ends. `dropped` gets a result that came although the job was cancelled.
        """
        task = Task()

        def on_progress(progress: Progress) -> None:
            # The main thread has ended when the program quits, and waits for this one.
            if task.cancelled.is_set() or not threading.main_thread().is_alive():
                raise _CancelledError
            task.progress = progress
            watch(progress)

        def end(report: Callable[[Any], object] | None, outcome: Any) -> None:
            self.tasks.remove(task)
            ended()
            self._on_change()
            if report and not task.cancelled.is_set():
                report(outcome)
            elif report is done:
                dropped(outcome)

        def work() -> None:
            outcome: tuple[Callable[[Any], object] | None, object]
            try:
                outcome = done, finish(job, on_progress)
            except _CancelledError:
                outcome = None, None
            except Exception as error:
                outcome = failed or self._on_error, error
            self.post(lambda: end(*outcome))

        self.tasks.append(task)
        threading.Thread(target=work, name="slimseg").start()
        return task

    def cancel_shown(self) -> None:
        """Cancel the latest job that shows progress, and no other: a segmentation's Cancel must not end a training."""
        for task in [task for task in self.tasks if task.progress and not task.cancelled.is_set()][-1:]:
            task.cancelled.set()

    def cancel_all(self) -> None:
        for task in self.tasks:
            task.cancelled.set()

    def _make_calls(self) -> None:
        while not self._calls.empty():
            try:
                self._calls.get()()
            except Exception as error:
                self._on_error(error)
        if self.tasks and time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            self._on_change()
