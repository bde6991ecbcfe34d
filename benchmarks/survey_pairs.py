"""Two simulated surveys of one real image, with a known change. Lengths are in its pixels."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackseg.measure import measure
from crackseg.measure.calibration import project_points
from crackseg.measure.geometry import Polylines, normalize_vectors, rotate_90

EXTENSION_PX, WIDENING_PX = 50, 1
EXTENSION_METHODS = "drawn", "inpainted", "cloned"
WIDENING_METHODS = "displaced", "eroded", "redrawn", "partly displaced"
DISTRACTORS = "none", "none", "shadow edge", "stain"
SCALE_RANGE, MAX_CORNER_SHIFT, MAX_LENS_DISTORTION = (0.6, 1.6), 0.1, 0.03
GAMMA_RANGE, MAX_BLUR_SIGMA, MAX_NOISE, JPEG_QUALITY_RANGE = (0.7, 1.4), 1.3, 4, (60, 95)


def _get_grid(image):
    return np.dstack(np.meshgrid(np.arange(image.shape[1]), np.arange(image.shape[0])))


def _resample_image(image, points, border=cv2.BORDER_REFLECT):
    return cv2.remap(image, points.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=border)


def _find_nearest(image, curve):
    """Return each pixel's distance to `curve`, up to 60, and the index of its nearest point."""
    distances, indices = KDTree(curve).query(_get_grid(image), distance_upper_bound=60)
    return distances.clip(max=60), indices.clip(max=len(curve) - 1)


def sample_random_walk(start, direction, length, rng):
    """Return points (N, 2), 0.5 px apart."""
    turns = cv2.GaussianBlur(rng.normal(0, 1.4, (2 * length, 1)), (1, 0), 0, sigmaY=6)[:, 0]
    angles = np.arctan2(*direction[::-1]) + turns + rng.uniform(-0.4, 0.4)
    return start + np.stack([np.cos(angles), np.sin(angles)], axis=1).cumsum(axis=0) / 2


def draw_crack(image, curve, width, depth):
    coverage = np.clip(width / 2 + 0.5 - _find_nearest(image, curve)[0], 0, 1)
    return image * (1 - depth * cv2.GaussianBlur(coverage, (0, 0), 0.6))[..., None]


def _list_centerlines(label):
    """Yield each segment that is long enough, in both directions, with points 0.5 px apart."""
    for crack in measure(label):
        for segment in crack.segments:
            if segment.length_px > 2 * EXTENSION_PX:
                line = Polylines(segment.centreline_px, np.array([len(segment.centreline_px)]))
                arc_lengths = np.arange(0, line.lengths[0], 0.5)
                points = line.interpolate(np.zeros(len(arc_lengths), int), arc_lengths)
                others = [s.centreline_px[[0, -1]] for s in crack.segments if s is not segment]
                for curve in (points, points[::-1]):
                    is_tip = all(np.abs(ends - curve[-1]).sum(axis=1).min() > 3 for ends in others)
                    yield curve, segment.mask_width_px, is_tip


def _erase_crack(image, label, curve, width, method):
    distances, indices = _find_nearest(image, curve)
    region = (distances < width / 2 + 4) & (indices > 0)
    if method == "inpainted":
        return cv2.inpaint(image.astype(np.uint8), region.astype(np.uint8), 5, cv2.INPAINT_TELEA)
    offset = rotate_90(normalize_vectors(curve[-1] - curve[0])) * (2 * width + 25)
    sources = (_get_grid(image) + offset, _get_grid(image) - offset)
    source = min(
        sources, key=lambda points: _resample_image(label.astype(np.float32), points)[region].sum()
    )
    alpha = cv2.GaussianBlur(region.astype(float), (0, 0), 1)[..., None]
    return image + alpha * (_resample_image(image, source) - image)


def _displace_side(image, curve, is_partial):
    """Cut the surface along the darkest line near `curve`, and move one side away."""
    smoothed = cv2.GaussianBlur(curve, (1, 0), 0, sigmaY=8, borderType=cv2.BORDER_REPLICATE)
    normals = rotate_90(normalize_vectors(np.gradient(smoothed, axis=0)))
    candidates = curve[:, None] + np.arange(-4, 4.1, 0.5)[:, None] * normals[:, None]
    levels = cv2.GaussianBlur(_resample_image(image.mean(axis=2), candidates), (0, 0), 1, sigmaY=3)
    curve = candidates[np.arange(len(curve)), levels.argmin(axis=1)]
    distances, indices = _find_nearest(image, curve)
    normals = normals[indices]
    sides = np.clip(np.vecdot(_get_grid(image) - curve[indices], normals) + 0.5, 0, 1)
    shifts = WIDENING_PX * sides * np.clip(2 - distances / 30, 0, 1)
    shifts *= (indices > is_partial * len(curve) // 2) & (indices < len(curve) - 1)
    return _resample_image(image, _get_grid(image) - shifts[..., None] * normals)


def apply_change(image, label, method, rng):
    """Return the earlier and the later surface and the changed curve, or None if none fits."""
    image, size = image.astype(np.float32), np.array(label.shape[::-1])
    if method == "none":
        return image, image, size[None] / 2
    lines = sorted(_list_centerlines(label), key=lambda line: -len(line[0]))
    gray = image.mean(axis=2).astype(np.uint8)
    clearances = cv2.distanceTransform((~label).astype(np.uint8), cv2.DIST_L2, 3)
    if method == "redrawn":
        for _ in range(20):
            curve = sample_random_walk(rng.random(2) * size, rng.normal(size=2), 200, rng)
            is_inside = ((curve > 5) & (curve < size - 5)).all()
            if is_inside and _resample_image(clearances, curve[None]).min() > 15:
                width, depth = rng.uniform(1.5, 5), rng.uniform(0.5, 0.8)
                widths = width, width + WIDENING_PX
                return *(draw_crack(image, curve, value, depth) for value in widths), curve
        return None
    for curve, width, is_tip in lines:
        if method == "eroded":
            region = _find_nearest(image, curve)[0] < width / 2 + 4
            eroded = cv2.erode(image, np.ones((2, 2)))
            return image, np.where(region[..., None], eroded, image), curve
        if method in WIDENING_METHODS:
            return image, _displace_side(image, curve, method != "displaced"), curve
        is_tip = is_tip and ((curve[-1] > 5) & (curve[-1] < size - 5)).all()
        if is_tip and method != "drawn":
            tip = curve[-2 * EXTENSION_PX :]
            return _erase_crack(image, label, tip, width, method), image, tip
        tip = sample_random_walk(curve[-1], curve[-1] - curve[-40], EXTENSION_PX, rng)
        is_inside = ((tip > 5) & (tip < size - 5)).all()
        # Where the label ends but the crack goes on, a drawn line would only darken it.
        levels, surface = (_resample_image(g, tip[None]) for g in (gray, cv2.medianBlur(gray, 21)))
        is_intact = np.mean(levels < 0.85 * surface) < 0.25
        if (
            is_tip
            and is_inside
            and is_intact
            and _resample_image(clearances, tip[None, 30:]).min() > 8
        ):
            return image, draw_crack(image, tip, rng.uniform(1.5, 3), rng.uniform(0.35, 0.7)), tip
    return None


def _sample_homography(size, curve, rng):
    """Return a view of the same size that shows `curve`, or most of a long one."""
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)] * size)
    while True:
        angle = rng.uniform(-180, 180) if rng.random() < 0.2 else rng.uniform(-20, 20)
        scale = np.exp(rng.uniform(*np.log(SCALE_RANGE)))
        similarity = cv2.getRotationMatrix2D(size / 2, angle, scale)
        shifts = rng.uniform(-MAX_CORNER_SHIFT, MAX_CORNER_SHIFT, (4, 2)) + rng.normal(0, 0.08, 2)
        targets = cv2.transform(corners[None], similarity)[0] + scale * shifts * size
        homography = cv2.getPerspectiveTransform(corners, np.float32(targets))
        points = project_points(homography, curve)
        is_visible = ((points > 5) & (points < size - 5)).all(axis=1)
        if is_visible.mean() >= (1 if len(curve) <= 2 * EXTENSION_PX else 0.7):
            return homography


def _generate_field(shape, cell_count, rng):
    grid = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(grid, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _add_distractor(image, distractor, rng):
    offsets = _get_grid(image) - rng.uniform(0.3, 0.7, 2) * image.shape[1::-1]
    if distractor == "shadow edge":
        region = offsets @ normalize_vectors(rng.normal(size=2)) > 0
    else:
        radii = rng.uniform(15, 60) * (1 + 0.3 * _generate_field(image.shape, 20, rng))
        region = np.linalg.norm(offsets, axis=2) < radii
    alpha = cv2.GaussianBlur(region.astype(np.float32), (0, 0), rng.uniform(1, 10))
    return image * (1 - rng.uniform(0.2, 0.5) * alpha)[..., None]


def _simulate_sensor(image, noise, quality, rng):
    image = image + noise * rng.standard_normal((*image.shape[:2], 1), np.float32)
    pixels = image.clip(0, 255).round().astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def simulate_view(image, homography, rng):
    """Warp, relight, blur and recompress a surface. Black fills what lies outside it."""
    size = np.array(image.shape[1::-1])
    offsets = (_get_grid(image) - size / 2) / (np.hypot(*size) / 2)
    distortion = rng.uniform(-1, 1) * MAX_LENS_DISTORTION * np.vecdot(offsets, offsets)
    points = size / 2 + (_get_grid(image) - size / 2) * (1 + distortion[..., None])
    points = project_points(np.linalg.inv(homography), points)
    view = _resample_image(np.float32(image), points, cv2.BORDER_CONSTANT).clip(0) / 255
    lighting = rng.uniform(0.7, 1.1) * np.exp(0.1 * _generate_field(view.shape, 4, rng))
    view = (view * lighting[..., None].astype(np.float32)).clip(0, 1)
    view **= float(np.exp(rng.uniform(*np.log(GAMMA_RANGE))))
    exponent = float(rng.choice([1, 2.2]))  # blur in stored values, or in linear light
    view = cv2.GaussianBlur(view**exponent, (0, 0), rng.uniform(0.1, MAX_BLUR_SIGMA))
    quality = int(rng.integers(*JPEG_QUALITY_RANGE))
    return _simulate_sensor(255 * view ** (1 / exponent), rng.uniform(0, MAX_NOISE), quality, rng)


def simulate_surveys(image, label, method, rng):
    """Return the earlier and the later image, and the changed curve in the latter, or None."""
    if (change := apply_change(image, label, method, rng)) is None:
        return None
    *surfaces, curve = change
    if (distractor := rng.choice(DISTRACTORS)) != "none":
        index = int(rng.random() < 0.7)
        surfaces[index] = _add_distractor(surfaces[index], distractor, rng)
    homography = _sample_homography(np.array(label.shape[::-1]), curve, rng)
    warped_index = int(rng.random() < 0.7)
    before, after = (
        simulate_view(surface, homography, rng)
        if index == warped_index
        else _simulate_sensor(surface, 1, 92, rng)
        for index, surface in enumerate(surfaces)
    )
    return before, after, project_points(homography, curve) if warped_index else curve
