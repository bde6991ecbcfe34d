"""Detection of bounding boxes and open polylines that an exporter stored as polygons."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import Size

Points = NDArray[np.float64]  # (point_count, 2), as x and y in pixels
PolygonType = Literal["outline", "box", "line"]

# A narrower rectangle is a plausible outline of a straight crack.
MAX_CRACK_RECTANGLE_WIDTH_PX = 8
MIN_LINE_LENGTH_PX = 16
# For a box that the image border has clipped: its area and length, relative to its rectangle's.
MIN_CLIPPED_BOX_FILL = 0.8
MAX_CLIPPED_BOX_ASPECT_RATIO = 8
# Allows for coordinates that were rounded to integers.
TOLERANCE_PX = 1.5


def _is_box(points: Points) -> bool:
    """Any parallelogram counts, since resizing an image shears its oriented boxes."""
    corners = cv2.approxPolyDP(points.astype(np.float32), 0.5, closed=True)[:, 0]
    if len(corners) != 4:
        return False
    skew = np.abs(corners[0] + corners[2] - corners[1] - corners[3]).max()
    width = min(cv2.minAreaRect(corners)[1])
    return bool(skew <= TOLERANCE_PX and width > MAX_CRACK_RECTANGLE_WIDTH_PX)


def _is_clipped_box(points: Points, size: Size) -> bool:
    """Exporters clamp the corners of an oriented box to the image, or cut them off."""
    corners = cv2.approxPolyDP(points.astype(np.float32), 0.5, closed=True)[:, 0]
    is_on_border = (np.minimum(corners, size - corners) <= TOLERANCE_PX).any(axis=1)
    clipped_count = int(np.count_nonzero(is_on_border))
    if not clipped_count or not 4 <= len(corners) <= min(8, 4 + clipped_count // 2):
        return False
    width, length = sorted(cv2.minAreaRect(corners)[1])
    return bool(
        width > max(MAX_CRACK_RECTANGLE_WIDTH_PX, length / MAX_CLIPPED_BOX_ASPECT_RATIO)
        and cv2.contourArea(corners) >= MIN_CLIPPED_BOX_FILL * width * length
    )


def _is_open_line(points: Points, size: Size) -> bool:
    """An outline returns to its start. A polyline leaves a gap longer than any of its segments."""
    endpoints = points[[0, -1]]
    gap = np.linalg.norm(endpoints[1] - endpoints[0])
    # An outline that the image border cuts off is closed by one long edge too.
    is_on_border = any(
        (np.abs(endpoints - border) <= TOLERANCE_PX).all(axis=0).any() for border in (0, size)
    )
    if gap < MIN_LINE_LENGTH_PX or is_on_border:
        return False
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
    straightness, gap_ratio = gap / lengths.sum(), gap / lengths.max()
    return bool((gap_ratio > 2 and straightness > 0.2) or (gap_ratio > 1.2 and straightness > 0.8))


def remove_closing_point(points: Points) -> Points:
    """Some exporters repeat the first point at the end, also of a polyline."""
    return points[:-1] if len(points) > 2 and np.array_equal(points[0], points[-1]) else points


def classify_polygon(points: Points, size: Size) -> PolygonType:
    """Return what `points` most likely represent in an image of `size`."""
    points = remove_closing_point(points)
    if _is_box(points) or _is_clipped_box(points, size):
        return "box"
    return "line" if _is_open_line(points, size) else "outline"


def classify_pixels(pixels: NDArray[np.int64]) -> PolygonType:
    """Return "box" if (2, N) `pixels` fill a rectangle that is too wide for a straight crack."""
    height, width = np.ptp(pixels, axis=1) + 1 if pixels.size else (0, 0)
    is_filled = pixels.shape[1] == width * height
    return "box" if is_filled and min(width, height) > MAX_CRACK_RECTANGLE_WIDTH_PX else "outline"


def estimate_filled_area(points: Points) -> float:
    """Return the pixel count of the filled polygon, including its boundary."""
    contour = points.astype(np.float32)
    return cv2.contourArea(contour) + cv2.arcLength(contour, closed=True) / 2
