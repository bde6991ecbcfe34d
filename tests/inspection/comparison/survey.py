"""Surveys of a generated wall, whose cracks have known sizes and are given as masks."""

import csv
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from tests.helpers import run_cli, save_image

SIZE = 400, 300
FRONTAL = np.eye(3)
OBLIQUE = np.vstack([cv2.getRotationMatrix2D((200, 150), 7, 1.05), (1e-4, -1e-4, 1)])
X, Y = np.meshgrid(*map(np.arange, SIZE))


@cache
def render_texture(seed):
    noise = np.random.default_rng(seed).standard_normal((2, *SIZE[::-1]))
    return (
        150
        + 30 * cv2.GaussianBlur(noise[0], (0, 0), 1)
        + 60 * cv2.GaussianBlur(noise[1], (0, 0), 3)
    )


def compute_coverage(cracks):
    """Each crack is a wavy horizontal line (left, right, row, width)."""
    coverage = np.zeros(X.shape)
    for left, right, row, width in cracks:
        band = np.clip(width / 2 + 0.5 - np.abs(Y - row - 3 * np.sin(X / 17)), 0, 1)
        coverage = np.maximum(coverage, band * (left <= X) * (right > X))
    return coverage


def save_survey(directory, cracks, view=FRONTAL, masked=None, name="wall", seed=0, shading=1):
    """Write in/NAME.png with `cracks`, and masks/NAME.png with `masked`, by default the same."""
    gray = render_texture(seed) * shading * (1 - 0.7 * compute_coverage(cracks))
    mask = compute_coverage(cracks if masked is None else masked)
    gray, mask = (cv2.warpPerspective(array, view, SIZE) for array in (gray, mask))
    gray = cv2.GaussianBlur(gray, (0, 0), 0.6)
    if view is not FRONTAL:
        gray = 255 * (cv2.GaussianBlur(gray, (0, 0), 0.7) * (0.8 + X / 1500) / 255) ** 1.15
    gray += np.random.default_rng(len(cracks) + (view is FRONTAL)).normal(0, 1.5, gray.shape)
    save_image(Path(directory, "in", f"{name}.png"), gray.clip(0, 255).astype(np.uint8))
    save_image(Path(directory, "masks", f"{name}.png"), mask > 0.3)


def run_compare(before, after, *options):
    """Compare into `after`/out. `before`/out is the earlier report, which is made if missing."""
    if not (before / "out").exists():
        result = run_cli(
            "inspect", before / "in", "--masks", before / "masks", "--out", before / "out"
        )
        assert result.exit_code == 0, result.stderr
    inputs = before / "in", after / "in", "--before_report", before / "out"
    return run_cli("compare", *inputs, "--masks", after / "masks", "--out", after / "out", *options)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def compare_surveys(before, after, *options):
    """Return the rows of changes.csv by number."""
    result = run_compare(before, after, *options)
    assert result.exit_code == 0, result.stderr
    return {int(row["number"]): row for row in read_rows(after / "out/changes.csv")}


def get_statuses(rows):
    return {number: row["status"] for number, row in rows.items()}
