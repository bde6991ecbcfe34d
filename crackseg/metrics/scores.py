"""Scores from counts, as fractions. docs/scores.md defines each one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crackseg.metrics.counts import (
    CURVE_LOGITS,
    CURVE_PROBABILITIES,
    FIXED_POINT_SCALE,
    Counts,
    compute_f1,
    compute_precision_recall,
    count_at_curve_thresholds,
    count_at_threshold,
    divide_counts,
)

Scores = dict[str, Any]

SUMMARY_METRICS = {
    "precision": "pooled over all pixels",
    "recall": "pooled over all pixels",
    "f1": "pooled over all pixels",
    "iou": "of the crack class, pooled",
    "miou": "mean of crack and background IoU",
    "f1_per_image": "mean of each image's F1",
    "f1_tolerant": "matches may be {tolerance_px} px apart",
    "cl_dice": "clDice: each centerline against the other mask",
    "cl_iou": "IoU of the centerlines, which may be 4 px apart",
    "ods": "F1 at the best threshold for these images",
    "ois": "mean of each image's best F1",
}
COST_METRICS = {"gflops": "of the net, for 256 x 256 px"}
CLASS_SUMMARY_METRICS = {
    "precision": "of the images predicted as cracked",
    "recall": "of the cracked images",
    "f1": "their harmonic mean",
    "accuracy": "of all images",
}
CROP_SUMMARY_METRICS = dict.fromkeys(
    ("precision_per_image", "recall_per_image", "f1_per_image"), "mean over the crops"
)


def _compute_matched_f1(*counts: Any) -> NDArray[np.float64]:
    """Return the harmonic mean of `compute_precision_recall(*counts)`."""
    precision, recall = compute_precision_recall(*counts)
    return np.asarray(2 * precision * recall / np.where(precision + recall, precision + recall, 1))


def compute_scalar_scores(counts: Counts) -> dict[str, NDArray[np.float64]]:
    """Return each scalar score, with the leading dimensions of `counts`."""
    true_positives, predicted, labeled = count_at_threshold(counts.confusion)
    precision, recall = compute_precision_recall(true_positives, true_positives, predicted, labeled)
    errors = predicted + labeled - 2 * true_positives
    iou, background_iou = (
        divide_counts(overlap, overlap + errors)
        for overlap in (true_positives, counts.confusion[..., 0, 0])
    )
    image_means = np.unstack(counts.score_sums / FIXED_POINT_SCALE, axis=-1) / counts.images
    tolerant_matches = np.unstack(counts.tolerant_matches, axis=-1)
    lengths, inside, near = np.moveaxis(counts.centerlines, (-1, -2), (0, 1))
    return {
        "precision": precision,
        "recall": recall,
        "f1": compute_f1(true_positives, predicted, labeled),
        "iou": iou,
        "miou": (iou + background_iou) / 2,
        "precision_per_image": image_means[0],
        "recall_per_image": image_means[1],
        "f1_per_image": image_means[2],
        "f1_tolerant": _compute_matched_f1(*tolerant_matches, predicted, labeled),
        "cl_dice": _compute_matched_f1(*inside, *lengths),
        # TP and FN are on the labeled centerline, and FP is the unmatched predicted one.
        "cl_iou": divide_counts(near[1], lengths[1] + lengths[0] - near[0]),
        "ods": compute_f1(*count_at_curve_thresholds(counts.histogram)).max(-1),
        "ois": image_means[3],
    }


def compute_scores(counts: Counts, threshold: float, tolerance_px: int) -> Scores:
    """Return every score of `counts`, with the settings that produced them."""
    curve_true_positives, curve_predicted, labeled = count_at_curve_thresholds(counts.histogram)
    curve_f1 = compute_f1(curve_true_positives, curve_predicted, labeled)
    curve = compute_precision_recall(
        curve_true_positives, curve_true_positives, curve_predicted, labeled
    )
    # Among tied thresholds, such as all of them for a binary mask, take the nearest to 0.5.
    best_index = np.lexsort([np.abs(CURVE_LOGITS), -curve_f1])[0]
    return {
        **{key: float(value) for key, value in compute_scalar_scores(counts).items()},
        "ods_threshold": float(CURVE_PROBABILITIES[best_index]),
        "ods_logit": float(CURVE_LOGITS[best_index]),
        "threshold": threshold,
        "tolerance_px": tolerance_px,
        "images": int(counts.images),
        "pixels": dict(
            zip(("tn", "fp", "fn", "tp"), counts.confusion.ravel().tolist(), strict=True)
        ),
        "pr_curve": {
            "threshold": CURVE_PROBABILITIES.tolist(),
            "precision": curve[0].round(6).tolist(),
            "recall": curve[1].round(6).tolist(),
        },
    }


def select_class_scores(scores: Scores) -> Scores:
    """Return the classification scores, given `scores` in which each pixel was one image."""
    confusion = scores["pixels"]
    return {
        **{key: scores[key] for key in ("precision", "recall", "f1")},
        "accuracy": (confusion["tp"] + confusion["tn"]) / sum(confusion.values()),
        "threshold": scores["threshold"],
        "images": sum(confusion.values()),
        "confusion": confusion,
        "pr_curve": scores["pr_curve"],
    }


def select_summary_metrics(scores: Scores) -> dict[str, str]:
    return CLASS_SUMMARY_METRICS if "accuracy" in scores else SUMMARY_METRICS


def _format_table(scores: Scores, subject: str, descriptions: dict[str, str]) -> str:
    width = max(map(len, descriptions)) + 1
    lines = [f"{subject}: {scores['images']} scored, at threshold {scores['threshold']:g}"]
    for key, description in descriptions.items():
        if key in scores:  # records of earlier releases have fewer
            lines.append(f"  {key:<{width}}{scores[key]:.4f}  {description.format_map(scores)}")
    return "\n".join(lines)


def format_scores(scores: Scores, subject: str) -> str:
    text = _format_table(scores, subject, select_summary_metrics(scores) | COST_METRICS)
    if crops := scores.get("crops"):
        text += "\n" + _format_table(crops, "Crops, as in the fusion paper", CROP_SUMMARY_METRICS)
    return text
