"""Shared test utilities: synthetic datasets, small nets, and command runners."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning import Callback
from PIL import Image
from safetensors.torch import load_file

from crackseg.cli import main
from crackseg.data.datamodules.generated import generate_sample

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, "-m", "crackseg"]
# A run of three short epochs.
TINY_RUN_ARGUMENTS = [
    *("--config", "quickstart", "--trainer.max_epochs=3", "--model.net.width=2"),
    *("--data.train_images=10", "--data.test_images=5", "--data.image_size=48"),
    *("--data.crop_size=32", "--data.batch_size=4", "--data.steps_per_epoch=3"),
    *("--data.val_fraction=0.3", "--trainer.accelerator=cpu", "--wandb.mode=disabled"),
]


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)

    def assert_failed(self, *substrings):
        assert self.exit_code != 0
        assert "Traceback" not in self.stderr
        for substring in substrings:
            assert substring in self.stderr


def run_cli(*arguments):
    """Run a command line in this process, which avoids importing torch again."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            exit_code = main.run([*map(str, arguments)])
        except SystemExit as error:
            exit_code = error.code or 0
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())


def run_subprocess(*arguments, program=PROGRAM, env=(), **options):
    process = subprocess.run(
        [*program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        env={**os.environ, "PYTHONPATH": str(ROOT), **dict(env)},
        start_new_session=True,
        **options,
    )
    return CommandResult(process.returncode, process.stdout, process.stderr)


def run_fit(directory, *settings, base=TINY_RUN_ARGUMENTS):
    result = run_cli("fit", *base, *settings, "--run_dir", directory)
    assert result.exit_code == 0, result.stderr
    return read_results(directory)


def read_results(directory):
    return json.loads((directory / "results.json").read_text())


def read_weights(directory):
    return load_file(directory / "model.safetensors")


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def read_array(path):
    with Image.open(path) as image:
        return np.asarray(image)


def compute_mask_f1(first, second):
    """Return the F1 of two masks, at least one of which is not empty."""
    first, second = first > 0, second > 0
    assert first.shape == second.shape
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def write_pairs(image_directory, mask_directory, names, size=64, seed=0):
    for index, name in enumerate(names):
        image, mask = generate_sample(size, seed, index)
        save_image(image_directory / f"{name}.jpg", image[:, : size - index % 2 * 9])
        save_image(mask_directory / f"{name}.png", mask[:, : size - index % 2 * 9] * np.uint8(255))


def write_deepcrack(root):
    for seed, (split, image_count) in enumerate((("train", 10), ("test", 3))):
        names = [f"{seed}{index // 2}-{index % 2}" for index in range(image_count)]
        write_pairs(root / f"{split}_img", root / f"{split}_lab", names, seed=seed)


def write_crack500(root):
    for seed, split in enumerate(("train", "val", "test")):
        names = [f"2020010{seed}_12000{index}_1_1" for index in range(3)]
        write_pairs(root / f"{split}crop", root / f"{split}crop", names, seed=2 + seed)
        lines = [f"{split}crop/{name}.jpg {split}crop/{name}.png\n" for name in names]
        (root / f"{split}.txt").write_text("".join(lines))


def write_ccic(root):
    for index in range(24):
        image, _ = generate_sample(48, 7, index)
        save_image(root / "Positive" / f"{index:05}.jpg", image)
        crack_free = np.random.default_rng(index).normal(image.mean(), 3, image.shape)
        save_image(root / "Negative" / f"{index:05}.jpg", crack_free.clip(0, 255).astype(np.uint8))


class SignalSender(Callback):
    """Sends the signal that $TEST_SIGNAL names, as "SIGTERM on_train_batch_start 4 [rank]"."""

    def send_if_scheduled(self, hook, trainer):
        name, *schedule = os.environ.get("TEST_SIGNAL", "none").split()
        if schedule[:2] == [hook, str(trainer.global_step)]:
            if schedule[2:] == ["group"]:  # as a terminal does
                os.killpg(0, signal.Signals[name])
            elif schedule[2:] in ([], [str(trainer.global_rank)]):
                signal.raise_signal(signal.Signals[name])

    def on_train_batch_start(self, trainer, *_):
        self.send_if_scheduled("on_train_batch_start", trainer)

    def on_validation_start(self, trainer, *_):
        self.send_if_scheduled("on_validation_start", trainer)

    def on_test_batch_start(self, trainer, *_):
        self.send_if_scheduled("on_test_batch_start", trainer)

    def on_train_end(self, trainer, *_):
        self.send_if_scheduled("on_train_end", trainer)


SIGNAL_SENDER_ARGUMENT = "--trainer.callbacks+=tests.helpers.SignalSender"


class NameCollisionNet(torch.nn.Conv2d):
    """A user's class, whose parameter names collide with config sections."""

    def __init__(self, model: str = "small", options: dict | None = None):
        super().__init__(3, 1, 1)


class CustomNet(torch.nn.Module):
    """A user's class. Without BatchNorm, its result does not depend on how a batch is sharded."""

    def __init__(self, channels: int = 4, dropout: float = 0.0, spare_head: bool = False):
        super().__init__()
        self.head = torch.nn.Linear(1, 1) if spare_head else None
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(3, channels, 3, padding=1),
            torch.nn.Tanh(),
            torch.nn.Dropout(dropout),
            torch.nn.Conv2d(channels, 1, 3, padding=1),
        )

    def forward(self, images):
        return self.layers(images - 0.5)


class CustomPretrainedNet(CustomNet):
    def __init__(self):
        super().__init__()
        self.encoder = self.layers[0]

    def load_pretrained(self):
        if os.environ.get("TEST_HUB_IS_DOWN"):
            raise ConnectionError("the hub is down")
        torch.nn.init.constant_(self.encoder.weight, 0.25)
