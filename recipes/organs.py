"""Put a first pass and the refiner together as a shipped organ model.

    python recipes/organs.py FIRST_PASS REFINER.safetensors OUT

If OUT has a card already, its texts and scores are kept.
"""

import argparse
from pathlib import Path

import safetensors.numpy
from refiner import SLICE_MM, refined_values

from napari_slimseg import load_model
from napari_slimseg.images.classes import LabelClass
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import IslandRule, Refinement
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.model import CARD, Model
from napari_slimseg.networks import RefinerSettings

_NEW_COLOURS = {
    "inferior vena cava": "#1de9b6",
    "oesophagus": "#ff4081",
    "duodenum": "#ffb380",
    "left adrenal gland": "#ff1744",
    "right adrenal gland": "#fff59d",
}
_TEXTS = ("summary", "data", "terms", "command", "scores", "limits", "priority")


def _cleanup_of(organ: LabelClass) -> IslandRule:
    """An unsure speck is no organ. An aorta is plain to see, so an unsure one of any size is some other tube."""
    if organ.name == "aorta":
        return IslandRule(value=organ.value, min_share=0.2, min_probability=0.85)
    return IslandRule(value=organ.value, min_share=0.2, min_probability=0.7, speck_cells=250)


def assembled(first_pass: Model, refiner: Path, folder: Path) -> Model:
    """The second stage's settings were chosen on the validation scans, where they matter little."""
    card = first_pass.card
    refinement = Refinement(
        architecture=RefinerSettings(),
        classes=refined_values(card),
        slice_mm=SLICE_MM,
        margin_mm=15,
        weight=0.65,
        floor=0.02,
        first_pass_mm=6,
    )
    card = card.changed(
        classes=[entry.changed(colour=_NEW_COLOURS.get(entry.name, entry.colour)) for entry in card.classes],
        refinement=refinement,
        cleanup=list(map(_cleanup_of, card.classes)),
    )
    if (folder / CARD).exists():
        described = Model.read(folder).card
        card = card.changed(**{name: getattr(described, name) for name in _TEXTS})
    for graph in folder.glob("graph-*.onnx"):
        graph.unlink()
    model = Model(folder.absolute(), card)
    model.write(first_pass.weights(), safetensors.numpy.load_file(refiner))
    finish(exporting(model))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first_pass", type=load_model)
    parser.add_argument("refiner", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    assembled(args.first_pass, args.refiner, args.out)


if __name__ == "__main__":
    main()
