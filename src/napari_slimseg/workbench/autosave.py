"""Saving every edit soon after it is made, off the owner's thread, and not giving up."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from napari_slimseg.errors import SlimSegError
from napari_slimseg.study.autosaves import Rescue
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.study.work import Work
from napari_slimseg.workbench.tasks import Threads

log = logging.getLogger(__name__)

_DELAY_SECONDS = 1
_RETRY_SECONDS = 3


class Autosave:
    """Keeps `work` saved, and holds its claim until it is closed and saved.

    `on_attempt` is called on the saving thread after each try.

    Attributes
    ----------
    problem
        Why a person's edits are not saved; empty once they are.
    is_done
        It is closed, and nothing is left to save.
    """

    def __init__(self, work: Work, threads: Threads, on_attempt: Callable[[], object]) -> None:
        self.work = work
        self.problem = ""
        self.is_done = False
        self._threads = threads
        self._on_attempt = on_attempt
        self._rescue: Rescue | None = None
        self._is_closed = False
        self._is_scheduled = False
        self._turn = threading.RLock()

    @property
    def is_rescued(self) -> bool:
        """Whether the edits that the study would not take are in the user's data folder."""
        return self._rescue is not None and self._rescue.is_current

    def schedule(self, seconds: float = _DELAY_SECONDS) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._threads.start(self._on_timer, seconds)

    def _on_timer(self) -> None:
        self._is_scheduled = False
        self.flush()

    def flush(self) -> bool:
        """Save now, and return whether nothing is at risk. A failure is tried again until it passes."""
        with self._turn:
            if self.is_done:
                return True
            # If it is closed during this save, edits may have come after the copy was taken. Closing saves again.
            is_last = self._is_closed
            try:
                self.work.save()
                if self.work.is_saved:
                    self._succeed()
            except Exception as error:  # Whatever went wrong, this thread must live to say so.
                self._fail(error)
            if is_last and not self.problem:
                self._let_go()
        self._on_attempt()
        return not self.problem

    def close(self) -> None:
        self._is_closed = True
        self._threads.start(self.flush)

    def reopen(self) -> bool:
        """Take a closed autosave back into use, unless it has let its work go."""
        with self._turn:
            self._is_closed = self.is_done
            return not self.is_done

    def abandon(self) -> None:
        """Stop trying, since the user quits anyway. A rescued copy stays, to be offered back."""
        with self._turn:
            self._let_go()

    def _succeed(self) -> None:
        self.problem = ""
        if self._rescue:
            with suppress(SlimSegError):
                self._rescue.slot.delete()
            self._rescue.release()
            self._rescue = None

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, SlimSegError):
            log.debug("Saving failed.", exc_info=error)
        if not (self.work.is_a_persons or self.work.stored.is_a_persons):
            self._succeed()  # A model can make it again.
            return
        self.problem = str(error) if isinstance(error, SlimSegError) else f"{type(error).__name__}: {error}."
        if isinstance(self.work, StudyWork):
            with suppress(Exception):
                self._rescue = self._rescue or Rescue(self.work)
                self._rescue.save()
        self.schedule(_RETRY_SECONDS)

    def _let_go(self) -> None:
        self.work.release()
        if self._rescue:
            self._rescue.release()
        self.is_done = True
