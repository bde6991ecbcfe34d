"""Training time until Hairline reaches the validation F1 of ResU-Net34 after 15 minutes."""

import json
import math
from pathlib import Path

from benchmarks.timing import time_command

UNET_SECONDS = 15 * 60
CALIBRATION_STEPS = 12
HAIRLINE_STEPS = (125, 250, 500, 1000, 2000, 4000)
METRICS = ("f1", "f1_per_image")
# Only validation scores are compared.
SKIP_TEST = "--trainer.limit_test_batches=1"


def add_arguments(parser):
    parser.add_argument(
        "--runs", type=Path, default=Path("runs/race"), help="runs are kept here, and resumed"
    )


def _fit_experiment(runs_directory, experiment, step_count, *overrides, epoch_count=1):
    """Train with a schedule of `step_count` steps. The reported time includes validation."""
    run_directory = runs_directory / f"{experiment}-{step_count}"
    time_command(
        "fit",
        f"--config={experiment}",
        f"--run_dir={run_directory}",
        f"--trainer.max_steps={step_count}",
        f"--data.steps_per_epoch={math.ceil(step_count / epoch_count)}",
        "--wandb.mode=disabled",
        "--trainer.accelerator=cpu",
        *overrides,
    )
    results = json.loads((run_directory / "results.json").read_text())
    row = {"run": experiment, "steps": step_count, "seconds": results["training_seconds"]}
    return row | {metric: round(results["validation"][metric], 4) for metric in METRICS}


def estimate_unet_steps(seconds, runs_directory):
    """Return the number of training steps that ResU-Net34 completes in `seconds`."""
    overrides = "--trainer.limit_val_batches=1", SKIP_TEST
    row = _fit_experiment(runs_directory, "resunet34_usual", CALIBRATION_STEPS, *overrides)
    return round(seconds / row["seconds"] * CALIBRATION_STEPS)


def run(options):
    unet_steps = estimate_unet_steps(UNET_SECONDS, options.runs)
    rows = [unet := _fit_experiment(options.runs, "resunet34_usual", unet_steps, epoch_count=3)]
    for step_count in HAIRLINE_STEPS:
        row = _fit_experiment(options.runs, "hairline_deepcrack", step_count, SKIP_TEST)
        rows.append(row | {"fraction of U-Net's time": round(row["seconds"] / unet["seconds"], 3)})
        if all(row[metric] >= unet[metric] for metric in METRICS):
            break
    return {"race": rows}
