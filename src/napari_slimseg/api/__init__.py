"""The functions that `napari_slimseg` exports for scripts. They take the caller's own types, and hold no rules."""
