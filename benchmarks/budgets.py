"""Wall time of whole training commands on DeepCrack, at the `cpu` budget and in `finetune`."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.segmenting import get_deepcrack_directory
from benchmarks.timing import time_command
from crackseg.runs import RunDirectory, read_record

FINETUNE_IMAGE_COUNT = 50


def _copy_images(directory):
    root = get_deepcrack_directory()
    for source, name in (("train_img", "images"), ("train_lab", "masks")):
        paths = sorted((root / source).iterdir(), key=lambda path: path.stem)
        (directory / name).mkdir(parents=True)
        for path in paths[:: len(paths) // FINETUNE_IMAGE_COUNT][:FINETUNE_IMAGE_COUNT]:
            shutil.copy(path, directory / name)
    return directory


def time_run(name, arguments, run_directory):
    print(f"Timing {name}", file=sys.stderr)
    usage = time_command(*arguments, "--trainer.accelerator=cpu", "--run_dir", run_directory)
    record = read_record(RunDirectory(run_directory).results)
    test_seconds = record["seconds_per_image"] * record["scores"]["images"]
    return {
        "command": name,
        **usage.to_row(),
        "training and validation": record["training_seconds"],
        "test inference": round(test_seconds, 1),
        "other": round(usage.seconds - record["training_seconds"] - test_seconds, 1),
    }


def run(options):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        dataset = _copy_images(directory / "dataset")
        commands = {f"finetune, {FINETUNE_IMAGE_COUNT} images": ["finetune", dataset]}
        for config in ("sead_deepcrack", "hairline_deepcrack"):
            arguments = ["fit", "-c", config, "-c", "cpu"]
            commands[" ".join(arguments)] = [*arguments, "--wandb.mode=offline"]
        rows = [
            time_run(title, arguments, directory / f"run{index}")
            for index, (title, arguments) in enumerate(commands.items())
        ]
    start_up = time_command("fit", "-c", "quickstart", "--print_config")
    return {"budgets": [*rows, {"command": "fit --print_config", **start_up.to_row()}]}
