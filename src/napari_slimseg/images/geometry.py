"""Where a scan's voxels lie in the patient, and the one axis order that we hold them in.

An *upright* array runs (head to foot, front to back, patient's right to left), which is how
radiologists view all three planes. Turning a stored array upright only permutes and flips axes,
so it copies nothing and loses nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

from napari_slimseg.errors import SlimSegError

UPRIGHT_TO_RAS = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]], float)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_RIGHT_ANGLE_COSINE = 2e-5
_DIRECTIONS = dict(zip("RASLPI", [*np.eye(3), *-np.eye(3)], strict=True))


def affine_from_axes(axes: str, spacing: tuple[float, ...]) -> np.ndarray:
    """The affine of an array whose axes point towards the three letters of `axes`, such as "SPL"."""
    affine = np.eye(4)
    affine[:3, :3] = np.transpose([_DIRECTIONS[letter] for letter in axes]) * spacing
    return affine


@dataclass(frozen=True, eq=False)
class Geometry:
    """A voxel grid in the patient.

    Attributes
    ----------
    stored_shape
        The array's shape in its source's own axis order.
    stored_affine
        Maps indices in that order to RAS millimetres.
    header
        What the source's format needs to write a mask that matches it. Only that format reads it.
    flipped
        Upright axes along which the anatomy runs against the header. Saving undoes the flip.
    oriented
        False where the source gave no orientation or no spacing, so that `stored_affine` is a guess.
    """

    stored_shape: tuple[int, ...]
    stored_affine: np.ndarray
    header: object = None
    flipped: frozenset[int] = frozenset()
    oriented: bool = True

    def __post_init__(self) -> None:
        if not np.isfinite(self.stored_affine).all() or np.linalg.matrix_rank(self.stored_affine[:3, :3]) < 3:
            raise SlimSegError("its voxel spacing or directions are zero or not numbers")

    @cached_property
    def _turn(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The stored axis nearest to each upright one, and the upright axes that then run backwards."""
        steps = (UPRIGHT_TO_RAS.T @ self.stored_affine)[:3, :3]
        cosines = steps / np.linalg.norm(steps, axis=0)
        order = max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        return order, tuple(axis for axis in range(3) if (cosines[axis, order[axis]] < 0) != (axis in self.flipped))

    def upright(self, stored: np.ndarray) -> np.ndarray:
        order, backwards = self._turn
        return np.flip(stored.transpose(order), backwards)

    def as_stored(self, upright: np.ndarray) -> np.ndarray:
        order, backwards = self._turn
        return np.flip(upright, backwards).transpose(np.argsort(order).tolist())

    def upright_index(self, stored: Sequence[np.ndarray] | np.ndarray) -> tuple[np.ndarray, ...]:
        order, backwards = self._turn
        return tuple(
            self.stored_shape[source] - 1 - stored[source] if axis in backwards else stored[source]
            for axis, source in enumerate(order)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[axis] for axis in self._turn[0])

    @cached_property
    def affine(self) -> np.ndarray:
        """Maps upright indices to RAS millimetres, with any tilt or shear of the source."""
        order, backwards = self._turn
        affine = self.stored_affine[:, [*order, 3]].astype(float)
        for axis in backwards:
            affine[:, 3] += affine[:, axis] * (self.shape[axis] - 1)
            affine[:, axis] *= -1
        return affine

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def slice_mm(self) -> float:
        """How far apart its axial slices are, at right angles to them."""
        across, down = self.affine[:3, 1:3].T
        return 1000 * self.voxel_ml / float(np.linalg.norm(np.cross(across, down)))

    @property
    def is_sheared(self) -> bool:
        """Whether its axes are not at right angles, as with a tilted gantry."""
        directions = self.affine[:3, :3] / self.spacing
        return not np.allclose(directions.T @ directions, np.eye(3), 0, _RIGHT_ANGLE_COSINE)

    def matches(self, other: "Geometry") -> bool:
        """Whether equal upright indices are the same place, to within a tenth of a voxel."""
        corners = np.array([[*corner, 1] for corner in product(*((0, length) for length in self.shape))]).T
        drift = np.linalg.solve(other.affine, self.affine @ corners) - corners
        return self.shape == other.shape and bool(np.abs(drift).max() < 0.1)
