"""SourceMix: sampling, splits, the decoded cache, and training."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
import yaml

from crackseg.config.resolver import EXPERIMENTS_DIRECTORY, read_yaml
from crackseg.data import Source, SourceMix
from crackseg.data.crops import Augmentation
from crackseg.inference.predictor import DEFAULT_ONNX_PATH
from tests.helpers import (
    SIGNAL_SENDER_ARGUMENT,
    read_weights,
    run_cli,
    run_fit,
    save_image,
    write_pairs,
)

SOURCES = {
    "exact": {"weight": 5, "synthetic": 0.2},
    "wide": {"labels": "loose", "weight": 3},
    "walls": {"labels": "crack_free", "weight": 2, "group_pattern": r"wall\d", "synthetic": 0.5},
}


@pytest.fixture
def mix_root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    root = tmp_path / "data"
    for seed, name in enumerate(("exact", "wide")):
        write_pairs(root / name / "images", root / name / "masks", map(str, range(10)), seed=seed)
    for index in range(20):
        noise = np.random.default_rng(index).integers(100, 160, (50, 70, 3), np.uint8)
        save_image(root / "walls" / f"wall{index // 2}_{index % 2}.png", noise)
    return root


def make_datamodule(root, sources=SOURCES, **options):
    sources = {name: Source(**settings) for name, settings in sources.items()}
    data = SourceMix(sources, str(root), crop_size=32, val_fraction=0.2, **options)
    data.prepare_data()
    data.setup("fit")
    return data


def write_config(root, sources=SOURCES):
    arguments = {"root": str(root), "sources": sources, "crop_size": 32, "batch_size": 4}
    config = {
        "extends": ["base/hairline_recipe", "nets/hairline"],
        "wandb": {"mode": "disabled"},
        "trainer": {"max_steps": 6, "accelerator": "cpu"},
        "model": {"init_args": {"pretrained": False}},
        "data": {"class_path": "SourceMix", "init_args": arguments | {"steps_per_epoch": 3}},
    }
    (path := root / "mix.yaml").write_text(yaml.safe_dump(config))
    return ["--config", path]


def test_sources_are_sampled_by_weight_and_never_from_held_out_groups(mix_root):
    data = make_datamodule(mix_root)
    dataset = data.create_train_dataset()
    names = [dataset[index].names for index in range(600)]
    counts = Counter(name.partition("/")[0] for name in names)
    fractions = [counts[name] / len(names) for name in SOURCES]
    assert fractions == pytest.approx([0.5, 0.3, 0.2], abs=0.05)
    splits = data.get_split_names()
    assert set(names) == set(splits["train"])
    walls = [{name[:11] for name in split if name.startswith("walls")} for split in splits.values()]
    assert sorted(map(len, walls)) == [1, 2, 7]
    assert {s.name.partition("/")[0] for s in data.validation_samples} == {"exact", "walls"}


def test_wide_gap_crops_are_dark_under_their_label(mix_root):
    dataset = make_datamodule(mix_root, wide_gap_fraction=1).create_train_dataset()
    crops = [dataset[index] for index in range(30)]
    images = torch.stack([crop.images for crop in crops]).float()
    labels = torch.stack([crop.masks for crop in crops])
    assert labels.flatten(1).float().mean(1).min() > 0.1
    assert images[labels == 1].mean() < 0.6 * images[labels == 0].mean()


def test_mining_oversamples_the_false_positives_of_training_images(mix_root):
    y = np.arange(96)
    for index in range(20):  # the shipped model predicts a dark wavy line, here at x = 180
        image = np.random.default_rng(index).integers(170, 180, (96, 224, 3), np.uint8)
        for offset in range(4 * (index % 5 == 0)):
            image[y, np.rint(180 + offset + 4 * np.sin(y / 5) + 3 * np.sin(y / 13)).astype(int)] = (
                30
            )
        save_image(mix_root / "walls" / f"wall{index // 2}_{index % 2}.png", image)

    def compute_line_fraction(**options):
        sources = {"exact": {"weight": 1e-6}, "walls": {"labels": "crack_free", "scale": (1, 1)}}
        data = make_datamodule(mix_root, sources, augmentation=Augmentation(on_crack=1), **options)
        dataset = data.create_train_dataset()
        crops = [dataset[index] for index in range(300)]
        assert {crop.names for crop in crops} <= set(data.get_split_names()["train"])
        assert not any(crop.masks.any() for crop in crops)
        return np.mean([crop.images.min() < 0.3 * crop.images.max() for crop in crops])

    assert compute_line_fraction() < 0.12
    assert compute_line_fraction(hard_negative_model=str(DEFAULT_ONNX_PATH)) > 0.2


def test_cache_is_reused_until_a_file_changes(mix_root):
    def get_cache_times():
        return {path: path.stat().st_mtime_ns for path in mix_root.parent.glob("cache/**/*.bin")}

    make_datamodule(mix_root)
    times = get_cache_times()
    make_datamodule(mix_root)
    assert get_cache_times() == times
    save_image(mix_root / "walls/wall0_0.png", np.full((40, 40, 3), 7, np.uint8))
    pixels = make_datamodule(mix_root).images["walls"]["walls/wall0_0"].pixels
    assert np.array_equal(pixels[..., :3], np.full((40, 40, 3), 7))
    assert len(get_cache_times()) == len(SOURCES)


def test_run_resumes_exactly_and_is_refused_after_a_source_changes(mix_root, tmp_path, monkeypatch):
    config = write_config(mix_root)
    results = run_fit(tmp_path / "straight", base=config)
    assert results["training"]["sources"]["wide"]["labels"] == "loose"
    assert str(tmp_path) not in json.dumps(results)
    with monkeypatch.context() as patch:
        patch.setenv("TEST_SIGNAL", "SIGTERM on_train_batch_start 3")
        assert (
            run_cli(
                "fit", *config, SIGNAL_SENDER_ARGUMENT, "--run_dir", tmp_path / "resumed"
            ).exit_code
            == 143
        )
    run_fit(tmp_path / "resumed", SIGNAL_SENDER_ARGUMENT, base=config)
    weights = read_weights(tmp_path / "resumed"), read_weights(tmp_path / "straight")
    torch.testing.assert_close(*weights, atol=0, rtol=0)

    save_image(mix_root / "wide/masks/0.png", np.zeros((64, 64), np.uint8))
    run_cli("fit", *config, "--run_dir", tmp_path / "straight").assert_failed("wide/0")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"labels": "unlabelled"}, "model.teacher"),
        ({"root": "absent"}, "absent"),
        ({"labels": "loose", "synthetic": 0.5}, "synthetic=0.5"),
        ({"scale": [2, 1]}, "scale="),
        ({"group_pattern": "("}, "group_pattern"),
    ],
)
def test_invalid_source_is_refused(settings, expected, mix_root, tmp_path):
    config = write_config(mix_root, SOURCES | {"walls": settings})
    run_cli("fit", *config, "--run_dir", tmp_path / "run").assert_failed(expected)
    assert not (tmp_path / "run").exists()


def test_distillation_recipe_runs(mix_root, tmp_path):
    recipe = read_yaml(EXPERIMENTS_DIRECTORY / "base/corpus_recipe.yaml")
    sources = recipe["data"]["init_args"]["sources"]
    excluded = sorted(sources.keys() - {"deepcrack", "crack500"})
    options = [f"--data.exclude={excluded}", "--data.workers=0", "--model.compiled=false"]
    options += ["--trainer.max_steps=2", "--data.wide_gap_fraction=0", "--wandb.mode=disabled"]
    small_encoder = "--model.net.encoder_name=tu-convnext_atto"
    run_fit(
        tmp_path / "a", *options, small_encoder, base=["-c", "distillation/teacher", "-c", "smoke"]
    )
    options.append(f"--model.teacher={tmp_path / 'a'}")
    results = run_fit(tmp_path / "b", *options, base=["-c", "distillation/student", "-c", "smoke"])
    assert list(results["training"]["sources"]) == ["deepcrack", "crack500"]
