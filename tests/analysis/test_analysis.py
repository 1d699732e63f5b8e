import csv
import io
import math

import numpy as np
import pytest
import torch
from helpers import ball, upright_scan
from scipy import ndimage, spatial

from napari_slimseg.analysis.diameters import longest_diameter
from napari_slimseg.analysis.measurements import absent, measure
from napari_slimseg.analysis.reliability import intraclass_correlation, limits_of_agreement
from napari_slimseg.analysis.scores import Agreement, compare, summarise, wilcoxon
from napari_slimseg.analysis.tables import to_csv
from napari_slimseg.images import Geometry, Mask, Photo, Scan
from napari_slimseg.images.classes import class_table
from napari_slimseg.images.geometry import affine_from_axes

SPACING = (2.5, 0.8, 1.1)


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_monai(seed, monkeypatch):
    # MONAI 1.6 imports a network that uses this decorator, which torch has dropped.
    monkeypatch.setattr(torch.jit, "interface", lambda interface: interface, raising=False)
    from monai import metrics

    random = np.random.default_rng(seed)
    shape = (20, 50, 40)
    regions = [
        ball(shape, random.uniform(0.2, 0.8, 3) * shape, 18, SPACING) | ball(shape, (3, 9, 9), 4 + size)
        for size in (0, 2)
    ]
    geometry = upright_scan(regions[0], SPACING).geometry
    (ours,) = compare("case", *(Mask(region.astype(np.uint8), (), geometry) for region in regions), {"a": [1]})
    tensors = [torch.tensor(region)[None, None] for region in regions]
    assert ours.dice == pytest.approx(metrics.compute_dice(*tensors).item())
    assert ours.iou == pytest.approx(metrics.compute_iou(*tensors).item())
    assert ours.hausdorff95 == pytest.approx(
        metrics.compute_hausdorff_distance(*tensors, percentile=95, spacing=SPACING).item(), rel=1e-5
    )
    mean = metrics.compute_average_surface_distance(*tensors, symmetric=True, spacing=SPACING)
    assert ours.surface_distance == pytest.approx(mean.item(), rel=1e-5)


def test_the_rule_for_empty_masks():
    missed, found = compare(
        "case", Mask(np.array([[0, 2]])), Mask(np.array([[1, 2]])), {"a": [1], "b": [2], "neither": [3]}
    )
    assert (missed.dice, found.dice, found.hausdorff95) == (0, 1, 0)
    assert math.isnan(missed.hausdorff95)


def test_iou_by_image_and_pooled():
    summary = summarise([Agreement("small", "a", 0, 10, 10), Agreement("large", "a", 80, 80, 80, 2, 1)])["a"]
    assert (summary.iou, summary.pooled_iou, summary.hausdorff95) == (0.5, 0.8, 2)


def test_wilcoxon_of_six_wins_in_six():
    better, worse = ([Agreement(str(case), "a", 50 + lead * case, 100, 100) for case in range(1, 7)] for lead in (1, 0))
    assert wilcoxon(better, worse) == pytest.approx((6, 0.035, 2 / 64))
    assert wilcoxon(better, better)[2] == 1


def test_spheres_in_a_scan():
    shape = (30, 120, 90)
    big, small, edge = (
        ball(shape, centre, radius, SPACING)
        for centre, radius in (((15, 40, 30), 20), ((15, 100, 70), 8), ((0, 100, 20), 9))
    )
    voxels = np.where(big, 60 + 10 * (-1) ** np.arange(90), 0)
    scan = upright_scan(voxels, SPACING)
    classes = class_table({1: "liver tumour", 2: "kidney", 3: "absent"})
    together, first, second, kidney = measure(
        scan, Mask(((big | small) + 2 * edge).astype(np.uint8), classes, scan.geometry)
    )
    assert first["volume_ml"] == pytest.approx(4 / 3 * math.pi * 2**3, rel=0.01)
    assert (first["mean_hu"], first["sd_hu"]) == pytest.approx((60, 10), abs=0.1)
    assert (first["axial_diameter_mm"], second["axial_diameter_mm"]) == pytest.approx((40, 16), abs=1.1)
    assert together["volume_ml"] == pytest.approx(first["volume_ml"] + second["volume_ml"])
    assert (together["cut_off"], kidney["cut_off"]) == (False, True)
    assert kidney["volume_ml"] > 1


def test_a_host_gets_one_more_row_with_all_that_lies_inside_it():
    scan = upright_scan(np.zeros((4, 4, 4)), (10, 10, 10))
    liver, mass, core = class_table({1: "liver", 2: "mass", 3: "core"})
    labels = np.resize(np.uint8([1, 1, 1, 1, 2, 2, 3, 0]), scan.shape)
    rows = measure(scan, Mask(labels, (liver, mass.changed(inside=1), core.changed(inside=2)), scan.geometry))
    assert [(row["class"], row["part"], round(row["volume_ml"])) for row in rows] == [
        ("liver", "all", 32),
        ("liver", "with mass, core", 56),
        ("mass", "all", 16),
        ("mass", "with core", 24),
        ("core", "all", 8),
    ]


@pytest.mark.parametrize("pixel_mm", [None, 0.1])
@pytest.mark.parametrize("image", [upright_scan(np.zeros((4, 4, 4))), Photo("a", np.zeros((4, 4, 3), np.uint8))])
def test_an_absent_class_has_size_zero_in_the_same_column(image, pixel_mm):
    (present,) = measure(image, Mask(np.ones(image.shape, np.uint8)), pixel_mm)
    *_, (column, size) = absent(image, "a", pixel_mm).items()
    assert (size, present[column] > 0) == (0, True)


def test_shapes_on_skin():
    disc = ball((300, 300), (150, 150), 100)
    pixels = np.zeros((300, 300, 3), np.uint8)
    (round_,) = measure(Photo("a", pixels), Mask(disc.astype(np.uint8)), pixel_mm=0.1)
    assert (round_["area_mm2"], round_["diameter_mm"]) == pytest.approx((100 * math.pi, 20), rel=0.01)
    assert (round_["asymmetry"], round_["border_irregularity"], round_["colour_spread"]) == pytest.approx(
        (0, 1, 0), abs=0.02
    )

    # A right isosceles triangle mirrors onto itself about one axis, and keeps two thirds of itself about the other.
    triangle = np.pad(np.tri(280, dtype=np.uint8), 10)
    pixels[::2] = 255
    (pointed,) = measure(Photo("a", pixels), Mask(triangle))
    assert pointed["asymmetry"] == pytest.approx(1 / 6, abs=0.01)
    assert pointed["border_irregularity"] == pytest.approx((2 + 2**0.5) ** 2 / (2 * math.pi), rel=0.11)
    assert pointed["colour_spread"] == pytest.approx(50, abs=0.5)
    assert pointed["area_px2"] == triangle.sum()


def test_names_never_become_formulas():
    names = ["=1+1", "+x", "-x", "@x", " =x", 'a,"b"']
    rows = list(csv.DictReader(io.StringIO(to_csv([{"name": name, "value": -1.5} for name in names]))))
    assert [row["name"] for row in rows] == ["'=1+1", "'+x", "'-x", "'@x", "' =x", 'a,"b"']
    assert float(rows[0]["value"]) == -1.5


def test_a_column_named_after_a_class_is_no_formula_either():
    assert to_csv([{"=1+1_ml": 2}]) == "'=1+1_ml\n2\n"


def test_a_diameter_is_within_one_lesion_and_a_speck_is_none():
    shape = (9, 60, 200)
    near, far = (ball(shape, centre, radius) for centre, radius in (((4, 30, 30), 20), ((4, 30, 170), 10)))
    labels = (near | far).astype(np.uint8)
    labels[0, 0, 100] = 1
    scan = upright_scan(np.zeros(shape))
    whole, first, second = measure(scan, Mask(labels, class_table({1: "Metastases"}), scan.geometry))
    assert [row["axial_diameter_mm"] for row in (whole, first, second)] == [41, 41, 21]
    assert (whole["lesions"], whole["specks"]) == (2, 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_diameter_is_the_longest_line_between_its_ends_on_a_sheared_grid(seed):
    random = np.random.default_rng(seed)
    region = ndimage.gaussian_filter(random.normal(size=(4, 30, 30)), 2) > 0.02
    affine = affine_from_axes("IPL", SPACING)
    affine[0, 1] = random.uniform(-0.5, 0.5)
    scan = Scan("scan", np.zeros((9, 40, 50)), Geometry((9, 40, 50), affine))
    found = longest_diameter(scan, np.s_[5:9, 10:40, 20:50], region)
    lengths = []
    for plane in region:
        islands, count = ndimage.label(plane, np.ones((3, 3)))
        for number in range(1, count + 1):
            edges = np.argwhere(islands == number)[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]
            lengths.append(spatial.distance.pdist(edges.reshape(-1, 2) @ affine[:3, 1:3].T).max())
    assert found.length == pytest.approx(max(lengths))
    assert np.linalg.norm(affine[:3, :3] @ np.subtract(found.end, found.start)) == pytest.approx(found.length)
    for end in (found.start, found.end):
        assert np.abs(np.argwhere(region) + np.array([5, 10, 20]) - end).sum(1).min() == 0.5


def test_a_photo_has_a_row_for_each_of_several_lesions():
    shape = (100, 300)
    labels = (ball(shape, (50, 50), 40) | ball(shape, (50, 250), 20)).astype(np.uint8)
    whole, first, second = measure(Photo("a", np.zeros((*shape, 3), np.uint8)), Mask(labels), 0.5)
    assert [(row["part"], row["diameter_mm"]) for row in (whole, first, second)] == [
        ("all", 40.5),
        ("1", 40.5),
        ("2", 20.5),
    ]
    assert whole["area_mm2"] == first["area_mm2"] + second["area_mm2"]
    assert (whole["asymmetry"], whole["border_irregularity"]) == pytest.approx((0, 1), abs=0.02)


def test_reliability_of_shrout_and_fleisss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert intraclass_correlation(ratings) == pytest.approx(0.29, abs=0.005)
    assert math.isnan(intraclass_correlation([[1, 1], [1, 1]]))
    spread = 1.96 * 200**0.5
    assert limits_of_agreement([[9, 11], [5, 5]]) == pytest.approx((10, 10 - spread, 10 + spread))
