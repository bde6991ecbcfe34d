"""A reviewed report as a dataset."""

import shutil

import numpy as np
import pytest

from crackseg.data import validate_dataset
from crackseg.data.crops import Augmentation, RandomCropDataset
from crackseg.data.mix.weak_labels import PixelLabel
from crackseg.inspection import inspect_images
from tests.helpers import run_cli
from tests.inspection.review.survey import (
    build_entry,
    create_model,
    edit_json,
    run_inspect,
    save_review,
    save_walls,
    trace_faint_line,
)

ON_CRACK = {1: (40, 100), 2: (170, 60), 3: (120, 180)}
CORNER = [(200, -1), (300, -1), (300, 80), (200, 80)]


@pytest.fixture
def images():
    save_walls("a.png", "b.png", "c.png", "wall.png")
    return inspect_images("in", "out", create_model()).images


def load_masks(root="out"):
    report = validate_dataset(root)
    report.require_valid()
    return {sample.name: sample.load()[1] for sample in report.samples}


def test_only_what_was_reviewed_is_a_label(images):
    run_cli("check", "out").assert_failed("only unreviewed predictions", "--review")
    assert run_cli("check", "out", "--accept_predictions", "--json").json()["photos"] == 4
    whole = build_entry(images[0], [2], reviewed=True, excluded_regions=[CORNER])
    undecided = build_entry(
        images[2], cracks=[{"number": 1, "note": "Damp"}], excluded_regions=[CORNER]
    )
    run_inspect(review=save_review(whole, build_entry(images[1], [2]), undecided))
    shutil.copytree("out", "sites/one", ignore=shutil.ignore_patterns(".*"))
    assert load_masks("sites").keys() == {"one/a", "one/b"}
    masks = load_masks()
    assert [masks["a"][point] for point in ON_CRACK.values()] == [True, False, True]
    assert masks["a"].mask[:80, 200:].all() and not masks["a"].mask[:, :199].any()
    assert [masks["b"].mask[point] for point in ON_CRACK.values()] == [True, False, True]
    assert not masks["b"].data.any() and masks["b"].mask[110, 80]
    output = run_cli("check", "out", "--sheet=sheet.png").stdout
    assert "Skipped, not reviewed" in output and "are not trained on" in output


def test_traced_cracks_must_be_measured_first(images):
    trace_faint_line()
    run_cli("check", "out").assert_failed("lacks the edits", "--masks out/labelme")
    run_inspect(masks="out/labelme")
    [(name, mask)] = load_masks().items()
    assert name == "wall" and mask[110, 80]


def test_predictions_stay_unreviewed_in_the_coco_file_of_another_tool(images):
    def export_again(document):
        for image in document["images"]:
            del image["crackseg"]
        del document["annotations"][0]

    edit_json("out/coco.json", export_again)
    run_inspect(masks="out/coco.json")
    assert load_masks().keys() == {"a"}


@pytest.mark.parametrize("export", ["labelme", "coco.json"])
def test_copied_exports_stay_unreviewed(images, export):
    shutil.copytree("out/full_size", "d/full_size")
    shutil.move(f"out/{export}", "d")
    run_cli("check", "d").assert_failed("unreviewed predictions")
    assert run_cli("check", "d", "--accept_predictions", "--json").json()["photos"] == 4


def test_training_ignores_excluded_regions_and_samples_rejected_cracks(images):
    entries = [build_entry(i, [2], reviewed=True, excluded_regions=[CORNER]) for i in images[:3]]
    run_inspect(review=save_review(*entries))
    samples = validate_dataset("out").samples
    crops = RandomCropDataset(samples, 32, Augmentation(on_crack=1), seed=0)
    items = [
        (crop.images[..., 0].numpy() < 60, crop.masks.numpy())
        for crop in map(crops.__getitem__, range(60))
    ]
    dark_labels = np.concatenate([labels[is_dark] for is_dark, labels in items])
    assert {*dark_labels.tolist()} == {PixelLabel.BACKGROUND, PixelLabel.CRACK, PixelLabel.IGNORE}
    assert np.mean(dark_labels == PixelLabel.BACKGROUND) > 0.1
    image, mask = samples[0].load_inpainted()  # as it is scored
    assert image[40, 225, 0] > 60 and not mask[40, 225]
