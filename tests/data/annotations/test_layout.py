"""Matching of images with labels, and detection of splits."""

from pathlib import Path

import numpy as np
import pytest

from crackseg.data import AnnotationOptions, validate_dataset
from crackseg.data.datamodules.generated import generate_sample
from tests.data.datasets import HEIGHT, WIDTH, load_masks, write_image, write_text
from tests.helpers import run_cli, save_image, write_pairs


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern", "split"),
    [
        ("Images/{}.JPG", "MASKS/{}.PNG", None),
        ("image/site/{}.jpg", "label/site/{}.png", None),
        ("VOC/JPEGImages/{}.jpg", "VOC/SegmentationClass/{}.png", None),
        ("{}.jpg", "{}_mask.png", None),
        ("{}.jpg", "{}.png", None),
        ("lab/images/gt_{}.jpg", "lab/masks/gt_{}_masks.gif", None),
        ("IMG_{}.png", "img_{}-GT.png", None),
        ("images/image_{}.jpg", "crack_masks/mask_{}.png", None),
        ("images/{}.jpg", "masks/{}.jpg.png", None),
        ("Valid/images/{}.jpg", "Valid/labels/{}.png", "val"),
        ("images/train2017/{}.jpg", "annotations/train2017/{}.png", "train"),
        ("test_img/{}.jpg", "test_lab/{}.png", "test"),
        ("images/test_site/{}.jpg", "masks/test_site/{}.png", None),
    ],
)
def test_common_layouts(image_pattern, mask_pattern, split):
    for index in (1, 11):
        pixels, label = generate_sample(48, index)
        directory = save_image(Path("d", image_pattern.format(index)), pixels).parent
        save_image(Path("d", mask_pattern.format(index)), label)
    for name in ("Thumbs.db", "._1.jpg", ".DS_Store"):
        (directory / name).write_text("not an image")
    report = validate_dataset(Path("d"), AnnotationOptions())
    report.require_valid()
    actual = {(s.pair.image_path, s.pair.label_path, s.split) for s in report.samples}
    assert actual == {
        (Path("d", image_pattern.format(n)), Path("d", mask_pattern.format(n)), split)
        for n in (1, 11)
    }


def test_voc_lists_assign_splits():
    write_pairs(Path("d/JPEGImages"), Path("d/SegmentationClass"), "abc")
    save_image(Path("d/SegmentationObject/a.png"), np.eye(9) > 0)
    (lists := Path("d/ImageSets/Segmentation")).mkdir(parents=True)
    (lists / "train.txt").write_text("a\r\nb\r\n")
    (lists / "val.txt").write_text("c")
    assert run_cli("check", "d", "--json").json()["splits"] == {"train": 2, "val": 1}


@pytest.mark.parametrize("directories", [("train/{}", "val/{}"), ("{}/bridge", "{}/road")])
def test_equal_names_in_other_directories_are_not_matched(directories):
    for seed, (directory, names) in enumerate(zip(directories, ("ax", "bx"), strict=True)):
        write_pairs(
            *(Path("d", directory.format(kind)) for kind in ("images", "masks")), names, seed=seed
        )
    Path("d", directories[0].format("masks"), "x.png").unlink()
    Path("d", directories[1].format("images"), "x.jpg").unlink()
    run_cli("check", "d").assert_failed("x.jpg has no label", "x.png has no image")


def test_unrelated_text_and_json_files_are_skipped():
    write_pairs(Path("d/images"), Path("d/masks"), "abcde")
    Path("d/masks/notes.txt").write_text("drawn in GIMP")
    Path("d/log.json").write_text("{}\n{}")
    assert run_cli("check", "d", "--json").json()["photos"] == 5


@pytest.mark.parametrize("second_directory", ["labels", "masks_v2"])
def test_two_labels_of_one_image_are_named(second_directory):
    write_image(0)
    for directory in ("masks", second_directory):
        save_image(Path("d", directory, "0.png"), np.eye(HEIGHT, WIDTH, dtype=bool))
    run_cli("check", "d").assert_failed("0.png has several labels", f"{second_directory}/0.png")


@pytest.mark.parametrize(
    ("image_directory", "mask_directory", "ignored_directories"),
    [
        ("ds0/img", "ds0/masks_machine", ["ds0/masks_human", "ds0/masks_instances/0"]),
        ("train", "trainannot", []),
    ],
    ids=["supervisely", "camvid"],
)
def test_export_layouts(image_directory, mask_directory, ignored_directories):
    mask = generate_sample(WIDTH, 1, 0)[1][:HEIGHT]
    write_image(0, f"d/{image_directory}")
    save_image(Path("d", mask_directory, "0.png"), np.dstack([mask] * 3).astype(np.uint8))
    for directory in ignored_directories:
        write_image(0, f"d/{directory}")
    assert np.array_equal(load_masks(), [mask])


def test_unsupported_annotation_format_is_named():
    write_image(0)
    write_text("annotations.xml", "<annotations/>")
    run_cli("check", "d").assert_failed("annotations.xml", "not supported")
