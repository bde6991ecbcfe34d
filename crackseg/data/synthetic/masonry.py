"""Brick and block walls on a real texture, with cracks that follow their mortar joints."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from crackseg.data.synthetic.canvas import Canvas, Field, Points, blur, get_unit_vector
from crackseg.data.synthetic.cracks import (
    MIN_GAP_WIDTH,
    displace_midpoints,
    draw_gap,
    rasterize_crack,
)
from crackseg.data.synthetic.surfaces import generate_surface

BRICK_COLORS = np.array(
    [[0.62, 0.3, 0.22], [0.7, 0.42, 0.3], [0.45, 0.27, 0.23], [0.75, 0.65, 0.45], [0.6, 0.6, 0.58]],
    np.float32,
)
MAX_COURSES = 128  # random offsets and tones repeat after this many bricks


@dataclass
class Bond:
    """The brick pattern. Wall coordinates (u, v) are in pixels, along and across the courses."""

    axes: Points  # (2, 2): the directions of u and v in the image
    origin: Points
    length: float
    height: float
    joint_width: float
    offsets: Field  # of each course along u, in brick lengths

    def get_head_joint(self, course: int, u: float) -> float:
        """Return the u of the course's vertical joint that is nearest to `u`."""
        offset = self.offsets[course % MAX_COURSES]
        return float((round(u / self.length - offset) + offset) * self.length)


def _sample_bond(canvas: Canvas) -> Bond:
    rng, height = canvas.rng, canvas.sample_log_uniform(14, 150)
    angle = rng.normal(0, 0.04 if canvas.sample_bernoulli(0.7) else 0.4)
    angle += np.pi / 2 * canvas.sample_bernoulli(0.2)
    jitter = rng.normal(0, canvas.sample_log_uniform(0.01, 0.2), MAX_COURSES)
    offsets = np.arange(MAX_COURSES) / 2 + jitter
    return Bond(
        axes=np.stack([get_unit_vector(angle), get_unit_vector(angle + np.pi / 2)]),
        origin=canvas.sample_point() / 2 + canvas.size / 4,
        length=height * rng.uniform(1.3, 3.6),
        height=height,
        joint_width=max(1.5, height * canvas.sample_log_uniform(0.06, 0.27)),
        offsets=offsets.astype(np.float32),
    )


def _draw_wall(canvas: Canvas, bond: Bond) -> None:
    rng = canvas.rng
    x, y = (np.arange(canvas.size, dtype=np.float32) - float(start) for start in bond.origin)
    u, v = (x * dx + y[:, None] * dy for dx, dy in bond.axes.tolist())
    course = np.floor(v / bond.height).astype(np.intp) % MAX_COURSES
    position = u / bond.length - bond.offsets[course]
    distance = np.minimum(
        np.abs(position - np.rint(position)) * bond.length,
        np.abs(v - np.rint(v / bond.height) * bond.height),
    )
    roughness = bond.joint_width * canvas.sample_log_uniform(0.02, 0.3)
    cell_size = max(3, bond.joint_width * canvas.sample_log_uniform(0.6, 3))
    distance += canvas.generate_fractal_noise(cell_size) * roughness
    mortar = canvas.blur_randomly(np.clip(bond.joint_width / 2 - distance + 0.5, 0, 1), 0.5, 1.5)

    gray = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2GRAY) + 0.05
    texture = np.clip(gray / cv2.blur(gray, (41, 41)), 0.6, 1.4)
    texture *= 1 + canvas.sample_log_uniform(0.02, 0.12) * canvas.sample_fractal_noise(3, 20)
    sigma = canvas.sample_log_uniform(0.03, 0.25)
    tones = rng.normal(0, sigma, (MAX_COURSES,) * 2).astype(np.float32)
    texture *= np.exp(tones)[course, np.floor(position).astype(np.intp) % MAX_COURSES]
    color = rng.choice(BRICK_COLORS) * canvas.sample_color(0.07)
    color *= canvas.sample_log_uniform(0.75, 1.35)
    is_painted = canvas.sample_bernoulli(0.2)
    if is_painted:
        color = canvas.sample_color(0.06) * rng.uniform(0.55, 0.85)
    canvas.pixels = texture[..., None] * color
    fill = cv2.cvtColor(generate_surface(canvas), cv2.COLOR_RGB2GRAY)
    fill_color = color if is_painted else canvas.sample_color(0.06) * rng.uniform(0.25, 0.8)
    canvas.paint(mortar, (fill / fill.mean())[..., None] * fill_color)
    depth = blur(mortar, max(0.7, bond.joint_width / 6))
    recess = canvas.compute_shading(depth) * bond.joint_width / 4
    canvas.shade(1 - canvas.sample_log_uniform(0.05, 0.6) * np.clip(recess + 0.3 * mortar, -0.4, 1))


def _trace_joints(canvas: Canvas, bond: Bond) -> Points:
    """Return the corners of a stepped, toothed or horizontal path, in wall coordinates."""
    rng, extent = canvas.rng, canvas.size
    if canvas.sample_bernoulli(0.25):
        return np.column_stack([np.linspace(-extent, extent, 9), np.zeros(9)])
    drift = rng.choice([-1, 1]) * bond.length * rng.choice([0, 0.5, 0.5, 1])
    splits_bricks = not drift and canvas.sample_bernoulli(0.7)
    halves = []
    for direction in (-1, 1):
        u, corners = 0.0, []
        for index in range(int(extent / bond.height) + 1):
            target = u + direction * drift + rng.normal(0, 0.15) * bond.length
            joint = bond.get_head_joint(index if direction > 0 else -1 - index, target)
            u = joint if not splits_bricks or abs(joint - u) < bond.length / 4 else target
            corners += [(u, direction * (index + end) * bond.height) for end in (0, 1)]
        halves.append(corners)
    return np.array(halves[0][::-1] + halves[1])


def _draw_joint_crack(canvas: Canvas, bond: Bond) -> None:
    width = max(1.2, bond.joint_width * canvas.sample_log_uniform(0.15, 1.7))
    corners = _trace_joints(canvas, bond)
    slack = max(0.15 * bond.joint_width, (bond.joint_width - width) / 2)
    corners = corners + canvas.rng.uniform(-slack, slack, corners.shape)
    segments = [
        displace_midpoints(canvas, start, end, min(0.12, slack / length), max(2, width / 2))
        for start, end in pairwise(corners @ bond.axes + bond.origin)
        if (length := float(np.linalg.norm(end - start))) > 1
    ]
    coverage, mask = rasterize_crack(canvas, segments, width)
    if width > MIN_GAP_WIDTH and canvas.sample_bernoulli(0.6):
        draw_gap(canvas, coverage, width)
        canvas.shade(1 - coverage * canvas.rng.uniform(0.1, 0.6))
    else:
        variation = 1 + 0.2 * canvas.generate_noise(canvas.sample_log_uniform(4, 20) + width)
        canvas.shade(1 - coverage * np.minimum(0.95, canvas.rng.uniform(0.55, 0.92) * variation))
    canvas.mask |= mask


def draw_masonry(canvas: Canvas, crack_probability: float) -> None:
    """Replace a crack-free canvas by a wall that keeps its fine texture."""
    bond = _sample_bond(canvas)
    _draw_wall(canvas, bond)
    if canvas.sample_bernoulli(crack_probability):
        _draw_joint_crack(canvas, bond)
