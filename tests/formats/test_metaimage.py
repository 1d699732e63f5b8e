import numpy as np
import pytest
import SimpleITK

from napari_slimseg import open_image

VALUES = np.arange(-60, 60).reshape(4, 5, 6)


@pytest.mark.parametrize(
    ("fields", "dtype", "junk"),
    [
        ("HeaderSize = -1\nElementType = MET_SHORT\nElementDataFile = é.raw", "<i2", b"a header of any length"),
        ("HeaderSize = 3\nElementType = MET_SHORT\nElementDataFile = é.raw", "<i2", b"abc"),
        ("Comment = Größe 扫描\nElementType = MET_LONG_LONG\nElementDataFile = LOCAL", "<i8", b""),
        ("ElementByteOrderMSB = True\nElementType = MET_FLOAT\nElementDataFile = LOCAL", ">f4", b""),
        ("ElementType = MET_INT\nElementDataFile = LIST\n0.raw\n1.raw\n2.raw\n3.raw", "<i4", b""),
        ("ElementType = MET_INT\nElementDataFile = %d.raw 0 3 1", "<i4", b""),
    ],
)
def test_ways_to_store_the_voxels_agree_with_itk(tmp_path, fields, dtype, junk):
    header = f"ObjectType = Image\nNDims = 3\nBinaryData = True\nDimSize = 6 5 4\nElementSpacing = 1 2 3\n{fields}\n"
    content = VALUES.astype(dtype).tobytes()
    (tmp_path / "a.mhd").write_bytes(header.encode() + (content if "LOCAL" in fields else b""))
    (tmp_path / "é.raw").write_bytes(junk + content)
    for index, plane in enumerate(VALUES):
        plane.astype(dtype).tofile(tmp_path / f"{index}.raw")
    scan = open_image(tmp_path / "a.mhd")
    assert np.array_equal(scan.geometry.as_stored(scan.voxels).T, VALUES)
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / "a.mhd")), VALUES)
    assert scan.geometry.spacing == (3, 2, 1)
