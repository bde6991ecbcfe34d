"""The options and the help of `lightning fit`."""

import re
from pathlib import Path

import pytest

from tests.helpers import ROOT, TINY_RUN_ARGUMENTS, read_weights, run_cli, run_fit
from tests.training.utilities import FAST, assert_equal_weights


def test_config_in_the_docs_trains():
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/experiments.md").read_text(), re.S)
    Path("custom.yaml").write_text(text)
    settings = run_fit(Path("run"), "-c", "custom.yaml", base=FAST)["settings"]
    assert (len(settings["trainer.callbacks"]), len(settings["data.transforms"])) == (2, 2)
    assert list(Path("logs").rglob("metrics.csv"))


def test_fast_dev_run_writes_nothing():
    result = run_cli("fit", *FAST, "--trainer.fast_dev_run=true", "--wandb.mode=auto")
    assert "1 scored" in result.stdout, result.stderr
    assert not list(Path().iterdir())


def test_help_lists_model_data_and_trainer_options():
    text = run_cli("fit", "--help").stdout
    for option in ("ckpt_path", "model.optimizer", "data.crop_size", "trainer.max_epochs"):
        assert f"  --{option} " in text
    assert "torch.nn.Linear" not in text


def test_options_alone_make_an_experiment():
    options = ["--model=Segmenter", "--model.net=tests.helpers.CustomNet", "--data=GeneratedCracks"]
    options += ["--data.image_size=64", "--data.crop_size=32", "--data.train_images=10"]
    options += ["--data.test_images=1", "--trainer.max_steps=1", "--wandb.mode=disabled"]
    assert run_cli("fit", *options).exit_code == 0
    assert Path("runs/custom/unnamed/seed0/results.json").exists()


def test_class_help_omits_the_subclasses_of_module():
    lines = run_cli("fit", "--model.help=Segmenter").stdout.splitlines()
    assert "StepDecay" in "".join(lines)
    assert len(lines) < 160


@pytest.mark.parametrize(
    ("option", "substring"),
    [
        ("--data.bach_size=2", "bach_size"),
        ("--data.batch_size=0", "batch_size"),
        ("--wandb=off", "wandb"),
        ("--data=null", "required: data"),
        ("--model.schedule=null", "schedule"),
        ("--recipe=fusion", "in a YAML file"),
        ("--model.threshold=2", "threshold"),
        ("--model.net.skips=[3]", "skips"),
        ("--model.net=no.Such", "No module named 'no'"),
        ("--model.pretrained=true", "no pretrained weights"),
        ("--model=Classifier", "labels pixels"),
        ("--trainer.max_epochs=-1", "max_epochs > 0"),
        ("--seed_everything=-1", "seed_everything"),
        ("--model.schedule.power=-1", "power"),
        ("--trainer.precision=64", "bf16-mixed"),
        ("--trainer.limit_test_batches=0.1", "no test image"),
        ("--trainer.devices=3", "not a multiple"),
    ],
)
def test_invalid_option_is_refused(option, substring):
    run_cli("fit", *TINY_RUN_ARGUMENTS, option).assert_failed(substring)
    assert not Path("runs").exists()


def test_run_that_fails_before_a_checkpoint_frees_its_directory(tmp_path):
    for options, cause in (
        (["--trainer.val_check_interval=100"], "val_check_interval"),
        (["--model.optimizer=SGD", "--model.optimizer.momentum=-1"], "momentum"),
        (["--trainer.callbacks=EarlyStopping", "--trainer.callbacks.monitor=f1"], "val/f1"),
        (["--data.transforms=[albumentations.Normalize]"], "uint8"),
    ):
        run_cli("fit", *TINY_RUN_ARGUMENTS, *options, "--run_dir=run").assert_failed(cause)
    Path("empty.yaml").write_text("trainer:\nwandb:\n")
    assert run_fit(tmp_path / "run", "-c", "empty.yaml")["training"]["steps"] == 9


def test_budget_needs_an_experiment():
    run_cli("fit", "-c", "cpu", "-c", "sead_deepcrack").assert_failed("must follow")
    run_cli("fit").assert_failed("--config quickstart")


def test_integer_limit_is_a_batch_count_and_float_is_a_fraction(tmp_path):
    assert run_fit(tmp_path / "a", "--trainer.limit_test_batches=1")["scores"]["images"] == 1
    assert run_fit(tmp_path / "b", "--trainer.limit_test_batches=1.0")["scores"]["images"] == 5


def test_validation_does_not_change_the_last_weights(tmp_path):
    assert run_fit(tmp_path / "a", "--model.keep=last")["validation"]
    assert not run_fit(tmp_path / "b", "--trainer.limit_val_batches=0")["validation"]
    assert_equal_weights(read_weights(tmp_path / "a"), read_weights(tmp_path / "b"))
