"""Our first-pass network in MONAI's usual pipelines, as a peer for speed.py and training.py.

python benchmarks/peers/with_monai.py segment INPUT OUTPUT
python benchmarks/peers/with_monai.py train DATASET MODEL
"""

import sys
import time
from itertools import chain, islice, repeat
from pathlib import Path

import torch

from napari_slimseg import load_model
from napari_slimseg.models.grid import ScanGrid
from napari_slimseg.networks.build import with_background

# MONAI 1.6 imports a network that uses this decorator, which torch has dropped.
torch.jit.interface = lambda interface: interface
from monai import data, inferers, losses, transforms  # noqa: E402

CASES, BATCH, STEPS, WARM_UP = 4, 8, 40, 5


def to_the_grid(keys: list[str], grid: ScanGrid) -> list[transforms.Transform]:
    spacing = (grid.slice_mm, grid.pixel_mm, grid.pixel_mm)
    return [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.Orientationd(keys, axcodes="IPL"),
        transforms.Spacingd(keys, spacing, mode=["bilinear", "nearest"][: len(keys)]),
        transforms.ScaleIntensityRanged("image", *grid.window, 0, 1, clip=True),
        transforms.ResizeWithPadOrCropd(keys, (-1, *grid.size)),
    ]


@torch.no_grad()
def segment(folder: Path, output: Path) -> None:
    model = load_model("ct-organs-d2mlp")
    network, grid = model.network(), model.card.grid
    before = transforms.Compose(to_the_grid(["image"], grid))
    after = transforms.Compose(
        [
            transforms.Invertd("mask", before, "image", nearest_interp=False),
            transforms.AsDiscreted("mask", argmax=True),
            transforms.SaveImaged("mask", output_dir=output, output_dtype="uint8", resample=False, print_log=False),
        ]
    )
    inferer = inferers.SliceInferer(roi_size=grid.size, sw_batch_size=4)

    def logits(slices: torch.Tensor) -> torch.Tensor:
        """It is only timed, so each slice stands in for its own context."""
        return with_background(network(slices.expand(-1, grid.channels, -1, -1))[0])

    for path in sorted(folder.iterdir()):
        case = before({"image": path})
        after(case | {"mask": inferer(case["image"][None], logits)[0]})


def train(folder: Path, name: str) -> None:
    """Print the samples a second of an eager float32 loop with AdamW."""
    model, keys = load_model(name), ["image", "label"]
    network, grid = model.network().train(), model.card.grid
    pipeline = [
        *to_the_grid(keys, grid),
        transforms.RandCropByPosNegLabeld(keys, "label", (grid.channels, *grid.size), pos=3, num_samples=2),
        transforms.RandAffined(keys, prob=1, rotate_range=(0.26, 0, 0), scale_range=0.2, mode=["bilinear", "nearest"]),
        transforms.RandScaleIntensityd("image", 0.3, prob=1),
        transforms.RandAdjustContrastd("image", prob=0.5),
        transforms.RandGaussianNoised("image", prob=0.35),
    ]
    cases = [
        {"image": path, "label": folder / "labelsTr" / path.name} for path in sorted(folder.glob("imagesTr/*"))[:CASES]
    ]
    loader = data.DataLoader(
        data.CacheDataset(cases, transforms.Compose(pipeline), progress=False), batch_size=BATCH // 2
    )
    criterion, optimiser = losses.DiceCELoss(to_onehot_y=True, softmax=True), torch.optim.AdamW(network.parameters())
    times = []
    for batch in islice(chain.from_iterable(repeat(loader)), STEPS):
        images, labels = (batch[key].as_tensor()[:, 0] for key in keys)
        optimiser.zero_grad()
        criterion(with_background(network(images)[0]), labels[:, [grid.channels // 2]]).backward()
        optimiser.step()
        times.append(time.perf_counter())
    print(BATCH * (STEPS - WARM_UP - 1) / (times[-1] - times[WARM_UP]))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["segment", folder, output]:
            segment(Path(folder), Path(output))
        case ["train", folder, name]:
            train(Path(folder), name)
        case _:
            sys.exit(__doc__)
