import PIL.Image
import pytest
from PIL.ExifTags import IFD, Base

from napari_slimseg import SlimSegError, measure_study


def test_a_ruler_scales_its_photo_and_those_of_the_same_size_and_camera(sit, photos):
    for name, camera, lens in (
        ("case0", "A", 4),
        ("case1", "A", 4),
        ("case2", "B", 4),
        ("case3", "A", 9),
        ("case4", "A", 4),
    ):
        picture, exif = PIL.Image.open(photos / f"{name}.png"), PIL.Image.Exif()
        exif[Base.Model] = camera
        exif.get_ifd(IFD.Exif)[Base.FocalLength] = lens
        picture.save(photos / f"{name}.png", exif=exif)
    picture.resize((100, 75)).save(photos / "case5.png", exif=exif)
    sitting = sit(photos)
    scaling = sitting.bench.scaling
    sitting.do(sitting.review.bulk.segment_new)
    sitting.go_to("case4")
    scaling.set_pixel_mm(0.0012345)
    sitting.go_to("case0")
    with pytest.raises(SlimSegError, match="too short"):
        scaling.draw_ruler((5, 5), (5, 7))
    scaling.draw_ruler((10, 10), (40, 50))
    assert scaling.scale.pixel_mm == 0.2
    scaling.set_length(5)
    scaling.copy_to_alike()
    sitting.statuses()
    rows = measure_study(photos)
    scales = [(0.1, "ruler"), (0.1, "copied"), (None, "none"), (None, "none"), (0.0012345, "typed"), (None, "none")]
    assert [(row["pixel_mm"], row["scale"]) for row in rows] == scales
    assert rows[1]["lesion_area_mm2"] == pytest.approx(rows[1]["lesion_area_px2"] / 100)
    assert rows[2]["lesion_area_mm2"] is None
    assert measure_study(photos, pixel_mm=2)[2]["scale"] == "default"
    sitting.bench.answer("Take back")
    assert measure_study(photos)[1]["scale"] == "none"

    sitting.do(sitting.bench.raters.add, "Ben")
    assert (sitting.go_to("case0").work.scale.pixel_mm, scaling.ruler) == (0.1, None)
