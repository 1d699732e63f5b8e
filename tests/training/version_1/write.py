"""Write the folders beside this file. Run it here, with commit 6654593's `src` on PYTHONPATH."""

from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import PIL.Image

from napari_slimseg.formats.datasets import read_dataset
from napari_slimseg.jobs import finish
from napari_slimseg.models.model import Model
from napari_slimseg.networks.architectures import ARCHITECTURES
from napari_slimseg.training import job, loop, unfinished
from napari_slimseg.training.recipes import RECIPES

rows, columns = np.ogrid[:32, :32]
for number in range(6):
    lesion = np.hypot(rows - 12 - number, columns - 18 + number) < 6 + number / 2
    pixels = np.where(lesion[..., None], (90, 60, 40), (220, 180, 160))
    for folder, array in (("images", pixels), ("masks", lesion * 255)):
        Path("photos", folder).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(array.astype(np.uint8)).save(f"photos/{folder}/case{number}.png")

loop._CHECKPOINT_SECONDS = 0
dataset = read_dataset(Path("photos"))
cases = [partial(dataset.open, case) for case in dataset.cases]
network = ARCHITECTURES["d2mlp-compact"].changed(widths=[4] * 5, encoder_depths=[0] * 5, decoder_depths=[0] * 4)
budget = {"minutes": None, "steps": 12, "batch": 4}
recipe = RECIPES["photo"].changed(architecture="d2mlp-compact", size=(32, 32), **budget)

list(islice(job.training(job.Order(network, recipe, Path("command"), "cpu"), cases), len(cases) + 5))

order = job.Order(network, recipe.changed(steps=200, learning_rate=0.02), Path("parent"), "cpu")
parent = finish(job.training_on(finish(job.preparing(order, cases)), order))
order = job.Order(
    Model(Path("parent"), parent.card), RECIPES["photo-fine-tune"].changed(**budget), Path("viewer"), "cpu"
)
list(islice(unfinished.training_resumably(order, cases), len(cases) + 5))
Path("viewer/.lock").unlink(missing_ok=True)
