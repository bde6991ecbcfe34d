"""Procedural crack-free surfaces."""

import cv2
import numpy as np

from crackseg.data.synthetic.canvas import Canvas, Field


def generate_surface(canvas: Canvas) -> Field:
    """Return an RGB texture of paint, render or asphalt."""
    texture = canvas.sample_log_uniform(0.01, 0.12) * canvas.sample_fractal_noise(10, 80)
    amplitude = canvas.sample_log_uniform(0.004, 0.12)
    texture += amplitude * canvas.generate_noise(canvas.sample_log_uniform(1, 3))
    if canvas.sample_bernoulli(0.4):  # roughcast in raking light
        bumps = np.tanh(canvas.sample_fractal_noise(2.5, 10) * canvas.sample_log_uniform(0.5, 3))
        texture += canvas.sample_log_uniform(0.02, 0.2) * canvas.compute_shading(bumps)
    if canvas.sample_bernoulli(0.25):  # bright aggregate
        stones = np.clip(canvas.generate_noise(canvas.sample_log_uniform(1.5, 5)) - 1.1, 0, 0.6)
        texture += canvas.sample_log_uniform(0.3, 1.3) * stones
    brightness = canvas.rng.uniform(0.12, 0.85)
    color = brightness * canvas.sample_color(canvas.sample_log_uniform(0.02, 0.25))
    surface: Field = np.exp(texture)[..., None] * color
    return surface


def replace_background(canvas: Canvas) -> None:
    if canvas.sample_bernoulli(0.25):
        canvas.pixels = generate_surface(canvas)
        canvas.mask[:] = False
    elif canvas.sample_bernoulli(0.4):  # real cracks and texture show, fainter, on the new surface
        gray = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2GRAY) + 0.02
        canvas.pixels = generate_surface(canvas)
        canvas.shade(1 + (gray / gray.mean() - 1) * canvas.rng.uniform(0.4, 1))
