"""Random changes to a batch, on its device, that stand in for the images we could not train on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from napari_slimseg.models.grid import Grid, ScanGrid
from napari_slimseg.training.augment import anatomy, contrast, photos, shapes
from napari_slimseg.training.augment.randomness import Randomness
from napari_slimseg.training.recipes import Recipe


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
    random = Randomness(inputs, seed)
    points = shapes.warped_points(random, recipe)
    if isinstance(grid, ScanGrid):
        inputs, targets = shapes.resample(inputs, targets, points, outside="zeros")
        inputs, carried = inputs.tensor_split([grid.channels], 1)
        anatomy.replace_with_hard_negatives(inputs, targets, random, recipe.decoys, grid)
        if recipe.tumours:
            for pair in nested:
                anatomy.add_tumours(inputs, targets, random, recipe.tumours, grid, pair)
        contrast.vary_enhancement(inputs, targets, random, recipe.artefacts, grid)
        inputs = contrast.vary_contrast(inputs, random, recipe, grid)
    else:
        photos.look_at_the_margin(points, random, recipe.decoys)
        photos.look_from_afar(points, random, recipe.decoys)
        inputs, targets = shapes.resample(inputs, targets, points, outside="reflection")
        inputs, carried = inputs.tensor_split([grid.channels], 1)
        photos.add_lesions(inputs, targets, random, recipe.tumours)
        inputs = photos.vary_colour(inputs, random, recipe.lighting)
        photos.add_artefacts(inputs, random, recipe.artefacts)
    if recipe.lighting:
        shapes.vary_texture(inputs, random, recipe.lighting)
    return torch.cat([inputs.clamp_(0, 1), carried], 1), targets
