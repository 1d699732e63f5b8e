"""A model's first or only network as one ONNX file, with its weights and the words that its user needs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from napari_slimseg.errors import FileError
from napari_slimseg.jobs import finish
from napari_slimseg.models.card import Card
from napari_slimseg.models.graph import exporting
from napari_slimseg.models.grid import FULL_SCALE, ScanGrid
from napari_slimseg.models.model import Model

INPUT, OUTPUT = "images", "probabilities"


def standalone_onnx(model: Model) -> bytes:
    """The file's content. Its doc string is the `manual`, and its metadata hold the card as ``slimseg_card``."""
    finish(exporting(model))
    if not model.graph.exists():
        raise FileError(model.folder, "has a network that ONNX cannot express; use it through SlimSeg")
    proto = onnx.load_from_string(model.graph.read_bytes())
    graph = proto.graph
    weights = {f"segmenter.{name}": value for name, value in model.weights().items()}
    for tensor in graph.initializer:
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))

    graph.initializer.append(numpy_helper.from_array(np.array(FULL_SCALE, np.float32), "full_scale"))
    graph.node.append(helper.make_node("Cast", [graph.output.pop().name], ["levels"], to=TensorProto.FLOAT))
    graph.node.append(helper.make_node("Div", ["levels", "full_scale"], [OUTPUT]))
    shape = (1, len(output_names(model.card)), *model.card.grid.size)
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, shape))
    proto.doc_string = manual(model)
    helper.set_model_props(proto, {"slimseg_card": model.card.model_dump_json()})
    return proto.SerializeToString()


def output_names(card: Card) -> list[str]:
    return ["background", *(entry.name for entry in card.classes)]


def manual(model: Model) -> str:
    """How to use the file, as Markdown."""
    card = model.card
    rows, columns = card.grid.size
    left_out = "the 3D second stage and the clean-up" if card.refinement else "the clean-up"
    sections = {
        "Input": f"`{INPUT}` is float32 of shape (1, {card.grid.channels}, {rows}, {columns}).\n\n"
        + "\n".join(f"{number}. {step}" for number, step in enumerate(_preparation(card), 1)),
        "Output": f"`{OUTPUT}` is float32 from 0 to 1 on the input's rows and columns. Its channels are: "
        f"{', '.join(output_names(card))}. Enlarge them linearly to the image, and take the likeliest.",
        "Validation": f"In SlimSeg, which adds {left_out} to this network: {card.headline}.",
        "Limits": f"For research; not a medical device. {card.limits}",
        "Training data": card.data,
        "Terms": card.terms,
    }
    parts = [f"# {model.name}", card.summary, *(f"## {title}\n\n{text}" for title, text in sections.items() if text)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _preparation(card: Card) -> list[str]:
    grid = card.grid
    rows, columns = grid.size
    if not isinstance(grid, ScanGrid):
        return [
            f"Stretch the upright sRGB photo to {rows} rows and {columns} columns, bilinearly and with antialiasing.",
            "Divide by 255. The channels are red, green and blue.",
        ]
    knots = sorted({*grid.window, *(grid.full_range or ())})
    levels = [round(grid.level(knot), 6) for knot in knots]
    unit = "Hounsfield units" if card.modality == "CT" else "values"
    return [
        "Turn the scan so that its axes run from head to foot, front to back, and the patient's right to left.",
        f"Clip its {unit} to {knots[0]:g} to {knots[-1]:g}.",
        f"Average thinner slices in groups, up to about {grid.slice_mm:g} mm.",
        f"Resample each to {rows} rows and {columns} columns of {grid.pixel_mm:g} mm, centred on the body, linearly "
        f"and with antialiasing. Pad with {knots[0]:g}, and use wider pixels for a body that would not fit.",
        f"Scale with `numpy.interp(values, {knots}, {levels})`.",
        f"For one slice, the channels are the scan at {', '.join(f'{mm:g}' for mm in grid.context_mm)} mm from it "
        "towards the feet, interpolated linearly. Beyond the scan's ends, repeat its end slices.",
    ]
