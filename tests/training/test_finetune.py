"""`crackseg finetune`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.ndimage import binary_dilation

from crackseg.data.datamodules.generated import generate_sample
from crackseg.inference.predictor import DEFAULT_WEIGHTS_PATH
from tests.helpers import read_array, read_directory_contents, read_results, run_cli, save_image

SHORT = ["--data.crop_size=64", "--data.batch_size=4", "--trainer.max_steps=40"]
ONE_STEP = ["--trainer.max_steps=1", "--wandb.mode=disabled"]


@pytest.fixture(autouse=True)
def dataset(temporary_working_directory):
    """Dark labels that are far wider than the shipped model predicts."""
    for index in range(12):
        image, mask = generate_sample(96, 3, index)
        save_image(Path(f"d/images/{index}.png"), image)
        save_image(Path(f"d/masks/{index}.png"), ~binary_dilation(mask, iterations=5))


def finetune(*arguments):
    return run_cli("finetune", "d", "--run_dir=d/run", "--crack=dark", *SHORT, *arguments)


def compute_test_f1(output_directory, *model):
    names = json.loads(Path("d/run/split.json").read_text())["test"]
    assert (
        run_cli(
            "segment",
            *(f"d/images/{name}.png" for name in names),
            "--out",
            output_directory,
            *model,
        ).exit_code
        == 0
    )
    predictions = np.stack(
        [read_array(f"{output_directory}/masks/{name}.png") > 0 for name in names]
    )
    labels = np.stack([~read_array(f"d/masks/{name}.png") for name in names])
    return 2 * (predictions & labels).sum() / (predictions.sum() + labels.sum())


def test_model_improves_and_the_reported_scores_match_segment(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setattr("wandb.login", lambda **_: pytest.fail("wandb went online"))
    result = finetune()
    assert result.exit_code == 0, result.stderr
    before, after = map(float, re.search(r"^f1 +(\S+) +(\S+)", result.stdout, re.M).groups())
    assert before == pytest.approx(
        compute_test_f1("before", f"--model={DEFAULT_WEIGHTS_PATH}"), abs=0.002
    )
    assert after == pytest.approx(compute_test_f1("after", "--model=d/run"), abs=0.002)
    assert after > before + 0.1
    assert "got better" in result.stdout
    assert yaml.safe_load(Path("d/run/config.yaml").read_text())["wandb"]["mode"] == "offline"
    assert finetune().stdout == result.stdout
    assert run_cli("check", "d", "--crack=dark", "--json").json()["photos"] == 12


def test_regression_is_reported():
    result = finetune(
        "--model.learning_rate=0.03", "--trainer.max_steps=3", "--wandb.mode=disabled"
    )
    assert "got WORSE" in result.stdout, result.stderr


def test_starts_from_any_run(finished_run):
    assert (
        finetune(
            "--model", finished_run, "--trainer.max_steps=2", "--wandb.mode=disabled"
        ).exit_code
        == 0
    )
    assert read_results(Path("d/run"))["net"] == read_results(finished_run)["net"]
    assert str(finished_run) not in Path("d/run/results.json").read_text()


def write_site(root, seeds_by_split):
    """Name the images of each split 0, 1, 2..., whatever their content."""
    for split, seeds in seeds_by_split.items():
        for index, seed in enumerate(seeds):
            image, mask = generate_sample(64, 5, seed)
            save_image(Path(root, split, f"images/{index}.png"), image)
            save_image(Path(root, split, f"masks/{index}.png"), mask)


def finetune_site(root, run_directory, *arguments):
    return run_cli("finetune", root, "--run_dir", run_directory, *SHORT, *ONE_STEP, *arguments)


def read_compared_image_count(run_directory):
    comparison = json.loads(Path(run_directory, "before_and_after.json").read_text())
    assert comparison["before"]["images"] == comparison["after"]["images"]
    return comparison["after"]["images"]


def test_run_directory_is_refused_for_other_data():
    write_site("a", {"train": [0, 1], "val": [2], "test": [3]})
    first = finetune_site("a", "run")
    assert first.exit_code == 0, first.stderr
    recorded_files = read_directory_contents(Path("run"))
    assert finetune_site(shutil.copytree("a", "moved"), "run").stdout == first.stdout

    write_site("same_names", {"train": [10, 11], "val": [12], "test": [13]})
    write_site(shutil.copytree("a", "extended"), {"train": [0, 1, 4]})
    save_image(Path("a/train/masks/1.png"), generate_sample(64, 9)[1])
    for root, cause in (
        ("missing", "is not a directory"),
        ("same_names", "other data"),
        ("extended", "images differ"),
        ("a", "label differs for 1."),
    ):
        result = finetune_site(root, "run")
        result.assert_failed(cause)
        assert not result.stdout
    assert read_directory_contents(Path("run")) == recorded_files

    Path("run/results.json").unlink()
    finetune_site("same_names", "run").assert_failed("other data")


def test_seen_images_are_identified_by_content():
    write_site("a", {"train": [0, 1], "val": [2], "test": [3]})
    assert finetune_site("a", "run_a").exit_code == 0
    # Images 1 and 2 are seen, under other names. Images 3, 7 and 8 are not; two have seen names.
    write_site("b", {"train": [4, 5], "val": [6], "test": [7, 8, 3, 1, 2]})
    assert finetune_site("b", "run_b", "--model=run_a").exit_code == 0
    assert read_compared_image_count("run_b") == 3

    write_site("c", {"train": [10, 11], "val": [12], "test": [0, 4]})
    finetune_site("c", "run_c", "--model=run_b").assert_failed("has seen all test images")


def test_run_without_hashes_still_opens():
    write_site("a", {"train": [0, 1], "val": [2], "test": [3]})
    first = finetune_site("a", "run_a")
    Path("run_a/hashes.json").unlink()
    config = yaml.safe_load(Path("run_a/config.yaml").read_text())
    for key in ("polygons", "encoding"):
        del config["data"]["init_args"]["reading"][key]
    Path("run_a/config.yaml").write_text(yaml.safe_dump(config))
    assert finetune_site("a", "run_a").stdout == first.stdout

    write_site("b", {"train": [4, 5], "val": [6], "test": [7, 8, 9, 1]})
    assert finetune_site("b", "run_b", "--model=run_a").exit_code == 0
    assert read_compared_image_count("run_b") == 3
    shutil.rmtree("a")  # only the names 0 and 1 remain to go by
    Path("run_b/before_and_after.json").unlink()
    assert finetune_site("b", "run_b", "--model=run_a").exit_code == 0
    assert read_compared_image_count("run_b") == 2


def test_invalid_data_is_refused_before_training():
    run_cli("finetune", "d", "--run_dir=run").assert_failed("foreground", "--crack=dark")
    for path in Path("d").glob("*/[2-9].png"), Path("d").glob("*/1?.png"):
        [file.unlink() for file in list(path)]
    finetune().assert_failed("too few")
    assert not list(Path().rglob("run"))


def test_from_imagenet_trains_without_the_shipped_weights(monkeypatch):
    loaded = []  # tests do not download, so the encoder keeps its random weights
    monkeypatch.setattr(
        "crackseg.nets.hairline.Hairline.load_pretrained", lambda net: loaded.append(net)
    )
    for module in ("net_module", "finetuning"):
        monkeypatch.setattr(f"crackseg.training.{module}.DEFAULT_WEIGHTS_PATH", Path("absent"))
    result = finetune("--from_imagenet", *ONE_STEP)
    assert result.exit_code == 0, result.stderr
    record = read_results(Path("d/run"))
    assert (len(loaded), record["pretrained"]) == (1, True)
    assert "start_from" not in record["training"]
    assert record["training"]["augmentation"]["scenes"] > 0
    finetune("--from_imagenet", "--model=d/run").assert_failed("--model")


def test_run_keeps_the_net_settings_that_it_started_with():
    """A run of an earlier release has that release's least_support."""
    assert finetune(*ONE_STEP, "--model.net.least_support=300").exit_code == 0
    assert "already finished" in finetune(*ONE_STEP).stderr


@pytest.mark.parametrize("options", [[], ["--from_imagenet", "--model.pretrained=false"]])
def test_suppression_is_lowered_for_thin_labels(options):
    assert finetune(*ONE_STEP, *options).exit_code == 0
    assert read_results(Path("d/run"))["net"]["init_args"]["least_support"] == 100
