"""However a run is interrupted, the same command gives exactly the uninterrupted result."""

import signal
from functools import cache, partial
from pathlib import Path

import pytest
import torch

from crackseg.training.callbacks import checkpoints
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    TINY_RUN_ARGUMENTS,
    run_cli,
    run_fit,
    run_subprocess,
)
from tests.training.utilities import FAST, assert_equal_runs, run_until_signal

DROPOUT = [*FAST, "--model.net.dropout=0.5"]
# With this threshold no epoch counts as an improvement, so each one lowers the learning rate.
PLATEAU = ["=torch.optim.lr_scheduler.ReduceLROnPlateau", ".patience=0", ".threshold=0.99"]
SWA = ["+=StochasticWeightAveraging", ".swa_lrs=0.01", ".swa_epoch_start=2"]
CONFIGS = {
    "swa": [*FAST, "--trainer.max_epochs=5", *(f"--trainer.callbacks{option}" for option in SWA)],
    "plateau": [*FAST, *(f"--model.schedule{option}" for option in PLATEAU)],
    "StepLR": [*FAST, "--model.schedule=StepLR", "--model.schedule.step_size=1"],
    "sead": TINY_RUN_ARGUMENTS,
    "dropout": DROPOUT,
    "rare validation": [*DROPOUT, "--trainer.max_steps=9", "--trainer.check_val_every_n_epoch=5"],
    "accumulation": [*DROPOUT, "--trainer.accumulate_grad_batches=2", "--data.steps_per_epoch=5"],
    "svm": [
        *("-c", "svm_ccic", "-c", "smoke", "--wandb.mode=disabled"),
        *("--data.steps_per_epoch=3", "--trainer.max_steps=9"),
    ],
}


@pytest.fixture(scope="module")
def get_uninterrupted_run(tmp_path_factory):
    @cache
    def get_run(name):
        run_fit(directory := tmp_path_factory.mktemp("uninterrupted"), base=CONFIGS[name])
        return directory

    return get_run


@pytest.fixture
def assert_resumes(get_uninterrupted_run):
    def check(name):
        assert not Path("run/results.json").exists()
        run_fit(Path("run"), SIGNAL_SENDER_ARGUMENT, base=CONFIGS[name])
        assert_equal_runs(Path("run"), get_uninterrupted_run(name))

    return check


@pytest.mark.parametrize(
    ("name", "schedule", "saved_step"),
    [
        ("sead", "on_train_batch_start 3", 4),
        ("dropout", "on_train_batch_start 5", 3),  # an epoch is saved once it is validated
        ("dropout", "on_validation_start 9", 6),
        ("dropout", "on_train_end 9", 9),
        ("rare validation", "on_train_batch_start 2", 4),
        ("accumulation", "on_train_batch_start 3", 4),
        ("plateau", "on_train_batch_start 3", 4),
        ("plateau", "on_validation_start 9", 6),
        ("StepLR", "on_validation_start 9", 6),
        ("swa", "on_train_batch_start 6", 6),
        ("svm", "on_train_batch_start 4", 5),
    ],
)
def test_sigterm(name, schedule, saved_step, monkeypatch, assert_resumes):
    handler = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(checkpoints, "MAX_SAVING_TIME_FRACTION", 1e9)  # saves every epoch
    assert (
        "resumes"
        in run_until_signal(
            schedule, *CONFIGS[name], SIGNAL_SENDER_ARGUMENT, "--run_dir=run"
        ).stderr
    )
    assert signal.getsignal(signal.SIGTERM) == handler
    assert torch.load("run/checkpoints/last.ckpt")["global_step"] == saved_step
    assert_resumes(name)


def test_slurm_warning_signal_stops_without_requeueing(monkeypatch, assert_resumes):
    variables = dict.fromkeys(("PROCID", "LOCALID", "NODEID"), "0")
    for name, value in (variables | {"NTASKS": "1", "JOB_NAME": "job", "JOB_ID": "1"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with monkeypatch.context() as patch:
        patch.setenv("TEST_SIGNAL", "SIGUSR1 on_train_batch_start 4")
        assert (
            run_cli("fit", *DROPOUT, SIGNAL_SENDER_ARGUMENT, "--run_dir=run").exit_code
            == 128 + signal.SIGUSR1
        )
    assert not list(Path().rglob("hpc*"))
    assert_resumes("dropout")
    run_cli("fit", *FAST, "--trainer.devices=2").assert_failed("asks for 2 devices")


@pytest.mark.parametrize(("name", "exit_code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_signal_to_the_process_group(name, exit_code, assert_resumes):
    env = {"TEST_SIGNAL": f"{name} on_train_batch_start 4 group"}
    options = [*DROPOUT, SIGNAL_SENDER_ARGUMENT, "--data.workers=2", "--run_dir=run"]
    result = run_subprocess("fit", *options, env=env)
    assert result.exit_code == exit_code
    assert "Traceback" not in result.stderr
    assert "site-packages" not in result.stderr  # no library warning
    assert Path("run/checkpoints/last.ckpt").exists()
    assert_resumes("dropout")


def test_compiled_run_resumes_uncompiled_from_its_own_config(monkeypatch, get_uninterrupted_run):
    graphs = []

    def record_graph(graph, _, mode=None):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    options = [*DROPOUT, SIGNAL_SENDER_ARGUMENT, "--model.compiled=true", "--run_dir=run"]
    run_until_signal("on_train_batch_start 4", *options)
    assert len(graphs) == 1
    run_cli("fit", *TINY_RUN_ARGUMENTS, "--run_dir=run").assert_failed("--config run/config.yaml")
    assert run_cli("fit", "--config=run/config.yaml", "--model.compiled=false").exit_code == 0
    assert_equal_runs(Path("run"), get_uninterrupted_run("dropout"))
