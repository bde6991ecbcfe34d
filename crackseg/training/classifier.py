"""The LightningModules for image classification."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crackseg.data.batch import unpack_batch
from crackseg.errors import require
from crackseg.metrics.counts import Counts, count_probabilities
from crackseg.metrics.image_counts import NamedCounts
from crackseg.metrics.scores import Scores, select_class_scores
from crackseg.nets.protocols import FittableNet
from crackseg.training.distributed import gather_batch
from crackseg.training.task import Task


@cache
def _count_class(prediction: bool, label: bool) -> Counts:
    """Return the counts of an image of one pixel."""
    return count_probabilities(np.array([[prediction]]), np.array([[label]]))


class Classifier(Task):
    """Trains a net that returns one logit per image."""

    labels = "images"

    def compute_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        outputs = self.compute_outputs(images)
        return self.sum_output_losses([self.apply_loss(o[..., None], masks) for o in outputs])

    def evaluate_batch(self, batch: Any) -> Tensor:
        images, masks = unpack_batch(batch)
        with self.measure_time(len(images)):
            logits = self(images)
        # The batch is scored as one image with one pixel per sample.
        predictions = self.update_metrics(logits.view(1, 1, -1), masks.view(1, 1, -1))
        if names := self.get_recorded_names(batch):
            pairs = predictions.flatten().tolist(), masks.flatten().tolist()
            for name, prediction, label in zip(names, *pairs, strict=True):
                self.metric.image_counts.append(NamedCounts(name, _count_class(prediction, label)))
        return predictions.view(-1, 1, 1)

    def compute_scores(self) -> Scores:
        scores = self.metric.compute()
        return scores and select_class_scores(scores)

    def predict_step(self, batch: Any) -> Tensor:
        """Return crack probabilities of shape (N,)."""
        images = unpack_batch(batch)[0]
        return self.forward(images)[:, 0].sigmoid() if len(images) else torch.empty(0)


class FeatureClassifier(Classifier):
    """Collects the features of the training images, and fits the net on them after each epoch.

    Args:
        memory: The number of most recent images to fit on.
    """

    def __init__(self, net: nn.Module, *, memory: int = 30_000, **kwargs: Any) -> None:
        super().__init__(net=net, **kwargs)
        require(
            isinstance(net, FittableNet),
            f"FeatureClassifier needs a net such as SVM or Boosting, got {type(net).__name__}.",
        )
        require(memory >= 2, f"Expected model.memory >= 2, got {memory}.")
        self.memory, self.compiled = memory, False  # `compute_loss` runs a solver
        self.examples: list[Tensor] = []  # one row per image: its features, then its label

    def compute_loss(self, images: Tensor, masks: Tensor) -> Tensor:
        trainer, features = self.trainer, self.net.extract_features(self.to_float_images(images))
        rows = torch.cat([features, masks.flatten(1)], 1)
        self.examples.append(gather_batch(trainer, rows).cpu())
        if trainer.is_last_batch or trainer.global_step + 1 >= trainer.estimated_stepping_batches:
            self.examples = [rows := torch.cat(self.examples)[-self.memory :].clone()]
            if rows[:, -1].min() < rows[:, -1].max():  # both classes are present
                self.net.fit(rows[:, :-1].to(self.device), rows[:, -1])
        return self.apply_loss(self.net.compute_logits(features)[..., None], masks)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["seen"] = self.examples

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.examples = checkpoint["seen"]
