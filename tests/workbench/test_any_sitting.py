"""Random sittings against a simple model of what the user should see.

Background jobs, saves and deliveries each happen when hypothesis says. For speed, the pictures are tiny, a threshold
stands in for the network, and nothing is flushed to the drive.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from sitting import Disk, swap

from napari_slimseg import Mask, SlimSegError, open_mask
from napari_slimseg.jobs import Progress, finish
from napari_slimseg.study import exports
from napari_slimseg.study.autosaves import leftovers
from napari_slimseg.study.record import labels_checksum
from napari_slimseg.study.study import Study
from napari_slimseg.workbench import Workbench
from napari_slimseg.workbench.case import GLANCE_SECONDS
from napari_slimseg.workbench.tasks import Threads

SIDE = 8
PICTURES = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)
LESION = 1

choices = st.integers(0, 11)
pixels = st.integers(0, 5)


def predicted(picture):
    return (picture[..., 0] > 127).astype(np.uint8)


def threshold_for_a_network(image, model, options, preview=None):
    yield Progress("Segmenting", 0)
    prediction = SimpleNamespace(classes=model.card.classes, doubt_of_case=lambda: 0.5)
    return Mask(predicted(image.pixels), model.card.classes), prediction


def number_of(picture):
    return next(number for number, known in enumerate(PICTURES) if np.array_equal(known, picture))


def pick(items, choice):
    return list(items)[choice % len(items)]


def is_behind(entry, study):
    return entry.stored.state and entry.stored.state.is_behind(study.keeper("photo").schema)


class HeldThreads(Threads):
    def __init__(self):
        self.waiting, self.time = [], 0

    def start(self, work, after=0):
        self.waiting.append(work)

    def now(self):
        return self.time


@dataclass
class Expected:
    """Of one picture: the pixels that a person set, by flat index, and whether it is accepted."""

    set_by_hand: dict = field(default_factory=dict)
    accepted: bool = False


class AnySitting(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.folder, self.bin = self.root / "study", self.root / "bin"
        self.folder.mkdir(), self.bin.mkdir()
        for number, picture in enumerate(PICTURES):
            PIL.Image.fromarray(picture).save(self.folder / f"{number}.bmp")
        self.patches = patches = pytest.MonkeyPatch()
        patches.setattr("napari_slimseg.models.store.user_data_path", lambda *_, **__: self.root / "user")
        patches.setattr("napari_slimseg.inference.batch.segmenting", threshold_for_a_network)
        patches.setattr(os, "fsync", lambda _: None)
        self.disk = Disk(patches, self.folder)
        self.expected = [Expected() for _ in PICTURES]
        self.at_step = [{} for _ in PICTURES]
        self.becomes, self.earlier_becomes = {}, []
        self.edited_outside = set()
        self.new_names = (f"name{number}" for number in range(1000))
        self.start()

    def start(self):
        self.threads = HeldThreads()
        self.bench = Workbench(self.threads)
        self.wet, self.on_screen, self.since = {}, None, 0
        self.bench.switched.connect(self.watch_the_screen)
        self.bench.open_study(self.folder)
        self.run_everything()

    def teardown(self):
        try:
            self.everything_agrees()
        finally:
            self.bench.close()
            self.patches.undo()
            shutil.rmtree(self.root)

    # What the user should see.

    @property
    def case(self):
        return self.bench.case

    @property
    def number(self):
        return number_of(self.case.image.pixels)

    def shown(self, value):
        while value in self.becomes:
            value = self.becomes[value]
        return value

    def expected_labels(self, number):
        labels = predicted(PICTURES[number]) * self.shown(LESION)
        for index, value in self.expected[number].set_by_hand.items():
            labels.flat[index] = self.shown(value)
        return labels

    def watch_the_screen(self):
        if self.case is not self.on_screen:
            self.on_screen, self.since = self.case, self.threads.time

    def remember_step(self):
        if self.case:
            depth, steps = len(self.case.annotation.history.past), self.at_step[self.number]
            for later in [step for step in steps if step > depth]:
                del steps[later]
            steps[depth] = deepcopy(self.expected[self.number])

    def take_in_finished_stroke(self):
        """Any command may finish the open stroke."""
        if self.wet and self.wet_case.annotation.stroke is None:
            number = number_of(self.wet_case.image.pixels)
            expected, before = self.expected[number], self.expected_labels(number)
            expected.set_by_hand |= self.wet
            expected.accepted &= np.array_equal(before, self.expected_labels(number))
            self.wet = {}

    def command(self, command, *arguments):
        try:
            command(*arguments)
        except SlimSegError:
            return False
        finally:
            self.take_in_finished_stroke()
        return True

    def run_everything(self):
        for _ in range(12):
            waiting, self.threads.waiting = self.threads.waiting, []
            for work in waiting:
                work()
            self.bench.tasks.deliver()
            if not self.threads.waiting:
                break

    def come_to_rest(self):
        self.disk.free()
        if self.case:
            self.command(self.case.commit_stroke)
        self.bench.poll()
        self.run_everything()
        assert self.bench.save_all() == []

    # The machine's moves.

    @rule(choice=choices)
    def a_background_job_ends(self, choice):
        if self.threads.waiting:
            self.threads.waiting.pop(choice % len(self.threads.waiting))()

    @rule()
    def results_land(self):
        self.bench.tasks.deliver()

    @rule(seconds=st.sampled_from([0.05, 1]))
    def time_passes(self, seconds):
        self.bench.poll()
        self.run_everything()
        self.threads.time += seconds

    @rule(endings=st.sampled_from([(".png",), (".json", ".png"), None]))
    def the_disk_fills_or_is_freed(self, endings):
        self.disk.fill(*endings) if endings else self.disk.free()

    # The user's moves.

    @precondition(lambda self: self.case)
    @rule(index=pixels, choice=choices, release=st.booleans())
    def paint(self, index, choice, release):
        value = pick([0, *(entry.value for entry in self.case.annotation.classes)], choice)
        self.case.begin_stroke().paint(np.array([index]), value)
        self.wet[index], self.wet_case = value, self.case
        if release:
            self.command(self.case.commit_stroke)

    @precondition(lambda self: self.wet)
    @rule(keep=st.booleans())
    def end_the_stroke(self, keep):
        self.wet = self.wet if keep else {}
        self.command(self.case.commit_stroke if keep else self.case.abort_stroke)

    @rule(repeats=st.sampled_from([1, 1, 4]), look=st.booleans())
    def press_or_hold_accept(self, repeats, look):
        self.threads.time += look
        for _ in range(repeats):
            case, was_painting = self.case, bool(self.wet)
            if self.command(self.bench.review.accept):
                assert not was_painting
                assert self.threads.time - self.since >= GLANCE_SECONDS
                self.expected[number_of(case.image.pixels)].accepted = True
            self.remember_step()
            if repeats > 1:
                self.run_everything()
                self.threads.time += 0.03

    @precondition(lambda self: not self.wet)
    @rule()
    def accept_and_take_it_back(self):
        self.threads.time += 1
        case = self.case
        if self.command(self.bench.review.accept):
            number = number_of(case.image.pixels)
            was_accepted, self.expected[number].accepted = self.expected[number].accepted, True
            self.run_everything()
            if self.command(self.bench.undo):
                self.run_everything()
                if self.case and self.number == number:
                    self.expected[number].accepted = was_accepted

    @rule(way=st.sampled_from(["next", "previous", "skip"]), wait=st.booleans())
    def move_on(self, way, wait):
        self.command(getattr(self.bench.review, way))
        if wait:
            self.run_everything()

    @rule(choice=choices)
    def click_a_case(self, choice):
        if names := self.bench.review.queue.names:
            self.command(self.bench.review.go_to, pick(names, choice))

    @precondition(lambda self: self.case and not self.wet)
    @rule()
    def undo(self):
        self.case.annotation.undo()
        depth, steps = len(self.case.annotation.history.past), self.at_step[self.number]
        self.expected[self.number] = deepcopy(steps[max(step for step in steps if step <= depth)])

    @rule(everywhere=st.booleans())
    def repredict(self, everywhere):
        self.command(self.bench.review.bulk.repredict if everywhere else self.bench.segmenter.segment)

    @rule()
    def segment_all(self):
        self.command(self.bench.review.bulk.segment_new)

    @precondition(lambda self: self.case)
    @rule(edit=st.sampled_from(["add", "rename", "merge", "delete", "take back"]), first=choices, second=choices)
    def edit_a_class(self, edit, first, second):
        self.command(self.case.commit_stroke)
        classes, values = self.bench.classes, [entry.value for entry in self.case.annotation.classes]
        value, other = (pick(values or [0], choice) for choice in (first, second))
        before = dict(self.becomes)
        if edit == "take back":
            if self.command(classes.take_back):
                self.becomes = self.earlier_becomes.pop()
        elif edit == "add":
            classes.add(next(self.new_names))
            self.earlier_becomes.append(before | {classes.value: 0})
            for earlier in self.earlier_becomes:
                earlier[classes.value] = 0
        elif edit == "rename":
            if self.command(classes.rename, value, next(self.new_names)):
                self.earlier_becomes.append(before)
        elif self.command(classes.merge, value, other) if edit == "merge" else self.command(classes.delete, value):
            self.earlier_becomes.append(before)
            self.becomes[value] = other if edit == "merge" else 0

    @rule(choice=choices, other=choices, move=st.sampled_from(["rename", "swap", "delete", "bring back"]))
    def move_a_file(self, choice, other, move):
        files = sorted(self.folder.glob("*.bmp"))
        file, second = pick(files, choice), pick(files, other)
        if move == "rename":
            file.rename(self.folder / f"{next(self.new_names)}.bmp")
        elif move == "swap" and file != second:
            swap(file, second)
        elif move == "delete" and len(files) > 1:
            file.rename(self.bin / f"{next(self.new_names)}.bmp")
        elif move == "bring back":
            self.bring_back()

    def bring_back(self):
        for file in self.bin.iterdir():
            file.rename(self.folder / file.name)

    @rule(choice=choices, index=pixels)
    def edit_a_mask_in_another_program(self, choice, index):
        self.come_to_rest()
        study = Study.open(self.folder, create=False)
        saved = [entry for entry in study.entries.values() if entry.slot.existing_mask()]
        if not saved or self.shown(LESION) != LESION:
            return
        entry = pick(saved, choice)
        if is_behind(entry, study):
            return
        path, number = entry.slot.existing_mask(), number_of(entry.case.image.open().pixels)
        labels = open_mask(path).labels.copy()
        labels.flat[index] = LESION
        # A mask that comes back to one that was saved has that one's standing again.
        if labels_checksum(labels) in [state.checksum for state in entry.stored.record.states]:
            return
        PIL.Image.fromarray(labels).save(path)
        self.expected[number] = Expected(dict(enumerate(labels.ravel().tolist())))
        self.at_step[number] = {}
        self.edited_outside.add(number)
        self.come_to_rest()

    @rule()
    def restart(self):
        if self.bench.review.unsaved_protocol():
            self.disk.free()
            self.bench.poll()
        if self.case:
            self.command(self.case.commit_stroke)
        unsaved = self.bench.save_all()
        self.bench.close()
        assert len(leftovers()) == len(unsaved)
        self.disk.free()
        if unsaved:
            self.bring_back()
        self.start()
        self.bench.recovery.look()
        self.run_everything()
        while self.bench.recovery.offers:
            self.bench.recovery.answer("Restore")
            self.run_everything()
        assert leftovers() == []
        if unsaved:
            self.come_to_rest()
            self.bench.close()
            self.start()
        self.at_step = [{} for _ in PICTURES]

    # What must hold.

    def check(self, number, labels, accepted):
        wanted = self.expected_labels(number)
        if number in self.edited_outside:
            # An imported mask's background is the model's to fill, if the user asks for it.
            labels = np.where((wanted == 0) & (predicted(PICTURES[number]) == 1), 0, labels)
        np.testing.assert_array_equal(labels, wanted)
        assert accepted == self.expected[number].accepted

    @invariant()
    def the_screen_shows_this_pictures_own_work(self):
        if self.case and not self.wet:
            self.check(self.number, self.case.annotation.labels, self.case.annotation.standing.accepted)
            self.remember_step()

    @rule()
    def everything_agrees(self):
        """The disk and an export hold what the user saw, and each hand edit is on its picture or listed as unlinked."""
        self.come_to_rest()
        study, rows, found = Study.open(self.folder, create=False), [], set()
        with suppress(SlimSegError):
            export = finish(exports.measuring(study))
            assert export.left_out == []
            rows = export.result
        for name, entry in study.entries.items():
            number = number_of(entry.case.image.open().pixels)
            found.add(number)
            if (path := entry.slot.existing_mask()) is None:
                assert self.expected[number] == Expected()
                continue
            labels = study.open_work(name).annotation.labels
            self.check(number, labels, entry.status in ("reviewed", "nothing to segment"))
            if entry.stored.state and not is_behind(entry, study):
                assert np.array_equal(open_mask(path).labels, labels)
            assert sum(row.get("area_px2", 0) for row in rows if row["case"] == name) == np.count_nonzero(labels)
        gone = [
            number for number in range(len(PICTURES)) if number not in found and self.expected[number] != Expected()
        ]
        assert len(study.unlinked()) == len(gone)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("runs", [200, pytest.param(5000, marks=pytest.mark.slow)])
def test_screen_disk_and_export_agree_and_no_edit_is_lost_or_misplaced(runs, monkeypatch):
    # Hypothesis also draws numbers that it finds in imported source, so the sittings would depend on the tests before.
    monkeypatch.setattr(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None)
    limits = settings(
        max_examples=runs, stateful_step_count=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(seed(runs)(AnySitting), settings=limits)


def test_an_outside_edit_shows_after_the_image_was_lost_and_came_back_under_another_name():
    sitting = AnySitting()
    sitting.come_to_rest()
    sitting.move_a_file(choice=0, other=0, move="delete")
    sitting.come_to_rest()
    sitting.bring_back()
    sitting.edit_a_mask_in_another_program(choice=0, index=2)
    assert sitting.edited_outside == {0}
    sitting.the_screen_shows_this_pictures_own_work()
    sitting.teardown()


def test_a_deleted_class_comes_back_on_a_case_that_was_rescued_from_a_full_disk():
    sitting = AnySitting()
    sitting.the_disk_fills_or_is_freed((".png",))
    sitting.edit_a_class("delete", first=0, second=0)
    sitting.press_or_hold_accept(repeats=4, look=True)
    sitting.restart()
    sitting.edit_a_class("take back", first=0, second=0)
    assert sitting.number == 0
    assert np.array_equal(sitting.case.annotation.labels, predicted(PICTURES[0]))
    sitting.teardown()


def test_the_open_case_follows_a_lost_image_that_came_back_and_was_segmented_under_another_name():
    sitting = AnySitting()
    sitting.move_a_file(choice=0, other=0, move="delete")
    sitting.come_to_rest()
    sitting.bring_back()
    sitting.move_a_file(choice=2, other=0, move="swap")
    sitting.repredict(everywhere=True)
    sitting.edit_a_mask_in_another_program(choice=2, index=2)
    assert sitting.edited_outside == {0}
    sitting.the_screen_shows_this_pictures_own_work()
    sitting.teardown()
