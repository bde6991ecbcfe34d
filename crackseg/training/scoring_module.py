"""The LightningModule layer that runs validation and test, and logs their scores."""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn
from torchmetrics import MeanMetric

from crackseg.data.batch import EvaluationBatch, unpack_batch
from crackseg.errors import require
from crackseg.metrics.image_counts import NamedCounts
from crackseg.metrics.scores import Scores
from crackseg.metrics.torch_metric import CrackScores
from crackseg.training import hardware
from crackseg.training.distributed import gather_objects
from crackseg.training.net_module import NetModule

DIVERGENCE_MESSAGE = (
    "The net's output is not finite. Lower --model.learning_rate, and use a new --run_dir."
)


def _select_scalars(scores: Scores, prefix: str) -> dict[str, float]:
    """Return the float-valued metrics of `scores`, named as they are logged."""
    scalars = {f"{prefix}/{key}": v for key, v in scores.items() if isinstance(v, float)}
    del scalars[f"{prefix}/threshold"]
    if "f1_per_image" in scores:
        scalars[f"{prefix}/dice"] = scores["f1_per_image"]  # the name in the SEAD-U-Net paper
    if "crops" in scores:
        scalars |= _select_scalars(scores["crops"], f"{prefix}/crops")
    return scalars


class ScoringModule(NetModule, ABC):
    """Accumulates the scores of each evaluation epoch. `Task` describes the arguments.

    Attributes:
        scores: Those of the latest validation or test, with the P-R curve.
        image_counts: The counts of the latest test on a `CrackData`, by unit: "image" or "crop".
    """

    def __init__(self, loss: nn.Module, threshold: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.loss = loss.train()  # the default instance is shared between modules
        self.metric, self.mean_loss = CrackScores(threshold), MeanMetric(nan_strategy="disable")
        self.scores: Scores = {}
        self.image_counts: dict[str, list[NamedCounts]] = {}
        self._image_seconds: list[float] = []

    def _log_scalars(self, scalars: dict[str, float]) -> None:
        """Log values that are equal on all ranks, without rounding them to float32."""
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        for name, value in scalars.items():
            tensor = torch.tensor(value, dtype=dtype, device=self.device)
            self.log(name, tensor, prog_bar=name == "val/f1", sync_dist=True, reduce_fx="max")

    @abstractmethod
    def evaluate_batch(self, batch: Any) -> Tensor | None:
        """Update the metrics with a non-empty batch, and return its predicted masks."""

    @abstractmethod
    def compute_scores(self) -> Scores:
        """Return the scores of the epoch, or an empty dict if no image was evaluated."""

    @contextmanager
    def measure_time(self, image_count: int) -> Iterator[None]:
        hardware.synchronize_device(self.device)
        start = time.perf_counter()
        yield
        hardware.synchronize_device(self.device)
        self._image_seconds.append((time.perf_counter() - start) / image_count)

    @property
    def is_fitting(self) -> bool:
        """Whether a validation is part of training, and so must be quick."""
        return self.trainer.state.fn == TrainerFn.FITTING

    @property
    def seconds_per_image(self) -> float:
        """The median inference time in the latest validation or test."""
        return statistics.median(self._image_seconds)

    def get_recorded_names(self, batch: Any) -> Sequence[str]:
        """Return the image names of a test batch, whose counts are kept, or else ()."""
        return batch.names if self.trainer.testing and isinstance(batch, EvaluationBatch) else ()

    def update_metrics(self, logits: Tensor, masks: Tensor, names: Sequence[str] = ()) -> Tensor:
        """Accumulate logits and masks of shape (N, H, W), and return the predicted masks."""
        require(not logits.isnan().any(), DIVERGENCE_MESSAGE)
        self.metric.update(logits, masks, from_logits=True, names=names)
        self.mean_loss.update(self.loss(logits.to(self.device), masks.to(self.device).float()))
        return logits.sigmoid() >= self.metric.threshold

    def on_validation_epoch_start(self) -> None:
        self._image_seconds.clear()
        # The empty updates keep torchmetrics from warning on a rank that gets only padding.
        for metric in self.children():
            if isinstance(metric, CrackScores):
                metric.reset()
                metric.scores_centerlines = not self.is_fitting
                metric.update(torch.empty(0, 1, 1), torch.empty(0, 1, 1))
        self.mean_loss.reset()
        self.mean_loss.update(torch.empty(0))

    def validation_step(self, batch: Any, batch_idx: int = 0) -> Tensor | None:
        return self.evaluate_batch(batch) if len(unpack_batch(batch)[0]) else None

    def on_validation_epoch_end(self) -> None:
        self.scores = self.compute_scores()
        if self.scores:
            self.scores = self.scores | {"loss": self.mean_loss.compute().item()}
            self._log_scalars(
                _select_scalars(self.scores, "test" if self.trainer.testing else "val")
            )

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def test_step(self, batch: Any, batch_idx: int = 0) -> Tensor | None:
        return self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()
        self.image_counts = {"image": gather_objects(self.trainer, self.metric.image_counts)}
