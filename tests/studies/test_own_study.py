"""A user's study file, from its validation to its report."""

import csv
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from crackseg.config.catalog import load_study
from crackseg.config.resolver import format_options
from crackseg.studies import run_study
from crackseg.studies.planning import plan_jobs
from crackseg.training import Experiment
from tests.helpers import read_results, run_cli

OPTIONS = ["--wandb.mode=disabled"]
NET = """
from torch import nn

class Pointwise(nn.Conv2d):
    def __init__(self, bias: bool = True):
        super().__init__(3, 1, 1, bias=bias)
"""
EXPERIMENT = """
extends: quickstart
trainer: {max_epochs: 2, accelerator: cpu}
model.net: own_study_nets.Pointwise
data:
  init_args: {train_images: 10, test_images: 5, image_size: 48, crop_size: 32, batch_size: 4}
data.steps_per_epoch: 2
"""
STUDY = """
tables:
  - name: losses
    columns: [cl_dice, ods, val_f1, gflops]
    rows:
      - [Dice, nets/mine.yaml]
      - label: BCE & Dice
        experiment: nets/mine.yaml
        overrides:
          model.loss: crackseg.training.losses.BCEDiceLoss
          model.loss.bce_weight: 0.7
      - {label: Dark, experiment: nets/mine.yaml, test_overrides: {data.brightness: 0.5}}
"""


@pytest.fixture
def study_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    sys.modules.pop("own_study_nets", None)
    Path("paper/nets").mkdir(parents=True)
    Path("paper/own_study_nets.py").write_text(NET)
    Path("paper/nets/mine.yaml").write_text(EXPERIMENT)
    Path("paper/mine.yaml").write_text(STUDY)
    return Path("paper/mine.yaml")


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_loss_ablation_is_one_table_that_the_report_finds_again(study_path, in_process_jobs):
    result = run_cli("study", study_path, *OPTIONS)
    assert result.exit_code == 0, result.stderr
    assert result.stdout.count("## ") == 1
    assert "has loss=BCEDiceLoss(bce_weight=0.7" in result.stdout
    assert "clDice difference" in result.stdout
    assert "Dark, test brightness=0.5" in result.stdout
    plain, overridden = map(
        read_results, sorted(Path("runs/full").glob("*/seed0"), key=lambda p: p.parts)
    )

    assert plain["training"]["steps"] == 4  # no budget has replaced the experiment's schedule

    Path("paper/own_study_nets.py").write_text(NET.replace("1, 1,", "1, 3, padding=1,"))
    edited = run_cli("study", study_path, *OPTIONS)
    edited.assert_failed("mine/seed0: the code of own_study_nets.Pointwise has changed")
    Path("paper/own_study_nets.py").write_text(f"{NET}\nclass Second(Pointwise): ...")

    loss, weight = (line for line in STUDY.splitlines(keepends=True) if "model.loss" in line)
    study_path.write_text(STUDY.replace("BCE & Dice", "Both").replace(loss + weight, weight + loss))
    renamed = run_cli("study", study_path, *OPTIONS)
    assert "2 runs, 2 finished" in renamed.stderr

    shutil.rmtree("paper")
    shutil.move("runs", "moved")
    assert run_cli("report", "moved").exit_code == 0
    assert Path("moved/report/tables.md").read_text("utf-8") == renamed.stdout[:-1]
    for row, record in zip(
        read_csv_rows("moved/report/tables.csv"), [plain, overridden], strict=False
    ):
        expected = record["scores"]["ods"], record["validation"]["f1"]
        assert (float(row["ods"]), float(row["val_f1"])) == pytest.approx(expected, rel=1e-5)
    assert "View to save: losses" in run_cli("dashboard", "moved", "--dry_run").stdout


def test_row_overrides_win_over_the_options(study_path, in_process_jobs):
    options = ["--model.loss=crackseg.training.losses.CropDiceLoss", "--wandb.mode=disabled"]
    result = run_study(study_path, "full", only=["BCE & Dice"], overrides=options)
    [directory] = result.directories
    assert read_results(directory)["training"]["loss"]["class_path"].endswith(".BCEDiceLoss")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("384 px crops, zoom 2", ["384 px crops, zoom 2"]),
        ("Zoom 2,384 px crops", ["Zoom 2", "384 px crops"]),
        ("No zoom Whole images", ["No zoom", "Whole images"]),
    ],
)
def test_only_accepts_labels_with_spaces_and_commas(names, expected):
    jobs = plan_jobs(load_study("recipe"), "cpu", Path("runs"), [0], None, [names], [], [], [])
    assert [job.title.removesuffix(", seed 0") for job in jobs] == expected


def test_fit_imports_the_modules_beside_a_config_but_not_in_a_run(study_path):
    shutil.copy("paper/nets/mine.yaml", "paper/experiment.yaml")
    result = run_cli("fit", "--config=paper/experiment.yaml", "--run_dir=run", *OPTIONS)
    assert result.exit_code == 0, result.stderr
    shutil.move("paper/own_study_nets.py", "run")
    shutil.rmtree("paper")
    del sys.modules["own_study_nets"]
    run_cli("test", "--config=run/config.yaml").assert_failed("own_study_nets", "PYTHONPATH")


def test_overrides_mean_the_same_as_a_config_file():
    text = """
    trainer: {callbacks: [{class_path: EarlyStopping, init_args: {monitor: val/f1}}]}
    model:
      init_args:
        net: {init_args: {options: {decoder_attention_type: scse}}}
        learning_rate: 1e-4
        loss: {init_args: {smoothing: 2}, class_path: crackseg.training.losses.BCEDiceLoss}
    data: {class_path: Crack500, init_args: {five_crops: {size: 48}, steps_per_epoch: null}}
    data.augmentation.zoom: 2
    """
    (path := Path("overrides.yaml")).write_text(text)
    options = format_options(yaml.safe_load(text), path)
    expected = Experiment(["resunet34_deepcrack", "smoke", path]).resolved
    assert Experiment(["resunet34_deepcrack", "smoke"], options).resolved == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("val_f1", "val/f1", "val_f1"),
        ("overrides:\n", "override:\n", "tables.0.rows.1.override"),
        ("[Dice, nets/mine.yaml]", "[Dice]", "experiment"),
        ("[Dice, nets/mine.yaml]", "[Dice, mine2.yaml]", "There is no config"),
        ("[Dice, nets/mine.yaml]", "[Dice, mine.yaml]", "would share the run mine"),
        ("[Dice, nets/mine.yaml]", "[Dark, quickstart]", "repeats the label Dark"),
        ("nets/mine.yaml]", "nets/mine.yaml, [1, 1, 1, 1, 1]]", "more paper values"),
        ("model.loss.bce_weight", "seed_everything", "sets seed_everything"),
        ("bce_weight", "bce_wieght", 'settings of "BCE & Dice, seed 0"'),
        ("data.brightness", "data.brightnes", "a row's test of"),
        ("data.brightness: 0.5", "run_dir: other", "sets run_dir"),
        ("    rows:", "    reference: Dyce\n    rows:", "reference='Dyce'"),
        ("    rows:", "    intervals: [iou]\n    rows:", "intervals="),
        (STUDY, EXPERIMENT, "not a valid study"),
    ],
)
def test_invalid_study_is_refused_before_any_run(study_path, old, new, expected):
    study_path.write_text(STUDY.replace(old, new, 1))
    run_cli("study", study_path, *OPTIONS).assert_failed(expected)
    assert not Path("runs").exists()
