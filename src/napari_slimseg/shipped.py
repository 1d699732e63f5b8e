"""Where the shipped weights are."""

from pathlib import Path

_HOME = Path(__file__).parents[1]
# A checkout has the weights at its top level; an install has them in a package beside this one.
SHIPPED = _HOME.parent / "weights" if _HOME.name == "src" else _HOME / "napari_slimseg_data" / "weights"
