"""The banner that offers unfinished work back. It stays until it is answered."""

from collections.abc import Callable
from functools import partial

from napari_slimseg.plugin.panels.status import Question
from napari_slimseg.plugin.recovery import Recovery
from napari_slimseg.plugin.runner import as_job
from napari_slimseg.plugin.workspace import Actions, Workspace


class Offers(Question):
    def __init__(self, workspace: Workspace, recovery: Recovery) -> None:
        super().__init__(workspace)
        workspace.runner.start(as_job(lambda: list(recovery.offers())), self._offer)

    def _offer(self, waiting: list[tuple[str, Actions]]) -> None:
        if not waiting:
            self.ask("", {})
            return
        text, actions = waiting[0]

        def answer(action: Callable[[], object]) -> None:
            self._offer(waiting[1:])
            action()

        self.ask(text, {name: partial(answer, action) for name, action in {**actions, "Later": lambda: None}.items()})
