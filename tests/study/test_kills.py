"""Real processes that are killed while they save."""

import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from napari_slimseg.editing.annotation import Maker
from napari_slimseg.plugin.samples import SAMPLE_CT
from napari_slimseg.study.autosave import leftovers

pytestmark = pytest.mark.slow

EDITING_FOR_EVER = """
import itertools, sys
import numpy as np
from napari_slimseg import open_image
from napari_slimseg.editing.annotation import Annotation, Maker
from napari_slimseg.editing.change import Change
from napari_slimseg.study.autosave import lone_autosave
annotation = Annotation.blank(open_image(sys.argv[1]))
autosave = lone_autosave(annotation, sys.argv[1])
for edit in itertools.count(1):
    annotation.apply(Change(np.array([edit]), np.array([1], np.uint8)), Maker.HAND)
    annotation.toggle_slice(edit % 3, edit // 3 % 100)
    autosave.flush()
    print(edit, flush=True)
"""


def test_fifty_kills_in_the_middle_of_saving_lose_nothing(ct):
    delays = random.Random(0)
    for _ in range(50):
        with subprocess.Popen([sys.executable, "-c", EDITING_FOR_EVER, SAMPLE_CT], stdout=subprocess.PIPE) as process:
            first = process.stdout.readline()
            time.sleep(delays.uniform(0, 0.15))
            process.kill()
            saved = int((first + process.stdout.read()).split()[-1])
        (leftover,) = leftovers()
        annotation = leftover.slot.load(ct)
        edits = np.count_nonzero(annotation.labels)
        assert edits in (saved, saved + 1)
        assert np.flatnonzero(annotation.makers == Maker.HAND).tolist() == list(range(1, edits + 1))
        assert len(annotation.confirmed.slices) == edits
        leftover.slot.delete()


IN_A_WINDOW = """
import os, signal, sys, napari
from qtpy.QtCore import QTimer
from napari_slimseg.plugin.launch import open_paths
viewer = napari.Viewer()
dock = open_paths(viewer, [])
def edit():
    if (mask := dock.workspace.mask) is None:
        return QTimer.singleShot(20, edit)
    mask.layer.paint((100, 50, 60), 2)
    mask.layer.paint((105, 50, 60), 2)
    mask.layer.undo()
    if sys.argv[1] == "kill":
        QTimer.singleShot(5000, lambda: os.kill(os.getpid(), signal.SIGKILL))
    else:
        dock.segment.segment()
        viewer.close()
edit()
napari.run()
"""


@pytest.mark.parametrize(("ending", "status"), [("kill", -signal.SIGKILL), ("close", 0)])
def test_a_window_that_is_killed_or_closed_in_mid_run_keeps_the_last_edit(ct, ending, status):
    ended = subprocess.run([sys.executable, "-c", IN_A_WINDOW, ending], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stderr
    (leftover,) = leftovers()
    assert leftover.slot.load(ct).labels[[100, 105], 50, 60].tolist() == [2, 0]
