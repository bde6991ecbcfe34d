"""The label images in a report's reviewed/ directory."""

from enum import IntEnum
from pathlib import Path

import numpy as np

from crackseg.data.annotations.masks import Label
from crackseg.errors import require
from crackseg.io.images import Mask, PixelValues, read_pixel_values

MAX_NEGATIVE_POINT_COUNT = 128


class ReviewLabel(IntEnum):
    BACKGROUND = 0
    REJECTED = 64  # background, which the measured mask had as crack
    IGNORED = 128
    EXCLUDED = 192  # ignored, which the measured mask had as crack
    RESTORED = 224  # crack, which an edited file lacks because an undone review had erased it
    CRACK = 255


def find_removed_pixels(labels: PixelValues) -> Mask:
    """Return the pixels of the measured mask that the report's masks or exports may lack."""
    return np.isin(labels, [ReviewLabel.REJECTED, ReviewLabel.EXCLUDED, ReviewLabel.RESTORED])


def find_ignored_pixels(labels: PixelValues) -> Mask:
    return np.asarray((labels == ReviewLabel.IGNORED) | (labels == ReviewLabel.EXCLUDED))


def mark_restored_pixels(labels: PixelValues, previous_labels: PixelValues) -> None:
    is_restored = (labels == ReviewLabel.CRACK) & find_removed_pixels(previous_labels)
    labels[is_restored] = ReviewLabel.RESTORED


def read_review_labels(path: Path) -> PixelValues:
    labels = read_pixel_values(path)
    require(
        labels.ndim == 2 and bool(np.isin(labels, [*ReviewLabel]).all()),
        f"{path} is not as crackseg wrote it. Delete it, and run `crackseg inspect` again.",
    )
    return labels


def read_training_label(path: Path) -> Label:
    """Its mask is a `numpy.ma.MaskedArray` if any pixels are ignored."""
    labels = read_review_labels(path)
    mask = labels >= ReviewLabel.RESTORED
    is_ignored = find_ignored_pixels(labels)
    rejected = np.flatnonzero(labels == ReviewLabel.REJECTED)
    return Label(
        np.ma.MaskedArray(mask, is_ignored) if is_ignored.any() else mask,
        is_upright=True,
        negative_points=rejected[:: 1 + len(rejected) // MAX_NEGATIVE_POINT_COUNT].tolist(),
    )
