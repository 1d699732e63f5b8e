"""Giving a model its ONNX graph, so that inference on a CPU need not import torch."""

import logging
import subprocess
import sys
from contextlib import suppress

from napari_slimseg.atomic import write_bytes
from napari_slimseg.jobs import Job, Progress
from napari_slimseg.models.model import Model

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


def inherit_graphs(model: Model, parent: Model) -> None:
    """Copy those of a parent's graphs that fit, as they do after fine-tuning on the same classes."""
    for graph in model.graphs:
        if (theirs := parent.folder / graph.name).exists():
            write_bytes(graph, theirs.read_bytes())


def exporting(model: Model, parent: Model | None = None) -> Job[None]:
    """Write the graph that a model lacks.

    torch's exporter patches torch for the whole process and holds the interpreter for seconds, so it gets a process
    of its own. If it fails, there is a notice, and the model runs in torch.

    Parameters
    ----------
    model
        A saved model.
    parent
        For `inherit_graphs`.
    """
    if parent:
        inherit_graphs(model, parent)
    if all(graph.exists() for graph in model.graphs):
        return
    command = [sys.executable, "-P", "-m", "napari_slimseg.models.exporter", str(model.folder)]
    errors = None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as exporter:
        try:
            while errors is None:
                yield Progress("Exporting", 0)
                with suppress(subprocess.TimeoutExpired):
                    _, errors = exporter.communicate(timeout=_POLL_SECONDS)
        finally:
            exporter.kill()
    if exporter.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        log.warning("%s could not be exported (%s); it runs in torch, which starts more slowly.", model.name, cause)
