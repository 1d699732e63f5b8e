"""Who is rating, and laying another rater's outlines over the case."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QInputDialog

from napari_slimseg.plugin.panels.parts import Command, Context, Panel, heading, row
from napari_slimseg.study.raters import RATER_COLOURS, Start


class RaterPanel(Panel):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        raters = self.bench.raters
        self.who = self.picker(self._on_pick, "Whose masks these are. Each rater has their own")
        self.compare = self.switch(
            "Overlay",
            raters.toggle_comparing,
            "Show another rater's outline on cases that both have accepted",
            "Shift-D",
        )
        line = row(heading("Rater"), self.who, self.compare)
        line.layout().setStretch(1, 1)
        self.stack(line, stretch=False)
        self.keep_low()
        self.listen(raters.changed, self._refresh)
        self.listen(raters.outline_changed, self._show_outline)
        self._refresh()

    def _on_pick(self, command: Command) -> None:
        self._refresh()
        command()

    def _refresh(self) -> None:
        raters = self.bench.raters
        self.setHidden(not raters.all)
        choices: list[tuple[str, Command]] = [] if raters.current else [("Who is rating?", str)]
        choices += [(rater.name, partial(raters.choose, rater.name)) for rater in raters.all]
        choices += [
            ("New rater, from the prediction…", partial(self._add, "prediction")),
            ("New rater, from nothing…", partial(self._add, "nothing")),
        ]
        if raters.current:
            choices.append(("Change my name…", self._rename))
        if len(raters.others) > 1:
            choices += [(f"Compare with {name}", partial(raters.compare_with, name)) for name in raters.others]
        self.who.offer(choices, raters.current.name if raters.current else "")
        self.who.view().setMinimumWidth(self.who.view().sizeHintForColumn(0))
        self.compare.native.setChecked(raters.compared_with is not None)

    def _ask_name(self, question: str) -> str | None:
        name, is_given = QInputDialog.getText(self, "SlimSeg", question)
        return name if is_given else None

    def _add(self, starts_from: Start) -> None:
        if (name := self._ask_name("The new rater's name")) is not None:
            self.bench.raters.add(name, starts_from)

    def _rename(self) -> None:
        if (name := self._ask_name("Your name, for the tables")) is not None:
            self.bench.raters.rename(name)

    def _show_outline(self, labels: np.ndarray | None, name: str) -> None:
        own, theirs = RATER_COLOURS
        if labels is None:
            self.stage.overlays.hide_outline()
        else:
            self.stage.overlays.show_outline(labels, theirs, name, own_colour=own)
