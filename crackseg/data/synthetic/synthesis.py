"""The synthetic augmentation of `Source.synthetic`, for mixes that have real negatives too."""

import numpy as np

from crackseg.data.synthetic import distractors
from crackseg.data.synthetic.camera import simulate_camera
from crackseg.data.synthetic.canvas import Canvas, blur, get_unit_vector
from crackseg.data.synthetic.cracks import (
    MIN_GAP_WIDTH,
    displace_midpoints,
    draw_fissure,
    draw_gap,
    rasterize_crack,
    sample_centerlines,
)
from crackseg.data.synthetic.masonry import draw_masonry
from crackseg.data.synthetic.surfaces import generate_surface
from crackseg.io.images import Mask, RGBImage


def _draw_crack(canvas: Canvas) -> None:
    """Draw a crack 0.8 to 70 px wide. Some of the wider ones are nearly straight."""
    width = canvas.sample_log_uniform(*(0.8, 4.5) if canvas.sample_bernoulli(0.55) else (4.5, 70))
    lines = sample_centerlines(canvas, width)
    if width > 2.5 and canvas.sample_bernoulli(0.25):
        center = canvas.sample_point() / 2 + canvas.size / 4
        direction = get_unit_vector(canvas.rng.uniform(0, np.pi))
        start, end = center + np.array([[-1.5], [1.5]]) * canvas.size * direction
        roughness = canvas.sample_log_uniform(0.025, 0.06)
        line = displace_midpoints(canvas, start, end, roughness, max(2, width / 2))
        lines = [line + canvas.rng.normal(0, 0.6 + width / 8, line.shape)]
    coverage, mask = rasterize_crack(canvas, lines, width)
    draw = draw_gap if width > MIN_GAP_WIDTH and canvas.sample_bernoulli(0.7) else draw_fissure
    draw(canvas, coverage, width)
    canvas.mask |= mask


DISTRACTOR_PROBABILITIES: dict[distractors.Distractor, float] = {
    distractors.draw_brick_grid: 0.03,
    distractors.draw_joints: 0.12,
    distractors.draw_corners: 0.06,
    distractors.draw_edge: 0.1,
    distractors.draw_stains: 0.15,
    distractors.draw_streaks: 0.1,
    distractors.draw_pits: 0.15,
    distractors.draw_bright_cables: 0.04,
    distractors.draw_text: 0.03,
    distractors.draw_board_joints: 0.15,
    distractors.draw_dark_cables: 0.08,
}


def synthesize_sample(
    image: RGBImage, mask: Mask, rng: np.random.Generator
) -> tuple[RGBImage, Mask]:
    """Return a square crop and its mask with generated content. Distractors stay unlabelled."""
    canvas = Canvas.from_image(image, mask.copy(), rng)
    if not mask.any() and canvas.sample_bernoulli(0.3):
        draw_masonry(canvas, crack_probability=0.65)
        return simulate_camera(canvas), canvas.mask
    if not mask.any() and canvas.sample_bernoulli(0.15):
        canvas.pixels = generate_surface(canvas)
    distractors.draw_distractors(canvas, DISTRACTOR_PROBABILITIES)
    surface = canvas.pixels.copy()
    if canvas.sample_bernoulli(0.15 if canvas.mask.any() else 0.55):
        real_mask = canvas.mask.copy()
        _draw_crack(canvas)
        # A crack in a black area is invisible, and its label would be noise.
        canvas.mask &= real_mask | (blur(surface[..., 1], 3) > 0.07)
    return simulate_camera(canvas), canvas.mask
