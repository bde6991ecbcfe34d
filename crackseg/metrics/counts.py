"""Per-image pixel counts. They are additive, and every score is derived from their sum."""

from itertools import permutations
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.errors import require
from crackseg.io.images import Mask

THRESHOLD = 0.5
TOLERANCE_PX = 2
MAX_TOLERANCE_PX = 50
CENTERLINE_TOLERANCE_PX = 4  # of clIoU, as in OmniCrack30k
# Sums of scores are kept in fixed point, so they do not depend on the order of the images.
FIXED_POINT_SCALE = 2**40

IntArray = NDArray[np.int64]


def compute_logit(probability: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(probability) - np.log1p(-probability)


# The thresholds of the P-R curve, ODS and OIS. One lies between every two 8-bit probabilities, so
# such maps are scored exactly. The tails resolve nets trained with Dice loss, whose best threshold
# is often far below 1/255.
_TAIL_LOGITS = np.geomspace(2.5, 640, 129)
CURVE_LOGITS = np.sort(
    np.concatenate([-_TAIL_LOGITS, compute_logit(np.arange(0.5, 255) / 255), _TAIL_LOGITS])
)
CURVE_PROBABILITIES = 1 / (1 + np.exp(-CURVE_LOGITS))


class Counts(NamedTuple):
    """The counts of one or more images. All fields may have the same leading dimensions."""

    images: IntArray
    confusion: IntArray  # pixels by (label, prediction)
    histogram: IntArray  # pixels by (label, number of curve thresholds that they reach)
    tolerant_matches: IntArray  # predicted pixels near a labeled one, and the converse
    # For the predicted and the labeled centerline: its pixels, those inside the other mask, and
    # those near the other centerline.
    centerlines: IntArray
    score_sums: IntArray  # of per-image precision, recall, F1 and best F1, in fixed point

    @classmethod
    def zero(cls) -> Counts:
        shapes = (), (2, 2), (2, len(CURVE_LOGITS) + 1), 2, (2, 3), 4
        return cls(*(np.zeros(shape, np.int64) for shape in shapes))

    def merge(self, other: Counts) -> Counts:
        return Counts(*map(np.add, self, other, strict=True))


def divide_counts(numerator: Any, denominator: Any, default: Any = 1.0) -> NDArray[np.float64]:
    return np.asarray(np.where(denominator > 0, numerator / np.maximum(denominator, 1), default))


def compute_f1(true_positives: Any, predicted: Any, labeled: Any) -> NDArray[np.float64]:
    return divide_counts(2 * true_positives, predicted + labeled)


def compute_precision_recall(
    predicted_matches: Any, labeled_matches: Any, predicted: Any, labeled: Any
) -> tuple[Any, Any]:
    both_empty = predicted + labeled == 0
    return divide_counts(predicted_matches, predicted, both_empty), divide_counts(
        labeled_matches, labeled, both_empty
    )


def count_at_threshold(confusion: IntArray) -> tuple[Any, Any, Any]:
    """Return the true positive, predicted and labeled pixel counts."""
    return confusion[..., 1, 1], confusion[..., 1].sum(-1), confusion[..., 1, :].sum(-1)


def count_at_curve_thresholds(histogram: IntArray) -> tuple[Any, Any, Any]:
    """Return true positives and predicted pixels at each of `CURVE_LOGITS`, and labeled pixels."""
    reached = histogram[..., ::-1].cumsum(-1)[..., -2::-1]
    return reached[..., 1, :], reached.sum(-2), histogram[..., 1, :].sum(-1, keepdims=True)


def _dilate(mask: Mask, radius: int) -> Mask:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disk = (y * y + x * x <= radius * radius).astype(np.uint8)
    return cv2.dilate(mask.view(np.uint8), disk).astype(np.bool_)


def _count_centerlines(prediction: Mask, label: Mask) -> IntArray:
    from crackseg.measure.thinning import thin_mask  # loads SciPy, which reports do not need

    pairs = [(mask, thin_mask(mask)) for mask in (prediction, label)]
    return np.array(
        [
            [
                np.count_nonzero(centerline & region)
                for region in (mask, other_mask, _dilate(other_line, CENTERLINE_TOLERANCE_PX))
            ]
            for (mask, centerline), (other_mask, other_line) in permutations(pairs)
        ]
    )


def validate_settings(threshold: float, tolerance_px: int) -> None:
    require(0 < threshold <= 1, f"Expected 0 < threshold <= 1, got {threshold}.")
    require(
        tolerance_px in range(MAX_TOLERANCE_PX + 1),
        f"Expected an integer 0 <= tolerance_px <= {MAX_TOLERANCE_PX}, got {tolerance_px}.",
    )


def count_probabilities(
    probabilities: NDArray[Any],
    label: Mask,
    threshold: float = THRESHOLD,
    tolerance_px: int = TOLERANCE_PX,
    centerlines: bool = True,
) -> Counts:
    """Count one image, given its crack probabilities and its label, both (height, width).

    Without `centerlines`, which take longer than all other counts, that field is zero.
    """
    validate_settings(threshold, tolerance_px)
    require(
        bool(probabilities.min() >= 0 and probabilities.max() <= 1),
        "Expected probabilities in [0, 1]. Logits need a sigmoid; NaN means a diverged net.",
    )
    prediction = probabilities >= threshold
    return _count_pixels(
        probabilities, CURVE_PROBABILITIES, prediction, label, tolerance_px, centerlines
    )


def count_logits(
    logits: NDArray[Any],
    label: Mask,
    threshold: float = THRESHOLD,
    tolerance_px: int = TOLERANCE_PX,
    centerlines: bool = True,
) -> Counts:
    """Like `count_probabilities`, without a saturating sigmoid. `threshold` is a probability."""
    validate_settings(threshold, tolerance_px)
    require(not np.isnan(logits).any(), "The logits contain NaN, which means a diverged net.")
    prediction = logits >= np.float32(compute_logit(threshold))
    return _count_pixels(logits, CURVE_LOGITS, prediction, label, tolerance_px, centerlines)


def _count_pixels(
    values: NDArray[Any],
    curve_thresholds: NDArray[Any],
    prediction: Mask,
    label: Mask,
    tolerance_px: int,
    centerlines: bool,
) -> Counts:
    """`values` and `curve_thresholds` are either both logits or both probabilities."""
    require(
        label.ndim == 2 and values.shape == label.shape,
        f"Expected equal (height, width), got prediction {values.shape} and label {label.shape}.",
    )
    label, values = label != 0, values.astype(np.result_type(values, np.float32), copy=False)
    bin_edges = np.concatenate([[-np.inf], curve_thresholds, [np.inf]])
    total_histogram = np.histogram(values, bin_edges)[0]
    crack_histogram = np.histogram(values[label], bin_edges)[0]
    histogram = np.stack([total_histogram - crack_histogram, crack_histogram])

    true_positives = np.count_nonzero(prediction & label)
    false_positives = np.count_nonzero(prediction) - true_positives
    false_negatives = crack_histogram.sum() - true_positives
    true_negatives = label.size - true_positives - false_positives - false_negatives
    confusion = np.array([[true_negatives, false_positives], [false_negatives, true_positives]])
    tolerant_matches = [
        np.count_nonzero(mask & _dilate(other_mask, tolerance_px))
        for mask, other_mask in ((prediction, label), (label, prediction))
    ]
    totals = count_at_threshold(confusion)
    best_f1 = compute_f1(*count_at_curve_thresholds(histogram)).max()
    image_scores = [
        *compute_precision_recall(true_positives, *totals),
        compute_f1(*totals),
        best_f1,
    ]
    score_sums = np.rint(np.array(image_scores) * FIXED_POINT_SCALE).astype(np.int64)
    lines = _count_centerlines(prediction, label) if centerlines else np.zeros((2, 3), np.int64)
    return Counts(np.array(1), confusion, histogram, np.array(tolerant_matches), lines, score_sums)
