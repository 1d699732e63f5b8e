"""What each shipped segmentation model is: its networks, grid, classes and clean-up."""

from packs import VALUES

from napari_slimseg.images.classes import LabelClass
from napari_slimseg.models.card import Card, IslandRule, Refinement
from napari_slimseg.models.grid import PhotoGrid, ScanGrid
from napari_slimseg.networks.architectures import ARCHITECTURES, NmODESettings, RefinerSettings

_COLOURS = (
    "#00c8ff", "#ffd400", "#3ddc84", "#4f7cff", "#ff7043", "#f48fff", "#a259ff", "#c6ff4d",
    "#1de9b6", "#ff4081", "#ffb380", "#ff1744", "#fff59d",
)  # fmt: skip
_SMALL_ORGANS = ("gallbladder", "pancreas", "stomach", "duodenum", "left adrenal gland", "right adrenal gland")
_D2MLP = ARCHITECTURES["d2mlp-compact"]
_CT_GRID = ScanGrid(
    size=(160, 192),
    pixel_mm=2,
    slice_mm=3,
    context_mm=(-15, -5, 0, 5, 15),
    window=(-125, 275),
    full_range=(-1000, 1500),
    least_body_mm=280,
)
_REFINEMENT = Refinement(
    architecture=RefinerSettings(widths=(16, 48, 80, 96)),
    classes=[VALUES[name] for name in _SMALL_ORGANS],
    slice_mm=2.5,
    margin_mm=15,
    weight=0.65,
    floor=0.02,
    first_pass_mm=6,
)


def _cleanup_of(organ: int) -> IslandRule:
    """An unsure speck is no organ. An aorta is plain to see, so an unsure one of any size is some other tube."""
    if organ == VALUES["aorta"]:
        return IslandRule(value=organ, min_share=0.2, min_probability=0.85)
    return IslandRule(value=organ, min_share=0.2, min_probability=0.7, speck_cells=250)


_ORGANS = Card(
    architecture=_D2MLP,
    modality="CT",
    grid=_CT_GRID,
    classes=[LabelClass(value=value, name=name, colour=_COLOURS[value - 1]) for name, value in VALUES.items()],
    refinement=_REFINEMENT,
    cleanup=list(map(_cleanup_of, VALUES.values())),
)
_LIVER = Card(
    architecture=_D2MLP,
    modality="CT",
    grid=_CT_GRID,
    classes=[
        LabelClass(value=1, name="liver", colour="#ff7043"),
        LabelClass(value=2, name="liver tumour", colour="#00ffd5", inside=1),
    ],
    refinement=_REFINEMENT.changed(
        architecture=RefinerSettings(widths=(16, 40, 64, 80)), classes=(1, 2), first_pass_mm=0
    ),
    cleanup=[
        IslandRule(value=1, min_share=0.2, min_probability=0.72, speck_cells=250),
        IslandRule(value=2, min_probability=0.75),
    ],
)
_SKIN = Card(
    architecture=_D2MLP,
    grid=PhotoGrid(size=(192, 192)),
    classes=[LabelClass(value=1, name="lesion", colour="#00c8ff")],
    cleanup=[IslandRule(value=1, min_share=0.2, keep_sure=True, min_probability=0.68)],
)

DESIGNS = {
    "ct-organs-d2mlp": _ORGANS,
    "ct-organs-nmode": _ORGANS.changed(
        architecture=NmODESettings(encoder="timm/mobilenetv2_100.ra_in1k", state_channels=32, state_stride=2)
    ),
    "ct-liver-d2mlp": _LIVER,
    "skin-d2mlp": _SKIN,
    "skin-nmode": _SKIN.changed(
        architecture=NmODESettings(encoder="timm/efficientnet_b0.ra_in1k", state_channels=16, state_stride=4, kernel=1)
    ),
}
