"""The process that `napari_slimseg.models.graph.exporting` starts to write a model's ONNX graphs.

The graph refers to the weights by name and holds none. It cannot go stale against them, adds almost
nothing to a model's size, and a fine-tuned model simply copies its parent's.
"""

import json
import logging
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch

from napari_slimseg.atomic import write_bytes
from napari_slimseg.models.model import CARD, Model, PromptModel
from napari_slimseg.networks.build import Probabilities


def export_graphs(model: Model) -> None:
    """Write the graph of each of a saved model's networks into its folder."""
    grid, refinement = model.card.grid, model.card.refinement
    _export(Probabilities(model.network()), {"images": torch.zeros(1, grid.channels, *grid.size)}, model.graph)
    if refinement:
        multiples = refinement.architecture.multiple
        sides = {axis: step * torch.export.Dim(f"side{axis}", min=2) for axis, step in enumerate(multiples, 2)}
        example = torch.zeros(1, 3, *(step * count for count, step in enumerate(multiples, 3)))
        _export(Probabilities(model.refiner()), {"images": example}, model.refiner_graph, free_sides=(sides,))


def export_prompt_graph(model: PromptModel) -> None:
    """Write the graph of a saved promptable model into its folder."""
    dimensions = model.card.architecture.dimensions
    sides = (model.card.zoom.cells,) * dimensions
    examples = {
        "image": torch.zeros(1, 1 if dimensions == 3 else 3, *sides),
        "prompts": torch.zeros(1, 4, *sides),
        "spacing": torch.ones(1, dimensions),
    }
    _export(model.network(), examples, model.graph)


def _export(
    network: torch.nn.Module,
    examples: Mapping[str, torch.Tensor],
    path: Path,
    free_sides: tuple[object, ...] | None = None,
) -> None:
    network.eval().requires_grad_(False)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Optimising would fold weights into each other under new names. The runtime does that as it loads.
        program = torch.onnx.export(
            network,
            tuple(examples.values()),
            input_names=list(examples),
            dynamic_shapes=free_sides,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    weights = network.state_dict()
    for tensor in graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    # The exporter's notes are most of the file, and hold this computer's paths.
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]
    write_bytes(path, proto.SerializeToString())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if json.loads((folder / CARD).read_text("utf-8-sig")).get("task") == "prompt":
        export_prompt_graph(PromptModel.read(folder))
    else:
        export_graphs(Model.read(folder))
