"""Rebuild a shipped segmentation model in weights/, training whichever of its networks WORK lacks.

    python recipes/build.py MODEL PACK WORK

PACK is from pack_data.py. The card's texts and scores are kept. Repeat the command to resume.
"""

import argparse
from pathlib import Path

import safetensors.numpy
from designs import DESIGNS
from train import COURSES, train

from napari_slimseg.jobs import finish
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import Model
from napari_slimseg.shipped import SHIPPED

_REFINERS = {
    "ct-organs-d2mlp": "organs-refiner",
    "ct-organs-nmode": "organs-refiner",
    "ct-liver-d2mlp": "liver-refiner",
}
_TEXTS = ("summary", "data", "terms", "command", "scores", "limits", "priority")


def assemble(name: str, networks: list[Path], folder: Path) -> None:
    """Write a model from the weights of its first `networks` and any second."""
    described = Model.read(SHIPPED / name).card
    model = Model(folder.absolute(), DESIGNS[name].changed(**{text: getattr(described, text) for text in _TEXTS}))
    for graph in set(model.folder.glob("graph-*.onnx")) - set(model.graphs):
        graph.unlink()
    model.write(*map(safetensors.numpy.load_file, networks))
    finish(exporting(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=DESIGNS)
    parser.add_argument("pack", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--out", type=Path, help="another folder for the model")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    networks = []
    for name in filter(None, (args.model, _REFINERS.get(args.model))):
        networks.append(weights := args.work / f"{name}.safetensors")
        if not weights.exists():
            train(COURSES[name], COURSES[name].recipe, args.pack, weights, final=True)
    assemble(args.model, networks, args.out or SHIPPED / args.model)


if __name__ == "__main__":
    main()
