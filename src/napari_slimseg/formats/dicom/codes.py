"""The standard's codes for what a class's name says."""

from functools import cache
from typing import NamedTuple

from pydicom.sr.codedict import Collection, codes
from pydicom.sr.coding import Code

from napari_slimseg.images.classes import name_words

_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
# From everyday names to the standard's.
_SYNONYMS = {
    "oesophagus": "esophagus",
    "gall bladder": "gallbladder",
    "urinary bladder": "bladder",
    "adrenal": "adrenal gland",
    "ivc": "inferior vena cava",
    "postcava": "inferior vena cava",
    "tumour": "neoplasm",
    "tumours": "neoplasm",
    "cancer": "neoplasm",
    "lesions": "lesion",
    "metastasis": "neoplasm secondary",
}


class Meaning(NamedTuple):
    """`region` is where a finding lies, and `side` belongs to the region if there is one."""

    category: Code
    type: Code
    side: Code | None = None
    region: Code | None = None


@cache
def _concepts(group: str) -> dict[str, Code]:
    return {" ".join(name_words(code.meaning)): code for code in Collection(group).concepts.values()}


def _look_up(words: list[str], group: str) -> Code | None:
    phrase = " ".join(words)
    return _concepts(group).get(_SYNONYMS.get(phrase, phrase))


def meaning_of(name: str) -> Meaning:
    """Code an organ such as "left kidney", or a finding such as "liver tumour". Anything else is plain tissue."""
    anatomy, findings = "CID7192", "CID7194"
    words = name_words(name)
    if whole := _look_up(words, anatomy):
        return Meaning(codes.SCT.AnatomicalStructure, whole)
    side = next((code for word, code in _SIDES.items() if word in words), None)
    words = [word for word in words if word not in _SIDES]
    if organ := _look_up(words, anatomy):
        return Meaning(codes.SCT.AnatomicalStructure, organ, side)
    if finding := _look_up(words[-1:], findings):
        region = _look_up(words[:-1], anatomy)
        return Meaning(codes.SCT.MorphologicallyAbnormalStructure, finding, side if region else None, region)
    return Meaning(codes.SCT.Tissue, codes.SCT.Tissue)
