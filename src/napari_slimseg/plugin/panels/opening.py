"""The ways in: at the head of the cases, and in an empty dock."""

from functools import partial

from napari_slimseg.formats.table import image_endings
from napari_slimseg.plugin.panels.parts import Context, Panel, heading, row, text_label
from napari_slimseg.plugin.readers import choose
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.plugin.views.tags import image_layers
from napari_slimseg.study.recent import recent_studies

_RECENT_BUTTONS = 5
_LOOP = (
    "1. Open a folder of CT scans or skin photos, or drop it on the window. Each case opens segmented.\n\n"
    "2. Correct the mask with the tools that appear here.\n\n"
    "3. Accept it, and the next case opens.\n\n"
    "4. Now and then, teach the model under Models. At the end, export the table."
)


class _Opening(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.folder = self.button("Open folder", self._open_folder, "Open a folder of cases as a study")
        self.file = self.button("File", self._open_file, "Open one scan or photo")
        self.dicom = self.button("DICOM", self._open_dicom, "Open one DICOM series from a folder")

    def _open_folder(self) -> None:
        if folder := self.ask_folder("A folder of cases"):
            self.bench.open_study(folder)

    def _open_file(self) -> None:
        if path := self.ask_file("A scan or photo", image_endings()):
            self.bench.files.open_image(path, choose)

    def _open_dicom(self) -> None:
        if path := self.ask_folder("A DICOM folder"):
            self.bench.files.open_image(path, choose)


class OpenPanel(_Opening):
    """With several images open, it also has the choice between them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.recent = self.menu_button("Recent", {}, "The studies that you opened last")
        self.image = self.picker(self.stage.take_in_hand, "The image in hand")
        self.stack(row(self.folder, self.file, self.dicom, self.recent), self.image, stretch=False)
        self.keep_low()
        self.listen(self.bench.study_opened, self._list_recent)
        self.listen(self.stage.changed, self._list_images)
        self._list_recent()

    def _list_recent(self) -> None:
        commands = {str(folder): partial(self.bench.open_study, folder) for folder in recent_studies()}
        self.fill_menu(self.recent, commands)
        self.recent.enabled = bool(commands)

    def _list_images(self) -> None:
        in_hand = self.stage.image_layer
        choices = [(layer.name, layer) for layer in image_layers(self.stage.viewer.layers)]
        self.image.offer(choices, in_hand.name if in_hand else "")
        self.image.setVisible(len(choices) > 1)


class Welcome(_Opening):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.folder.native.setProperty("primary", True)
        self.file.text, self.dicom.text = "Open a file", "Open a DICOM series"
        self.sample = self.button("Try the sample CT", self._open_sample, "Open it, and segment it")
        self.recent_buttons = [
            self.button(folder.name, partial(self.bench.open_study, folder), "")
            for folder in recent_studies()[:_RECENT_BUTTONS]
        ]
        self.column.setContentsMargins(8, 12, 8, 0)
        self.column.setSpacing(8)
        self.stack(text_label(_LOOP), self.folder, row(self.file, self.dicom), self.sample, stretch=False)
        self.stack(*([heading("Go on with")] if self.recent_buttons else []), *self.recent_buttons)

    def _open_sample(self) -> None:
        self.bench.files.open_image(SAMPLE_CT, then=self.bench.segmenter.segment)
