"""The callback that collects one row of logged metrics per epoch and writes metrics.csv."""

import csv
import io
import logging
import math
import statistics
import time
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from crackseg.errors import require
from crackseg.io.files import write_text
from crackseg.metrics.scores import CLASS_SUMMARY_METRICS, SUMMARY_METRICS
from crackseg.runs.directory import RunDirectory
from crackseg.training.checkpoint_file import read_checkpoint
from crackseg.training.scoring_module import DIVERGENCE_MESSAGE

logger = logging.getLogger(__name__)

Row = dict[str, float]

# Maps each validation column of metrics.csv to its key in the scores.
VAL_COLUMNS = {f"val/{key}": key for key in ("loss", *SUMMARY_METRICS, *CLASS_SUMMARY_METRICS)}
VAL_COLUMNS["val/dice"] = "f1_per_image"
REPORTED_COLUMNS = {"val/f1": "validation F1", "val/dice": "Dice", "val/miou": "mIoU"}


def get_selection_metric(row: Row) -> str:
    """Return the column that selects the best epoch. One outlier image can dominate pooled F1."""
    return "val/f1_per_image" if "val/f1_per_image" in row else "val/f1"


def is_validated(row: Row) -> bool:
    return "val/loss" in row


class MetricHistory(Callback):
    """Keeps the rows in checkpoints, so that a resumed run writes the same metrics.csv.

    Attributes:
        rows: One row per finished epoch.
        candidates: The rows whose weights are available, and so can be selected.
        keeps_last: Whether the last epoch is selected regardless of its scores.
        has_new_row: Whether the latest end of an epoch added a row.
    """

    state_key = "History"

    def __init__(self, run: RunDirectory) -> None:
        self.run, self.keeps_last, self.has_new_row = run, False, False
        self.rows: list[Row] = []
        self.candidates: list[Row] = []
        self.validation: Row = {}  # of the current weights
        self._losses: list[torch.Tensor] = []  # stay on the device, to avoid synchronization
        self._start_time, self._earlier_seconds = time.monotonic(), 0.0

    @property
    def best(self) -> Row:
        """The latest candidate with the highest validation score, or else the last."""
        rows = self.candidates[-1:] if self.keeps_last else self.candidates
        return max(reversed(rows), key=lambda row: row.get(get_selection_metric(row), -1))

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._start_time

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "losses": self._losses, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self._losses = state_dict["rows"], state_dict["losses"]
        self._earlier_seconds = state_dict["seconds"]
        if self.run.best_checkpoint.exists():
            best_step = read_checkpoint(self.run.best_checkpoint)["global_step"]
            self.candidates = [row for row in self.rows if row["step"] == best_step]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._start_time = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        # The logged epoch mean would omit the steps before a resumption.
        self._losses.append(outputs["loss"] * trainer.accumulate_grad_batches)
        self.validation = {}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        metrics = trainer.callback_metrics
        self.validation = {name: metrics[name].item() for name in VAL_COLUMNS if name in metrics}

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning ends an epoch again when it resumes from its end.
        self.has_new_row = bool(self._losses)
        if not self.has_new_row:
            return
        loss = statistics.fmean(torch.stack([x.to(module.device) for x in self._losses]).tolist())
        require(math.isfinite(loss), DIVERGENCE_MESSAGE)
        self._losses = []
        row = {
            "epoch": (self.rows[-1]["epoch"] if self.rows else trainer.current_epoch) + 1,
            "step": trainer.global_step,
            "seconds": round(self.seconds, 1),
            "learning_rate": float(trainer.callback_metrics.get("learning_rate", math.nan)),
            "train/loss": loss,
            **self.validation,
        }
        self.rows.append(row)
        self.candidates.append(row)
        if trainer.is_global_zero:
            self.write_csv()
            scores = "".join(f", {n} {row[c]:.3f}" for c, n in REPORTED_COLUMNS.items() if c in row)
            logger.info("Epoch %d, step %d: loss %.3f%s", row["epoch"], row["step"], loss, scores)

    def write_csv(self) -> None:
        text = io.StringIO()
        columns = dict.fromkeys(column for row in self.rows for column in row)
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self.run.metrics, text.getvalue())
