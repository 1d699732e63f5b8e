"""A run's whole state in one safetensors file, so that it resumes after a kill."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError

FORMAT_VERSION = 2


@dataclass
class Tally:
    """How far a run has come.

    Attributes
    ----------
    after
        Dice by class name on what is held back, of the weights that would be delivered.
    losses, scores
        Pairs of a step and its loss, or its mean Dice on what is held back.
    """

    step: int = 0
    seconds: float = 0
    validations: int = 0
    after: dict[str, float] = field(default_factory=dict)
    losses: list[tuple[int, float]] = field(default_factory=list)
    scores: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """The file at `path`. Which run it belongs to is in the `unfinished` file beside it."""

    path: Path

    def version_1_fingerprint(self) -> str | None:
        """Version 1 had no other file, and knew its run by this hash."""
        return self._read()[0].get("run")

    def network_state(self) -> dict[str, Tensor]:
        """The latest weights."""
        return self._read()[1]["network"]

    def save(self, tally: Tally, network: nn.Module, best: dict[str, Tensor], optimisers: Sequence[Optimizer]) -> None:
        parts = {"network": network.state_dict(), "best": best}
        for number, optimiser in enumerate(optimisers):
            parts |= {f"{number}:{index}": state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{key}": value.contiguous() for part, state in parts.items() for key, value in state.items()}
        notes = {"format_version": str(FORMAT_VERSION), "tally": json.dumps(asdict(tally))}
        write_bytes(self.path, safetensors.torch.save(tensors, notes))

    def _read(self) -> tuple[dict[str, str], dict[str, dict[str, Tensor]]]:
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            with safetensors.safe_open(self.path, "pt") as stored:
                notes = stored.metadata() or {}
                for name in stored.keys():  # noqa: SIM118 (not a dict)
                    part, _, key = name.partition("/")
                    parts.setdefault(part, {})[key] = stored.get_tensor(name).clone()
            version = int(notes["format_version"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise FileError(self.path, "is damaged; delete it to start the run again") from error
        if version > FORMAT_VERSION:
            raise FileError(self.path, "is from a newer release; upgrade napari-slimseg")
        return notes, parts

    def restore(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> tuple[Tally, dict[str, Tensor]]:
        """Load the network and the optimisers; return the tally and the best weights so far."""
        notes, parts = self._read()
        network.load_state_dict(parts["network"])
        for number, optimiser in enumerate(optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state = {
                index: {key: _laid_out_like(weight, value) for key, value in parts[f"{number}:{index}"].items()}
                for index, weight in enumerate(weights)
                if f"{number}:{index}" in parts
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        tally = json.loads(notes["tally"])
        tally.pop("before", None)  # Version 1's score of the parent.
        return Tally(**tally), parts["best"]


def _laid_out_like(weight: Tensor, value: Tensor) -> Tensor:
    """Fused optimisers walk a weight and its state through memory together, whatever their strides."""
    return weight.detach().clone().copy_(value) if value.shape == weight.shape else value
