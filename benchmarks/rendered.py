"""Rendered cracks of known size, for tests and benchmarks. Lengths are in pixels."""

import cv2
import numpy as np
from scipy.spatial import KDTree

INTERIORS = ("dark", "textured", "lit")


def sample_line(length, degrees, start=(0, 0)):
    """Return points (N, 2) as (x, y) along a segment. Angles are counterclockwise."""
    angle = np.radians(degrees)
    direction = np.cos(angle), -np.sin(angle)
    return start + np.linspace(0, length, int(8 * length))[:, None] * direction


def sample_arc(radius, start_degrees, degrees):
    """Return points (N, 2) as (x, y) along a circular arc around the origin."""
    angles = np.radians(start_degrees + np.linspace(0, degrees, int(radius * degrees / 7)))
    return radius * np.stack([np.cos(angles), -np.sin(angles)], axis=1)


def _compute_distances(curves, margin, shift=(0.3, 0.1), supersampling=1):
    """Return the distance from each pixel center to `curves`, or inf beyond `margin`."""
    points = np.concatenate(curves)
    points = points - points.min(axis=0) + margin + shift
    width, height = (points.max(axis=0) + margin).astype(int) * supersampling
    grid = (np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5) / supersampling - 0.5
    return KDTree(points).query(grid, distance_upper_bound=margin)[0]


def rasterize_curves(curves, width, shift=(0.3, 0.1)):
    """Rasterize `curves` to a mask. Round caps extend each endpoint by `width` / 2."""
    return _compute_distances(curves, width / 2 + 4, shift) <= width / 2


def _render_coverage(coverage, supersampling, rng, blur, depth, noise, texture, gamma=1):
    """Return the RGB image of a crack that covers the fraction `coverage` of each subpixel."""
    size = coverage.shape[1] // supersampling, coverage.shape[0] // supersampling
    noise_grids = (rng.standard_normal((size[1] // p + 2, size[0] // p + 2)) for p in (2, 6, 30))
    surface = sum(
        cv2.resize(grid, coverage.shape[::-1], interpolation=cv2.INTER_CUBIC)
        for grid in noise_grids
    )
    radiance = (160 * (1 + texture * surface) * (1 - depth * coverage)) ** gamma
    radiance = cv2.GaussianBlur(radiance, (0, 0), supersampling * blur)
    gray = cv2.resize(radiance, size, interpolation=cv2.INTER_AREA) ** (1 / gamma)
    image = gray[..., None] + rng.normal(0, noise, (*gray.shape, 1)).repeat(3, axis=2)
    return image.clip(0, 255).round().astype(np.uint8)


def render_crack(width, rng, blur=1.0, depth=0.6, noise=4.0, texture=0.04, extra=4.0):
    """Return an RGB image of a sinusoidal crack, and a mask that is `extra` pixels too wide.

    `blur` is the sigma of the point spread function, `depth` the crack's relative contrast,
    `noise` the sensor noise in gray levels, and `texture` the relative amplitude of the surface.
    """
    degrees, arc_length = rng.uniform(0, 360), np.linspace(0, 180, 1440)
    offset = rng.uniform(6, 12) * np.sin(arc_length / rng.uniform(20, 35) + rng.uniform(0, 7))
    curve = sample_line(180, degrees) + offset[:, None] * sample_line(1, degrees + 90)[-1]
    distance = _compute_distances([curve[::3]], width + extra + 16, rng.random(2), supersampling=3)
    coverage = np.clip(3 * (width / 2 - distance) + 0.5, 0, 1)
    mask = distance[1::3, 1::3] <= (width + extra) / 2
    return _render_coverage(coverage, 3, rng, blur, depth, noise, texture), mask


def render_band(width, rng, blur=1.0, depth=0.6, noise=4.0, texture=0.04, slope=0.15, gamma=1):
    """Return an RGB image that a crack of any `width` crosses, and the distance to its centerline.

    The distance is signed, so masks of any width and offset derive from it. The crack is a
    sinusoid whose greatest slope is `slope`. With a `gamma` of 2.2, the blur acts in linear light.
    The other arguments are those of `render_crack`.
    """
    supersampling = 3 if width < 20 else 1
    shape = np.array([1.8 * width + 60, 2 * width + 200], int) * supersampling
    y, x = ((np.arange(count) + 0.5 - count / 2) / supersampling for count in shape)
    radius = 30 + width
    phase = x / radius + rng.uniform(0, 7)
    distance = y[:, None] - slope * radius * np.sin(phase) - rng.random()
    distance /= np.hypot(1, slope * np.cos(phase))
    coverage = np.clip(supersampling * (width / 2 - np.abs(distance)) + 0.5, 0, 1)
    centers = slice(supersampling // 2, None, supersampling)
    image = _render_coverage(coverage, supersampling, rng, blur, depth, noise, texture, gamma)
    return image, distance[centers, centers]


def render_gap(shape, width, interior="dark", seed=0, center=0.5):
    """Return an image in which an irregular gap runs from left to right, and the gap's mask.

    `width` is the gap's mean vertical extent in pixels, `interior` is one of INTERIORS, and
    `center` is the gap's mean row as a fraction of the image height.
    """
    rng = np.random.default_rng(seed)
    row_count, column_count = shape
    x, y = np.arange(column_count), np.arange(row_count, dtype=np.float32)[:, None]

    def generate_curve(period):
        knots = np.arange(0, column_count + period, period)
        return np.interp(x, knots, rng.standard_normal(len(knots))).astype(np.float32)

    def generate_texture(*periods):
        grids = (
            rng.standard_normal((row_count // p + 2, column_count // p + 2), np.float32)
            for p in periods
        )
        return sum(cv2.resize(grid, shape[::-1], interpolation=cv2.INTER_CUBIC) for grid in grids)

    amplitude = min(row_count / 30, max(width / 8, 8))
    top = center * row_count - width / 2 + amplitude * generate_curve(max(60, width))
    top += width / 60 * generate_curve(20)
    position = (y - top) / (width + width / 60 * generate_curve(20))
    mask = (position > 0) & (position < 1)
    interior_gray = {
        "dark": lambda: 50 + 2 * generate_texture(4, 30),
        "textured": lambda: 65 + 13 * generate_texture(3, 10, 30),
        "lit": lambda: 35 + 75 * position + 5 * generate_texture(3, 12),
    }[interior]()
    gray = cv2.GaussianBlur(
        np.where(mask, interior_gray, 160 + 5 * generate_texture(3, 12, 90)), (0, 0), 1
    )
    gray += 2 * rng.standard_normal(shape, np.float32)
    return np.dstack([gray.clip(0, 255).astype(np.uint8)] * 3), mask
