"""Going through a study: the next cases load and segment in the background, and each is locked while it is open."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError, UnsuitableImageError
from napari_slimseg.inference.prediction import Prediction
from napari_slimseg.inference.segmenting import Options, segmenting
from napari_slimseg.jobs import Job, Progress, as_part, finish
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import default_model
from napari_slimseg.notices import holding_notices
from napari_slimseg.study.autosave import Autosave
from napari_slimseg.study.record import InUseError
from napari_slimseg.study.study import Entry, Study

log = logging.getLogger(__name__)

_CASES_AHEAD = 2


@dataclass(frozen=True)
class Method:
    """How new cases are segmented. Without a `model` for their kind, the shipped default is used."""

    models: tuple[Model, ...] = ()
    options: Options = Options()

    def model_for(self, kind: str) -> Model:
        return next((model for model in self.models if model.card.grid.kind == kind), None) or default_model(kind)


@dataclass(frozen=True, eq=False)
class Loaded:
    """`prediction` is there if a model just ran; `objection` says why none did. `notices` are about this case."""

    annotation: Annotation
    stamp: object
    prediction: Prediction | None = None
    objection: str = ""
    notices: tuple[str, ...] = ()


class Worklist:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._pool = ThreadPoolExecutor(1)
        self._ahead: dict[Entry, tuple[Method, Future[Loaded]]] = {}
        self._unsaved: dict[Entry, Autosave] = {}
        self._closed = False

    def prepare(self, entries: Sequence[Entry], method: Method) -> None:
        """Start on the first few of these, and forget any others, so that memory stays flat."""
        wanted = entries[:_CASES_AHEAD]
        for entry, (used, future) in list(self._ahead.items()):
            if entry not in wanted or used != method:
                future.cancel()
                del self._ahead[entry]
        for entry in wanted:
            if entry not in self._ahead:
                self._ahead[entry] = method, self._pool.submit(self._finish_loading, entry, method)

    def opening(self, entry: Entry, method: Method) -> Job[tuple[Autosave, Loaded]]:
        """Open a case for editing. It is this window's until its autosave is closed."""
        if (earlier := self._unsaved.pop(entry, None)) and earlier.reopen():
            return earlier, Loaded(earlier.annotation, None)
        if entry.case is None:
            raise SlimSegError(entry.reason)
        lock = entry.slot.lock()
        try:
            loaded = yield from self._prepared(entry, method)
            loaded = loaded or (yield from self._loading(entry, method))
        except BaseException as error:
            if isinstance(error, SlimSegError):
                self._fail(entry, error)
            lock.release()
            raise
        autosave = Autosave(loaded.annotation, entry.slot, lock)
        if loaded.prediction:
            autosave.notes["doubt"] = entry.doubt = loaded.prediction.doubt_of_case()
            loaded.annotation.touch()
        return autosave, loaded

    def leave(self, entry: Entry, autosave: Autosave) -> None:
        """Edits that cannot be saved stay in memory, and come back when the case is opened again."""
        self._unsaved = {other: kept for other, kept in self._unsaved.items() if not kept.is_saved}
        self._unsaved[entry] = autosave
        autosave.close()

    def flush(self) -> bool:
        """Save the cases that were just left; return whether that worked."""
        return all(autosave.flush() for autosave in list(self._unsaved.values()))

    def segmenting_all(self, method: Method) -> Job[None]:
        """Segment every new case, which gives each its doubt."""
        new = [entry for entry in self.study.with_status("new") if entry.case and not entry.case.masks]
        for done, entry in enumerate(new):
            overall = Progress(f"Segmenting {entry.name}", done / len(new))
            yield overall
            with suppress(InUseError), entry.slot.claimed():
                try:
                    loaded = yield from as_part(self._loading(entry, method), overall)
                    for notice in loaded.notices:
                        log.warning("%s", notice)
                    if loaded.objection:
                        entry.slot.note(status="failed", reason=loaded.objection)
                    elif loaded.prediction:
                        entry.slot.save(loaded.annotation, doubt=loaded.prediction.doubt_of_case())
                except SlimSegError as error:
                    self._fail(entry, error)
            entry.refresh()

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _prepared(self, entry: Entry, method: Method) -> Job[Loaded | None]:
        """What the background made of a case, unless its files have changed since."""
        used, future = self._ahead.pop(entry, (None, None))
        if future is None or used != method or future.cancel():
            return None
        while True:
            with suppress(TimeoutError):
                loaded = future.result(timeout=0.1)
                return loaded if loaded.stamp == _stamp(entry) else None
            yield Progress(f"Opening {entry.name}", 0)

    def _finish_loading(self, entry: Entry, method: Method) -> Loaded:
        def stop_if_closed(_: Progress) -> None:
            if self._closed:
                raise InterruptedError

        return finish(self._loading(entry, method), stop_if_closed)

    def _loading(self, entry: Entry, method: Method) -> Job[Loaded]:
        """Read a case. One that nobody has worked on gets the current model's result. Nothing is written."""
        with holding_notices() as notices:
            return replace((yield from self._reading_and_segmenting(entry, method)), notices=tuple(notices))

    def _reading_and_segmenting(self, entry: Entry, method: Method) -> Job[Loaded]:
        stamp = _stamp(entry)
        image, annotation = self.study.load(entry)
        if annotation and not (annotation.models and entry.slot.record().status == "predicted"):
            return Loaded(annotation, stamp)
        model = method.model_for(image.kind)
        try:
            mask, prediction = yield from segmenting(image, model, method.options)
        except UnsuitableImageError as error:
            return Loaded(annotation or Annotation.blank(image), stamp, objection=str(error))
        if annotation:
            annotation.take_result(mask, model.name)
        return Loaded(annotation or Annotation(image, mask, models=(model.name,)), stamp, prediction)

    @staticmethod
    def _fail(entry: Entry, error: SlimSegError) -> None:
        """Only a case without work is marked on disk: a drive that is unplugged for a moment must not undo a review."""
        with suppress(SlimSegError):
            if not entry.slot.record().states:
                entry.slot.note(status="failed", reason=str(error))
        entry.status, entry.reason = "failed", str(error)


def _stamp(entry: Entry) -> bytes:
    path = entry.slot.record_path
    return path.read_bytes() if path.exists() else b""
