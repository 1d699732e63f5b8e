"""The connected pieces of a region."""

import cc3d
import numpy as np


def connected_pieces(region: np.ndarray) -> np.ndarray:
    """Number the pieces of a boolean array from 1. Voxels that share a corner are connected.

    Examples
    --------
    >>> connected_pieces(np.array([[True, False, True]])).tolist()
    [[1, 0, 2]]
    """
    # Given booleans, cc3d 4.1 runs out of numbers where the array is a single line with gaps.
    return cc3d.connected_components(region.view(np.uint8))


def largest_piece(region: np.ndarray) -> np.ndarray:
    """Of a region that is not empty."""
    pieces = connected_pieces(region)
    largest: np.ndarray = pieces == np.bincount(pieces[region]).argmax().item()
    return largest
