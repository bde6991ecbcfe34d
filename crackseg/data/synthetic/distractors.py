"""Unlabeled structures that resemble cracks: joints, edges, cables, text, stains and pits."""

import string
from collections.abc import Callable, Mapping

import cv2
import numpy as np

from crackseg.data.synthetic.canvas import Canvas, Field, Points, blur, get_unit_vector
from crackseg.data.synthetic.surfaces import generate_surface

Distractor = Callable[[Canvas], None]


def _sample_axes(canvas: Canvas) -> tuple[Points, Points]:
    """Return two orthogonal unit vectors, mostly near the image axes as in real structures."""
    angle = canvas.rng.normal(0, 0.03 if canvas.sample_bernoulli(0.6) else 2)
    angle += np.pi / 2 * canvas.rng.integers(2)
    return get_unit_vector(angle), get_unit_vector(angle + np.pi / 2)


def _draw_groove(canvas: Canvas, lines: list[Points], width: float) -> None:
    coverage = canvas.blur_randomly(canvas.rasterize_lines(lines, width), 0.4, 1.5)
    if canvas.sample_bernoulli(0.6):  # worn, with chipped edges
        wear = canvas.sample_fractal_noise(3, 25) * canvas.sample_log_uniform(0.2, 0.9)
        coverage = np.clip(blur(coverage, 1) * (1.5 + wear) - 0.3, 0, 1)
    depth = canvas.sample_log_uniform(0.1, 0.9) * (1 if canvas.sample_bernoulli(0.75) else -0.8)
    lit_edge = canvas.compute_shading(coverage) * canvas.rng.uniform(0, 0.8)
    canvas.shade(1 - depth * (coverage + lit_edge))


def draw_joints(canvas: Canvas) -> None:
    along, across = _sample_axes(canvas)
    directions = [along] * canvas.rng.integers(1, 4) + [across] * canvas.rng.integers(2)
    extents = np.array([[-canvas.size * canvas.sample_log_uniform(0.3, 4)], [2 * canvas.size]])
    lines = [canvas.sample_point() + extents * direction for direction in directions]
    _draw_groove(canvas, lines, canvas.sample_log_uniform(0.8, 20))


def draw_brick_grid(canvas: Canvas) -> None:
    (along, across), origin = _sample_axes(canvas), canvas.sample_point()
    height = canvas.sample_log_uniform(14, 110)
    length, bond = height * canvas.sample_log_uniform(1, 3.5), canvas.rng.choice([0, 0.5, 0.5])
    rows, columns = (int(1.5 * canvas.size / side) + 1 for side in (height, length))
    outline = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    cells = np.mgrid[-columns:columns, -rows:rows].reshape(2, -1).T
    cells = cells + cells[:, 1:] % 2 * (bond, 0)
    bricks = origin + (cells[:, None] + outline) @ np.stack([along * length, across * height])
    tones, spread = np.ones(canvas.mask.shape, np.float32), canvas.sample_log_uniform(0.02, 0.2)
    for brick in np.rint(bricks).astype(np.int32):
        cv2.fillConvexPoly(tones, brick, 1 + spread * canvas.rng.normal())
    canvas.shade(tones)
    _draw_groove(canvas, list(bricks), canvas.sample_log_uniform(1, height / 6))


def draw_corners(canvas: Canvas) -> None:
    """Draw piecewise straight grooves, as of frames, copings and patterned tiles."""
    outline = np.stack([canvas.sample_point() for _ in range(3)])
    shift = canvas.sample_point() - canvas.size / 2
    outline += (outline - outline[1]) * canvas.rng.uniform(0, 2)
    copies = [outline + shift * index for index in range(canvas.rng.integers(1, 4))]
    _draw_groove(canvas, copies, canvas.sample_log_uniform(0.8, 7))


def draw_edge(canvas: Canvas) -> None:
    """Draw the boundary of another surface, or a stripe of paint."""
    (along, across), width = _sample_axes(canvas), canvas.sample_log_uniform(6, 2 * canvas.size)
    line = canvas.sample_point() + np.array([[-2], [2]]) * canvas.size * along
    stripe = canvas.rasterize_lines([line + across * width / 2], width)
    coverage = canvas.blur_randomly(stripe, 0.5, 1.5)
    if canvas.sample_bernoulli(0.3):
        coverage = blur(coverage, 3) + 0.2 * canvas.generate_fractal_noise(8)
        coverage = (coverage > 0.55).astype(np.float32)
    canvas.paint(coverage, generate_surface(canvas))
    if canvas.sample_bernoulli(0.6):
        _draw_groove(canvas, [line], canvas.sample_log_uniform(1, 14))


def draw_bright_cables(canvas: Canvas) -> None:
    """Draw cables, scratches or graffiti. Dark ones would be identical to uniform cracks."""
    t = np.linspace(-0.3, 1.3, 40)[:, None]
    curves = [
        (1 - t) * canvas.sample_point()
        + t * canvas.sample_point()
        + t * (1 - t) * canvas.rng.normal(0, canvas.size / 2, 2)
        for _ in range(canvas.rng.integers(1, 4))
    ]
    coverage = canvas.rasterize_lines(curves, canvas.sample_log_uniform(0.8, 7))
    coverage = canvas.blur_randomly(coverage, 0.4, 2) * canvas.sample_log_uniform(0.2, 1)
    canvas.paint(coverage, canvas.sample_color(0.5) * (canvas.pixels.mean() + 0.3))


def draw_text(canvas: Canvas) -> None:
    bitmap, rng = np.zeros(canvas.mask.shape, np.uint8), canvas.rng
    text = "".join(rng.choice(list(string.ascii_letters + string.digits), 8))
    corner = (canvas.sample_point() - (canvas.size / 3, 0)).astype(int).tolist()
    scale, thickness = canvas.sample_log_uniform(0.4, 3), int(rng.integers(1, 4))
    cv2.putText(bitmap, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, 255, thickness, cv2.LINE_AA)
    rotated = np.rot90(bitmap, int(rng.integers(4)))
    coverage = rotated * np.float32(canvas.sample_log_uniform(0.4, 1) / 255)
    canvas.paint(coverage, canvas.sample_color(0.5) * canvas.sample_log_uniform(0.03, 0.8))


def _threshold_softly(canvas: Canvas, field: Field, min_threshold: float) -> Field:
    threshold = canvas.rng.uniform(min_threshold, min_threshold + 1)
    return np.asarray(np.clip((field - threshold) * canvas.sample_log_uniform(1, 12), 0, 1))


def draw_stains(canvas: Canvas) -> None:
    """Draw damp, dirt or peeled paint with a raised edge."""
    field = canvas.sample_fractal_noise(8, 90)
    field = field + canvas.sample_log_uniform(0.05, 0.6) * canvas.generate_noise(2)
    patches = _threshold_softly(canvas, field, 0.3)
    step = canvas.compute_shading(patches) * canvas.sample_log_uniform(0.01, 0.2)
    canvas.shade(1 + step + patches * canvas.rng.uniform(-0.85, 0.35))


def draw_streaks(canvas: Canvas) -> None:
    """Draw run-off, brush marks or the grain of formwork."""
    cell_size, stretch = canvas.sample_log_uniform(1.5, 9), canvas.sample_log_uniform(10, 60)
    field, coarse = canvas.generate_noise(cell_size, stretch), canvas.generate_noise(40)
    field += 0.6 * coarse + canvas.sample_log_uniform(0.1, 0.7) * canvas.generate_noise(2)
    intensity = _threshold_softly(canvas, field, 0.3) if canvas.sample_bernoulli(0.5) else field / 3
    gain = 1 - intensity * canvas.sample_log_uniform(0.08, 0.6)
    canvas.shade(np.rot90(gain, int(canvas.sample_bernoulli(0.5))))


def draw_pits(canvas: Canvas) -> None:
    holes, max_radius = np.zeros(canvas.mask.shape, np.uint8), canvas.sample_log_uniform(2, 16)
    for _ in range(int(canvas.sample_log_uniform(1, 160 / max_radius))):
        axes = canvas.sample_log_uniform(1.5, 2 * max_radius) * canvas.rng.uniform(0.45, 1, 2)
        box = canvas.sample_point().tolist(), axes.tolist(), canvas.rng.uniform(0, 180)
        cv2.ellipse(holes, box, 255, cv2.FILLED, cv2.LINE_AA)
    ragged = blur(holes / np.float32(255), 1) * (1.5 + 0.5 * canvas.generate_noise(3))
    coverage = np.clip(ragged - 0.2, 0, 1)
    depth = canvas.sample_log_uniform(0.3, 0.9)
    canvas.shade(1 - depth * (coverage + 0.3 * canvas.compute_shading(coverage)))


def draw_dark_cables(canvas: Canvas) -> None:
    """Draw smooth curves of constant width, with a highlight and often a cast shadow."""
    t = np.linspace(-1, 2, 90)[:, None]
    curves = [
        (1 - t) * canvas.sample_point()
        + t * canvas.sample_point()
        + t * (1 - t) * canvas.rng.normal(0, canvas.size * canvas.sample_log_uniform(0.05, 1), 2)
        for _ in range(canvas.rng.integers(1, 4))
    ]
    width = canvas.sample_log_uniform(1, 14)
    if canvas.sample_bernoulli(0.6):
        offset = canvas.rng.normal(0, 1.5 * width, 2)
        shadow = canvas.rasterize_lines([curve + offset for curve in curves], width)
        shadow = blur(shadow, width * canvas.sample_log_uniform(0.3, 1))
        canvas.shade(1 - shadow * canvas.sample_log_uniform(0.2, 0.6))
    coverage = canvas.blur_randomly(canvas.rasterize_lines(curves, width), 0.4, 1.2)
    canvas.paint(coverage, canvas.sample_color(0.25) * canvas.sample_log_uniform(0.04, 0.3))
    highlight = np.maximum(0, canvas.compute_shading(blur(coverage, width / 4))) * coverage
    canvas.shade(1 + highlight * width * canvas.sample_log_uniform(0.1, 0.8))


def draw_board_joints(canvas: Canvas) -> None:
    """Draw straight seams in perspective, with screws and bands of joint compound."""
    rng, size = canvas.rng, canvas.size
    for _ in range(rng.integers(1, 4)):
        angle = np.pi / 2 * rng.integers(2) + rng.normal(0, 0.25)
        center, direction = canvas.sample_point(), get_unit_vector(angle)
        start = -size * (2 if canvas.sample_bernoulli(0.7) else rng.uniform(0, 0.5))
        seam = center + np.array([[start], [2 * size]]) * direction
        if has_compound := canvas.sample_bernoulli(0.5):
            band = blur(canvas.rasterize_lines([seam], canvas.sample_log_uniform(8, 70)), 3)
            band = band + 0.15 * canvas.generate_fractal_noise(14)
            band = np.clip((band - 0.5) * canvas.sample_log_uniform(3, 20), 0, 1)
            opacity = rng.uniform(0.5, 1)
            canvas.paint(band * opacity, canvas.sample_color(0.03) * rng.uniform(0.6, 0.95))
        if not has_compound or canvas.sample_bernoulli(0.4):
            line = canvas.rasterize_lines([seam], canvas.sample_log_uniform(0.8, 5))
            line = canvas.blur_randomly(line, 0.4, 1.3)
            noise = canvas.sample_log_uniform(0.05, 0.5) * canvas.generate_noise(25)
            canvas.shade(
                1 - line * np.clip(1 + noise, 0, 1.2) * canvas.sample_log_uniform(0.12, 0.8)
            )
        offsets = np.arange(-size, size, canvas.sample_log_uniform(20, 90))[:, None] * direction
        screws = center + offsets + get_unit_vector(angle + np.pi / 2) * rng.uniform(-12, 12)
        heads = canvas.rasterize_lines(np.stack([screws, screws], axis=1), rng.uniform(2, 5))
        canvas.shade(1 - heads * rng.uniform(0, 0.7))


def draw_distractors(canvas: Canvas, probabilities: Mapping[Distractor, float]) -> None:
    for draw_distractor, probability in probabilities.items():
        if canvas.sample_bernoulli(probability):
            draw_distractor(canvas)
