"""All the models in one list, and what can be done to the user's own."""

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QDialog, QInputDialog, QListWidget, QMessageBox, QPlainTextEdit, QVBoxLayout, QWidget

from napari_slimseg.errors import SlimSegError
from napari_slimseg.models.listing import describe, listed_models
from napari_slimseg.models.model import Model, PromptModel
from napari_slimseg.models.store import is_own
from napari_slimseg.plugin.panels.parts import Command, Context, Panel, row, text_label


class LibraryPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._models: list[Model | PromptModel] = []
        self.names = QListWidget()
        self.names.setMaximumWidth(230)
        self.about = QPlainTextEdit()
        self.about.setReadOnly(True)
        self.problem = text_label()
        self.rename = self.button("Rename…", self._rename, "A study that uses it keeps its own copy")
        self.delete = self.button("Delete…", self._delete, "A study that uses it keeps its own copy")
        self.add = self.button("Import…", self._import, "Copy in a model's folder that someone gave you")
        self.reveal = self.button("Show folder", self._reveal, "It has the record of the run, and is all to share")
        buttons = row(self.rename, self.delete, self.add, self.reveal)
        self.stack(row(self.names, self.about), buttons, self.problem, stretch=False)
        self.names.currentRowChanged.connect(self._show_model)
        self.listen(self.bench.models_chosen, self.refresh)
        self.refresh()

    @property
    def model(self) -> Model | PromptModel:
        return self._models[max(self.names.currentRow(), 0)]

    def run(self, command: Command) -> None:
        """A complaint shows here, since this window may hide the status line."""
        self.problem.clear()
        try:
            command()
        except SlimSegError as error:
            self.problem.setText(str(error))

    def refresh(self) -> None:
        shown = self.model.name if self._models else ""
        self.names.clear()
        self._models = listed_models()
        self.names.addItems([model.name for model in self._models])
        self.select(shown)

    def select(self, name: str) -> None:
        self.names.setCurrentRow(next((at for at, model in enumerate(self._models) if model.name == name), 0))

    def _show_model(self, at: int) -> None:
        if at >= 0:
            self.about.setPlainText("\n\n".join(f"{head}: {text}" for head, text in describe(self.model)))
            self.rename.enabled = self.delete.enabled = is_own(self.model)

    def _rename(self) -> None:
        model = self.model
        name, is_given = QInputDialog.getText(self, "Rename the model", "New name", text=model.name)
        if is_given and name != model.name and isinstance(model, Model):
            self.select(self.bench.library.rename(model, name).name)

    def _delete(self) -> None:
        model = self.model
        answer = QMessageBox.question(self, "Delete the model", "Delete the selected model for good?")
        if answer == QMessageBox.StandardButton.Yes and isinstance(model, Model):
            self.bench.library.delete(model)

    def _import(self) -> None:
        if folder := self.ask_folder("A model's folder"):
            self.select(self.bench.library.import_folder(folder).name)

    def _reveal(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.model.folder)))


class LibraryWindow(QDialog):
    def __init__(self, context: Context, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("SlimSeg's models")
        self.resize(720, 420)
        self.panel = LibraryPanel(context)
        QVBoxLayout(self).addWidget(self.panel)
