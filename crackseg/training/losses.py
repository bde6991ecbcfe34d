"""Segmentation losses. Each takes float32 logits and 0/1 targets of the same shape (N, H, W)."""

from torch import Tensor, nn
from torch.nn import functional as F


def _compute_soft_dice(probabilities: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Return the Dice coefficient along the last axis."""
    overlap, total = (probabilities * targets).sum(-1), probabilities.sum(-1) + targets.sum(-1)
    return (2 * overlap + smoothing) / (total + smoothing)


class DiceLoss(nn.Module):
    """One minus the soft Dice coefficient over all pixels of the batch, analogous to pooled F1.

    Args:
        smoothing: Added to the numerator and the denominator, so that false positives are
            penalized in a crack-free batch too.
    """

    def __init__(self, smoothing: float = 1.0) -> None:
        super().__init__()
        self.smoothing = smoothing

    def compute_dice(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        return _compute_soft_dice(probabilities.flatten(), targets.flatten(), self.smoothing)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return 1 - self.compute_dice(logits.sigmoid(), targets)


class BCEDiceLoss(DiceLoss):
    """A weighted mean of binary cross-entropy and `DiceLoss`.

    Args:
        bce_weight: The weight of cross-entropy. Dice has the weight `1 - bce_weight`.
        smoothing: See `DiceLoss`.
    """

    def __init__(self, bce_weight: float = 0.2, smoothing: float = 1.0) -> None:
        super().__init__(smoothing)
        self.bce_weight = bce_weight

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        bce = F.binary_cross_entropy_with_logits(logits, targets)
        return super().forward(logits, targets).lerp(bce, self.bce_weight)


class CropDiceLoss(BCEDiceLoss):
    """`BCEDiceLoss` whose Dice term is the mean of batch Dice and per-crop Dice.

    The per-crop term weights thin cracks and crack-free crops as much as wide cracks.

    Args:
        bce_weight: See `BCEDiceLoss`.
        crop_smoothing: The smoothing of the per-crop term, in pixels.
    """

    def __init__(self, bce_weight: float = 0.5, crop_smoothing: float = 100.0) -> None:
        super().__init__(bce_weight)
        self.crop_smoothing = crop_smoothing

    def compute_dice(self, probabilities: Tensor, targets: Tensor) -> Tensor:
        crops = _compute_soft_dice(
            probabilities.flatten(1), targets.flatten(1), self.crop_smoothing
        )
        return (super().compute_dice(probabilities, targets) + crops.mean()) / 2
