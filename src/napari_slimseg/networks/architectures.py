"""The settings that a network is built from, and the names that users pick them by."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_slimseg.errors import SlimSegError
from napari_slimseg.settings import Settings

Width = Annotated[int, Field(ge=1, le=16384)]
Depth = Annotated[int, Field(ge=0, le=32)]
Base = Literal["unet", "att-unet", "unext", "unext-s", "malunet", "ege-unet"]
Solver = Literal["euler", "heun", "multistep", "sum"]
Variant = Literal["paper", "released"]


class D2MLPSettings(Settings):
    """D2-MLP. The defaults are the paper's size.

    Attributes
    ----------
    widths
        Channels of the four stages and the bottleneck.
    encoder_depths, decoder_depths
        Blocks per stage, finest first. The encoder's last entry is the bottleneck.
    expansion
        How much wider than its block a channel MLP is.
    patches
        The paper's N: how many parts the spatial mixers cut the channels into.
    spatial_groups
        Groups in the spatial linear layers: 1 is dense, None is one per channel of a patch.
    spatial_hidden
        Their hidden width. None keeps the width of their input.
    mixer
        "basic" is the paper's ablation, which keeps only the channel path.
    deep_supervision
        Whether training also gets logits from the decoder's coarser stages.
    """

    family: Literal["D2-MLP"] = "D2-MLP"
    widths: tuple[Width, Width, Width, Width, Width] = (48, 96, 192, 384, 768)
    encoder_depths: tuple[Depth, Depth, Depth, Depth, Depth] = (2, 2, 2, 2, 2)
    decoder_depths: tuple[Depth, Depth, Depth, Depth] = (2, 2, 2, 2)
    expansion: int = Field(default=4, ge=1, le=8)
    patches: Literal[2, 4, 8, 16] = 4
    spatial_groups: Width | None = None
    spatial_hidden: Width | None = None
    mixer: Literal["dynamic", "basic"] = "dynamic"
    deep_supervision: bool = True

    @model_validator(mode="after")
    def _widths_divide_into_patches(self) -> Self:
        if any(width % self.patches for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of patches ({self.patches})")
        return self


class NmODESettings(Settings):
    """An encoder with an nmODE decoder. The defaults are the paper's.

    Attributes
    ----------
    encoder
        A base network, or "timm/" and the name of a timm model.
    solver
        "sum" is the paper's ablation, which adds the inputs up without the ODE.
    variant
        "paper" follows the paper's equations, "released" its authors' code.
    state_channels
        The width of the state y.
    state_stride
        How many input pixels one pixel of the state spans.
    kernel
        Size of the convolution in g.
    """

    family: Literal["nmODE"] = "nmODE"
    encoder: Base | Annotated[str, Field(pattern=r"^timm/[\w.]+$")] = "unet"
    solver: Solver = "euler"
    variant: Variant = "paper"
    state_channels: Width = 3
    state_stride: Literal[1, 2, 4] = 1
    kernel: Literal[1, 3] = 3


class BaselineSettings(Settings):
    """A base network with its own decoder; `decoder_width` narrows all of UNet's to one width."""

    family: Literal["baseline"] = "baseline"
    network: Base = "unet"
    decoder_width: Width | None = None

    @model_validator(mode="after")
    def _only_unet_narrows(self) -> Self:
        if self.decoder_width and self.network != "unet":
            raise ValueError("decoder_width applies to unet only")
        return self


class RefinerSettings(Settings):
    """A small 3D encoder with an nmODE decoder, for a model's second stage.

    Attributes
    ----------
    widths
        Channels of the encoder's stages, finest first. Each after the first halves all three sides.
    depth
        Convolutions in each of those, after the one that halves.
    """

    widths: tuple[Width, ...] = Field(default=(16, 48, 96), min_length=1, max_length=5)
    depth: Depth = 2
    state_channels: Width = 24

    @property
    def multiple(self) -> tuple[int, int, int]:
        """What the input's slices, rows and columns must be multiples of."""
        stride = 2 ** (len(self.widths) - 1)
        return stride, 2 * stride, 2 * stride


class PromptableSettings(Settings):
    """An encoder of an image and its prompts under an nmODE decoder, for volumes or for photos.

    Attributes
    ----------
    widths, depths
        For each of the encoder's stages, finest first: its channels, and its convolutions after the one that halves.
    """

    dimensions: Literal[2, 3]
    widths: tuple[Width, ...] = Field(min_length=1, max_length=6)
    depths: tuple[Depth, ...]
    state_channels: Width

    @model_validator(mode="after")
    def _each_stage_has_a_depth(self) -> Self:
        if len(self.widths) != len(self.depths):
            raise ValueError("widths and depths must be equally many")
        return self


Architecture = Annotated[D2MLPSettings | NmODESettings | BaselineSettings, Field(discriminator="family")]

_BASES: tuple[Base, ...] = ("unet", "att-unet", "unext", "unext-s", "malunet", "ege-unet")
_SOLVERS: tuple[Solver, ...] = ("euler", "heun", "multistep")

ARCHITECTURES: Mapping[str, Architecture] = {
    "d2mlp": D2MLPSettings(),
    "d2mlp-basic": D2MLPSettings(mixer="basic"),
    "d2mlp-compact": D2MLPSettings(
        widths=(16, 48, 96, 160, 256),
        encoder_depths=(0, 1, 2, 2, 1),
        decoder_depths=(0, 1, 1, 1),
        expansion=2,
        spatial_groups=1,
        spatial_hidden=32,
    ),
    "nmode-compact": NmODESettings(
        encoder="timm/mobilenetv4_conv_small.e2400_r224_in1k", state_channels=16, state_stride=2, kernel=1
    ),
    **{base: BaselineSettings(network=base) for base in _BASES},
    **{f"{base}-{solver}": NmODESettings(encoder=base, solver=solver) for base in _BASES for solver in _SOLVERS},
    "unet-narrow": BaselineSettings(decoder_width=3),
    "unet-sum": NmODESettings(solver="sum"),
}


def name_of(architecture: Architecture) -> str:
    """Its name in `ARCHITECTURES` or, if its settings were changed, its family's."""
    return next((name for name, known in ARCHITECTURES.items() if known == architecture), architecture.family.lower())


def find_architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise SlimSegError(f"There is no architecture named {name!r}; choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]
