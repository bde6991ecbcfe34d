"""Creating the optimizer and the learning rate scheduler of a LightningModule."""

import inspect
from collections.abc import Callable
from typing import Any

from lightning import Trainer
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from crackseg.errors import require
from crackseg.training.schedules import Schedule


def create_optimizer(
    trainer: Trainer,
    factory: Callable[..., Optimizer] | None,
    groups: list[dict[str, Any]],
    options: dict[str, Any],
    is_compiled: bool,
) -> Optimizer:
    """Call `factory`, or else AdamW, with the parameter `groups` and the unbound `options`."""
    if factory is None:
        # In fp16 a fused optimizer unscales the gradients itself, too late for clipping. In bf16
        # clipping it has not run on a GPU, so it is part of the compiled path only.
        precisions = ["32-true", "bf16-mixed"] if is_compiled else ["32-true"]
        fused = not trainer.gradient_clip_val or trainer.precision in precisions
        return AdamW(groups, betas=(0.9, 0.99), fused=fused, **options)
    bound = getattr(factory, "keywords", {})  # of a functools.partial
    unbound = inspect.signature(factory).parameters.keys() - bound
    return factory(groups, **{key: options[key] for key in options.keys() & unbound})


def configure_scheduler(
    trainer: Trainer,
    optimizer: Optimizer,
    schedule: Schedule | Callable[[Optimizer], LRScheduler],
    interval: str | None,
) -> dict[str, Any]:
    """Return the `lr_scheduler` entry of `configure_optimizers`."""
    if isinstance(schedule, Schedule):
        step_count = trainer.estimated_stepping_batches
        decay = LambdaLR(optimizer, lambda step: schedule.factor(step / step_count))
        return {"scheduler": decay, "interval": "step"}
    scheduler = schedule(optimizer)
    default_interval = "step" if isinstance(scheduler, OneCycleLR | CyclicLR) else "epoch"
    config = {"scheduler": scheduler, "interval": interval or default_interval}
    if isinstance(scheduler, ReduceLROnPlateau):
        default_monitor = "val/loss" if scheduler.mode == "min" else "val/f1"
        config["monitor"] = getattr(scheduler, "monitor", default_monitor)
        config["frequency"] = trainer.check_val_every_n_epoch or 1
    return config


def get_epoch_plateau_configs(trainer: Trainer) -> list[LRSchedulerConfig]:
    return [
        c for c in trainer.lr_scheduler_configs if c.reduce_on_plateau and c.interval == "epoch"
    ]


def step_plateau_schedulers(trainer: Trainer) -> None:
    """Step each per-epoch `ReduceLROnPlateau`, instead of Lightning.

    Lightning steps it after the epoch's checkpoint is saved, and not at all in the first epoch
    after resuming, so a resumed run would lose up to two steps.
    """
    metrics = trainer.callback_metrics
    for config in get_epoch_plateau_configs(trainer):
        if (trainer.current_epoch + 1) % config.frequency == 0:
            require(
                config.monitor in metrics or not config.strict,
                f"ReduceLROnPlateau monitors {config.monitor}, which is not logged. "
                f"Enable validation, or monitor one of {', '.join(metrics)}.",
            )
            if config.monitor in metrics:
                config.scheduler.step(metrics[config.monitor])  # type: ignore[arg-type]
