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

FORMAT_VERSION = "1"


@dataclass
class Tally:
    """How far a run has come. `before` and `after` are Dice by class name on what was held back."""

    step: int = 0
    seconds: float = 0
    validations: int = 0
    before: dict[str, float] = field(default_factory=dict)
    after: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """The file at `path`, which only the run with this `fingerprint` may resume."""

    path: Path
    fingerprint: str

    def save(self, tally: Tally, network: nn.Module, best: dict[str, Tensor], optimisers: Sequence[Optimizer]) -> None:
        parts = {"network": network.state_dict(), "best": best}
        for number, optimiser in enumerate(optimisers):
            parts |= {f"{number}:{index}": state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{key}": value.contiguous() for part, state in parts.items() for key, value in state.items()}
        notes = {"format_version": FORMAT_VERSION, "run": self.fingerprint, "tally": json.dumps(asdict(tally))}
        write_bytes(self.path, safetensors.torch.save(tensors, notes))

    def restore(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> tuple[Tally, dict[str, Tensor]]:
        """Load the network and the optimisers; return the tally and the best weights so far."""
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            with safetensors.safe_open(self.path, "pt") as stored:
                notes = stored.metadata() or {}
                for name in stored.keys():  # noqa: SIM118 (not a dict)
                    part, _, key = name.partition("/")
                    parts.setdefault(part, {})[key] = stored.get_tensor(name).clone()
        except safetensors.SafetensorError as error:
            raise FileError(self.path, "is damaged; delete it to start the run again") from error
        if (notes.get("format_version"), notes.get("run")) != (FORMAT_VERSION, self.fingerprint):
            raise FileError(self.path, "is from a run with other data or settings; repeat that command, or delete it")
        network.load_state_dict(parts["network"])
        for number, optimiser in enumerate(optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state = {
                index: {key: _laid_out_like(weight, value) for key, value in parts[f"{number}:{index}"].items()}
                for index, weight in enumerate(weights)
                if f"{number}:{index}" in parts
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return Tally(**json.loads(notes["tally"])), parts["best"]


def _laid_out_like(weight: Tensor, value: Tensor) -> Tensor:
    """Fused optimisers walk a weight and its state through memory together, whatever their strides."""
    return weight.detach().clone().copy_(value) if value.shape == weight.shape else value
