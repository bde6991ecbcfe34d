"""Detection of ArUco markers, and the calibration of their plane.

The plane is fitted to every edge between a black and a white cell, and not to the four corners.
Blur, overexposure and ink spread shrink the black cells, which moves all corners inward. Edges
of both polarities separate that bias from the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import least_squares

from crackseg.errors import require
from crackseg.inspection.marker_sheet import CELL_COUNT, DICTIONARY, UNIT_SQUARE, get_marker_cells
from crackseg.measure.calibration import Calibration, compute_jacobians, project_points
from crackseg.measure.geometry import Array, rotate_90

MIN_LEVEL_SIDE_PX = 1000  # the long side of the coarsest level that is searched
MIN_DETECTION_AREA_PX2 = (2 * CELL_COUNT) ** 2  # texture yields smaller false detections
MIN_SIDE_PX = 30
MAX_TILT_DEG = 65
MAX_BLUR_CELLS = 0.38  # the equivalent width of an edge's transition
PROFILE_RADIUS_CELLS = 0.5
MAX_OVERSHOOT = 0.05  # of an outer edge's profile over the inner ones, relative to its contrast
MIN_OUTER_FRACTION = 0.7  # of the outer edges that must pass for any to be used
MIN_EDGE_ERROR_PX, MIN_EDGE_ERROR_SIDES = 0.04, 0.001  # errors that the residuals do not show
MAX_RESIDUAL_PX, MAX_RESIDUAL_SIDES = 0.3, 0.01  # root mean square; both must be exceeded
UNIFORM_ERROR = 0.015  # an allowance for the print, the paper's offset and lens distortion
MAX_MEDIAN_ERROR = 0.25
MAX_DISAGREEMENT = 3  # between markers, in multiples of one marker's error
Z_90 = 1.645
INCONSISTENT = (
    "has markers that are bent, differ in size, or are not in one plane. Fix markers of one size "
    "flat on one surface."
)


class Edges(NamedTuple):
    """N cell edges. Marker coordinates are in sides, from the marker's center."""

    centers: Array  # in marker coordinates
    normals: Array  # in marker coordinates, from black to white
    points: Array  # as measured, in pixels
    pixels_per_side: Array  # across each edge


@dataclass(frozen=True, eq=False)
class Marker:
    """A detected marker.

    Attributes:
        homography: Maps marker coordinates to pixels, without a correction of the edge bias.
        side_px: The shortest distance across the marker.
        white_level: The gray level of its paper.
        defect: Why it gives no scale, or None.
    """

    marker_id: int
    homography: Array
    side_px: float
    edges: Edges
    white_level: float
    defect: str | None

    @property
    def center(self) -> Array:
        return project_points(self.homography, np.zeros(2))


def _list_cell_edges(marker_id: int) -> tuple[Array, Array]:
    """Return the `centers` and `normals` of Edges."""
    is_white = np.pad(get_marker_cells(marker_id), 1, constant_values=True)
    black_cells = np.argwhere(~is_white)[:, None, ::-1]
    steps = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
    neighbors = black_cells + steps
    cell_indices, step_indices = np.nonzero(is_white[neighbors[..., 1], neighbors[..., 0]])
    normals = steps[step_indices]
    return (black_cells[cell_indices, 0] + normals / 2 - 0.5) / CELL_COUNT - 0.5, normals


def _measure_marker(gray: Array, marker_id: int, corners: Array) -> Marker:
    """Locate each cell edge by the integral of its profile, which symmetric blur does not move."""
    homography = cv2.getPerspectiveTransform(UNIT_SQUARE.astype(np.float32), corners)
    longest, shortest = np.linalg.svdvals(compute_jacobians(homography, np.zeros(2)))
    centers, normals = _list_cell_edges(marker_id)
    tangents, radius = rotate_90(normals), PROFILE_RADIUS_CELLS / CELL_COUNT
    across = np.linspace(-radius, radius, max(17, int(4 * radius * longest)))
    along = np.linspace(-0.25, 0.25, 7) / CELL_COUNT
    grid = along[:, None, None, None] * tangents + across[:, None, None] * normals
    offsets, is_inner = np.zeros_like(centers), np.abs(centers).max(axis=1) < 0.45
    for _ in range(4):  # aligns the profiles with the edges
        starts = centers + offsets
        points = project_points(homography, starts + grid).T[::-1]
        profiles = map_coordinates(gray, points, float, order=1, mode="nearest").mean(axis=2)
        black, white = (end.mean(axis=1) for end in np.array_split(profiles, 8, axis=1)[::7])
        whiteness = ((profiles.T - black) / np.maximum(white - black, 1)).T
        overshoots, whiteness = whiteness.max(axis=1), whiteness.clip(0, 1)
        shifts = radius - np.trapezoid(whiteness, across)
        located = project_points(homography, starts + shifts[:, None] * normals)
        # A thin white margin, or the surface's texture, displaces the outer edges.
        is_used = is_inner | (overshoots <= np.median(overshoots[is_inner]) + MAX_OVERSHOOT)
        is_used = is_used if is_used[~is_inner].mean() >= MIN_OUTER_FRACTION else is_inner
        homography, _ = cv2.findHomography(centers[is_used], located[is_used])
        offsets = (project_points(np.linalg.inv(homography), located) - centers) * np.abs(normals)
    transitions = 4 * whiteness[is_used] * (1 - whiteness[is_used])
    blur_cells = CELL_COUNT * np.median(np.trapezoid(transitions, across))
    tilt = np.degrees(np.arccos(shortest / longest))
    defect = None
    if tilt > MAX_TILT_DEG:
        defect = f"is seen at {tilt:.0f} degrees, above {MAX_TILT_DEG}. Face the surface"
    elif shortest < MIN_SIDE_PX:
        defect = f"is {int(shortest)} px across, below {MIN_SIDE_PX}. Move closer, or enlarge it"
    elif blur_cells > MAX_BLUR_CELLS:
        defect = "is too blurred. Focus on it"
    pixels_per_side = Calibration(homography, 1).compute_width_scales(centers, tangents)
    edges = Edges(*(array[is_used] for array in (centers, normals, located, pixels_per_side)))
    white_level = float(np.median(white[is_inner]))
    return Marker(marker_id, homography, shortest, edges, white_level, defect)


def detect_markers(gray: Array) -> list[Marker]:
    """Return the markers in a uint8 image, largest first.

    The search goes from coarse to fine, since the detector is slow on texture at full resolution
    and misses large markers with soft edges there.
    """
    parameters = cv2.aruco.DetectorParameters()
    parameters.minDistanceToBorder = 1
    # Reading only the cells' centers tolerates twice the blur.
    parameters.perspectiveRemovePixelPerCell = 8
    parameters.perspectiveRemoveIgnoredMarginPerCell = 0.3
    detector = cv2.aruco.ArucoDetector(DICTIONARY, parameters)
    markers: list[Marker] = []
    for level in range(max(0, int(np.log2(max(gray.shape) / MIN_LEVEL_SIDE_PX))), -1, -1):
        zoom = 0.5**level
        if min(gray.shape) * zoom < CELL_COUNT:
            continue
        reduced = cv2.resize(gray, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        quadrilaterals, marker_ids, _ = detector.detectMarkers(reduced)
        for index, quadrilateral in enumerate(quadrilaterals):
            corners = (quadrilateral.reshape(4, 2) + 0.5) / zoom - 0.5
            is_new = all(cv2.pointPolygonTest(corners, tuple(m.center), False) < 0 for m in markers)
            if is_new and cv2.contourArea(quadrilateral) >= MIN_DETECTION_AREA_PX2:
                markers.append(_measure_marker(gray, int(marker_ids.flat[index]), corners))
        # A marker of half the size would have been found at this level too.
        if markers and min(marker.side_px for marker in markers) * zoom >= 1.5 * MIN_SIDE_PX:
            break
    return sorted(markers, key=lambda marker: -marker.side_px)


def _fit_plane(markers: Sequence[Marker], marker_mm: float) -> Calibration:
    """Fit one homography, the edge bias, and the pose of each marker relative to the first.

    The poses are free, so the markers may have been cut apart.
    """
    initial = np.linalg.inv(markers[0].homography)

    def build_homography(parameters: Array) -> Array:
        return np.asarray((np.eye(3) + np.append(parameters[:8], 0).reshape(3, 3)) @ initial)

    def compute_residuals(parameters: Array) -> Array:
        """Return each edge's distance from its nominal position, in pixels."""
        homography, bias_px = build_homography(parameters), parameters[8]
        residuals = []
        for index, marker in enumerate(markers):
            centers, normals, points, pixels_per_side = marker.edges
            measured, nominal = project_points(homography, points) @ (1, 1j), centers @ (1, 1j)
            if index:  # the rigid alignment has a closed form
                measured -= measured.mean()
                measured *= np.exp(1j * np.angle(np.vdot(measured, nominal)))
                measured += nominal.mean()
            distances = ((measured - nominal) * (normals @ (1, -1j))).real
            residuals.append(distances * pixels_per_side - bias_px)
        return np.concatenate(residuals)

    fit = least_squares(compute_residuals, np.zeros(9), x_scale="jac")
    side_px, residual_px = markers[0].side_px, np.sqrt(np.mean(fit.fun**2))
    require(residual_px <= max(MAX_RESIDUAL_PX, MAX_RESIDUAL_SIDES * side_px), INCONSISTENT)
    edge_error = max(residual_px, MIN_EDGE_ERROR_PX, MIN_EDGE_ERROR_SIDES * side_px)
    _, singular_values, directions = np.linalg.svd(fit.jac, full_matrices=False)
    steps = Z_90 * edge_error * directions / singular_values[:, None]
    to_mm = np.diag([marker_mm, marker_mm, 1])
    return Calibration.from_homography(
        to_mm @ build_homography(fit.x),
        np.mean([marker.center for marker in markers], axis=0),
        "marker",
        UNIFORM_ERROR,
        [to_mm @ build_homography(fit.x + step) for step in steps],
    )


def _predicts_scales(single: Calibration, joint: Calibration, markers: Sequence[Marker]) -> bool:
    """A joint fit absorbs a difference in size as perspective, which no single marker shows."""
    samples = np.array([[marker.center] for marker in markers]), np.eye(2)
    ratios = single.compute_width_scales(*samples) / joint.compute_width_scales(*samples)
    return bool(
        (abs(ratios - 1) <= MAX_DISAGREEMENT * single.compute_relative_errors(*samples)).all()
    )


def calibrate_from_markers(
    markers: Sequence[Marker], marker_mm: float, image_size: tuple[int, int]
) -> Calibration:
    """Return the calibration of the markers' plane.

    Raises:
        InputError: They give no reliable scale. The message lacks its subject, which is the image.
    """
    require(bool(markers), "shows no DICT_4X4_50 marker. Include a whole one, in focus.")
    usable = [marker for marker in markers if not marker.defect]
    require(bool(usable), f"has a marker that {markers[0].defect}.")
    calibration = _fit_plane(usable, marker_mm)
    singles = (_fit_plane([marker], marker_mm) for marker in usable)
    require(any(_predicts_scales(single, calibration, usable) for single in singles), INCONSISTENT)
    points = np.mgrid[0.1:1:0.2, 0.1:1:0.2].reshape(2, -1).T * image_size
    points = points[calibration.is_measurable(points)]
    errors = calibration.compute_relative_errors(points[:, None], np.eye(2))
    require(
        bool(errors.size and np.median(errors) <= MAX_MEDIAN_ERROR),
        f"has a marker of {usable[0].side_px:.0f} px, which leaves the scale of most of the image "
        f"uncertain by over {MAX_MEDIAN_ERROR:.0%}. Use a larger marker, or several far apart.",
    )
    return calibration
