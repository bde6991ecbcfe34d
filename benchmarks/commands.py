"""Wall time of every command on N of DeepCrack's training images, start-up included."""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.segmenting import get_deepcrack_directory
from benchmarks.timing import time_command, time_python
from crackseg.config.catalog import get_study_experiments
from crackseg.errors import require

API_SCRIPT = """
import pathlib, sys
from crackseg import Model
from crackseg.measure import measure
model = Model(device="cpu")
for path in pathlib.Path(sys.argv[1]).iterdir():
    prediction = model.segment(path)
    measure(prediction.mask, photo=prediction.photo)
"""
# With a fixed step count, only validating the data, loading and testing scale with N.
FINETUNE_OPTIONS = ["--trainer.max_steps=10", "--wandb.mode=disabled", "--trainer.accelerator=cpu"]


def add_arguments(parser):
    parser.add_argument(
        "--image_counts", type=int, nargs="+", default=[10, 100], help="N, default: %(default)s"
    )
    parser.add_argument(
        "--checkout", type=Path, help="time the commands of this checkout of crackseg instead"
    )


def _write_inputs(directory, label_paths):
    """Write the dataset `set`, and every fifth label stacked into `stacked.png`."""
    for name in ("images", "masks"):
        (directory / "set" / name).mkdir(parents=True)
    for path in label_paths:
        shutil.copy(path, directory / "set/masks")
        shutil.copy(path.parents[1] / f"train_img/{path.stem}.jpg", directory / "set/images")
    labels = [Image.open(path).convert("L") for path in label_paths[::5]]
    tiles = [label.resize((544, 384), Image.Resampling.NEAREST) for label in labels]
    Image.fromarray(np.vstack(tiles)).save(directory / "stacked.png")


def _copy_run(run_directory, output_directory, copy_count):
    """Copy a run without its weights, relabeled as seeds of the ablation experiments."""
    results = json.loads((run_directory / "results.json").read_text())
    results["training"]["public"] = results["protocol"]["public"] = True
    experiments = get_study_experiments("ablations")
    weights = shutil.ignore_patterns("checkpoints", "*.safetensors")
    for number in range(copy_count):
        copy = shutil.copytree(run_directory, output_directory / str(number), ignore=weights)
        seed, index = divmod(number, len(experiments))
        labels = {"seed": seed, "experiment": experiments[index]}
        (copy / "results.json").write_text(json.dumps(results | labels))


def _time_commands(directory, image_count, checkout):
    # `python -m` and `python -c` import crackseg from the working directory first.
    time_cli = partial(time_command, cwd=checkout)
    dataset, run, runs = directory / "set", directory / "run", directory / "runs"
    images, masks = dataset / "images", dataset / "masks"
    yield "segment", time_cli("segment", images, "--out", directory / "segmented")
    yield "inspect", time_cli("inspect", images, "--out", directory / "report")
    yield "Model.segment and measure", time_python("-c", API_SCRIPT, images, cwd=checkout)
    yield "measure, N/5 labels as one mask", time_cli("measure", directory / "stacked.png")
    yield "score", time_cli("score", directory / "segmented/masks", masks)
    yield "check", time_cli("check", dataset)
    yield "finetune, ten steps", time_cli("finetune", dataset, "--run_dir", run, *FINETUNE_OPTIONS)
    yield "test", time_cli("test", "--config", run)
    yield "predict", time_cli("predict", "--config", run, images, "--out", directory / "predicted")
    _copy_run(run, runs, image_count // 2)
    yield "report, N/2 runs", time_cli("report", runs)
    yield "dashboard --dry_run, N/2 runs", time_cli("dashboard", runs, "--dry_run")


def run(options):
    label_paths = sorted((get_deepcrack_directory() / "train_lab").glob("*.png"))
    require(
        all(10 <= count <= len(label_paths) for count in options.image_counts),
        f"Expected --image_counts from 10 to {len(label_paths)}, got {options.image_counts}.",
    )
    require(
        not options.checkout or ((options.checkout / "crackseg").is_dir() and not options.save),
        f"--checkout {options.checkout} must contain the crackseg package, and excludes --save.",
    )
    rows = {}
    for count in sorted(options.image_counts):
        with tempfile.TemporaryDirectory() as directory:
            _write_inputs(Path(directory), label_paths[:: len(label_paths) // count][:count])
            for command, usage in _time_commands(Path(directory), count, options.checkout):
                print(f"{command}, N={count}: {usage.seconds:.1f} s", file=sys.stderr)
                row = rows.setdefault(command, {"command": command})
                row[f"seconds, N={count}"] = round(usage.seconds, 2)
                if count == max(options.image_counts):
                    row["peak GB"] = round(usage.peak_gb, 2)
    return {"commands": list(rows.values())}
