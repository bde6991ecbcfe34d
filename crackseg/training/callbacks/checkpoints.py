"""The callback that writes a run's best.ckpt and last.ckpt."""

import time
from copy import deepcopy
from typing import Any

import lightning
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import (
    Checkpoint,
    GradientAccumulationScheduler,
    StochasticWeightAveraging,
)

from crackseg.errors import Interrupted
from crackseg.io.files import write_atomically
from crackseg.runs.directory import FORMAT_VERSION, RunDirectory
from crackseg.training.callbacks.metric_history import MetricHistory, is_validated
from crackseg.training.callbacks.signals import StopOnSignal, reduce_max

SAVE_INTERVAL_SECONDS = 60
MAX_SAVING_TIME_FRACTION = 0.02
# These act in on_train_epoch_start, which Lightning skips when it resumes within an epoch.
EPOCH_START_CALLBACKS = (StochasticWeightAveraging, GradientAccumulationScheduler)


def _is_training_done(trainer: Trainer) -> bool:
    """Return whether the latest batch was the final one."""
    epoch_count, step_count = trainer.current_epoch + trainer.is_last_batch, trainer.global_step
    can_stop = epoch_count >= (trainer.min_epochs or 0) and step_count >= (trainer.min_steps or 0)
    is_at_limit = step_count == trainer.max_steps or epoch_count == trainer.max_epochs
    return is_at_limit or (trainer.should_stop and can_stop)


class RunCheckpoint(StopOnSignal, Checkpoint):
    """Saves after epochs, periodically, on a stop signal and at the end of training.

    An epoch on a GPU can be shorter than a save, so saves are rate-limited. The best weights are
    held in memory until the next one. As a `Checkpoint`, this runs after the other callbacks.
    """

    def __init__(self, run: RunDirectory, history: MetricHistory) -> None:
        super().__init__()
        self.run, self.history = run, history
        self._is_finished = False
        self._save_time, self._min_interval = time.monotonic(), 0.0
        self._interval: float = SAVE_INTERVAL_SECONDS
        self._validated_state: dict[str, Any] = {}
        self._pending_best: dict[str, Any] | None = None

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.update(format_version=FORMAT_VERSION, is_finished=self._is_finished)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # Lightning does not store that a callback such as EarlyStopping has ended the training.
        if trainer.ckpt_path == self.run.last_checkpoint and checkpoint.get("is_finished"):
            trainer.should_stop = True
        data = trainer.datamodule  # type: ignore[attr-defined]
        if type(data).__qualname__ not in checkpoint:  # release 0.1.0 stored no datamodule state
            progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
            data.load_state_dict({"batch_count": progress["total"]["processed"]})

    def _set_best(self, trainer: Trainer, module: LightningModule, state: dict[str, Any]) -> None:
        self._pending_best = {
            "epoch": trainer.current_epoch,
            "global_step": trainer.global_step,
            "pytorch-lightning_version": lightning.__version__,
            "format_version": FORMAT_VERSION,
            "state_dict": state,
        }
        module.on_save_checkpoint(self._pending_best)

    def _save(self, trainer: Trainer) -> None:
        self._save_time, self._interval = time.monotonic(), SAVE_INTERVAL_SECONDS
        if not trainer.is_global_zero:  # writes nothing, but every rank must take part
            return trainer.save_checkpoint(self.run.last_checkpoint, weights_only=False)
        if self._pending_best:
            with write_atomically(self.run.best_checkpoint) as path, path.open("wb") as file:
                torch.save(self._pending_best, file)
            self._pending_best = None
        # Lightning moves the file in from the temporary directory, which is not always atomic.
        with write_atomically(self.run.last_checkpoint) as path:
            trainer.save_checkpoint(path, weights_only=False)
        self._min_interval = (time.monotonic() - self._save_time) / MAX_SAVING_TIME_FRACTION

    def _save_if_due(self, trainer: Trainer) -> None:
        elapsed = time.monotonic() - self._save_time
        is_due = trainer.is_global_zero and elapsed > max(self._interval, self._min_interval)
        signum, should_save = reduce_max(trainer, self.signum, int(is_due))
        if signum or should_save:
            self._save(trainer)
        if signum:
            trainer.strategy.barrier()  # until the file is renamed
            raise Interrupted(signum)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if _is_training_done(trainer):
            # Validate the final weights, even between two scheduled validations.
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1
        elif any(isinstance(item, EPOCH_START_CALLBACKS) for item in trainer.callbacks):  # type: ignore[attr-defined]
            self.stop_if_signaled(trainer)
        # Resuming from an epoch's last batch would skip its validation, and resuming from within
        # an accumulated step would lose gradients.
        elif not trainer.is_last_batch and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self._save_if_due(trainer)

    def on_validation_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int, *_: Any
    ) -> None:
        # WeightAveraging swaps its average into the module only for the duration of a validation.
        if batch_idx == 0 and trainer.is_global_zero:
            self._validated_state = deepcopy(module.state_dict())

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        history = self.history
        state, self._validated_state = self._validated_state, {}
        if history.has_new_row and history.best is history.rows[-1] and trainer.is_global_zero:
            is_current = is_validated(history.best)
            self._set_best(trainer, module, state if is_current else deepcopy(module.state_dict()))
        if _is_training_done(trainer):
            return
        self._interval = 0
        # With max_steps, Lightning resumes from the end of an unvalidated epoch by adding a batch
        # to it. The save then waits for the first step of the next epoch.
        has_inner_steps = trainer.num_training_batches > trainer.accumulate_grad_batches
        if trainer.max_steps == -1 or history.validation or not has_inner_steps:
            self._save_if_due(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        history = self.history
        if history.candidates and (history.keeps_last or not is_validated(history.best)):
            # Weight averaging callbacks have just transferred their result into the module.
            self._set_best(trainer, module, module.state_dict())
        self._is_finished = True
        self._save(trainer)
        self.stop_if_signaled(trainer)
