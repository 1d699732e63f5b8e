"""Knowing an image again by its content, whatever it is called now."""

import hashlib

import numpy as np

from napari_slimseg.formats.sources import Source
from napari_slimseg.images import Image, Photo
from napari_slimseg.settings import Settings

_MICROMETRES_PER_MM = 1000
_PLANES_AT_ONCE = 64


class Fingerprint(Settings):
    """Three ways to tell an image, of which an image that came from no study has only the last.

    Attributes
    ----------
    sample
        From a few blocks of its files, which is quick enough for listing a study.
    digest
        From all its bytes. This holds when a later release decodes them a little differently.
    picture
        From its pixels and their place. This holds when a program edits only the file's tags.
    """

    sample: str = ""
    digest: str = ""
    picture: str = ""

    @classmethod
    def of_files(cls, source: Source) -> "Fingerprint":
        return cls(sample=source.sample(), digest=source.digest())

    def with_picture(self, image: Image) -> "Fingerprint":
        return self if self.picture else self.changed(picture=picture_digest(image))

    def fits(self, found: "Fingerprint", image: Image) -> bool:
        """Whether this is of `image`, whose files have the fingerprint `found`."""
        if self.digest and self.digest == found.digest:
            return True
        return self.picture == found.with_picture(image).picture


def picture_digest(image: Image) -> str:
    """A flip that mends a scan's header leaves it the same."""
    if isinstance(image, Photo):
        planes = image.pixels
        digest = hashlib.sha256()
    else:
        planes = image.geometry.as_stored(image.voxels).T
        digest = hashlib.sha256(np.rint(image.geometry.stored_affine * _MICROMETRES_PER_MM).astype("<i8").tobytes())
    digest.update(repr(planes.shape).encode())
    for start in range(0, len(planes), _PLANES_AT_ONCE):
        digest.update(np.ascontiguousarray(planes[start : start + _PLANES_AT_ONCE]).data)
    return digest.hexdigest()[:32]
