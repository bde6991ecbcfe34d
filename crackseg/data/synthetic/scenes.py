"""The synthetic augmentation of `augmentation.scenes`, for datasets with few kinds of surface."""

import numpy as np

from crackseg.data.synthetic import distractors
from crackseg.data.synthetic.camera import simulate_camera
from crackseg.data.synthetic.canvas import Canvas
from crackseg.data.synthetic.cracks import draw_crack
from crackseg.data.synthetic.surfaces import replace_background
from crackseg.io.images import Mask, RGBImage

DISTRACTOR_PROBABILITIES: dict[distractors.Distractor, float] = {
    distractors.draw_brick_grid: 0.1,
    distractors.draw_joints: 0.22,
    distractors.draw_corners: 0.08,
    distractors.draw_edge: 0.15,
    distractors.draw_stains: 0.25,
    distractors.draw_streaks: 0.18,
    distractors.draw_pits: 0.25,
    distractors.draw_bright_cables: 0.08,
    distractors.draw_text: 0.04,
}


def synthesize_scene(
    image: RGBImage, mask: Mask, rng: np.random.Generator
) -> tuple[RGBImage, Mask]:
    """Return a square crop and its mask with a generated background, distractors and cracks."""
    canvas = Canvas(image / np.float32(255), mask != 0, rng)
    replace_background(canvas)
    distractors.draw_distractors(canvas, DISTRACTOR_PROBABILITIES)
    if not canvas.mask.any() and canvas.sample_bernoulli(0.2):  # defocus
        canvas.pixels = canvas.blur_randomly(canvas.pixels, 0.8, 2.2)
    if canvas.sample_bernoulli(0.25 if canvas.mask.any() else 0.6):
        draw_crack(canvas)
    return simulate_camera(canvas), canvas.mask
