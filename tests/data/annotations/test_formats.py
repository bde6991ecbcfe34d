"""Every encoding of a label gives the same mask, or an error that names the resolving option."""

import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from crackseg.data import AnnotationOptions, validate_dataset
from crackseg.data.datamodules.generated import generate_sample
from tests.helpers import run_cli, save_image

IMAGE = generate_sample(48, 0)[0][:32]
MASK = np.zeros((32, 48), bool)
MASK[8:16, 8:32] = True
GRAY = MASK * np.uint8(255)
OTHER_MASK = np.roll(MASK, 12, axis=0)
OUTLINE = [8, 8, 32, 8, 32, 16, 8, 16]


@pytest.fixture(autouse=True)
def image_file():
    save_image(Path("d/images/a.png"), IMAGE)


def load_mask(**options):
    report = validate_dataset(Path("d"), AnnotationOptions(**options))
    report.require_valid()
    return report.samples[0].load()[1]


def assert_check_fails(*words):
    run_cli("check", "d").assert_failed(*words)


def create_palette_image(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette(colors)
    return image


def write_label_file(name, content):
    Path("d", name).parent.mkdir(exist_ok=True)
    Path("d", name).write_text(content if isinstance(content, str) else json.dumps(content))


def write_labelme(*shapes):
    keys = ("label", "shape_type", "points", "mask")
    content = {"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes]}
    write_label_file(
        "images/a.json",
        content | {"imagePath": "..\\x\\a.png", "imageWidth": 48, "imageHeight": 32},
    )


def write_coco(*segmentations):
    """As Roboflow writes it: category 0 is the project, and the parent of the others."""
    names = ["v2", "rust"][: len(segmentations)]
    write_label_file(
        "labels.json",
        {
            "images": [{"id": 7, "file_name": "a.png", "width": 48, "height": 32}],
            "categories": [
                {"id": 0, "name": "cracks", "supercategory": "none"},
                *(
                    {"id": index, "name": name, "supercategory": "cracks"}
                    for index, name in enumerate(names, 1)
                ),
            ],
            "annotations": [
                {"id": n, "image_id": 7, "category_id": n, "segmentation": one}
                for n, one in enumerate(segmentations, 1)
            ],
        },
    )


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("bits.png", MASK),
        ("ones.png", MASK.astype(np.uint8)),
        ("ones_rgb.png", np.dstack([MASK] * 3).astype(np.uint8)),
        ("deep.png", MASK * np.uint16(65535)),
        ("deep_ones.tif", MASK.astype(np.uint16)),
        ("lossy.jpg", GRAY),
        ("lossy_red.jpg", MASK[..., None] * np.uint8([128, 0, 0])),
        ("red.png", MASK[..., None] * np.uint8([128, 0, 0])),
        ("black_on_clear.png", MASK[..., None] * np.uint8([0, 0, 0, 255])),
        ("white_on_clear.png", np.dstack([np.full_like(IMAGE, 255), GRAY])),
        ("cut_out.png", np.dstack([IMAGE, GRAY])),
        ("palette.png", create_palette_image(MASK, [0, 0, 0, 128, 0, 0])),
    ],
)
def test_mask_encodings_give_the_same_label(name, pixels):
    Path("d/masks").mkdir()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(f"d/masks/a{Path(name).suffix}")
    assert np.array_equal(load_mask(), MASK)
    assert load_mask().view(np.uint8).max() == 1
    save_image(Path("predicted/a.png"), GRAY)
    assert run_cli("score", "predicted", "d/masks", "--json").json()["f1"] == 1


@pytest.mark.parametrize(
    ("pixels", "cause", "crack"),
    [
        (np.uint8(2 * MASK + OTHER_MASK), "several classes", "2"),
        (np.uint8(1 + MASK), "several classes", 2),
        (np.uint8(MASK + 255 * OTHER_MASK), "several classes", "1"),
        (
            np.uint8(MASK[..., None] * [255, 0, 0] + OTHER_MASK[..., None] * [255, 255, 0]),
            "several classes",
            "#FF0000",
        ),
        (
            create_palette_image(MASK + 2 * OTHER_MASK, [0, 0, 0, 128, 0, 0, 0, 128, 0]),
            "several classes",
            "1",
        ),
        (np.uint8(2 * MASK + 255 * OTHER_MASK), "2 (12.5%)", "2"),
        (
            np.uint8(200 * MASK + OTHER_MASK * (np.arange(48) // 8 + 1) * 25),
            "several classes",
            "200",
        ),
        (np.uint8(255 - MASK[..., None] * [0, 255, 255]), "#ff0000 (12.5%)", "#ff0000"),
        (255 - GRAY, "88% foreground", "dark"),
        (~MASK, "88% foreground", "dark"),
    ],
)
def test_ambiguous_masks_require_the_crack_option(pixels, cause, crack):
    Path("d/masks").mkdir()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save("d/masks/a.png")
    assert_check_fails(cause, "--crack")
    assert np.array_equal(load_mask(crack=crack), MASK)
    save_image(Path("predicted/a.png"), GRAY)
    run_cli("score", "predicted", "d/masks").assert_failed(cause)
    assert run_cli("score", "predicted", "d/masks", f"--crack={crack}", "--json").json()["f1"] == 1


def test_classes_in_separate_files_are_detected():
    save_image(Path("d/images/b.png"), IMAGE[::-1])
    save_image(Path("d/masks/a.png"), np.uint8(MASK))
    save_image(Path("d/masks/b.png"), np.uint8(2 * MASK))
    assert_check_fails("several classes", "1 in d/masks/a.png", "2 in d/masks/b.png")
    assert run_cli("check", "d", "--crack=2", "--json").json()["crack_free_photos"] == 1


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        (
            "a.jpg",
            np.uint8(MASK[..., None] * [255, 0, 0] + OTHER_MASK[..., None] * [0, 255, 0]),
            "classes",
        ),
        ("a.png", np.uint8(~MASK[..., None] * [0, 255, 0]), "88% foreground"),
        ("a.png", np.dstack([GRAY, GRAY, GRAY, 0 * GRAY]), "transparent or very dark"),
    ],
)
def test_masks_that_would_be_misread_are_rejected(name, pixels, cause):
    Path("d/masks").mkdir()
    cv2.imwrite(f"d/masks/{name}", pixels)
    assert_check_fails(cause)


def test_crack_option_that_matches_no_class_is_rejected():
    save_image(Path("d/masks/a.png"), GRAY)
    run_cli("check", "d", "--crack=1").assert_failed("--crack lacks 255")
    Path("d/masks/a.png").unlink()
    write_coco([OUTLINE], [OUTLINE])
    run_cli("check", "d", "--crack=v2,rsut").assert_failed("rust, v2")
    assert "Not counted as crack: 1 of class 'rust'" in run_cli("check", "d", "--crack=v2").stdout


def test_jpeg_mask_of_zeros_and_ones_is_rejected():
    save_image(Path("d/masks/a.jpg"), np.uint8(MASK), quality=100)
    assert_check_fails("JPEG", "PNG")


@pytest.mark.parametrize(("orientation", "rotation_count"), [(6, 1), (8, -1), (3, 2)])
@pytest.mark.parametrize("label_orientation", ["upright", "stored"])
def test_masks_of_exif_rotated_images(orientation, rotation_count, label_orientation):
    exif = Image.Exif()
    exif[274] = orientation
    save_image(Path("d/images/a.png"), np.rot90(IMAGE, rotation_count), exif=exif)
    save_image(
        Path("d/masks/a.png"), np.rot90(GRAY, rotation_count * (label_orientation == "stored"))
    )
    if orientation == 3:
        assert_check_fails("both orientations", "--orientation")
    assert np.array_equal(
        load_mask(orientation=label_orientation if orientation == 3 else None), MASK
    )


def test_labelme_polygons_lines_and_masks():
    polygon = ("Crack", "polygon", [[8, 8], [31, 8], [31, 15], [8, 15]])
    write_labelme(polygon, ("rust", "rectangle", [[0, 0], [5, 5]]))
    assert_check_fails("crack, rust", "--crack")
    assert np.array_equal(load_mask(crack="crack"), MASK)
    write_labelme(("crack", "linestrip", [[8, 12], [20, 12], [31, 12]]))
    assert_check_fails("--line_width_px")
    assert np.array_equal(load_mask(line_width_px=7), MASK & (np.arange(32) > 8)[:, None])
    Image.new("1", (24, 8), 1).save(patch := io.BytesIO(), "png")
    write_labelme(
        ("crack", "mask", [[8, 8], [31, 15]], base64.b64encode(patch.getvalue()).decode())
    )
    assert np.array_equal(load_mask(), MASK)


def test_coco_polygons_and_both_kinds_of_rle():
    compressed = coco.encode(np.asfortranarray(MASK))
    runs = [8 * 32 + 8, *[8, 24] * 23, 8, 16 + 16 * 32]
    for segmentation in (
        [OUTLINE],
        compressed | {"counts": compressed["counts"].decode()},
        compressed | {"counts": runs},
    ):
        write_coco(segmentation)
        assert np.array_equal(load_mask(), MASK)
    write_coco([[0, 0, 9, 0, 9, 9]], [OUTLINE])
    assert_check_fails("rust, v2")
    assert np.array_equal(load_mask(crack="rust"), MASK)


@pytest.mark.parametrize(("start", "end"), [("", ""), ("\ufeff", " \r\n\r\n")])
def test_yolo_with_class_list_and_byte_order_mark(start, end):
    numbers = " ".join(map(str, np.divide([8, 8, 31, 8, 31, 15, 8, 15], [48, 32] * 4)))
    write_label_file("labels/a.txt", f"{start}1 {numbers}{end}")
    write_label_file("labels/classes.txt", "rust\ncrack")
    write_label_file("data.yaml", "path: ../gone\nnames: [rust, crack]")
    assert np.array_equal(load_mask(), MASK)
    assert run_cli("check", "d", "--json").json()["classes"] == {"crack": 1}


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda: write_coco([]), "annotation 1 is a box with an empty segmentation"),
        (lambda: write_coco({"size": [32, 48], "counts": [5, 5]}), "do not fill"),
        (lambda: write_coco({"size": [32, 48], "counts": "X88h0"}), "do not fill"),
        (lambda: write_coco([[500, 0, 600, 0, 600, 9]]), "outside the image"),
        (lambda: write_label_file("labels/a.txt", "0 0.5 0.5 0.2 0.2"), "line 1 is a box"),
        (lambda: write_label_file("labels/a.txt", "0 8 8 32 8 32 16"), "line 1 lies outside"),
        (
            lambda: write_label_file("labels/a.txt", "0 0,1 0,1 0,5 0,1 0,5 0,5"),
            "space-separated numbers",
        ),
        (lambda: write_label_file("labels/a.txt", "0 .1 .1 .5 .1 .5 .5 .3"), "malformed"),
        (lambda: write_label_file("images/a.json", '{"shapes": [{"lab'), "a.json cannot be read"),
        (lambda: write_labelme(("crack", "polygon", [[1, 1], [9, 9]])), "too few points"),
        (lambda: write_labelme(("crack", "rectangle", [[1, 1], [9, 9]])), "shape 1 is a rectangle"),
    ],
)
def test_unusable_label_is_reported_or_skipped(corrupt, cause):
    corrupt()
    assert_check_fails(cause)
    result = run_cli("check", "d", "--skip_unusable")
    assert cause in result.stdout
    assert "0 read" in result.stdout


def test_real_labelme_files_match_their_own_exports(real_data):
    rasterized, exported = (
        validate_dataset(real_data(f"formats/{name}"), AnnotationOptions())
        for name in ("labelme", "voc_palette")
    )
    for one, other in zip(rasterized.samples, exported.samples, strict=True):
        assert np.mean(one.load()[1] != other.load()[1]) < 0.001
