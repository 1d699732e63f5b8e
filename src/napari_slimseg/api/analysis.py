"""Measuring and scoring from a script."""

from collections.abc import Mapping, Sequence

from napari_slimseg.analysis import measurements
from napari_slimseg.analysis.evaluation import score_pair
from napari_slimseg.analysis.lesion_rule import LesionRule
from napari_slimseg.analysis.scores import Agreement
from napari_slimseg.analysis.tables import Row
from napari_slimseg.formats.in_memory import Foreign, as_image, mask_on
from napari_slimseg.images import Image, Mask
from napari_slimseg.images.classes import covering


def measure(
    image: Image | Foreign,
    mask: Mask | Foreign,
    pixel_mm: float | None = None,
    *,
    force: bool = False,
    speck_size: float | None = None,
) -> list[Row]:
    """Measure each class of a mask, as ``slimseg measure`` does.

    Parameters
    ----------
    image, mask
        As `as_image` and `as_mask` take them.
    pixel_mm
        A photo's scale. Without it, sizes are in pixels.
    force
        Measure even a scan whose header gives no spacing or orientation, in place of raising `UnsuitableImageError`.
    speck_size
        Smaller pieces are no lesions. By default 0.05 mL, or 50 pixels of a photo.

    Returns
    -------
    list of dict
        The command's rows, ready for ``pandas.DataFrame``.
    """
    ours = as_image(image)
    labels = mask_on(mask, ours, image)
    rule = LesionRule.by_name(covering(labels.classes, labels.values()), ours.kind, speck_size)
    return measurements.measure(ours, labels, pixel_mm, force=force, rule=rule)


def score(
    predicted: Mask | Foreign, reference: Mask | Foreign, groups: Mapping[str, Sequence[int]] | None = None
) -> dict[str, Agreement]:
    """Score a mask against a reference, as ``slimseg evaluate`` does.

    Parameters
    ----------
    predicted, reference
        As `as_mask` takes them. Classes are matched by name, or else by number.
    groups
        Named sets of the reference's values, to score in place of each class.

    Returns
    -------
    dict
        For each class that either holds, an `Agreement` with its `dice`, `iou`, `hausdorff95` and `surface_distance`.
        Distances are in mm, or in pixels where the reference has no spacing.

    Examples
    --------
    >>> score([[1, 1, 0]], [[1, 0, 0]])["class 1"].iou
    0.5
    """
    truth = mask_on(reference, None, None)
    return {one.name: one for one in score_pair(mask_on(predicted, truth, reference), truth, groups or {})}
