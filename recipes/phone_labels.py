"""Give the phone photos of the training split masks, which SAM 2.1 draws from their boxes.

    python recipes/phone_labels.py PHONE/train

It needs the package transformers.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from scipy import ndimage
from torch.nn import functional
from transformers import Sam2Config, Sam2Model

TEACHER = "facebook/sam2.1-hiera-tiny"
# Half of what the teacher was trained at, which is still more than the photos have, and four times as fast.
_SIDE = 512
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SMOOTHING_PIXELS = 2
# A mask that fills less of its box has missed the lesion. The ellipse in the box takes its place.
_LEAST_FILL = 0.5


def load_teacher() -> Sam2Model:
    config = Sam2Config.from_pretrained(TEACHER)
    config.prompt_encoder_config.image_size = _SIDE
    config.vision_config.backbone_feature_sizes = [[_SIDE // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(TEACHER, config=config, use_kernels=False).eval()


@torch.no_grad()
def lesion_in(photo: PIL.Image.Image, box: dict[str, int], teacher: Sam2Model) -> np.ndarray:
    pixels = (np.asarray(photo.resize((_SIDE, _SIDE))) / 255 - _MEAN) / _DEVIATION
    left, top, right, bottom = corners = [box[side] for side in ("left", "top", "right", "bottom")]
    answer = teacher(
        pixel_values=torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None],
        input_boxes=torch.tensor(corners).view(1, 1, 4) * _SIDE / torch.tensor(photo.size * 2),
        multimask_output=False,
    )
    logits = functional.interpolate(answer.pred_masks[0], photo.size[::-1], mode="bilinear")[0, 0].numpy()
    y, x = np.indices(logits.shape) + 0.5
    y, x = (2 * y - top - bottom) / (bottom - top), (2 * x - left - right) / (right - left)
    in_box = np.maximum(abs(y), abs(x)) < 1
    lesion = ndimage.binary_fill_holes((ndimage.gaussian_filter(logits, _SMOOTHING_PIXELS) > 0) & in_box)
    return lesion if lesion.sum() > _LEAST_FILL * in_box.sum() else np.hypot(y, x) < 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    teacher = load_teacher()
    (folder / "masks").mkdir(exist_ok=True)
    for name, box in json.loads((folder / "boxes.json").read_text()).items():
        lesion = lesion_in(PIL.Image.open(folder / "images" / f"{name}.png").convert("RGB"), box, teacher)
        PIL.Image.fromarray(lesion * np.uint8(255)).save(folder / "masks" / f"{name}.png")


if __name__ == "__main__":
    main()
