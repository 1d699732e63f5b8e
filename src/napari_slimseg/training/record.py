"""The record that a run leaves in its model's folder. It names no case and no path."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from napari_slimseg.analysis.tables import Row, to_csv
from napari_slimseg.atomic import write_bytes
from napari_slimseg.models.card import Verdict
from napari_slimseg.models.store import CURVES_CSV, CURVES_PNG, RUN
from napari_slimseg.training.checkpoint import Tally
from napari_slimseg.training.recipes import Recipe

FORMAT_VERSION = 1

_SIZE, _MARGIN = (900, 500), 50
_MOST_POINTS = 100
_TICKS = 5
_LOSS, _DICE, _GRID = "#d84315", "#1b8a4b", "#dddddd"


def write_record(folder: Path, recipe: Recipe, tally: Tally, verdict: Verdict | None, hardware: str) -> None:
    facts = {
        "format_version": FORMAT_VERSION,
        "hardware": hardware,
        "steps": tally.step,
        "seconds": round(tally.seconds, 1),
        "validation_dice": tally.after,
        "verdict": verdict.model_dump() if verdict else None,
        "recipe": recipe.model_dump(),
    }
    losses, scores = dict(tally.losses), dict(tally.scores)
    rows: list[Row] = [
        {"step": step, "loss": losses.get(step), "validation_dice": scores.get(step)}
        for step in sorted(losses | scores)
    ]
    write_bytes(folder / RUN, json.dumps(facts, indent=2).encode() + b"\n")
    write_bytes(folder / CURVES_CSV, to_csv(rows).encode())
    write_bytes(folder / CURVES_PNG, _picture(tally))


def _picture(tally: Tally) -> bytes:
    losses = _smoothed(tally.losses)
    top = max([1, *(np.ceil(loss) for _, loss in losses)])
    picture = PIL.Image.new("RGB", _SIZE, "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(15)
    width, height = (side - 2 * _MARGIN for side in _SIZE)

    def at(across: float, up: float) -> tuple[float, float]:
        return _MARGIN + across * width, _MARGIN + (1 - up) * height

    for share in np.linspace(0, 1, _TICKS + 1).tolist():
        draw.line([at(0, share), at(1, share)], _GRID)
        draw.text(at(-0.01, share), f"{share * top:.1f}", _LOSS, font, "rm")
        draw.text(at(1.01, share), f"{share:.1f}", _DICE, font, "lm")
        draw.text(at(share, -0.02), f"{share * tally.step:.0f}", "black", font, "mt")
    draw.text(at(0, 1.06), "loss", _LOSS, font, "lm")
    draw.text(at(1, 1.06), "Dice on held-back labels", _DICE, font, "rm")
    draw.text(at(0.5, -0.07), "step", "black", font, "mt")
    for points, colour, scale in ((losses, _LOSS, top), (tally.scores, _DICE, 1)):
        line = [at(step / max(tally.step, 1), value / scale) for step, value in points]
        if line:
            draw.line(line, colour, 2)
        for point in line:
            draw.circle(point, 2, colour)
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def _smoothed(points: Sequence[tuple[int, float]]) -> list[tuple[float, float]]:
    runs = np.array_split(np.array(points), min(len(points), _MOST_POINTS)) if points else []
    return [tuple(run.mean(0).tolist()) for run in runs]
