"""A run's whole state in one safetensors file, so that it resumes after a kill."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from napari_slimseg.atomic import write_bytes
from napari_slimseg.errors import FileError
from napari_slimseg.models.card import Card
from napari_slimseg.models.migration import CardVersion1
from napari_slimseg.training.recipes import BUDGETS, Recipe
from napari_slimseg.training.validation import Split

FORMAT_VERSION = 2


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
    """The file at `path`, which only a run with this card, recipe and split may resume. The budget may change."""

    path: Path
    card: Card
    recipe: Recipe
    split: Split

    def _fingerprint(self, version: int) -> str:
        card = CardVersion1.of(self.card) if version == 1 else self.card
        settings = card.model_dump_json(exclude={"command"}) + self.recipe.model_dump_json(
            exclude={*BUDGETS, "cuda_graph"}
        )
        digest = hashlib.sha256(settings.encode())
        for example in self.split.training:
            digest.update(b"".join(example.packed.values()))
        return digest.hexdigest()

    def check(self) -> None:
        """Raise `FileError` if the file exists and this run cannot go on from it."""
        if self.path.exists():
            self._read()

    def network_state(self) -> dict[str, Tensor]:
        """The latest weights."""
        return self._read()[1]["network"]

    def save(self, tally: Tally, network: nn.Module, best: dict[str, Tensor], optimisers: Sequence[Optimizer]) -> None:
        parts = {"network": network.state_dict(), "best": best}
        for number, optimiser in enumerate(optimisers):
            parts |= {f"{number}:{index}": state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {f"{part}/{key}": value.contiguous() for part, state in parts.items() for key, value in state.items()}
        notes = {
            "format_version": str(FORMAT_VERSION),
            "run": self._fingerprint(FORMAT_VERSION),
            "tally": json.dumps(asdict(tally)),
        }
        write_bytes(self.path, safetensors.torch.save(tensors, notes))

    def _read(self) -> tuple[Tally, dict[str, dict[str, Tensor]]]:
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
        if notes.get("run") != self._fingerprint(version):
            raise FileError(self.path, "is from a run with other data or settings; repeat that command, or delete it")
        return Tally(**json.loads(notes["tally"])), parts

    def restore(self, network: nn.Module, optimisers: Sequence[Optimizer]) -> tuple[Tally, dict[str, Tensor]]:
        """Load the network and the optimisers; return the tally and the best weights so far."""
        tally, parts = self._read()
        network.load_state_dict(parts["network"])
        for number, optimiser in enumerate(optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state = {
                index: {key: _laid_out_like(weight, value) for key, value in parts[f"{number}:{index}"].items()}
                for index, weight in enumerate(weights)
                if f"{number}:{index}" in parts
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return tally, parts["best"]


def _laid_out_like(weight: Tensor, value: Tensor) -> Tensor:
    """Fused optimisers walk a weight and its state through memory together, whatever their strides."""
    return weight.detach().clone().copy_(value) if value.shape == weight.shape else value
