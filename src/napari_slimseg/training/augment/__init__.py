"""Random changes to a batch, on its device, that stand in for the images we could not train on."""

from torch import Tensor

from napari_slimseg.models.grid import Grid, ScanGrid
from napari_slimseg.training.augment import photos, scans, shapes
from napari_slimseg.training.augment.chance import Chance
from napari_slimseg.training.recipes import Recipe


def augment(inputs: Tensor, targets: Tensor, grid: Grid, recipe: Recipe, seed: int) -> tuple[Tensor, Tensor]:
    """Return changed inputs, and targets that match them at the inputs' size."""
    chance = Chance(inputs, seed)
    points = shapes.warped_points(chance, recipe)
    if isinstance(grid, ScanGrid):
        inputs, targets = shapes.resample(inputs, targets, points, outside="zeros")
        scans.replace_with_decoys(inputs, targets, chance, recipe.decoys, grid)
        if recipe.tumours:
            scans.add_tumours(inputs, targets, chance, recipe.tumours, grid)
        scans.vary_enhancement(inputs, targets, chance, recipe.artefacts, grid)
        inputs = scans.vary_contrast(inputs, chance, recipe, grid)
    else:
        photos.look_at_the_margin(points, chance, recipe.decoys)
        photos.look_from_afar(points, chance, recipe.decoys)
        inputs, targets = shapes.resample(inputs, targets, points, outside="reflection")
        photos.add_lesions(inputs, targets, chance, recipe.tumours)
        inputs = photos.vary_colour(inputs, chance, recipe.lighting)
        photos.add_artefacts(inputs, chance, recipe.artefacts)
    if recipe.lighting:
        shapes.vary_texture(inputs, chance, recipe.lighting)
    return inputs.clamp_(0, 1), targets
