"""Masks of photos as JSON: labelme's shapes, which are read, and COCO, which is read and written."""

import base64
import io
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np
import PIL.Image

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError, SlimSegError
from napari_slimseg.formats.listing import peek_keys
from napari_slimseg.formats.names import stem
from napari_slimseg.formats.painted import as_shown
from napari_slimseg.formats.pairing import case_name
from napari_slimseg.formats.pictures import check_size
from napari_slimseg.formats.polygons import filled
from napari_slimseg.formats.segments import merge_segments
from napari_slimseg.formats.volume import Target, Writers, reading
from napari_slimseg.images import LabelClass, Mask
from napari_slimseg.images.classes import class_table, default_colour

log = logging.getLogger(__name__)

Json = dict[str, Any]
_OURS = "SlimSeg mask"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_CIRCLE = np.exp(np.linspace(0, 2j * np.pi, 360, endpoint=False))


@dataclass(frozen=True)
class _Coco:
    """`images` go by their names without folder and ending, and `annotations` by their image's id."""

    images: dict[str, list[Json]]
    annotations: dict[object, list[Json]]
    categories: list[Json]
    is_ours: bool


def _load(path: Path) -> Json | _Coco:
    """One COCO file is the mask of thousands of photos, so it is parsed once for all of them."""
    status = path.stat()
    return _parsed(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4)
def _parsed(path: Path, *_stamp: int) -> Json | _Coco:
    content = json.loads(path.read_bytes(), object_hook=lambda item: {key.casefold(): item[key] for key in item})
    if not isinstance(content, dict):
        return {}
    if not {"images", "annotations"} <= content.keys():
        return content
    images, annotations = defaultdict(list), defaultdict(list)
    for image in content["images"]:
        images[stem(Path(_file_name(image).name)).casefold()].append(image)
    for annotation in content["annotations"]:
        annotations[annotation["image_id"]].append(annotation)
    is_ours = isinstance(content.get("info"), dict) and content["info"].get("description") == _OURS
    return _Coco(dict(images), dict(annotations), content.get("categories", []), is_ours)


def _file_name(image: Json) -> PurePosixPath:
    return PurePosixPath(image["file_name"].replace("\\", "/"))


def coco_images(path: Path) -> list[PurePosixPath] | None:
    """The photos that a COCO file annotates, as it names them; None for labelme's, and none for other JSON."""
    if peek_keys(path).intersection(("shapes", "shape_type")):
        return None
    content = _load(path)
    if not isinstance(content, _Coco):
        return None if "shapes" in content else []
    return [_file_name(image) for images in content.images.values() for image in images]


def read(path: Path, target: Target) -> Mask:
    content = _load(path)
    if not isinstance(content, _Coco):
        if "shapes" not in content:
            raise SlimSegError("it is neither labelme's JSON nor COCO's; choose the mask")
        return as_shown(_read_labelme(path, content, target), target.image, path.name)
    mask = _read_coco(path, content, target)
    return mask if content.is_ours else as_shown(mask, target.image, path.name)


def _shape(height: object, width: object, target: Target) -> tuple[int, int]:
    if not (height and width) and target.image:
        height, width = target.image.shape[:2]
    if not (isinstance(height, int | float) and isinstance(width, int | float) and height >= 1 and width >= 1):
        raise SlimSegError("it does not give its photo's size; open it together with the photo")
    check_size(int(width), int(height))
    return int(height), int(width)


def _polygon(shape: tuple[int, int], points: object) -> np.ndarray:
    """Both formats count from the corner of the first pixel, not from its centre."""
    return filled(shape, [np.array(points, float).reshape(-1, 2) - 0.5])


def _merged(path: Path, shape: tuple[int, int], classes: Sequence[LabelClass], regions: Iterator[np.ndarray]) -> Mask:
    labels, table = merge_segments(path.name, shape[::-1], tuple(classes), (region.T for region in regions))
    return Mask(labels.T, table)


def _read_labelme(path: Path, content: Json, target: Target) -> Mask:
    shape = _shape(content.get("imageheight"), content.get("imagewidth"), target)
    names: dict[str, str] = {}
    regions: dict[str, np.ndarray] = {}
    erased, void = np.zeros(shape, bool), np.zeros(shape, bool)
    for item in content["shapes"]:
        name, kind = str(item["label"] or "").strip(), str(item.get("shape_type") or "polygon").strip().casefold()
        key = name.casefold()
        if not name:
            raise SlimSegError("it has a shape without a label; name every shape")
        if kind in _WITHOUT_AREA:
            log.warning("%s has a %s for %s, which has no area and is left out.", path.name, kind, name)
            continue
        region = _labelme_region(item, kind, shape)
        if key == "_background_":
            erased |= region
        elif key == "__ignore__":
            void |= region
        else:
            names.setdefault(key, name)
            regions[key] = regions.get(key, False) | region
            erased &= ~region
    keys = sorted(regions)
    classes = class_table({value: names[key] for value, key in enumerate(keys, 1)})
    labelled = ~(erased | void)
    mask = _merged(path, shape, classes, (regions[key] & labelled for key in keys))
    return Mask(mask.labels, mask.classes, vouched=~void if void.any() else None)


def _labelme_region(item: Json, kind: str, shape: tuple[int, int]) -> np.ndarray:
    points = np.array(item["points"], float).reshape(-1, 2)
    match kind:
        case "polygon" | "oriented_rectangle":
            return _polygon(shape, points)
        case "rectangle":
            (left, top), (right, bottom) = points.min(0), points.max(0)
            return _polygon(shape, [(left, top), (right, top), (right, bottom), (left, bottom)])
        case "circle":
            rim = np.linalg.norm(points[1] - points[0]) * _CIRCLE
            return _polygon(shape, points[0] + np.column_stack([rim.real, rim.imag]))
        case "mask":
            region = PIL.Image.new("1", shape[::-1])
            with PIL.Image.open(io.BytesIO(base64.b64decode(item["mask"])), formats=["PNG"]) as patch:
                check_size(*patch.size)
                left, top = points.min(0).astype(int).tolist()
                region.paste(PIL.Image.fromarray(np.asarray(patch.convert("L")) > 0), (left, top))
            return np.asarray(region)
    raise SlimSegError(f"it has a shape of the unknown type {kind!r}; draw it as a polygon")


def _read_coco(path: Path, coco: _Coco, target: Target) -> Mask:
    image = _choose_image(coco, target)
    shape = _shape(image.get("height"), image.get("width"), target)
    # Some programs count their categories from 0.
    shift = 1 - min([1, *(category["id"] for category in coco.categories)])
    classes = {category["id"]: _coco_class(category, shift, is_ours=coco.is_ours) for category in coco.categories}
    annotations = coco.annotations.get(image["id"], [])
    if unknown := {annotation["category_id"] for annotation in annotations} - classes.keys():
        raise SlimSegError(f"it has annotations of category {unknown.pop()}, which it does not list; add that")

    def regions() -> Iterator[np.ndarray]:
        for category in classes:
            region = np.zeros(shape, bool)
            for annotation in annotations:
                if annotation["category_id"] == category:
                    region |= _coco_region(annotation.get("segmentation"), shape)
            yield region

    return _merged(path, shape, list(classes.values()), regions())


def _coco_class(category: Json, shift: int, *, is_ours: bool) -> LabelClass:
    value = category["id"] + shift
    colour = category["color"] if is_ours else default_colour(value)
    return LabelClass(value=value, name=category["name"], colour=colour, inside=category.get("inside"))


def _choose_image(coco: _Coco, target: Target) -> Json:
    """By its name, and where that repeats, by as much of its path as the file gives."""
    name = stem(target.path) if target.path else getattr(target.image, "name", None)
    images = coco.images.get(name.casefold(), []) if name else []
    if len(images) > 1 and target.path:
        images = [image for image in images if is_end_of(_file_name(image), target.path)]
    if not images and len(coco.images) == 1 and (name is None or coco.is_ours):
        (images,) = coco.images.values()
    if len(images) != 1:
        wanted = f"{len(images)} photos named {name}" if name else f"the masks of {len(coco.images)} photos"
        raise SlimSegError(f"it holds {wanted}; open it with a photo that it names once, or open their folder")
    return images[0]


def is_end_of(named: PurePosixPath, path: Path) -> bool:
    """Whether a relative path, in any letter case, names this file."""
    parts = [part.casefold() for part in named.parts if part != ".."]
    return [part.casefold() for part in path.parts[-len(parts) :]] == parts


def _coco_region(segmentation: Any, shape: tuple[int, int]) -> np.ndarray:
    if not segmentation:
        raise SlimSegError("it has boxes without outlines; export it with segmentations")
    if isinstance(segmentation, list):
        return np.logical_or.reduce([_polygon(shape, points) for points in segmentation])
    counts = segmentation["counts"]
    runs = np.array(list(_unpacked_runs(counts)) if isinstance(counts, str) else counts, np.int64)
    pixels = shape[0] * shape[1]
    if tuple(segmentation["size"]) != shape or runs.min() < 0 or runs.max() > pixels or runs.sum() != pixels:
        raise SlimSegError("its runs of pixels do not add up to its photo's size; export it again")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape, order="F")


def _unpacked_runs(text: str) -> Iterator[int]:
    """COCO packs each run, less the one two before it, into letters of five bits and a flag that more follow."""
    more, negative, bits = 0x20, 0x10, 5
    runs: list[int] = []
    value = shift = 0
    for letter in text.encode("ascii"):
        code = letter - ord("0")
        value |= (code & (more - 1)) << shift
        shift += bits
        if not code & more:
            value -= (1 << shift) if code & negative else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            yield runs[-1]
            value = shift = 0


def writers(mask: Mask, path: Path) -> Writers:
    return {path: partial(_write_coco, mask, case_name(stem(path)))}


def _write_coco(mask: Mask, photo: str, stream: BinaryIO) -> None:
    """Each connected piece is one object, as runs of pixels, which hold holes and lose nothing."""
    import cc3d

    height, width = mask.shape
    pieces: np.ndarray = cc3d.connected_components(mask.labels)
    statistics = cc3d.statistics(pieces)
    annotations = []
    for number, (rows, columns, *_) in enumerate(statistics["bounding_boxes"][1:], 1):
        across, down = np.nonzero(np.equal(pieces[rows, columns], number).T)
        places = (across + columns.start) * height + down + rows.start
        breaks = np.flatnonzero(np.diff(places) > 1)
        starts, ends = places[np.append(0, breaks + 1)], places[np.append(breaks, -1)] + 1
        runs = np.diff(np.column_stack([starts, ends]).ravel(), prepend=0, append=height * width)
        annotations.append({
            "id": number,
            "image_id": 1,
            "category_id": int(mask.labels[places[0] % height, places[0] // height]),
            "segmentation": {"size": [height, width], "counts": np.trim_zeros(runs, "b").tolist()},
            "area": len(places),
            "bbox": [columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start],
            "iscrowd": 0,
        })  # fmt: skip
    categories = [
        {"id": entry.value, "name": entry.name, "color": entry.colour, "inside": entry.inside} for entry in mask.classes
    ]
    images = [{"id": 1, "file_name": photo, "height": height, "width": width}]
    stream.write(_encoded(images, categories, annotations))


def _encoded(images: list[Json], categories: list[Json], annotations: list[Json]) -> bytes:
    info = {"description": _OURS, "version": "1"}
    return json.dumps({"info": info, "images": images, "categories": categories, "annotations": annotations}).encode()


def gather_coco(masks: dict[str, Path], path: Path) -> None:
    """Write one COCO file for a whole set, as most programs want it.

    Parameters
    ----------
    masks
        For each photo's file name, with any folders below the set's, its own COCO file from `save_mask`.
    path
        Is replaced only if we wrote it.
    """
    with reading(path):
        if path.exists() and not getattr(_load(path), "is_ours", False):
            raise FileError(path, "exists already, and is not ours; move it away")
    images: list[Json] = []
    annotations: list[Json] = []
    categories: dict[str, Json] = {}
    for photo, file in masks.items():
        with reading(file):
            content = json.loads(file.read_bytes())
            ids = {}
            for category in content["categories"]:
                renumbered = category | {"id": len(categories) + 1, "inside": None}
                ids[category["id"]] = categories.setdefault(category["name"], renumbered)["id"]
            images.append(content["images"][0] | {"id": len(images) + 1, "file_name": photo})
            for annotation in content["annotations"]:
                category = ids[annotation["category_id"]]
                annotations.append(
                    annotation | {"id": len(annotations) + 1, "image_id": len(images), "category_id": category}
                )
    write_bytes(path, _encoded(images, list(categories.values()), annotations))
