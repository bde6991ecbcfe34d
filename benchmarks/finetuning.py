"""`crackseg finetune` on every fourth CrackSC image, from the shipped weights and from ImageNet."""

import shutil

from benchmarks.accuracy import score_samples
from benchmarks.timing import time_command
from crackseg import Model
from crackseg.data.download import get_dataset_directory
from crackseg.data.samples import folder_samples
from crackseg.io.matching import match_directories
from crackseg.runs import read_record

VARIANTS = {"finetune": [], "finetune --from_imagenet": ["--from_imagenet"]}
LEAST_SUPPORTS = (100, 500)  # finetune's default, and the shipped model's


def split_dataset(train_directory, test_directory):
    root = get_dataset_directory("cracksc", None)
    for index, pair in enumerate(match_directories(root / "image", root / "label").values()):
        for path, name in zip(pair, ("images", "masks"), strict=True):
            destination = (test_directory if index % 4 else train_directory) / name
            destination.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, destination)


def run(options):
    train_directory, test_directory = (options.runs / f"cracksc_{s}" for s in ("train", "test"))
    split_dataset(train_directory, test_directory)
    samples = folder_samples(test_directory / "images", test_directory / "masks", str)
    rows = [{"model": "shipped", **score_samples(Model(device="cpu"), samples)}]
    for name, arguments in VARIANTS.items():
        run_directory = options.runs / name.replace(" --", "_")
        if not (run_directory / "results.json").exists():
            time_command("finetune", train_directory, *arguments, "--run_dir", run_directory)
        step_count = read_record(run_directory / "results.json")["training"]["steps"]
        model = Model(run_directory, "cpu")
        for least_support in LEAST_SUPPORTS:
            model.backend.net.least_support = least_support
            row = {"model": name, "steps": step_count, "least_support": least_support}
            rows.append(row | score_samples(model, samples))
    return {"finetuning": rows}
