"""Files that earlier versions stored still open, resume and score. See stored/README.md."""

import csv
import json
import lzma
import shutil

import numpy as np
import pytest
import torch

from crackseg import Model
from crackseg.inference.model_file import load_model
from crackseg.runs.discovery import find_runs
from tests.helpers import (
    ROOT,
    TINY_RUN_ARGUMENTS,
    compute_mask_f1,
    read_array,
    read_directory_contents,
    read_results,
    run_cli,
    run_fit,
)

STORED = ROOT / "tests/stored"
RELEASE = STORED / "0.1.0"
RELEASE_OPTIONS = [*TINY_RUN_ARGUMENTS, "--trainer.max_epochs=4", "--data.steps_per_epoch=15"]
FINISHED_RUNS = {"run_v1": TINY_RUN_ARGUMENTS, "0.1.0/finished_run": RELEASE_OPTIONS}
IMAGE = read_array(RELEASE / "images/wall0.png")


@pytest.fixture
def copy_stored(tmp_path):
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


def read_metrics(run):
    with (run / "metrics.csv").open() as file:
        return [
            {key: float(value) for key, value in row.items() if key != "seconds"}
            for row in csv.DictReader(file)
        ]


def assert_scores_match(actual, expected, tolerance):
    # ODS and OIS are left out, because their threshold grid has become finer.
    keys = ("images", "loss", "f1", "miou", "f1_per_image")
    assert {key: actual[key] for key in keys} == pytest.approx(
        {key: expected[key] for key in keys}, abs=tolerance
    )


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_finished_run_scores_as_recorded(name, copy_stored):
    run = copy_stored(name)
    contents = read_directory_contents(run)
    scores = run_cli("test", "--config", run / "config.yaml", "--json").json()
    assert_scores_match(scores, read_results(run)["scores"], tolerance=0.005)
    assert "already finished" in run_cli("fit", *FINISHED_RUNS[name], "--run_dir", run).stderr
    assert contents.items() <= read_directory_contents(run).items()


def test_best_checkpoint_scores_as_recorded(copy_stored):
    run = copy_stored("0.1.0/finished_run")
    options = ["--config", run / "config.yaml", "--ckpt_path", run / "checkpoints/best.ckpt"]
    scores = run_cli("test", *options, "--json").json()
    assert_scores_match(scores, read_results(run)["scores"], tolerance=0.005)


@pytest.mark.parametrize("from_stored_config", [False, True])
def test_interrupted_run_resumes_to_the_scores_of_its_release(from_stored_config, copy_stored):
    run, expected = copy_stored("0.1.0/interrupted_run"), RELEASE / "resumed_run"
    base = [*RELEASE_OPTIONS, "--seed_everything=1"]
    results = run_fit(run, base=["--config", run / "config.yaml"] if from_stored_config else base)
    assert_scores_match(results["scores"], read_results(expected)["scores"], tolerance=0.005)
    assert results["checkpoint_epoch"] == read_results(expected)["checkpoint_epoch"]
    rows, expected_rows = read_metrics(run), read_metrics(expected)
    assert len(rows) == len(expected_rows)
    for row, expected_row in zip(rows, expected_rows, strict=True):
        for key in ("epoch", "step", "learning_rate", "train/loss", "val/loss"):
            assert row[key] == pytest.approx(expected_row[key], abs=1e-3), key


def test_run_resumes_with_the_defaults_of_newer_options(copy_stored):
    run = copy_stored("run_v1")
    expected = read_results(run)["validation"]
    (run / "results.json").unlink()
    changed = run_cli(
        "fit", *TINY_RUN_ARGUMENTS, "--run_dir", run, "--data.augmentation.scenes=0.5"
    )
    changed.assert_failed("augmentation.scenes", "0.0", "0.5")
    assert run_fit(run)["validation"] == expected


def test_stored_and_new_runs_have_equal_conditions(copy_stored, tmp_path):
    copy_stored("run_v1")
    run_fit(tmp_path / "new", "--seed_everything=1")
    new, stored = find_runs(tmp_path)
    assert (stored.conditions, stored.settings) == (new.conditions, new.settings)


@pytest.mark.parametrize("name", ["finished_run/model.safetensors", "models/sead.onnx"])
def test_model_file_segments_as_in_its_release(name):
    expected = np.load(RELEASE / "models/sead_logits.npy")
    segmentation = Model(RELEASE / name).segment(IMAGE)
    np.testing.assert_allclose(segmentation.probabilities, 1 / (1 + np.exp(-expected)), atol=1e-3)
    assert compute_mask_f1(segmentation.mask, expected >= 0) > 0.99


def test_hairline_file_gives_the_logits_of_its_release(tmp_path):
    path = tmp_path / "hairline.safetensors"
    path.write_bytes(lzma.decompress((RELEASE / "models/hairline.safetensors.xz").read_bytes()))
    with torch.no_grad():
        logits = load_model(path)[0](torch.tensor(IMAGE).permute(2, 0, 1)[None] / 255)
    expected = np.load(RELEASE / "models/hairline_logits.npy")
    np.testing.assert_allclose(logits[0, 0], expected, atol=0.01)


def test_inspect_replaces_a_stored_report_unless_it_was_edited(copy_stored):
    images, report = copy_stored("0.1.0/images"), copy_stored("0.1.0/report")
    options = ["--out", report, "--model", RELEASE / "models/sead.onnx", "--mm_per_px=0.1"]
    table = (report / "cracks.csv").read_bytes()
    (report / "cracks.csv").write_bytes(table + b"edited")
    run_cli("inspect", images, *options).assert_failed("cracks.csv")
    (report / "cracks.csv").write_bytes(table)

    result = run_cli("inspect", images, *options, "--limit_mm=0.3")
    assert result.exit_code == 0, result.stderr
    actual, expected = (
        json.loads((directory / "cracks.json").read_text())
        for directory in (report, RELEASE / "report")
    )
    assert actual["masks_from"] != expected["masks_from"]
    assert actual.keys() >= expected.keys()
    assert (actual["format_version"], expected["format_version"]) == (2, 1)


def test_stored_masks_give_the_stored_keys_and_sizes(tmp_path):
    options = "--masks", RELEASE / "report/masks", "--mm_per_px=0.1", "--limit_mm=0.3"
    result = run_cli("inspect", RELEASE / "images", "--out", tmp_path / "new", *options)
    assert result.exit_code == 0, result.stderr
    directories = tmp_path / "new", RELEASE / "report"
    header, old_header = (
        (path / "cracks.csv").read_bytes().splitlines()[0] for path in directories
    )
    assert header.startswith(old_header)
    actual, expected = (json.loads((path / "cracks.json").read_text()) for path in directories)
    for image, old_image in zip(actual["photos"], expected["photos"], strict=True):
        assert image.keys() >= old_image.keys()
        assert image["cracks"][0].keys() >= old_image["cracks"][0].keys()
        assert all(
            any(
                crack["area_px2"] >= old["area_px2"]
                and crack["length_mm"] > 0.95 * old["length_mm"]
                for crack in image["cracks"]
            )
            for old in old_image["cracks"]
        )
