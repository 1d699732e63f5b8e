"""From clicks, boxes, scribbles and outlined slices to voxels."""
