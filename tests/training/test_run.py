"""The run directory that `fit` writes, and scoring it again."""

import json
import shutil
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image
from sklearn.metrics import f1_score
from torch.nn import functional as F
from torch.utils.data import default_collate

from crackseg.data.datamodules.generated import generate_sample
from crackseg.inference.model_file import load_model
from crackseg.metrics.image_counts import read_image_counts
from crackseg.nets.winograd import Winograd
from crackseg.training import fit_and_validate, task
from crackseg.training.experiment import Experiment
from tests.helpers import (
    TINY_RUN_ARGUMENTS,
    read_directory_contents,
    read_results,
    run_cli,
    run_fit,
    save_image,
)
from tests.training.utilities import FAST, assert_counts_reproduce, read_metrics


def predict(net, image):
    with torch.no_grad():
        return net(torch.tensor(image).permute(2, 0, 1)[None] / 255)[0, 0].sigmoid().numpy()


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "moved run")


def test_run_learns_and_writes_its_record(finished_run):
    results, rows = read_results(finished_run), read_metrics(finished_run)
    assert results["scores"]["f1"] > 0.5
    assert_counts_reproduce(finished_run, results["scores"])
    assert [row["step"] for row in rows] == ["15", "30", "45", "60"]
    assert results["validation"]["f1_per_image"] == max(float(row["val/dice"]) for row in rows)
    assert results["protocol"]["data"] == "generated cracks"
    assert "/" not in (finished_run / "results.json").read_text()
    assert Image.open(finished_run / "predictions.png").width > 1000
    newest = max(read_directory_contents(finished_run), key=lambda path: path.stat().st_mtime_ns)
    assert newest.name == "results.json"


def test_the_model_file_and_the_score_command_give_the_recorded_scores(finished_run):
    net, _ = load_model(finished_run / "model.safetensors")
    Path("predictions").mkdir()
    for index in range(5):
        image, mask = generate_sample(48, 1, index)
        np.save(f"predictions/{index}.npy", predict(net, image))
        save_image(Path(f"labels/{index}.png"), mask)
    scores, recorded = (
        run_cli("score", "predictions", "labels", "--json").json(),
        read_results(finished_run),
    )
    for key in ("f1", "miou", "f1_per_image", "f1_tolerant", "cl_dice", "cl_iou", "ods"):
        assert scores[key] == pytest.approx(recorded["scores"][key], abs=0.02)  # bf16 rounds


def test_validate_and_test_repeat_the_record_and_write_nothing(run):
    before, results = read_directory_contents(run), read_results(run)
    assert run_cli("test", "--config", run / "config.yaml", "--json").json() == results["scores"]
    assert run_cli("validate", "-c", run, "--json").json()["f1"] == results["validation"]["f1"]
    best = run_cli("test", "-c", run, "--ckpt_path", run / "checkpoints/best.ckpt", "--json")
    assert best.json() == results["scores"]
    assert read_directory_contents(run) == before


def test_validating_on_training_images_is_refused(run):
    run_cli("validate", "-c", run, "--data.split_seed=5").assert_failed("was trained on")


def test_a_test_on_other_data_is_saved_once(run):
    test = ["test", "-c", run, "--data=DeepCrack", "--json"]
    original, dark = (
        run_cli(*test).json(),
        run_cli(*test, "--data.brightness=0.5", "--save=dark").json(),
    )
    saved = read_results(run / "tests/dark")
    assert saved["scores"] == dark != original
    assert (dark["images"], saved["protocol"]["brightness"]) == (3, 0.5)
    assert saved["training"]["data"] == "generated cracks" != saved["protocol"]["data"]
    run_cli(*test, "--save=dark").assert_failed("exists")
    run_cli(*test, "--save=../up").assert_failed("for --save")


def test_crop_scores_are_means_over_the_papers_crops(run):
    protocol = ["--data.five_crops.size=32", "--data.five_crops.min_crack_pixels=150"]
    options = ["--trainer.precision=32", "--json", "--save=crops"]
    scores = run_cli("test", "-c", run, *protocol, *options).json()
    net, expected = load_model(run / "model.safetensors")[0], []
    for image, mask in (generate_sample(48, 1, index) for index in range(5)):
        for top, left in ((0, 0), (0, 16), (16, 0), (16, 16), (8, 8)):
            window = np.s_[top : top + 32, left : left + 32]
            if mask[window].sum() >= 150:
                prediction = predict(net, image[window]) >= 0.5
                expected.append(f1_score(mask[window].ravel(), prediction.ravel()))
    assert scores["images"] == 5 < scores["crops"]["images"] == len(expected) < 25
    assert scores["crops"]["f1_per_image"] == pytest.approx(np.mean(expected), abs=1e-3)
    assert_counts_reproduce(run / "tests/crops", scores)
    assert_counts_reproduce(run / "tests/crops", scores["crops"], "crop")


def test_a_finished_run_is_never_overwritten(run):
    before = read_directory_contents(run)
    assert "already finished" in run_cli("fit", "-c", run).stderr
    run_cli("fit", "-c", run, "--model.learning_rate=0.5").assert_failed("learning_rate is 0.01")
    assert read_directory_contents(run) == before


def test_foreign_files_and_locked_runs_are_refused(tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    run_cli("fit", *TINY_RUN_ARGUMENTS, "--run_dir", tmp_path).assert_failed("metrics.csv")
    assert (tmp_path / "metrics.csv").read_text() == "mine"
    Path("busy").mkdir()
    with FileLock("busy/.lock"):
        run_cli("fit", *TINY_RUN_ARGUMENTS, "--run_dir=busy").assert_failed("Another process")


def test_without_validation_the_last_epoch_is_reported(tmp_path):
    results = run_fit(tmp_path / "run", "--data.val_fraction=0")
    assert results["training"]["images"] == {"train": 10, "val": 0}
    assert (results["training"]["checkpoint"], results["checkpoint_epoch"]) == ("last epoch", 3)
    run_cli("validate", "-c", tmp_path / "run").assert_failed("no validation images")


def test_a_last_short_epoch_is_validated(tmp_path):
    run_fit(tmp_path / "run", "--trainer.max_steps=4")
    assert [(row["step"], bool(row["val/f1"])) for row in read_metrics(tmp_path / "run")] == [
        ("3", True),
        ("4", True),
    ]


def test_bf16_trains_as_fp32_does(tmp_path):
    losses = []
    for precision in ("32-true", "bf16-mixed"):
        results = run_fit(tmp_path / precision, f"--trainer.precision={precision}")
        assert results["hardware"]["precision"] == precision
        losses.append(float(read_metrics(tmp_path / precision)[-1]["train/loss"]))
    assert losses[0] != losses[1] == pytest.approx(losses[0], abs=0.03)


@pytest.mark.parametrize("net", ["svm", "boosting", "fan"])
def test_classifiers_learn(net, tmp_path):
    options = ["--trainer.max_steps=40", "--data.steps_per_epoch=40", "--data.crop_size=48"]
    base = ["-c", f"{net}_ccic", "-c", "smoke", "--wandb.mode=disabled", "--data.batch_size=8"]
    scores = run_fit(tmp_path / "run", *options, base=base)["scores"]
    assert scores["images"] == 12
    assert scores["f1"] > 0.8
    assert_counts_reproduce(tmp_path / "run", scores)
    assert run_cli("test", "-c", tmp_path / "run", "--json").json() == scores


@pytest.mark.parametrize("convolutions", [Winograd, nullcontext])
def test_optimized_training_matches_plain_pytorch(convolutions, tmp_path, monkeypatch):
    """Wide enough for Winograd, with channels-last weights under the fused optimizer."""
    monkeypatch.setattr(task, "get_convolution_context", lambda device: convolutions())
    options = ["--model.net.width=48", "--data.batch_size=12", "--model.learning_rate=1e-3"]
    options += ["--trainer.max_epochs=1", "--trainer.precision=32"]
    run_fit(tmp_path / "run", *options)
    experiment = Experiment(["quickstart"], [*TINY_RUN_ARGUMENTS[2:], *options])
    experiment.load_data("fit")
    net, crops, losses = experiment.model.net, experiment.datamodule.create_train_dataset(), []
    optimizer = torch.optim.Adam(net.parameters(), betas=(0.9, 0.99))
    for step in range(3):
        images, masks, _ = default_collate([crops[12 * step + n] for n in range(12)])
        logits = net(images.permute(0, 3, 1, 2).contiguous() / 255)[:, 0]
        losses.append(experiment.model.loss(logits, masks.float()))
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 - step / 3) ** 0.9
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[2] < losses[0] - 0.02
    logged = float(read_metrics(tmp_path / "run")[0]["train/loss"])
    assert logged == pytest.approx(sum(losses).item() / 3, abs=1e-3)


def test_gflops_counts_one_forward_pass_and_json_is_all_of_stdout():
    noisy = "--trainer.callbacks+=ModelSummary", "--trainer.callbacks+=TQDMProgressBar"
    scores = run_cli("fit", *FAST, *noisy, "--run_dir=run", "--json").json()
    assert scores == read_results(Path("run"))["scores"]
    multiply_adds = 256 * 256 * 3 * 3 * (3 * 4 + 4 * 1)
    assert scores["gflops"] == pytest.approx(2 * multiply_adds / 1e9, rel=1e-3)


def test_test_time_augmentation_averages_probabilities_and_is_recorded(run):
    options = ["--model.test_flips=true", "--model.test_scales=[1,2]", "--trainer.precision=32"]
    assert run_cli("test", "-c", run, *options, "--save=augmented").exit_code == 0
    saved = read_results(run / "tests/augmented")
    assert (saved["protocol"]["test_flips"], saved["protocol"]["test_scales"]) == (True, [1, 2])
    assert not read_results(run)["protocol"].keys() & {"test_flips", "test_scales"}

    net, predictions, labels = load_model(run / "model.safetensors")[0], [], []
    for image, mask in (generate_sample(48, 1, index) for index in range(5)):
        views = []
        for size, dims in product((48, 96), ([], [2], [3], [2, 3])):
            resized = F.interpolate(
                torch.tensor(image).permute(2, 0, 1)[None] / 255, size, mode="bilinear"
            )
            views.append(F.interpolate(net(resized.flip(dims)).flip(dims), 48, mode="bilinear"))
        predictions.append(torch.cat(views).sigmoid().mean(0).flatten() >= 0.5)
        labels.append(mask.ravel())
    expected = f1_score(np.concatenate(labels), torch.cat(predictions))
    assert saved["scores"]["f1"] == pytest.approx(expected, abs=0.003)
    assert abs(expected - read_results(run)["scores"]["f1"]) > 0.01
    run_cli("test", "-c", run, "--model.test_scales=[0]").assert_failed("model.test_scales")


def test_a_fold_is_recorded_with_its_sources_and_no_other_can_be_tested():
    base = [*FAST, "--data=DeepCrack", "--data.folds=3", "--data.fold_split=test"]
    results = run_fit(Path("run"), "--data.fold=1", base=base)
    assert results["training"]["k_fold"] == {"folds": 3, "fold": 1, "split": "test"}
    table = read_image_counts(Path("run/counts.csv"))
    assert table.names == json.loads(Path("run/split.json").read_text())["test"]
    assert table.sources == [name.partition("-")[0] for name in table.names]
    run_cli("test", "-c", "run", "--data.fold=0").assert_failed("was trained on")


def test_skip_test_reads_no_test_image_and_a_later_call_adds_the_test(synthetic_data):
    root = shutil.copytree(synthetic_data / "crack500", Path("data"))
    options = [*FAST, "--data=Crack500", "--data.root=data", "--json"]
    # The average of the last epoch must not replace that of the selected one.
    options += ["--trainer.callbacks+=EMAWeightAveraging", "--trainer.callbacks.decay=0.5"]
    expected = run_cli("fit", *options, "--run_dir=expected").json()
    for path in root.glob("testcrop/*.jpg"):
        path.write_bytes(b"damaged")
    scores = run_cli("fit", *options, "--run_dir=run", "--skip_test").json()
    assert scores == run_cli("validate", "-c", "expected", "--json").json()
    assert not Path("run/results.json").exists()
    assert fit_and_validate(Experiment(["run"])).scores == scores

    shutil.copytree(synthetic_data / "crack500", root, dirs_exist_ok=True)
    assert run_cli("fit", *options, "--run_dir=run").json() == expected
    for name in ("hashes.json", "counts.csv"):
        assert Path("run", name).read_text() == Path("expected", name).read_text()
    assert run_cli("fit", *options, "--run_dir=run", "--skip_test").json() == scores
    run_cli("fit", *FAST, "--skip_test", "--data.val_fraction=0").assert_failed("val_fraction")
