"""Accuracy of `inspect --marker_mm` on rendered pinhole views of a crack and a 40 mm marker."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from crackseg import Model
from crackseg.inspection import inspect_images
from crackseg.inspection.markers import calibrate_from_markers, detect_markers
from crackseg.inspection.paper import find_paper

MARKER_MM, CRACK_WIDTH_MM, CRACK_X_MM = 40, 2.5, 50
_Y_MM = np.linspace(-70, 70, 1000)
# The model takes a straight line for a joint.
CRACK_POINTS_MM = np.c_[4 * np.sin(_Y_MM / 11) + 1.2 * np.sin(_Y_MM / 3.1), _Y_MM]
CRACK_LENGTH_MM = np.hypot(*np.diff(CRACK_POINTS_MM, axis=0).T).sum() + CRACK_WIDTH_MM
TEXELS_PER_MM = 6  # gives whole texels to a 40 mm marker's cells
PLANE_SIZE_MM = 420, 330
TILTS_DEG = 0, 35, 50
GAMMA = 2.2


def render_plane(markers=((-70, 0, 40),), surface=0.3, crack_x_mm=CRACK_X_MM):
    """Return the linear reflectance of a surface with a vertical crack, and cards with markers.

    Each of `markers` is the (x, y, side) of one, in millimeters from the center of the plane.
    """
    width, height = TEXELS_PER_MM * np.array(PLANE_SIZE_MM)
    noise = np.random.default_rng(0).standard_normal((height // 8, width // 8), np.float32)
    plane = surface * (1 + 0.03 * cv2.resize(noise, (width, height)))

    def select(x, y, *size):
        left, top = TEXELS_PER_MM * (np.add((x, y), np.subtract(PLANE_SIZE_MM, size) / 2))
        right, bottom = (left, top) + TEXELS_PER_MM * np.array(size)
        return plane[int(top) : int(bottom), int(left) : int(right)]

    strip, radius = select(crack_x_mm, 0, 16, 146), TEXELS_PER_MM * CRACK_WIDTH_MM / 2
    texels = np.indices(strip.shape).transpose(1, 2, 0) + 0.5 - np.divide(strip.shape, 2)
    tree = KDTree(TEXELS_PER_MM * CRACK_POINTS_MM[:, ::-1])
    distances, _ = tree.query(texels, distance_upper_bound=radius + 1)
    strip *= 1 - 0.9 * np.clip(radius + 0.5 - distances, 0, 1)
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    for marker_id, (x, y, side) in enumerate(markers):
        select(x + 1, y + 1, 1.5 * side, 1.5 * side)[:] = 0.05  # the card's shadow
        select(x, y, 1.5 * side, 1.5 * side)[:] = 0.85
        cells = cv2.aruco.generateImageMarker(dictionary, marker_id, TEXELS_PER_MM * side)
        select(x, y, side, side)[cells == 0] = 0.03
    return plane


def render_view(
    plane, tilt_deg, rng, mm_per_px=0.3, size=(1000, 750), blur=0.8, focal_ratio=0.8, gamma=GAMMA
):
    """Return an 8-bit view, tilted about a random axis, and the homography from millimeters to it.

    `blur` is applied in linear light, which shrinks dark regions as in a real camera.
    """
    axis_angle, roll = rng.uniform(0, 2 * np.pi), rng.uniform(-0.3, 0.3)
    tilt = np.radians(tilt_deg) * np.array([np.cos(axis_angle), np.sin(axis_angle), 0])
    rotation = cv2.Rodrigues(np.array([0, 0, roll]))[0] @ cv2.Rodrigues(tilt)[0]
    focal = focal_ratio * size[0]
    camera = np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])
    homography = camera @ np.column_stack([rotation[:, :2], (0, 0, focal * mm_per_px)])
    to_mm = np.diag([1, 1, TEXELS_PER_MM]).astype(float)
    to_mm[:2, 2] = 0.5 - np.divide(plane.shape[::-1], 2)
    supersample = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    radiance = cv2.warpPerspective(
        plane,
        supersample @ homography @ to_mm,
        (2 * size[0], 2 * size[1]),
        borderValue=float(plane[0].mean()),
    )
    radiance = cv2.GaussianBlur(radiance, (0, 0), 2 * blur)
    gray = 255 * cv2.resize(radiance, size, interpolation=cv2.INTER_AREA) ** (1 / gamma)
    gray += 2 * rng.standard_normal(gray.shape, np.float32)
    return gray.clip(0, 255).round().astype(np.uint8), homography


def _measure_scale_error(calibration, homography):
    """Return the largest relative error of a 1 mm step across the crack."""
    steps = CRACK_POINTS_MM[:, None] + [(CRACK_X_MM, 0), (CRACK_X_MM + 1, 0)]
    measured = calibration.convert_to_mm(cv2.perspectiveTransform(steps, homography))
    return np.abs(np.linalg.norm(measured[:, 1] - measured[:, 0], axis=1) - 1).max()


def _measure_accuracy(plane, tilt_deg, gamma, model, view_count=5):
    """With a `gamma` of 1 the blur applies to gray levels, which keeps an edge in position."""
    plane = plane ** (gamma / GAMMA)
    rng, homographies = np.random.default_rng(tilt_deg), {}
    with tempfile.TemporaryDirectory() as directory:
        for index in range(view_count):
            view, homographies[f"{index}.jpg"] = render_view(plane, tilt_deg, rng, gamma=gamma)
            Image.fromarray(view).save(Path(directory, f"{index}.jpg"), quality=92)
        report = inspect_images(directory, Path(directory, "out"), model, marker_mm=MARKER_MM)
    cracks = [max(i.cracks, key=lambda crack: crack.length_mm) for i in report.images if i.cracks]
    errors = {
        "scale": [_measure_scale_error(i.calibration, homographies[i.name]) for i in report.images],
        "width": [abs((crack.mean_width_mm or 0) / CRACK_WIDTH_MM - 1) for crack in cracks],
        "length": [abs(crack.length_mm / CRACK_LENGTH_MM - 1) for crack in cracks],
    }
    return {
        "blur in": "gray levels" if gamma == 1 else "linear light",
        "tilt, degrees": tilt_deg,
        "views measured": f"{len(cracks)} of {view_count}",
        "other cracks": len(report.cracks) - len(cracks),
        **{f"worst {name} error, %": 100 * max(values) for name, values in errors.items()},
    }


def run(options):
    plane, model = render_plane(), Model(device="cpu")
    view, _ = render_view(plane, 35, np.random.default_rng(0), 0.1, (4000, 3000))
    start_time = time.perf_counter()
    markers = detect_markers(view)
    calibrate_from_markers(markers, MARKER_MM, (4000, 3000))
    find_paper(view, markers, MARKER_MM)
    seconds = time.perf_counter() - start_time
    return {
        "accuracy": [
            _measure_accuracy(plane, tilt_deg, gamma, model)
            for gamma in (1, GAMMA)
            for tilt_deg in TILTS_DEG
        ],
        "time": [{"image": "12 MP", "seconds to calibrate and find the paper": seconds}],
    }
