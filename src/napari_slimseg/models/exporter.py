"""The process that `napari_slimseg.models.graph.exporting` starts to write a model's ONNX graph.

The graph refers to the weights by name and holds none. It cannot go stale against them, adds almost
nothing to a model's size, and a fine-tuned model simply copies its parent's.
"""

import logging
import sys
import warnings
from pathlib import Path

import onnx
import torch

from napari_slimseg.atomic import write_bytes
from napari_slimseg.models.model import Model
from napari_slimseg.networks.build import Probabilities


def export_graph(model: Model) -> None:
    network = Probabilities(model.network()).eval().requires_grad_(False)
    grid = model.card.grid
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Optimising would fold weights into each other under new names. The runtime does that as it loads.
        program = torch.onnx.export(
            network, (torch.zeros(1, grid.channels, *grid.size),), input_names=["images"], optimize=False, verbose=False
        )
    assert program is not None
    proto = program.model_proto
    graph, weights = proto.graph, network.state_dict()
    for tensor in graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("raw_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights")
    # The exporter's notes are most of the file, and hold this computer's paths.
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]
    write_bytes(model.graph, proto.SerializeToString())


if __name__ == "__main__":
    export_graph(Model.read(Path(sys.argv[1])))
