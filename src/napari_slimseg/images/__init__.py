"""Scans, photos, masks and where they lie. Nothing here knows of files or networks."""

from napari_slimseg.images.classes import ClassTable, LabelClass
from napari_slimseg.images.geometry import Geometry
from napari_slimseg.images.image import Image, Photo, Scan
from napari_slimseg.images.mask import Mask

__all__ = ["ClassTable", "Geometry", "Image", "LabelClass", "Mask", "Photo", "Scan"]
