"""Supervision beyond exact masks: weak labels, and a teacher's probabilities."""

import torch
from torch import Tensor
from torch.nn import functional as F

from crackseg.data.mix.weak_labels import PixelLabel

NEAR_CRACK_RADIUS_PX = 4
IGNORED_LOGIT = -30.0  # with a target of 0, it adds nothing to cross-entropy or Dice
CROP_SMOOTHING_PX = 200


def resolve_weak_labels(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return logits and 0/1 targets on which any pixel loss respects the weak labels.

    Args:
        logits: (N, H, W).
        labels: (N, H, W) of `PixelLabel`. A `NEAR_CRACK` pixel is a positive whose logit is the
            maximum around it, so it says nothing about width. An `IGNORE` pixel has no gradient.
    """
    radius = NEAR_CRACK_RADIUS_PX
    maximum = F.max_pool2d(logits, (2 * radius + 1, 1), 1, (radius, 0))
    maximum = F.max_pool2d(maximum, (1, 2 * radius + 1), 1, (0, radius))
    is_near = labels == PixelLabel.NEAR_CRACK
    logits = torch.where(is_near, maximum, logits)
    targets = is_near | (labels == PixelLabel.CRACK)
    return logits.masked_fill(labels == PixelLabel.IGNORE, IGNORED_LOGIT), targets.float()


def compute_distillation_loss(logits: Tensor, probabilities: Tensor) -> Tensor:
    """Cross-entropy plus Dice over the batch and over each crop, for (N, H, W) soft targets.

    Dice is in its L1 form, which unlike the product form is zero where the two agree.
    """
    predictions = logits.sigmoid()
    error = (predictions - probabilities).abs().sum((1, 2))
    total = (predictions + probabilities).sum((1, 2))
    dice = error.sum() / (total.sum() + 1) + (error / (total + CROP_SMOOTHING_PX)).mean()
    return F.binary_cross_entropy_with_logits(logits, probabilities) + dice / 4
