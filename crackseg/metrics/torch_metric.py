"""The NumPy scoring core as a torchmetrics Metric."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric

from crackseg.metrics.counts import (
    THRESHOLD,
    TOLERANCE_PX,
    Counts,
    count_logits,
    count_probabilities,
    validate_settings,
)
from crackseg.metrics.image_counts import NamedCounts
from crackseg.metrics.scores import Scores, compute_scores


class CrackScores(Metric):
    """Every score of docs/scores.md, accumulated over updates and processes.

    Args:
        threshold: The minimum probability of a predicted crack pixel.
        tolerance_px: The maximum distance of a match in `f1_tolerant`.

    Attributes:
        scores_centerlines: Whether to compute `cl_dice` and `cl_iou`, the slowest scores.
        image_counts: This process's counts of the images that `update` got names for.
    """

    full_state_update = False

    def __init__(self, threshold: float = THRESHOLD, tolerance_px: int = TOLERANCE_PX) -> None:
        super().__init__()
        validate_settings(threshold, tolerance_px)
        self.threshold, self.tolerance_px = threshold, tolerance_px
        self.scores_centerlines = True
        self.image_counts: list[NamedCounts] = []
        for name, zero in Counts.zero()._asdict().items():
            self.add_state(name, torch.from_numpy(zero), dist_reduce_fx="sum")

    def reset(self) -> None:
        super().reset()
        self.image_counts = []

    def update(
        self,
        predictions: Tensor,
        labels: Tensor,
        from_logits: bool = False,
        names: Sequence[str] = (),
    ) -> None:
        """Add images of shape (..., height, width): probabilities, or logits if `from_logits`."""
        count_image = count_logits if from_logits else count_probabilities
        pairs = zip(
            predictions.detach().float().cpu().reshape(-1, *predictions.shape[-2:]).numpy(),
            labels.bool().cpu().reshape(-1, *labels.shape[-2:]).numpy(),
            strict=True,
        )
        for index, (prediction, label) in enumerate(pairs):
            counts = count_image(
                prediction, label, self.threshold, self.tolerance_px, self.scores_centerlines
            )
            if names:
                self.image_counts.append(NamedCounts(names[index], counts))
            for name, value in counts._asdict().items():
                getattr(self, name).add_(torch.as_tensor(value, device=self.device))

    def compute(self) -> Scores:
        """Return the scores, or an empty dict if no process has added an image."""
        counts = Counts(*(getattr(self, name).cpu().numpy() for name in Counts._fields))
        scores = compute_scores(counts, self.threshold, self.tolerance_px) if counts.images else {}
        omitted = () if self.scores_centerlines else ("cl_dice", "cl_iou")
        return {key: value for key, value in scores.items() if key not in omitted}
