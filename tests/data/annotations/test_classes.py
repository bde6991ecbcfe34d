"""Selection of the crack class from class names and class lists."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crackseg.data.datamodules.generated import generate_sample
from tests.data.datasets import (
    HEIGHT,
    OUTLINE,
    WIDTH,
    create_mask,
    load_masks,
    run_check,
    write_dataset,
    write_image,
    write_labelme,
    write_text,
)
from tests.helpers import run_cli, save_image


@pytest.mark.parametrize("label_format", ["coco", "yolo"])
@pytest.mark.parametrize(
    ("classes", "is_ambiguous"),
    [
        (("Crack", "spall"), True),
        (("crack", "sealed_crack"), True),
        (("Riss", "Abplatzung"), True),
        (("pothole",), True),
        (("background",), True),
        (("Concrete",), True),
        (("non-crack",), True),
        (("spall", "Cracks"), False),
        (("spall", "longitudinal crack"), False),
        (("background", "defect"), False),
        (("Riss",), False),
    ],
)
def test_only_annotated_class_must_be_crack(label_format, classes, is_ambiguous):
    write_dataset(label_format, [[OUTLINE]], classes)
    if is_ambiguous:
        run_cli("check", "d").assert_failed(classes[-1].lower(), "--crack")
    options = [f"--crack={classes[-1]}"] * is_ambiguous
    assert run_check(*options)["classes"] == {classes[-1]: 1}


def save_palette_mask(path, indices):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("class_names.txt", "_background_\ncrack\nspall\n"),
        ("labelmap.txt", "# label:color_rgb\nbackground:0,0,0::\ncrack:128,0,0::\nspall:0,128,0::"),
        ("masks/_classes.csv", "Pixel Value, Class\n0, background\n1, crack\n2, spall"),
    ],
)
def test_class_list_names_the_mask_values(file_name, content):
    mask = generate_sample(WIDTH, 1, 0)[1][:HEIGHT]
    write_image(0)
    write_text(file_name, content)
    save_palette_mask(Path("d/masks/0.png"), 2 * mask)
    run_cli("check", "d").assert_failed("'spall'", "--crack")
    save_palette_mask(Path("d/masks/0.png"), mask)
    assert np.array_equal(load_masks()[0], mask)
    save_palette_mask(Path("d/masks/0.png"), np.where(mask, 1, 2 * mask[::-1]))
    assert np.array_equal(load_masks(crack="Crack")[0], mask)


def test_labelme_sample_directories_number_their_classes_independently():
    masks = [generate_sample(WIDTH, 1, index)[1][:HEIGHT] for index in range(2)]
    for index, mask in enumerate(masks):
        directory = Path(f"d/IMG_{index}_json")
        write_image(index, directory).rename(directory / "img.png")
        shutil.copy(directory / "img.png", directory / "label_viz.png")
        save_palette_mask(directory / "label.png", mask)
        (directory / "label_names.txt").write_text("_background_\ncrack\n")
    assert np.array_equal(load_masks(), masks)
    write_text("IMG_1_json/label_names.txt", "_background_\nspall\n")
    run_cli("check", "d").assert_failed("crack, spall", "--crack")
    assert np.array_equal(load_masks(crack="crack"), [masks[0], np.zeros_like(masks[1])])
    write_labelme(0, [{"label": "crack", "points": OUTLINE.tolist()}])
    assert run_check("--label_format=labelme", "--unlabelled=crack_free")["photos"] == 1


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "裂缝"), ("cp1252", "fissuré")])
def test_legacy_encoding_is_named_and_read_with_the_option(encoding, name):
    write_labelme(0, [{"label": name, "points": OUTLINE.tolist()}], encoding)
    run_cli("check", "d").assert_failed("0.json is not UTF-8", "--encoding")
    run_cli("check", "d", "--encoding=gkb").assert_failed("Unknown --encoding")
    assert run_check(f"--encoding={encoding}")["classes"] == {name: 1}


@pytest.mark.parametrize("color", [(255, 0, 0), (68, 1, 84), (1, 1, 1), (0, 90, 0, 128)])
def test_mask_of_one_color_is_refused_among_valid_masks(color):
    for index in range(4):
        write_image(index)
        mask = generate_sample(WIDTH, 1, index)[1][:HEIGHT] | (index == 3)
        save_image(Path(f"d/masks/{index}.png"), mask[..., None] * np.uint8(color))
    run_cli("check", "d").assert_failed("3.png is 100% foreground", "--crack")


def test_inverted_color_mask_is_refused_among_valid_masks():
    mask = create_mask(np.s_[40:48])
    for index, foreground in enumerate([~mask, mask, mask, mask]):
        write_image(index)
        save_image(Path(f"d/masks/{index}.png"), foreground[..., None] * np.uint8([255, 0, 0]))
    run_cli("check", "d").assert_failed("0.png is 91% foreground")
