"""Creating a Trainer with defaults for the hardware, and reporting its configuration errors."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from crackseg.errors import InputError, involves_user_code, require
from crackseg.training import hardware
from crackseg.training.callbacks.progress_bar import ProgressReporter
from crackseg.training.distributed import SyncBatchNorm

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
# The packages that validate configured values.
_VALIDATORS = ("lightning.", "torch.optim.", "albumentations.")


@contextmanager
def translate_config_errors() -> Iterator[None]:
    """Raise InputError if a library rejects a setting. Errors in user code keep their traceback."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Halve --data.batch_size, and double "
            "--trainer.accumulate_grad_batches to keep the effective batch size."
        ) from error
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_validation = frame.f_globals.get("__name__", "").startswith(_VALIDATORS)
        if is_validation and not involves_user_code(error):
            raise InputError(str(error).strip()) from error
        raise


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


@translate_config_errors()
def create_trainer(options: dict[str, Any], extra_callbacks: Sequence[Callback]) -> Trainer:
    """Create a Trainer from its keyword arguments. `extra_callbacks` follow the configured ones."""
    device_type = hardware.get_device_type(options["accelerator"])
    callbacks = [*_to_list(options["callbacks"]), *extra_callbacks]
    has_progress_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    shows_progress = options["enable_progress_bar"] is not False
    if shows_progress and not has_progress_bar:
        callbacks.append(ProgressReporter())
    derived: dict[str, Any] = {
        "precision": options["precision"] or hardware.select_precision(device_type),
        "callbacks": callbacks,
        "enable_progress_bar": shows_progress and has_progress_bar,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "sync_batchnorm": False,
    }
    if options["sync_batchnorm"] and device_type == "cuda":  # torch supports no other device
        derived["plugins"] = [*_to_list(options["plugins"]), SyncBatchNorm()]
    if options["benchmark"] is None:
        derived["benchmark"] = not options["deterministic"]
    hardware.keep_freed_memory()
    trainer = Trainer(**options | derived)
    require(
        trainer.precision in PRECISIONS,
        f"Expected trainer.precision in {', '.join(PRECISIONS)}, got {trainer.precision}.",
    )
    device_count = trainer.num_devices * trainer.num_nodes
    require(
        trainer.world_size == device_count,
        f"The config asks for {device_count} devices, but the launcher started "
        f"{trainer.world_size} processes. Start one per device, as with SLURM's --ntasks-per-node.",
    )
    return trainer
