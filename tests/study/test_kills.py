"""Real processes that are killed while they save."""

import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from napari_slimseg import open_mask
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.study.autosaves import leftovers
from napari_slimseg.study.study import Study

pytestmark = pytest.mark.slow

# Each save paints one more voxel, and only a mask with an even number of them is accepted.
SAVING_FOR_EVER = """
import itertools, sys
from pathlib import Path
import numpy as np
from napari_slimseg.editing.change import Change
from napari_slimseg.editing.provenance import Provenance
from napari_slimseg.study.study import Study
work = Study.open(Path(sys.argv[1])).open_work("a")
annotation = work.annotation
for edit in itertools.count(np.count_nonzero(annotation.labels) + 1):
    annotation.apply(Change(np.array([edit]), np.array([1], np.uint8)), Provenance.HAND)
    if edit % 2 == 0:
        annotation.accept()
    work.save()
    print(edit, flush=True)
"""


def test_after_each_of_sixty_kills_status_and_mask_agree_and_nothing_is_lost(scans):
    delays = random.Random(0)
    for _ in range(60):
        with subprocess.Popen([sys.executable, "-c", SAVING_FOR_EVER, scans], stdout=subprocess.PIPE) as process:
            first = process.stdout.readline()
            time.sleep(delays.uniform(0, 0.1))
            process.kill()
            saved = int((first + process.stdout.read()).split()[-1])
        study = Study.open(scans, create=False)
        edits = np.count_nonzero(open_mask(study.entries["a"].slot.existing_mask()).labels)
        assert edits in (saved, saved + 1)
        assert study.entries["a"].status == ("edited" if edits % 2 else "reviewed")
        painted = study.open_work("a").annotation.provenance == Provenance.HAND
        assert np.flatnonzero(painted).tolist() == list(range(1, edits + 1))


IN_A_WINDOW = """
import os, signal, sys, napari
from qtpy.QtCore import QTimer
from napari_slimseg.plugin.launch import open_paths
viewer = napari.Viewer()
session = open_paths(viewer, []).session
def edit():
    if session.stage.mask_layer is None or session.bench.tasks.running:
        return QTimer.singleShot(20, edit)
    layer = session.stage.mask_layer
    layer.paint((100, 50, 60), 2)
    layer.paint((105, 50, 60), 2)
    layer.undo()
    if sys.argv[1] == "kill":
        QTimer.singleShot(5000, lambda: os.kill(os.getpid(), signal.SIGKILL))
    else:
        session.bench.segmenter.segment()
        viewer.close() if sys.argv[1] == "close" else viewer.window._qt_window.close(quit_app=True)
edit()
napari.run()
"""


@pytest.mark.parametrize(("ending", "status"), [("kill", -signal.SIGKILL), ("close", 0), ("quit", 0)])
def test_a_window_that_is_killed_or_closed_in_mid_run_keeps_the_last_edit(ending, status):
    ended = subprocess.run([sys.executable, "-c", IN_A_WINDOW, ending], capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stderr
    (leftover,) = leftovers()
    assert open_mask(leftover.slot.existing_mask()).labels[[100, 105], 50, 60].tolist() == [2, 0]
