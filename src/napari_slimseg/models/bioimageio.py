"""A model as a package of bioimage.io's, around its standalone ONNX file."""

import hashlib
import io
import json
import zipfile

import numpy as np
import onnx

from napari_slimseg.graphs import load_graph
from napari_slimseg.models.grid import FULL_SCALE, ScanGrid
from napari_slimseg.models.model import Model
from napari_slimseg.models.standalone import INPUT, OUTPUT, manual, output_names, standalone_onnx

_LONGEST_DESCRIPTION = 1024
_PAPERS = {
    "D2-MLP": {"text": "Yang, Yu and Qiu, arXiv:2409.08905", "doi": "10.48550/arXiv.2409.08905"},
    "nmODE": {"text": "He et al., IJCAI 2024, arXiv:2412.06262", "doi": "10.48550/arXiv.2412.06262"},
}
# Another computer's arithmetic may round a probability to the next of its 255 steps.
_TOLERANCE = 1.5 / FULL_SCALE


def bioimageio_package(model: Model) -> bytes:
    """The content of the zip file."""
    grid, network = model.card.grid, standalone_onnx(model)
    example = np.random.default_rng(0).random((1, grid.channels, *grid.size), np.float32)
    (result,) = load_graph(network).run(None, {INPUT: example})
    files = {
        "model.onnx": network,
        "README.md": manual(model).encode(),
        "test_input.npy": _npy(example),
        "test_output.npy": _npy(result),
    }
    files["rdf.yaml"] = json.dumps(_description(model, files), indent=2).encode()  # JSON is YAML.
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return package.getvalue()


def _npy(values: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


def _description(model: Model, files: dict[str, bytes]) -> dict[str, object]:
    card, grid = model.card, model.card.grid
    scale = {"unit": "millimeter", "scale": grid.pixel_mm} if isinstance(grid, ScanGrid) else {}
    channels = [f"{mm:+g} mm" for mm in grid.context_mm] if isinstance(grid, ScanGrid) else ["red", "green", "blue"]

    def file(name: str) -> dict[str, str]:
        return {"source": name, "sha256": hashlib.sha256(files[name]).hexdigest()}

    def tensor(name: str, channel_names: list[str], example: str, **of_sides: object) -> dict[str, object]:
        sides = [
            {"type": "space", "id": axis, "size": size, **scale, **of_sides}
            for axis, size in zip("yx", grid.size, strict=True)
        ]
        axes = [{"type": "batch", "size": 1}, {"type": "channel", "channel_names": channel_names}, *sides]
        return {"id": name, "axes": axes, "data": {"type": "float32", "range": [0, 1]}, "test_tensor": file(example)}

    opset = next(entry.version for entry in onnx.load_from_string(files["model.onnx"]).opset_import if not entry.domain)
    return {
        "type": "model",
        "format_version": "0.5.18",
        "name": f"SlimSeg {model.name}",
        "description": f"{card.summary} {card.terms}".strip()[:_LONGEST_DESCRIPTION],
        "documentation": file("README.md"),
        "cite": [paper for family, paper in _PAPERS.items() if family == card.architecture.family],
        "tags": ["semantic-segmentation", "2d"],
        "inputs": [tensor(INPUT, channels, "test_input.npy", concatenable=False)],
        "outputs": [tensor(OUTPUT, output_names(card), "test_output.npy")],
        "weights": {"onnx": {**file("model.onnx"), "opset_version": opset}},
        "config": {"bioimageio": {"reproducibility_tolerance": [{"absolute_tolerance": _TOLERANCE}]}},
    }
