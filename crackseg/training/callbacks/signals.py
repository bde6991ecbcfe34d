"""The callback that stops all ranks between two batches when a signal arrives."""

import signal
import threading
import time
from typing import Any

import torch
from lightning import Callback, Trainer

from crackseg.errors import DUPLICATE_SIGNAL_SECONDS, STOP_SIGNALS, Interrupted


def reduce_max(trainer: Trainer, *values: int) -> list[int]:
    """Return the maximum of each value over all ranks."""
    if trainer.world_size == 1:
        return list(values)
    tensor = torch.tensor(values, device=trainer.strategy.root_device)
    return list(trainer.strategy.reduce(tensor, reduce_op="max").tolist())


class StopOnSignal(Callback):
    """Raises `Interrupted` after the current batch, or at once on a second signal."""

    def __init__(self) -> None:
        self.signum, self._signal_time = 0, 0.0

    def _handle_signal(self, signum: int, frame: object) -> None:
        if not self.signum:
            self.signum, self._signal_time = signum, time.monotonic()
        elif time.monotonic() - self._signal_time > DUPLICATE_SIGNAL_SECONDS:
            raise Interrupted(signum)

    def _install_handlers(self, *_: Any, **__: Any) -> None:
        # These replace Lightning's, which exit with 0, block under DDP or requeue a SLURM job.
        # The Trainer restores the earlier handlers in its teardown.
        if threading.current_thread() is threading.main_thread():
            for signum in STOP_SIGNALS:
                signal.signal(signum, self._handle_signal)

    def stop_if_signaled(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        [signum] = reduce_max(trainer, self.signum)
        if signum:
            raise Interrupted(signum)

    on_train_start = on_validation_start = on_test_start = _install_handlers
    on_validation_batch_end = on_test_batch_end = on_train_end = on_test_end = stop_if_signaled
