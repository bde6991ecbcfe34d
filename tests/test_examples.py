"""The examples, offline. Their `lightning fit` runs in this process, which saves its start-up."""

import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from crackseg.config.catalog import load_study
from crackseg.studies.columns import COLUMNS
from crackseg.studies.planning import plan_jobs
from tests.helpers import ROOT, TINY_RUN_ARGUMENTS, run_cli

FAST = [*TINY_RUN_ARGUMENTS, "--model.net=tests.helpers.CustomNet", "--trainer.max_epochs=1"]


def run_script(path, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [path, *arguments])
        runpy.run_path(str(ROOT / path), run_name="__main__")


def test_optuna_search_selects_on_validation_and_leaves_the_test_to_the_user(monkeypatch, capsys):
    scores, check_output = [], subprocess.check_output

    def run_fit(command, **options):
        if "crackseg" not in command:
            return check_output(command, **options)
        scores.append(run_cli(*command[3:]).json())
        return json.dumps(scores[-1])

    monkeypatch.setattr(subprocess, "check_output", run_fit)
    run_script("examples/optuna_search.py", "--trials=2", *FAST)
    assert [trial["images"] for trial in scores] == [3, 3]  # the test split has 5
    assert not list(Path("runs").rglob("results.json"))
    output = capsys.readouterr().out
    assert f"F1: {max(trial['f1'] for trial in scores):.4f}" in output
    command = shlex.split(output.rpartition("lightning ")[2])
    assert run_cli(*command, "--json").json()["images"] == 5


def test_wandb_trial_takes_the_sweeps_parameters_and_skips_the_test(monkeypatch):
    sweep = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_text())
    values = {key: {"value": parameter["max"]} for key, parameter in sweep["parameters"].items()}
    *_, config, _ = sweep["command"]
    arguments = [config, *FAST[2:], *create_sweep_command_args({"args": values})["args"]]
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "trial")
    monkeypatch.setattr(os, "execv", lambda _, command: run_cli(*command[3:]))
    run_script(sweep["program"], *arguments)
    run = Path("runs/sweeps/sweep/trial")
    assert (run / "model.safetensors").exists() and not (run / "results.json").exists()
    assert "learning_rate: 0.03" in (run / "config.yaml").read_text()
    assert sweep["metric"]["name"] in (run / "metrics.csv").read_text().splitlines()[0].split(",")


def test_own_study_shares_a_run_between_its_tables():
    study = load_study(ROOT / "examples/own_study/study.yaml")
    jobs = plan_jobs(study, "full", Path("runs"), [0], None, [], [], [], [])
    assert [len(job.commands) for job in jobs] == [2, 1, 1]
    assert {key for table in study.tables for key in table.columns} <= COLUMNS.keys()
