"""Simulation of lighting and of a camera: shadows, blur, noise, haze and JPEG artifacts."""

import cv2
import numpy as np

from crackseg.data.synthetic.canvas import Canvas, blur
from crackseg.data.synthetic.cracks import sample_centerlines
from crackseg.io.images import RGBImage


def _cast_shadows(canvas: Canvas) -> None:
    """Draw shadows of branches, poles or foliage, tinted blue by skylight."""
    if canvas.sample_bernoulli(0.5):
        width = canvas.sample_log_uniform(5, 45)
        lines = sample_centerlines(canvas, width) + sample_centerlines(canvas, width)
        shadow = canvas.rasterize_lines(lines, width)
        shadow = blur(shadow, max(2, width * canvas.sample_log_uniform(0.08, 0.4)))
    else:
        field = canvas.sample_fractal_noise(14, 160) - canvas.rng.uniform(-0.4, 0.9)
        shadow = canvas.blur_randomly((field > 0).astype(np.float32), 0.8, 9)
    shadow *= canvas.rng.uniform(0.25, 0.88)
    canvas.pixels *= 1 - shadow[..., None] * np.array([1.05, 1, 0.88], np.float32)


def simulate_camera(canvas: Canvas) -> RGBImage:
    """Return the canvas as 8-bit RGB, after random lighting and camera degradations."""
    if canvas.sample_bernoulli(0.3):
        _cast_shadows(canvas)
    elif canvas.sample_bernoulli(0.15):  # a lamp that lights one side
        falloff = canvas.sample_log_uniform(0.2, 0.8)
        canvas.shade(np.exp(falloff * (canvas.generate_noise(canvas.size) - 1)))
    if canvas.sample_bernoulli(0.25):
        canvas.pixels = canvas.blur_randomly(canvas.pixels, 0.4, 1.2)
    elif canvas.sample_bernoulli(0.2):  # sharpened
        amount = canvas.sample_log_uniform(0.3, 1.5)
        canvas.pixels += amount * (canvas.pixels - blur(canvas.pixels, 1))
    exposure = canvas.sample_log_uniform(0.65, 1.3)
    canvas.shade(exposure + canvas.sample_log_uniform(0.002, 0.03) * canvas.generate_noise(1))
    haze = canvas.rng.uniform(0, 0.5) ** 2
    image = cv2.convertScaleAbs(np.maximum(canvas.pixels, 0), None, 255 * (1 - haze), 200 * haze)
    if canvas.sample_bernoulli(0.15):
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if canvas.sample_bernoulli(0.6):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(canvas.rng.integers(45, 96))]
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR))
    return np.asarray(image, np.uint8)
