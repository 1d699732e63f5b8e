"""Scripting a workbench, with a clock that the test moves."""

import errno
import os
from pathlib import Path

import numpy as np

from napari_slimseg.workbench import Workbench
from napari_slimseg.workbench.tasks import Threads


class Clock(Threads):
    """Real threads, but no time passes until the test says so, and nothing is saved on a timer."""

    def __init__(self):
        self.time = 0

    def now(self):
        return self.time

    def start(self, work, after=0):
        if not after:
            super().start(work)


class Sitting:
    def __init__(self, folder=None):
        self.clock = Clock()
        self.bench = Workbench(self.clock)
        if folder:
            self.do(self.bench.open_study, folder)

    @property
    def review(self):
        return self.bench.review

    @property
    def case(self):
        return self.bench.case

    @property
    def labels(self):
        return self.case.annotation.labels

    @property
    def names(self):
        return {entry.value: entry.name for entry in self.case.annotation.classes}

    def do(self, command, *arguments, **options):
        """Look for a second, give a command, and wait for what it starts."""
        self.clock.time += 1
        command(*arguments, **options)
        self.bench.wait()

    def go_to(self, name):
        self.do(self.review.go_to, name)
        assert self.review.position == name, self.bench.message
        return self.case

    def accept(self):
        self.do(self.review.accept)

    def paint(self, where, value=None):
        """`where` indexes the labels."""
        region = np.zeros(self.labels.shape, bool)
        region[where] = True
        self.case.begin_stroke().paint(np.flatnonzero(region), self.bench.classes.value if value is None else value)
        self.case.commit_stroke()

    def statuses(self):
        assert not self.bench.save_all()
        return {name: self.review.status_of(name) for name in self.review.study.entries}

    def quit(self):
        self.bench.tasks.cancel_all()
        self.bench.wait()
        self.bench.close()


class Disk:
    """Makes writes fail below a folder, for files with some endings."""

    def __init__(self, monkeypatch, folder):
        self.refuses, self.error = (), errno.ENOSPC
        replace = Path.replace

        def failing(draft, target):
            if draft.suffix == ".part" and target.is_relative_to(folder) and target.suffix in self.refuses:
                raise OSError(self.error, os.strerror(self.error))
            return replace(draft, target)

        monkeypatch.setattr(Path, "replace", failing)

    def fill(self, *endings):
        self.refuses = endings or (".json", ".png", ".gz")

    def free(self):
        self.refuses = ()


def swap(first, second):
    spare = first.rename(first.with_name("spare"))
    second.rename(first)
    spare.rename(second)
