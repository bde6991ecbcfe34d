"""Which weights a run selects, with stock callbacks and with checkpoints given by path."""

from copy import deepcopy
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping

from crackseg.io.files import compute_sha256
from crackseg.training import Segmenter
from crackseg.training.callbacks import checkpoints
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    TINY_RUN_ARGUMENTS,
    read_results,
    read_weights,
    run_cli,
    run_fit,
)
from tests.training.utilities import (
    FAST,
    assert_equal_runs,
    assert_equal_weights,
    read_metrics,
    run_until_signal,
)

ADD = "--trainer.callbacks+="
PEAK = f"--model={__name__}.SecondEpochPeak"
RECORDER = f"{ADD}{__name__}.WeightRecorder"
EMA = [f"{ADD}EMAWeightAveraging", "--trainer.callbacks.decay=0.5"]
SWA = [f"{ADD}StochasticWeightAveraging", "--trainer.callbacks.swa_lrs=0.01"]
SWA += ["--trainer.callbacks.swa_epoch_start=2"]


class SecondEpochPeak(Segmenter):
    def compute_scores(self):
        return super().compute_scores() | {"f1_per_image": float(self.current_epoch == 1)}


class WeightRecorder(Callback):
    weights: ClassVar = {}  # by step

    def on_train_batch_end(self, trainer, module, *_):
        self.weights[trainer.global_step] = deepcopy(module.net.state_dict())


class StopAfterThreeEpochs(EarlyStopping):
    def __init__(self):
        super().__init__("val/f1", patience=99)

    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop = trainer.current_epoch == 2


def assert_record_describes_the_model_file(run):
    results = read_results(run)
    assert run_cli("test", "-c", run, "--json").json() == results["scores"]
    assert run_cli("validate", "-c", run, "--json").json()["loss"] == results["validation"]["loss"]


@pytest.mark.parametrize(("keep", "epoch", "stops_early"), [("best", 2, True), ("last", 3, False)])
def test_selected_epoch_is_kept_when_saves_are_rate_limited(keep, epoch, stops_early, monkeypatch):
    saved_names, write_atomically = [], checkpoints.write_atomically

    def record_save(path):
        saved_names.append(path.stem)
        return write_atomically(path)

    monkeypatch.setattr(checkpoints, "write_atomically", record_save)
    monkeypatch.setattr(checkpoints, "MAX_SAVING_TIME_FRACTION", 1e-9)
    options = [PEAK, RECORDER, f"--model.keep={keep}"]
    options += ["--trainer.max_epochs=9", f"{ADD}{__name__}.StopAfterThreeEpochs"] * stops_early
    results = run_fit(Path("run"), *options)
    assert saved_names == ["best", "last"] * 2
    assert (results["checkpoint_epoch"], results["training"]["steps"]) == (epoch, 9)
    assert (results["training"]["checkpoint"] == "last epoch") == (keep == "last")
    assert_equal_weights(read_weights(Path("run")), WeightRecorder.weights[3 * epoch])


def test_sigterm_flushes_pending_best_checkpoint(monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_SAVING_TIME_FRACTION", 1e-9)
    options = [*FAST, PEAK, SIGNAL_SENDER_ARGUMENT, RECORDER]
    run_until_signal("on_train_batch_start 6", *options, "--run_dir=run")
    assert run_fit(Path("run"), base=options)["checkpoint_epoch"] == 2
    assert_equal_weights(read_weights(Path("run")), WeightRecorder.weights[6])


def test_early_stopping_on_any_metric_survives_a_resume():
    options = [
        *FAST,
        SIGNAL_SENDER_ARGUMENT,
        f"{ADD}EarlyStopping",
        "--trainer.callbacks.monitor=val/ois",
    ]
    options += ["--trainer.callbacks.min_delta=1", "--trainer.callbacks.patience=1"]
    run_until_signal("on_test_batch_start 6", *options, "--run_dir=run")
    assert run_fit(Path("run"), base=options)["training"]["epochs"] == 2


@pytest.mark.parametrize(
    ("options", "step"),
    [([PEAK], 6), (["--model.keep=last"], 9), (["--data.val_fraction=0"], 9)],
    ids=["best", "last", "no validation"],
)
def test_ema_weights_are_saved_after_a_resume(options, step):
    options = [*FAST, *options, *EMA, RECORDER, SIGNAL_SENDER_ARGUMENT]
    run_until_signal("on_train_batch_start 4", *options, "--run_dir=run")
    results = run_fit(Path("run"), base=options)
    expected = WeightRecorder.weights[1]
    for weights in map(WeightRecorder.weights.get, range(2, step + 1)):
        expected = {name: (expected[name] + weights[name]) / 2 for name in weights}
    torch.testing.assert_close(read_weights(Path("run")), expected)
    assert run_cli("test", "-c", "run", "--json").json()["loss"] == results["scores"]["loss"]
    if results["validation"]:
        validation = run_cli("validate", "-c", "run", "--json").json()
        assert validation["loss"] == results["validation"]["loss"]


@pytest.mark.parametrize("base", [FAST, TINY_RUN_ARGUMENTS], ids=["no BatchNorm", "BatchNorm"])
def test_swa_weights_are_saved(base):
    run_until_signal(
        "on_train_batch_start 4", *base, *SWA, RECORDER, SIGNAL_SENDER_ARGUMENT, "--run_dir=run"
    )
    results = run_fit(Path("run"), base=["-c", "run"])
    # Lightning averages the weights at the start of each SWA epoch.
    name = next(name for name in read_weights(Path("run")) if name.endswith("weight"))
    weights = read_weights(Path("run"))[name]
    expected = (WeightRecorder.weights[3][name] + WeightRecorder.weights[6][name]) / 2
    torch.testing.assert_close(weights, expected)
    assert results["training"]["checkpoint"] == "last epoch"
    assert_record_describes_the_model_file(Path("run"))


def test_model_checkpoint_files_are_scored_and_resumed():
    options = [*FAST, f"{ADD}ModelCheckpoint", "--trainer.callbacks.monitor=val/miou"]
    options += ["--trainer.callbacks.save_top_k=-1", "--trainer.callbacks.save_last=true"]
    options += ["--model.keep=last"]
    run_fit(Path("first"), base=options)
    [path] = Path("first/lightning_logs").rglob("epoch=1-step=6.ckpt")
    scores = run_cli("validate", "-c", "first", "--ckpt_path", path, "--json").json()
    assert scores["loss"] == float(read_metrics(Path("first"))[1]["val/loss"])

    options += [SIGNAL_SENDER_ARGUMENT, f"--ckpt_path={path}"]
    run_until_signal("on_train_batch_start 6", *options, "--run_dir=second")
    other = ["--ckpt_path=first/checkpoints/last.ckpt", "--run_dir=second"]
    run_cli("fit", *options, *other).assert_failed("did not start from")
    assert "from step 7" in run_cli("fit", *options, "--run_dir=second").stderr
    assert_equal_runs(Path("first"), Path("second"))
    settings = read_results(Path("second"))["settings"]
    assert settings["model.start_from"] == f"sha256:{compute_sha256(path)}"


def test_ckpt_path_extends_a_run_and_keeps_its_best_epoch():
    run_fit(Path("first"), PEAK, base=FAST)
    options = [PEAK, "--ckpt_path=first/checkpoints/last.ckpt", "--trainer.max_epochs=4"]
    results = run_fit(Path("second"), *options, base=FAST)
    assert (results["training"]["steps"], results["checkpoint_epoch"]) == (12, 2)
    assert_equal_weights(read_weights(Path("second")), read_weights(Path("first")))

    Path("copy.ckpt").write_bytes(Path("first/checkpoints/last.ckpt").read_bytes())
    for base, path, cause in (
        (FAST, "copy.ckpt", "no steps left"),
        (FAST, "first/checkpoints/best.ckpt", "--model.start_from"),
        (FAST, "last", "is not a file"),
        (FAST, "first/config.yaml", "not a Lightning checkpoint"),
        (TINY_RUN_ARGUMENTS, "copy.ckpt", "does not match"),
    ):
        run_cli("fit", *base, f"--ckpt_path={path}", "--run_dir=third").assert_failed(cause)
