"""One module per file format, behind one open and one save. A format's libraries load when it is first used."""

from napari_slimseg.formats.opening import open_image, open_mask
from napari_slimseg.formats.saving import save_mask

__all__ = ["open_image", "open_mask", "save_mask"]
