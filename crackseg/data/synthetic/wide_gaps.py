"""Open gaps as the coarse levels of an image pyramid show them: wide, dark and nearly straight."""

import numpy as np

from crackseg.data.synthetic.camera import simulate_camera
from crackseg.data.synthetic.canvas import Canvas
from crackseg.data.synthetic.surfaces import generate_surface
from crackseg.io.images import Mask, RGBImage

MIN_WIDTH_PX, MAX_WIDTH_FRACTION = 10, 0.7  # the fraction is of the crop's side


def _draw_wide_gap(canvas: Canvas) -> None:
    rng, size = canvas.rng, canvas.size
    width = canvas.sample_log_uniform(MIN_WIDTH_PX, MAX_WIDTH_FRACTION * size)
    angle = rng.normal(0, 0.05) + np.pi / 2 * rng.integers(2)
    angle += rng.uniform(0, np.pi) * canvas.sample_bernoulli(0.5)
    x = np.arange(size, dtype=np.float32) - size / 2
    distance = x * float(np.cos(angle)) + x[:, None] * float(np.sin(angle))
    distance += rng.uniform(-0.5, 0.5) * (size - width)
    # Both edges follow one winding course, and each is ragged by itself.
    course = canvas.generate_noise(width * canvas.sample_log_uniform(0.8, 2.5))
    distance += course * max(1.5, width / 25) * rng.uniform(1, 2)
    roughness = canvas.generate_fractal_noise(max(4, width / 8))
    distance += roughness * width * canvas.sample_log_uniform(0.008, 0.04)
    position = np.clip(distance / width + 0.5, 0, 1)
    canvas.mask = np.abs(distance) <= width / 2
    # The floor is flat or lit from one side, and smooth or full of rubble.
    brightness = canvas.sample_log_uniform(0.1, 0.4)
    floor = brightness + position * rng.uniform(0, 0.45) * canvas.sample_bernoulli(0.4)
    floor *= np.exp(canvas.sample_log_uniform(0.01, 0.2) * canvas.sample_fractal_noise(2, 12))
    coverage = canvas.blur_randomly(canvas.mask.astype(np.float32), 0.4, 1)
    canvas.paint(coverage, floor[..., None] * canvas.pixels.mean(axis=(0, 1)), occludes=False)


def synthesize_wide_gap(background: RGBImage, rng: np.random.Generator) -> tuple[RGBImage, Mask]:
    """Return a gap across a crack-free square crop, or across a generated surface, and its mask."""
    canvas = Canvas.from_image(background, np.zeros(background.shape[:2], np.bool_), rng)
    # In a cluttered scene a dark band is more likely an object, which must stay background.
    if background.std() > 0.2 * background.mean() or canvas.sample_bernoulli(0.3):
        canvas.pixels = generate_surface(canvas)
    _draw_wide_gap(canvas)
    return simulate_camera(canvas), canvas.mask
