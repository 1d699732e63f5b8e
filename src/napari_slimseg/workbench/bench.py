"""One person's sitting."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_slimseg.editing.annotation import Annotation
from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import Image
from napari_slimseg.images.image import Kind
from napari_slimseg.inference.segmenting import Options
from napari_slimseg.jobs import usable_cores
from napari_slimseg.models.model import Model
from napari_slimseg.models.store import installed_models
from napari_slimseg.notices import showing_notices
from napari_slimseg.study.autosaves import LoneWork
from napari_slimseg.study.recent import remember_study
from napari_slimseg.study.study import Study
from napari_slimseg.study.study_work import StudyWork
from napari_slimseg.workbench.case import Case
from napari_slimseg.workbench.classes import Classes
from napari_slimseg.workbench.files import Files
from napari_slimseg.workbench.lesions import Lesions
from napari_slimseg.workbench.models import Library, LoneChoice, ModelChoice
from napari_slimseg.workbench.prompting import Prompting
from napari_slimseg.workbench.raters import Question, Raters
from napari_slimseg.workbench.recovery import Recovery
from napari_slimseg.workbench.review import Review
from napari_slimseg.workbench.scaling import Scaling
from napari_slimseg.workbench.segmenter import Segmenter
from napari_slimseg.workbench.tasks import Tasks, Threads, as_job
from napari_slimseg.workbench.teaching import Teaching
from napari_slimseg.workbench.tools import Tools
from napari_slimseg.workbench.viewing import Viewing

Actions = Mapping[str, Callable[[], object]]

_KINDS: tuple[Kind, ...] = ("scan", "photo")
_LONGEST_MESSAGE = 600


class Workbench:
    """The open cases, the one in hand, and the parts that act on it.

    Commands raise `SlimSegError` for what the user must fix, and start `tasks` for whatever takes time. A window
    delivers their results as they come; a script calls `wait`.

    Attributes
    ----------
    leaving
        Cases that are closed but not saved yet.
    review
        Of the open study. None also while `raters` asks who is opening one.
    switched
        Another case is in hand, or one was opened or closed.
    edited
        The case in hand has changed.
    saving_changed
        `unsaved` may have changed.

    Examples
    --------
    >>> bench = Workbench()
    >>> bench.open_study(Path("photos"))  # doctest: +SKIP
    >>> bench.wait()
    """

    switched = Signal()
    edited = Signal()
    said = Signal(str, object)
    models_chosen = Signal()
    study_opened = Signal()
    saving_changed = Signal()

    def __init__(self, threads: Threads | None = None) -> None:
        self.cases: list[Case] = []
        self.leaving: list[Case] = []
        self.case: Case | None = None
        self.review: Review | None = None
        self.message = ""
        self.actions: Actions = {}
        # The window needs a core too.
        self.options = Options(threads=max(2, usable_cores() - 1))
        self.tasks = Tasks(threads or Threads(), self.report, self._is_painting)
        self.lone_choice = LoneChoice()
        self.library = Library(self)
        self.classes = Classes(self)
        self.viewing = Viewing(self)
        self.tools = Tools(self)
        self.lesions = Lesions(self)
        self.scaling = Scaling(self)
        self.raters = Raters(self)
        self.prompting = Prompting(self)
        self.segmenter = Segmenter(self)
        self.teaching = Teaching(self)
        self.files = Files(self)
        self.recovery = Recovery(self)
        self._kind: Kind = "scan"
        self._closers = ExitStack()
        self._closers.enter_context(showing_notices(lambda notice: self.tasks.post(partial(self.add_notice, notice))))

    def wait(self) -> None:
        self.tasks.wait()

    def say(self, text: str, actions: Actions | None = None) -> None:
        self.message = text
        self.actions = actions or {}
        self.said.emit(text, self.actions)

    def answer(self, action: str) -> None:
        """Take one of the `actions` that came with the message."""
        command = self.actions[action]
        self.say("")
        command()

    def add_notice(self, notice: str) -> None:
        """Say something without wiping what was said just before."""
        if notice not in self.message:
            self.say(f"{self.message} {notice}".strip()[-_LONGEST_MESSAGE:], self.actions)

    def report(self, error: Exception) -> None:
        if isinstance(error, MemoryError):
            self.say("The computer ran out of memory; close some layers or other programs.")
        elif isinstance(error, SlimSegError):
            self.say(str(error))
        else:
            self.say(f"That failed ({type(error).__name__}: {error}). Your labels are unchanged.")
            raise error

    def attempt(self, command: Callable[[], object]) -> None:
        """Run a command for a button or a key, whose complaint becomes the message."""
        try:
            command()
        except (SlimSegError, MemoryError) as error:
            self.report(error)

    def command(self, command: Callable[[], object]) -> None:
        """`attempt` something new that the user asks for, which makes the last message stale."""
        if self.message:
            self.say("")
        self.attempt(command)

    @property
    def kind(self) -> Kind:
        """Of the image in hand, which need not be a case yet."""
        return self.case.image.kind if self.case else self._kind

    @property
    def choice(self) -> ModelChoice:
        """Who decides the models for the case in hand."""
        return self.choice_for(self.case)

    def choice_for(self, case: Case | None) -> ModelChoice:
        return case.work.study if case and isinstance(case.work, StudyWork) else self.lone_choice

    def choose_models(
        self, models: Sequence[Model], kind: Kind | None = None, choice: ModelChoice | None = None
    ) -> None:
        """Choose what runs from now on. No mask changes until the user asks for that."""
        (choice or self.choice).choose_models(kind or self.kind, models)
        self.note_protocol_edit()
        self.models_chosen.emit()

    def available_models(self) -> list[Model]:
        """The installed models, with a study's own copies in place of those of the same name."""
        models = installed_models()
        for kind in _KINDS:
            with suppress(SlimSegError):
                models += self.choice.models(kind)
        return list({model.name: model for model in models}.values())

    def change_options(self, **changes: Any) -> None:
        self.options = replace(self.options, **changes)

    def note_protocol_edit(self) -> None:
        if self.review:
            self.review.follow_protocol()

    def need_case(self) -> Case:
        """The case in hand, for a command. An open stroke is finished first, so that nothing acts on half of it."""
        if self.case is None:
            raise SlimSegError("Open a CT or a photo first, or select one and press Segment.")
        self.case.commit_stroke()
        return self.case

    def need_review(self) -> Review:
        if self.review is None:
            raise SlimSegError("Open a folder of cases first.")
        return self.review

    def new_case(self, work: StudyWork | LoneWork) -> Case:
        case = Case(work, self.prompting.apply_stroke, self.tasks)
        case.annotation.changed.connect(self._on_edit)
        case.save_attempted.connect(self._on_save_attempt)
        return case

    def add_image(self, image: Image, path: Path | None = None) -> Case:
        """Take in hand an image outside any study."""
        case = self.new_case(LoneWork(Annotation.blank(image), path))
        self.show(case)
        return case

    def show(self, case: Case, instead_of: Case | None = None) -> None:
        """Take a case in hand, opening it if need be."""
        if self.case:
            self.case.commit_stroke()
        if instead_of:
            self._close(instead_of)
        if case not in self.cases:
            self.cases.append(case)
            case.autosave.schedule()
        case.annotation.follow_schema()
        if case is not self.case:
            case.note_shown()
        self.case = case
        self._kind = case.image.kind
        self.switched.emit()

    def put_down(self, kind: Kind) -> None:
        """The user has turned to an image that is no case."""
        if self.case:
            self.case.commit_stroke()
        self.case = None
        self._kind = kind
        self.switched.emit()

    def close_case(self, case: Case) -> None:
        self._close(case)
        self.switched.emit()

    def _close(self, case: Case) -> None:
        if case not in self.cases:
            return
        case.commit_stroke()
        case.work.notice_direct_writes()
        self.tasks.cancel(case)
        self.cases.remove(case)
        self.leaving.append(case)
        if self.review:
            self.review.note_closed(case)
        if self.case is case:
            self.case = None
        case.autosave.close()

    def open_study(
        self, folder: Path, then: Callable[[Review], object] = Review.resume, rater: str | None = None
    ) -> None:
        """Open a folder as a `rater`, by name. Without one, a study that is not this user's alone asks who it is."""
        models = {}
        for kind in _KINDS:
            with suppress(SlimSegError):
                models[kind] = self.lone_choice.models(kind)
        leaving = [*self.leaving, *self.cases]

        def listing() -> Study | Question:
            for case in leaving:
                case.autosave.flush()
            if rater is None and (question := Question.about(folder, then)):
                return question
            study = Study.open(folder, models=models, rater=rater)
            remember_study(study.images)
            return study

        def review(study: Study | Question) -> None:
            if self.review:
                self.review.close()
            if isinstance(study, Question):
                self.review = None
                self.study_opened.emit()
                self.raters.ask(study)
            else:
                self.review = Review(self, study)
                self.study_opened.emit()
                then(self.review)

        self.say("")
        self.tasks.start(self, "open study", as_job(listing, "Listing the cases"), review)

    def accept(self) -> None:
        """Say that the mask on screen is right. In a study, go on to the next case that waits."""
        if self.case and isinstance(self.case.work, LoneWork):
            self.case.accept()
            self.say(f"{self.case.name} is accepted. It is no case of a study, so save its mask yourself.")
        else:
            self.need_review().accept()

    def undo(self) -> None:
        """Take back the last edit or, on a case that an acceptance has just led to, that acceptance."""
        if self.prompting.take_back(self.need_case()):
            return
        if not (self.review and self.review.take_back_verdict()):
            self.undo_edit()

    def undo_edit(self) -> None:
        """For a held key, which must not run on into another case."""
        self.need_case().annotation.undo()

    def redo(self) -> None:
        self.need_case().annotation.redo()

    def poll(self) -> None:
        """Notice what other windows and programs have done. A window calls this every second or two."""
        if self.review and not self._is_painting():
            self.review.lookout.poll()

    def unsaved(self) -> list[str]:
        """A sentence for each thing that could not be saved."""
        sentences = []
        for case in self.cases + self.leaving:
            if problem := case.autosave.problem:
                kept = " They are kept in your data folder meanwhile." if case.autosave.is_rescued else ""
                sentences.append(f"Your edits to {case.name} are NOT saved: {problem}{kept}")
        if self.review and (problem := self.review.unsaved_protocol()):
            sentences.append(f"The study's classes and models are NOT saved: {problem}")
        return sentences

    def save_all(self) -> list[str]:
        """Save everything now, as before quitting, and return what is still `unsaved`."""
        for case in self.cases + self.leaving:
            case.commit_stroke()
            case.work.notice_direct_writes()
            case.autosave.flush()
        return self.unsaved()

    def close(self) -> None:
        self.tasks.cancel_all()
        self.save_all()
        for case in self.cases + self.leaving:
            case.autosave.abandon()
        self._closers.close()

    def _is_painting(self) -> bool:
        return any(case.annotation.stroke for case in self.cases)

    def _on_edit(self) -> None:
        self.edited.emit()

    def _on_save_attempt(self) -> None:
        self.leaving = [case for case in self.leaving if not case.autosave.is_done]
        self.saving_changed.emit()
