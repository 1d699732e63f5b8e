"""Make a model folder of a promptable network's weights.

    python recipes/prompt_models.py ct prompt-ct.safetensors weights/promptable/ct-prompt-nmode
    python recipes/prompt_models.py photo prompt-photo.safetensors weights/promptable/photo-prompt-nmode

A card that is there already keeps its words and its scores.
"""

import argparse
from pathlib import Path

import prompt_ct
import prompt_photo
import safetensors.numpy

from napari_slimseg.models.card import PromptCard, Zoom
from napari_slimseg.models.exporter import export_prompt_graph
from napari_slimseg.models.model import CARD, PromptModel

CARDS = {
    "ct": PromptCard(
        architecture=prompt_ct.ARCHITECTURE,
        modality="CT",
        zoom=Zoom(
            cells=prompt_ct.SIDE,
            first_looks=(64, 128, 200, 320),
            narrowest=64,
            widest=450,
            margin=1.3,
            padding=14,
            most_aspect=prompt_ct.MOST_ASPECT,
            blur=1.5,
            reach=25,
        ),
    ),
    "photo": PromptCard(
        architecture=prompt_photo.ARCHITECTURE,
        zoom=Zoom(
            cells=prompt_photo.SIDE,
            first_looks=(1.1,),
            narrowest=0.03,
            widest=1.4,
            margin=2,
            padding=0,
            most_aspect=1,
            blur=0,
            reach=0.06,
        ),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=CARDS)
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--compact", action="store_true", help="as in training")
    parser.add_argument("--side", type=int, help="as at the end of training")
    args = parser.parse_args()
    card = CARDS[args.kind]
    if args.compact:
        card = card.changed(architecture={"ct": prompt_ct, "photo": prompt_photo}[args.kind].COMPACT)
    if args.side:
        card = card.changed(zoom=card.zoom.changed(cells=args.side))
    if (args.out / CARD).exists():
        card = PromptModel.read(args.out).card.changed(architecture=card.architecture, zoom=card.zoom)
    for graph in args.out.glob("*.onnx"):
        graph.unlink()
    model = PromptModel(args.out, card)
    model.write(safetensors.numpy.load_file(args.weights))
    export_prompt_graph(model)


if __name__ == "__main__":
    main()
