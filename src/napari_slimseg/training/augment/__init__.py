"""Random changes to a batch, on its device, that stand in for the images we could not train on."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from napari_slimseg.models.grid import Grid, ScanGrid
from napari_slimseg.training.augment import anatomy, contrast, marks, photos, shapes
from napari_slimseg.training.augment.batch import Batch
from napari_slimseg.training.recipes import Recipe

# As shares of the recipe's `artefacts` and `decoys`.
_NARROW_FIELDS, _OTHER_PICTURES = 0.5, 0.2


def augment(
    inputs: Tensor, targets: Tensor, grid: Grid, recipe: Recipe, seed: int, nested: Sequence[tuple[int, int]] = ()
) -> tuple[Tensor, Tensor]:
    """Change a batch at random.

    Parameters
    ----------
    inputs, targets
        The targets may be finer than the inputs. Channels beyond the grid's own are only moved along.
    grid, recipe
        The run's.
    seed
        Decides every change.
    nested
        The targets of each organ and a class inside it, such as its tumours.

    Returns
    -------
    inputs, targets : torch.Tensor
        Both at the inputs' size.
    """
    batch = Batch.seeded(inputs, targets[:, None], seed)
    points = shapes.warped_points(batch, recipe)
    if isinstance(grid, ScanGrid):
        batch = shapes.resampled(batch, points, outside="zeros")
        vary_scans(replace(batch, inputs=batch.inputs[:, : grid.channels]), grid, recipe, nested)
    else:
        photos.vary_framing(replace(batch, inputs=points), recipe.decoys)
        batch = shapes.resampled(batch, points, outside="reflection")
        _vary_photos(batch, recipe)
    return batch.inputs, batch.targets[:, 0]


def vary_scans(batch: Batch, grid: ScanGrid, recipe: Recipe, nested: Sequence[tuple[int, int]] = ()) -> None:
    """All of `augment` but the warp, in place. A 3D patch's `grid` has a context slice for each of its own."""
    if some := batch.some(recipe.decoys):
        anatomy.replace_with_head_or_limb(some, grid)
    if some := batch.some(2 * recipe.artefacts):
        contrast.vary_enhancement(some, grid)
    for host, tumour in nested:
        if some := batch.some(recipe.tumours):
            anatomy.add_tumours(some, grid, host, tumour)
    if recipe.lighting:
        contrast.vary_grey_scale(batch, recipe.lighting)
        shapes.vary_texture(batch, recipe.lighting)
    contrast.clip_like_public_copies(batch, grid, recipe.artefacts)
    if some := batch.some(_NARROW_FIELDS * recipe.artefacts):
        anatomy.narrow_the_field(some, grid)
    batch.inputs.clamp_(0, 1)


def _vary_photos(batch: Batch, recipe: Recipe) -> None:
    if some := batch.some(recipe.tumours):
        photos.add_lesion(some)
    if some := batch.some(_OTHER_PICTURES * recipe.decoys):
        photos.replace_with_other_picture(some)
    if recipe.lighting:
        photos.vary_colour(batch, recipe.lighting)
    marks.add_marks(batch, recipe.artefacts)
    if recipe.lighting:
        shapes.vary_texture(batch, recipe.lighting)
    batch.inputs.clamp_(0, 1)
