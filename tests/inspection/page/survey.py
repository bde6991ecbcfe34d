"""Images of straight cracks with known sizes, and the command that inspects them."""

from pathlib import Path

import cv2
import numpy as np

from tests.helpers import run_cli, save_image

MARKUP_NAME = "<script>alert(1)</script> <img src=x onerror=alert(1)> \"#50%' Riß"
MARKUP_TEXT = "</textarea></script><img src=x onerror=alert(1)> &amp; {{ 7*7 }}"
SIZE = 800, 600
# Horizontal cracks as (left, right, center row, width), widest first.
CRACKS = [(100, 700, 150, 13), (100, 700, 300, 7), (300, 500, 450, 3)]
OPTIONS = "--mm_per_px=0.1", "--limit_mm=0.7"


def render_cracks(cracks, size=SIZE):
    """Return a gray image and its mask."""
    mask = np.zeros(size[::-1], bool)
    for left, right, row, width in cracks:
        mask[row - width // 2 : row + width // 2 + 1, left:right] = True
    gray = cv2.GaussianBlur(np.where(mask, 30.0, 170.0), (0, 0), 0.7)
    return (gray + np.random.default_rng(0).normal(0, 2, mask.shape)).astype(np.uint8), mask


def save_sample(directory, name, cracks, size=SIZE):
    for kind, pixels in zip(("in", "masks"), render_cracks(cracks, size), strict=True):
        save_image(Path(directory, kind, f"{name}.png"), pixels)


def run_inspect(directory, output_directory, *options):
    """Return the path of report.html."""
    inputs = Path(directory, "in"), "--masks", Path(directory, "masks")
    result = run_cli("inspect", *inputs, "--out", output_directory, *options)
    assert result.exit_code == 0, result.stderr
    return Path(output_directory, "report.html").absolute()
