"""Scoring of a directory of any tool's predictions against a directory of labels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
from tqdm import tqdm

from crackseg.data.annotations.masks import (
    read_label,
    require_one_foreground_value,
    threshold_by_brightness,
)
from crackseg.data.annotations.options import AnnotationOptions
from crackseg.errors import InputError, require
from crackseg.io.files import StrPath
from crackseg.io.images import (
    IMAGE_SUFFIXES,
    PixelValues,
    get_size,
    read_pixel_values,
    require_size,
)
from crackseg.io.matching import match_directories
from crackseg.metrics.counts import (
    THRESHOLD,
    TOLERANCE_PX,
    Counts,
    count_at_threshold,
    count_probabilities,
)
from crackseg.metrics.scores import compute_scores
from crackseg.system import get_image_thread_count


class DirectoryScores(TypedDict):
    """The output of `crackseg score --json`. docs/scores.md defines each key."""

    precision: float
    recall: float
    f1: float
    iou: float
    miou: float
    precision_per_image: float
    recall_per_image: float
    f1_per_image: float
    f1_tolerant: float
    cl_dice: float
    cl_iou: float
    ods: float
    ois: float
    ods_threshold: float
    ods_logit: float
    threshold: float
    tolerance_px: int
    images: int
    pixels: dict[str, int]
    pr_curve: dict[str, list[float]]
    empty_labels: int
    empty_predictions: int


def _has_gray_levels(values: PixelValues) -> bool:
    return values.ndim == 2 and bool(((values != 0) & (values != values.max())).any())


def _read_probabilities(path: Path, has_probability_maps: Callable[[], bool]) -> PixelValues:
    values = read_pixel_values(path)
    if values.ndim == 3 or values.dtype == np.bool_:
        try:
            return threshold_by_brightness(values, path).mask
        except InputError as error:  # its message suggests --crack, which applies only to labels
            raise InputError(
                f"{path} is not a mask or a probability map. Save cracks in one color on black."
            ) from error
    full_scale = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1
    peak = values.max()
    # Alone, a file of 0 and 1 could be a mask or a very faint map. The other files decide.
    if peak in (1, 255) and peak != full_scale and not has_probability_maps():
        return values.astype(np.bool_)
    require(
        bool(values.min() >= 0 and peak <= full_scale),
        f"{path} has values from {values.min()} to {peak}. Save probabilities from 0 to 1.",
    )
    probabilities: PixelValues = values / np.float32(full_scale)
    return probabilities


def score_directories(
    predictions: StrPath,
    labels: StrPath,
    threshold: float = THRESHOLD,
    tolerance_px: int = TOLERANCE_PX,
    crack: str | None = None,
) -> DirectoryScores:
    """Score masks or probability maps against labels of the same names, as `crackseg score` does.

    Args:
        predictions: A directory of masks, grayscale probability maps or .npy arrays.
        labels: A directory of masks.
        threshold: The minimum probability of a predicted crack pixel.
        tolerance_px: The maximum distance of a match in `f1_tolerant`.
        crack: The crack classes of the labels, as in `AnnotationOptions`.

    Raises:
        InputError: A file is unmatched, unreadable, ambiguous or of the wrong size.
    """
    directories = Path(predictions).expanduser(), Path(labels).expanduser()
    pairs = match_directories(*directories, IMAGE_SUFFIXES | {".npy"}).values()
    foreground_values: dict[Path, str | None] = {}

    @cache
    def has_probability_maps() -> bool:
        return any(_has_gray_levels(read_pixel_values(path)) for path, _ in pairs)

    def count_pair(pair: tuple[Path, Path]) -> Counts:
        probabilities = _read_probabilities(pair[0], has_probability_maps)
        label = read_label(pair[1], AnnotationOptions(crack).crack_classes)
        require_size(*pair, get_size(label.mask), get_size(probabilities))
        foreground_values[pair[1]] = label.foreground_value
        return count_probabilities(probabilities, label.mask, threshold, tolerance_px)

    total, empty_counts = Counts.zero(), {"empty_labels": 0, "empty_predictions": 0}
    with ThreadPoolExecutor(get_image_thread_count()) as pool:
        results = pool.map(count_pair, pairs)
        for counts in tqdm(results, "Scoring", len(pairs), leave=False, disable=None, delay=1):
            _, predicted, labeled = count_at_threshold(counts.confusion)
            empty_counts["empty_labels"] += not labeled
            empty_counts["empty_predictions"] += not predicted
            total = total.merge(counts)
    require_one_foreground_value(sorted(foreground_values.items()))
    return cast(DirectoryScores, compute_scores(total, threshold, tolerance_px) | empty_counts)
