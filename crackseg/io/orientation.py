"""The eight EXIF orientations as operations on arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ORIENTATIONS = range(1, 9)


def normalize_orientation(tag_value: Any) -> int:
    """Return 1 for a missing or invalid tag value, as viewers do."""
    return int(tag_value) if tag_value in ORIENTATIONS else 1


def apply_orientation(stored: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return an upright view of an array whose first axes are the stored rows and columns."""
    row_step = -1 if orientation in (3, 4, 6, 7) else 1
    column_step = -1 if orientation in (2, 3, 7, 8) else 1
    flipped = stored[::row_step, ::column_step]
    return flipped.swapaxes(0, 1) if orientation > 4 else flipped


def compose_heif_orientation(transformations: Iterable[tuple[Any, ...]]) -> int:
    """Return the orientation equivalent to a sequence of HEIF `irot` and `imir` properties."""
    stored = upright = np.arange(4).reshape(2, 2)
    for name, value, *_ in transformations:
        if name == "irot":
            upright = np.rot90(upright, value // 90)
        elif name == "imir":
            upright = np.flip(upright, value)
    return next(
        orientation
        for orientation in ORIENTATIONS
        if np.array_equal(apply_orientation(stored, orientation), upright)
    )
