"""Progress reporting on stderr: a bar in a terminal, and periodic log records elsewhere."""

import logging
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

logger = logging.getLogger(__name__)

FIRST_LOG_SECONDS = 5
LOG_INTERVAL_SECONDS = 30
FORMAT = "{desc}: {n}/{total} {unit}, {elapsed} elapsed, {remaining} remaining"


class _Meter:
    def __init__(self, title: str, unit: str, total: int, count: int = 0) -> None:
        self.title, self.count = title, count
        self.options: dict[str, Any] = {"total": total, "unit": unit, "initial": count}
        self.start_time, self.next_log_seconds = time.monotonic(), float(FIRST_LOG_SECONDS)
        self.bar = tqdm(
            desc=title,
            bar_format=FORMAT + " |{bar}|",
            smoothing=0,  # so that the remaining time includes the validations
            leave=False,
            disable=None,
            dynamic_ncols=True,
            **self.options,
        )

    def advance_to(self, count: int) -> None:
        self.bar.update(count - self.count)
        self.count, elapsed = count, time.monotonic() - self.start_time
        if self.bar.disable and elapsed > self.next_log_seconds:
            self.next_log_seconds = elapsed + LOG_INTERVAL_SECONDS
            logger.info(
                tqdm.format_meter(
                    count, elapsed=elapsed, prefix=self.title, bar_format=FORMAT, **self.options
                )
            )


class ProgressReporter(Callback):
    """Reports the progress of the whole training, and of each validation or test within it."""

    def __init__(self) -> None:
        self._meters: list[_Meter] = []  # a stack, which stays empty except on rank 0

    def _open(self, trainer: Trainer, title: str, unit: str, total: float, count: int = 0) -> None:
        if trainer.is_global_zero:
            self._meters.append(_Meter(title, unit, int(total), count))

    def _close(self, *_: Any, **__: Any) -> None:
        if self._meters:
            self._meters.pop().bar.close()

    def _count_batch(self, *_: Any, **__: Any) -> None:
        if self._meters:
            self._meters[-1].advance_to(self._meters[-1].count + 1)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        step_count = trainer.estimated_stepping_batches
        self._open(trainer, "Training", "steps", step_count, trainer.global_step)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._open(trainer, "Validating", "batches", sum(trainer.num_val_batches))

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._open(trainer, "Testing", "batches", sum(trainer.num_test_batches))

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._meters:
            self._meters[-1].advance_to(trainer.global_step)

    def on_exception(self, *_: Any) -> None:
        while self._meters:
            self._close()

    on_validation_batch_end = on_test_batch_end = _count_batch
    on_train_end = on_validation_end = on_test_end = _close
