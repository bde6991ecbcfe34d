"""The examples of docs/extending.md."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, run_fit, write_pairs

PAGE = (ROOT / "docs/extending.md").read_text("utf-8")
EXAMPLE_FILES = re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
COMMANDS = re.findall(r"lightning fit ([^`\n]+)", PAGE)
OVERRIDES = [
    *("--trainer.max_steps=2", "--data.batch_size=2", "--data.crop_size=32"),
    *("--model.pretrained=false", "--trainer.accelerator=cpu", "--wandb.mode=disabled"),
]


@pytest.mark.parametrize(
    ("command", "class_path"),
    list(zip(COMMANDS, ["SMPNet", "my_nets.Shallow", "my_data.Bridges"], strict=True)),
)
def test_example_trains(command, class_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, content in EXAMPLE_FILES:
        Path(name).write_text(content)
        monkeypatch.delitem(sys.modules, Path(name).stem, raising=False)
    for seed, split in enumerate(("train", "test")):
        names = [f"{split}{index // 2}_{index}" for index in range(6)]
        write_pairs(Path("bridges", split, "jpg"), Path("bridges", split, "png"), names, seed=seed)
    results = run_fit(Path("run"), *OVERRIDES, base=shlex.split(command))
    assert class_path in Path("run/config.yaml").read_text()
    assert 0 <= results["scores"]["f1"] <= 1
