"""What counts as a lesion."""

import math
from dataclasses import dataclass

from napari_slimseg.errors import SlimSegError
from napari_slimseg.images import ClassTable, Image
from napari_slimseg.images.classes import name_words
from napari_slimseg.images.image import Kind

# In mL, which is a ball of 4.6 mm, and in pixels. A photo's scale must not change how many lesions it has.
USUAL_SPECK_SIZES: dict[Kind, float] = {"scan": 0.05, "photo": 50}
SPECK_UNITS: dict[Kind, str] = {"scan": "mL", "photo": "pixels"}

_SINGULAR = ("tumour", "lesion", "nodule", "cyst", "cancer", "carcinoma", "melanoma", "mole")
_LESION_WORDS = frozenset(
    {*_SINGULAR, *(f"{word}s" for word in _SINGULAR), "metastasis", "metastases", "naevus", "naevi", "nevus", "nevi"}
)


def names_a_lesion(name: str) -> bool:
    return not _LESION_WORDS.isdisjoint(name_words(name))


@dataclass(frozen=True)
class LesionRule:
    """A lesion is a connected piece of a class in `values` that is no smaller than `speck_size`, in mL or pixels."""

    values: frozenset[int]
    speck_size: float

    def __post_init__(self) -> None:
        if not 0 <= self.speck_size < math.inf:
            raise SlimSegError(f"{self.speck_size} is no size for a speck; give 0 or more.")

    @classmethod
    def by_name(cls, classes: ClassTable, kind: Kind, speck_size: float | None = None) -> "LesionRule":
        """Where no class of a photo is named as a lesion, its first is one."""
        values = [entry.value for entry in classes if names_a_lesion(entry.name)]
        if kind == "photo" and not values:
            values = [entry.value for entry in classes[:1]]
        return cls(frozenset(values), USUAL_SPECK_SIZES[kind] if speck_size is None else speck_size)

    def fewest_voxels(self, image: Image) -> float:
        return self.speck_size / (image.geometry.voxel_ml if image.geometry else 1)
