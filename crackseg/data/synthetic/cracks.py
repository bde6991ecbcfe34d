"""Procedural cracks, from faint hairlines to gaps 60 pixels wide."""

import cv2
import numpy as np

from crackseg.data.synthetic.canvas import Canvas, Field, Points, blur
from crackseg.io.images import Mask

# In pixels, as in the public datasets: how far a label extends past the edge, and its minimum.
LABEL_MARGIN = 0.6
MIN_LABEL_RADIUS = 2.0
MIN_GAP_WIDTH = 8
DUST_COLOR = np.array([1.1, 1.0, 0.85], np.float32)


def displace_midpoints(
    canvas: Canvas, start: Points, end: Points, roughness: float, step: float
) -> Points:
    """Return a polyline by random midpoint displacement, down to segments of length `step`."""
    points = np.stack([start, end])
    for _ in range(max(1, int(np.log2(np.linalg.norm(end - start) / step)))):
        normals = np.diff(points, axis=0)[:, ::-1] * (1, -1)
        midpoints = (points[1:] + points[:-1]) / 2
        midpoints += normals * canvas.rng.normal(0, roughness, (len(normals), 1))
        points = np.insert(points, range(1, len(points)), midpoints, axis=0)
    return points


def sample_centerlines(canvas: Canvas, width: float) -> list[Points]:
    """Return the polylines of one crack through the canvas, with branches if it is narrow."""
    rng, size = canvas.rng, canvas.size
    roughness, step = rng.uniform(0.07, 0.2), max(2, width / 2)
    direction = canvas.sample_direction()
    # A wide crack spans the canvas, since its end alone would look like a stain.
    lengths = size * rng.uniform(0.3 if width < MIN_GAP_WIDTH else 1.2, 1.6, 2)
    start, end = -lengths[0] * direction, lengths[1] * direction
    trunk = displace_midpoints(canvas, start, end, roughness, step)
    margin = min(2 * width, size / 2)
    center = trunk[np.abs(trunk @ direction).argmin()]
    lines = [trunk - center + rng.uniform(margin, size - margin, 2)]
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3, 7]) if width < MIN_GAP_WIDTH else 0):
        junction = rng.choice(lines[rng.integers(len(lines))])
        endpoint = junction + size * rng.uniform(0.2, 1) * canvas.sample_direction()
        lines.append(displace_midpoints(canvas, junction, endpoint, roughness, step))
    return lines


def draw_fissure(canvas: Canvas, coverage: Field, width: float) -> None:
    """Shade `coverage` as a uniformly dark or a dust-filled crack."""
    # The contrast must exceed that of the texture, or the label would be noise.
    gray = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2GRAY)
    local_mean = cv2.blur(gray, (11, 11)) + 0.02
    texture_contrast = float(np.mean(np.abs(gray + 0.02 - local_mean) / local_mean))
    depth = min(0.9, (0.03 + texture_contrast + width / 120) * canvas.sample_log_uniform(2.2, 9))
    variation = canvas.generate_noise(canvas.sample_log_uniform(2, 14) + width)
    strength = coverage * np.clip(1 + 0.35 * variation, 0.2, 1.5)
    if texture_contrast > 0.045 and 1.5 < width < MIN_GAP_WIDTH and canvas.sample_bernoulli(0.45):
        color = local_mean[..., None] * DUST_COLOR * canvas.sample_log_uniform(1.1, 1.6)
        canvas.paint(strength, color, occludes=False)
    else:
        lit_edge = canvas.compute_shading(coverage) * canvas.rng.uniform(0, 0.35)
        canvas.shade(1 - depth * (strength + lit_edge))


def draw_gap(canvas: Canvas, coverage: Field, width: float) -> None:
    """Shade `coverage` as an open crack, with a lit wall, a shadow and rubble."""
    rubble = np.tanh(canvas.sample_fractal_noise(3, 12) * canvas.sample_log_uniform(1, 3))
    amplitude = canvas.sample_log_uniform(0.03, 0.5)
    roughness = amplitude * np.clip(1 + canvas.generate_noise(3 * width), 0, 2)
    floor = np.exp(roughness * (canvas.compute_shading(rubble) + 0.5 * rubble))[..., None]
    tone = np.mean(canvas.pixels[::8, ::8], axis=(0, 1)) * canvas.rng.uniform(0.2, 1)
    walls = (canvas.pixels * 0.6 + tone) / 2
    canvas.paint(coverage, floor * walls, occludes=False)
    offset = canvas.sample_direction() * width * canvas.sample_log_uniform(0.15, 0.8)
    translation = np.column_stack([np.eye(2), offset])
    lit = cv2.warpAffine(coverage, translation, coverage.shape, borderMode=cv2.BORDER_REPLICATE)
    shadow = 1 - canvas.blur_randomly(lit, 0.7, 3) * (0.5 + 0.5 * blur(coverage, 1.5))
    canvas.shade(1 - coverage * shadow * canvas.rng.uniform(0.6, 0.95))


def _sample_sinuous_line(canvas: Canvas) -> Points:
    """Return a sum of sinusoids, smooth or with a few corners, which no joint resembles."""
    size, rng = canvas.size, canvas.rng
    step = 2.0 if canvas.sample_bernoulli(0.6) else canvas.sample_log_uniform(12, 45)
    positions = np.arange(-size, size, step)
    offsets = np.zeros_like(positions)
    for _ in range(rng.integers(1, 4)):
        scale = canvas.sample_log_uniform(8, 90)
        amplitude = scale * canvas.sample_log_uniform(0.15, 0.9)
        offsets += amplitude * np.sin(positions / scale + rng.uniform(0, 7))
    direction = canvas.sample_direction()
    normal = direction[::-1] * (1, -1)
    line: Points = np.outer(positions, direction) + np.outer(offsets - offsets.mean(), normal)
    return (line + rng.uniform(0.3, 0.7, 2) * size)[rng.integers(len(line) // 2) :]


def _draw_uniform_crack(canvas: Canvas) -> None:
    """Draw a crack of constant width and contrast, as in paint or fine render."""
    line = _sample_sinuous_line(canvas)
    coverage = canvas.rasterize_lines([line], canvas.sample_log_uniform(2, 18))
    canvas.shade(1 - canvas.blur_randomly(coverage, 0.4, 1.3) * canvas.rng.uniform(0.35, 0.9))
    canvas.mask |= blur(coverage, 1) > 0.25


def rasterize_crack(
    canvas: Canvas, lines: list[Points], width: float, min_label_radius: float = 1.5
) -> tuple[Field, Mask]:
    """Return the coverage and the label of a crack of uneven width along `lines`."""
    core = canvas.rasterize_lines(lines)
    distance = cv2.distanceTransform((core < 0.5).view(np.uint8), cv2.DIST_L2, 5)
    unevenness = min(0.3, canvas.rng.uniform(0, 0.8))
    radius = width / 2 * np.exp(unevenness * canvas.generate_fractal_noise(10 + 2 * width))
    if width > MIN_GAP_WIDTH:  # chipped edges
        radius += canvas.sample_fractal_noise(5, 16) * unevenness * min(10, width / 3)
    coverage = np.maximum(np.clip(radius - distance + 0.5, 0, 1), core * np.minimum(2 * radius, 1))
    mask = distance <= np.maximum(radius + LABEL_MARGIN, min_label_radius)
    return canvas.blur_randomly(coverage, 0.35, 0.9), mask


def draw_crack(canvas: Canvas) -> None:
    if canvas.sample_bernoulli(0.2):
        return _draw_uniform_crack(canvas)
    width = canvas.sample_log_uniform(*(0.8, 4.5) if canvas.sample_bernoulli(0.75) else (4.5, 60))
    lines = sample_centerlines(canvas, width)
    coverage, mask = rasterize_crack(canvas, lines, width, MIN_LABEL_RADIUS)
    draw = draw_gap if width > MIN_GAP_WIDTH and canvas.sample_bernoulli(0.75) else draw_fissure
    draw(canvas, coverage, width)
    canvas.mask |= mask
