"""Training and inference on a CUDA GPU, with generated images."""

import logging
import sys
import tempfile
import time
from functools import partial

import lightning
import numpy as np
import torch

from benchmarks.networks import INPUT_SHAPE, NETS, create_backend
from benchmarks.timing import time_function, time_python
from benchmarks.training import create_trainer, read_clock
from crackseg import Model
from crackseg.data.datamodules.generated import generate_sample
from crackseg.errors import require
from crackseg.inference.tiling import predict_tiled
from crackseg.training import Experiment, fit_and_validate, hardware

DEVICE = "cuda"
# The warm-up includes compilation, the capture of the CUDA graphs and the first checkpoint.
WARMUP_STEPS, STEP_COUNT = 40, 240
BASELINE, CRACKSEG, COMPILED = "Lightning's defaults", "crackseg", "compiled"
# The steps of an epoch on DeepCrack.
EPOCH_LENGTHS = {"sead_deepcrack": 34, "fusion_deepcrack": 444, "hairline_deepcrack": 800}
OVERRIDES = [
    *("--data=GeneratedCracks", "--data.image_size=384", "--data.five_crops=null"),
    *("--data.train_images=40", "--data.test_images=1", "--model.pretrained=false"),
    *("--trainer.max_epochs=-1", "--trainer.check_val_every_n_epoch=1000", "--wandb.mode=offline"),
]
FETCH_ACTION = "[_TrainingEpochLoop].train_dataloader_next"
COLD_START_SCRIPT = """
import crackseg, numpy, sys
crackseg.Model(device=sys.argv[1]).segment(numpy.zeros((384, 544), "uint8"))
"""


class StepTimer(lightning.Callback):
    """Synchronizes only twice, so that the CPU can enqueue work ahead of the GPU."""

    def __init__(self):
        self.timestamps = [time.perf_counter()]

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.global_step in (WARMUP_STEPS, STEP_COUNT):
            self.timestamps.append(read_clock(module.device))


def time_training(name, variant, *overrides):
    """Return the seconds of a step, of its wait for the loader, and of the warm-up."""
    with tempfile.TemporaryDirectory() as directory:
        options = [f"--trainer.max_steps={STEP_COUNT}", f"--run_dir={directory}"]
        options += [
            f"--data.steps_per_epoch={EPOCH_LENGTHS[name]}",
            "--trainer.profiler=SimpleProfiler",
        ]
        options += [f"--model.compiled={variant == COMPILED}".lower()]
        options += [f"--trainer.callbacks+={__name__}.StepTimer"]
        experiment = Experiment([name], [*OVERRIDES, *options, *overrides])
        [timer], profiler = (
            experiment.config_init.trainer[key] for key in ("callbacks", "profiler")
        )
        if variant == BASELINE:
            torch.backends.cudnn.benchmark = False  # an earlier Trainer has set this global flag
            trainer, module = create_trainer(experiment, True, timer, max_steps=STEP_COUNT)
            trainer.fit(module, experiment.datamodule)
        else:
            fit_and_validate(experiment)  # `lightning fit --skip_test`
    created, start, end = timer.timestamps
    timed_count = STEP_COUNT - WARMUP_STEPS
    wait_seconds = sum(profiler.recorded_durations[FETCH_ACTION][WARMUP_STEPS:])
    return (end - start) / timed_count, wait_seconds / timed_count, start - created


def _compare_training():
    step_rows, detail_rows = [], []
    for name in EPOCH_LENGTHS:
        step_rows.append(row := {"case": name})
        for variant in (BASELINE, CRACKSEG, COMPILED):
            print(f"Timing: {name}, {variant}", file=sys.stderr)
            step_seconds, wait_seconds, warmup_seconds = time_training(name, variant)
            row[variant] = round(1000 * step_seconds, 1)
            if variant != BASELINE:
                details = {
                    "times as fast": round(row[BASELINE] / row[variant], 2),
                    "data wait": round(wait_seconds / step_seconds, 3),
                    "warm-up seconds": round(warmup_seconds),
                }
                detail_rows.append({"case": name, "variant": variant, **details})
    return {"milliseconds a step": step_rows, "training": detail_rows}


def _time_cold_start(device):
    return time_python("-c", COLD_START_SCRIPT, device).seconds


def _list_timers():
    """Yield (table, row, column, function that returns seconds)."""
    large_image = np.tile(generate_sample(500, 0)[0], (6, 8, 1))
    small_image = large_image[: INPUT_SHAPE[2], : INPUT_SHAPE[3]].copy()
    for name, (config, sizes) in NETS.items():
        backend = create_backend(config, DEVICE, **dict.fromkeys(sizes, 256))
        predict = partial(predict_tiled, backend, small_image, backend.image_size)
        yield "milliseconds a photo", name, "PyTorch", partial(time_function, predict, 7)
    for device in (DEVICE, "cpu"):
        model, table = Model(device=device), "milliseconds for the shipped model"
        for column, image, count in (("544x384", small_image, 15), ("12 MP", large_image, 2)):
            timer = partial(time_function, partial(model.segment, image), count)
            yield table, device, column, timer
        yield table, device, "cold start", partial(_time_cold_start, device)


def run(options):
    require(torch.cuda.is_available(), "--parts gpu needs a CUDA GPU, and PyTorch finds none.")
    logging.disable(logging.WARNING)
    timers, tables = list(_list_timers()), {}
    training_tables = _compare_training()
    for phase in ("Warming up", "Timing"):
        for table, row, column, timer in timers:
            print(f"{phase}: {table}, {row}, {column}", file=sys.stderr)
            torch.backends.cudnn.benchmark = False  # a Trainer sets this flag globally
            cells = tables.setdefault(table, {}).setdefault(row, {"case": row})
            cells[column] = round(1000 * timer(), 1)
    device = {
        "device": torch.cuda.get_device_name(),
        "precision": hardware.select_precision(DEVICE),
    }
    inference_tables = {title: list(rows.values()) for title, rows in tables.items()}
    return {"gpu": [device]} | training_tables | inference_tables
