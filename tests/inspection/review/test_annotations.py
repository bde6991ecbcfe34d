"""The LabelMe and COCO files of a report, and annotations as `--masks`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools import mask as coco
from pycocotools.coco import COCO

from crackseg.inspection import inspect_images
from crackseg.inspection.review.formats import build_coco_image, encode_labelme
from crackseg.io.mask_metadata import MaskMetadata
from tests.helpers import read_array, run_cli
from tests.inspection.review.survey import (
    FAINT_LINE,
    HEIGHT,
    WIDTH,
    create_model,
    edit_json,
    get_sizes,
    run_inspect,
    save_walls,
    trace_faint_line,
)


def draw_as_labelme(document):
    canvas = Image.new("1", (document["imageWidth"], document["imageHeight"]))
    for shape in document["shapes"]:
        assert len(shape["points"]) > 2
        ImageDraw.Draw(canvas).polygon([*map(tuple, shape["points"])], outline=1, fill=1)
    return np.asarray(canvas)


@given(st.integers(0, 2**32), st.floats(0.1, 1))
def test_exports_restore_any_mask_exactly(seed, density):
    mask = np.random.default_rng(seed).random((23, 31)) < density
    arguments = {1: np.argwhere(mask)[:, ::-1]}, (31, 23), "a.jpg", MaskMetadata("", "", True)
    assert np.array_equal(draw_as_labelme(json.loads(encode_labelme(*arguments))), mask)
    [annotation] = build_coco_image(*arguments).annotations
    assert np.array_equal(coco.decode(annotation["segmentation"]), mask)
    assert annotation["bbox"] == coco.toBbox(annotation["segmentation"]).tolist()


def test_exports_name_their_images_and_give_the_same_cracks():
    save_walls("wall.png", "wall.tif", "a/wall.png", "a/b/<b>Riß #1.png")
    first = inspect_images("in", "out", create_model())
    dataset = COCO("out/coco.json")
    for result, image in zip(first.images, dataset.dataset["images"], strict=True):
        mask = read_array(Path("out", result.mask_name)) > 0
        annotations = dataset.imgToAnns[image["id"]]
        assert [annotation["number"] for annotation in annotations] == [1, 2, 3]
        assert np.array_equal(sum(map(dataset.annToMask, annotations)), mask)
        path = Path("out", result.mask_name.replace("masks", "labelme")).with_suffix(".json")
        document = json.loads(path.read_text())
        assert np.array_equal(draw_as_labelme(document), mask)
        assert (path.parent / document["imagePath"]).samefile(Path("out", image["file_name"]))
    shutil.copytree("out/labelme", "copied")
    for index, masks in enumerate(("copied", shutil.copy("out/coco.json", "copied.json"))):
        report = inspect_images("in", f"second{index}", masks=masks)
        assert [*map(get_sizes, report.images)] == [*map(get_sizes, first.images)]


@pytest.mark.parametrize(
    ("shape_type", "points"),
    [
        ("linestrip", [(20.3, 111.2), (80, 109), (140, 110.6)]),
        ("polygon", [(20, 107), (80, 106), (140, 107), (140, 113), (80, 114), (20, 113)]),
    ],
)
def test_traced_crack_is_measured_on_the_image_and_its_file_is_kept(shape_type, points):
    save_walls("wall.png")
    first = run_inspect()
    trace_faint_line(points=points, shape_type=shape_type)
    edited = Path("out/labelme/wall.json").read_bytes()
    result = run_cli("inspect", "in", "--out=out", "--masks=out/masks")
    assert result.exit_code == 0 and "not measured. Pass --masks out/labelme" in result.stderr
    result = run_inspect(masks="out/labelme")
    assert get_sizes(result).items() >= get_sizes(first).items()
    assert result.numbered_cracks[4].length_px == pytest.approx(120, abs=5)
    assert result.numbered_cracks[4].mean_width_px == pytest.approx(5, abs=0.7)
    assert run_cli("inspect", "in", "--out=out", "--masks=out/coco.json").stderr == ""
    run_cli("inspect", "in", "--out=out").assert_failed("manual mask")
    assert Path("out/labelme/wall.json").read_bytes() == edited


def test_tracing_in_one_image_keeps_the_confidences_of_the_others():
    save_walls("other.png", "wall.png")
    expected = [crack.confidence for crack in run_inspect().cracks]
    trace_faint_line()
    for _ in range(2):
        unedited, edited = inspect_images("in", "out", masks="out/labelme").images
        assert [crack.confidence for crack in unedited.cracks] == pytest.approx(expected, abs=1e-3)
        assert [crack.confidence for crack in edited.cracks] == [None] * 4


def test_edited_coco_file_is_measured_and_kept():
    save_walls("wall.png")
    run_inspect()
    polygon = [20, 107, 80, 106, 140, 107, 140, 114, 80, 115, 20, 114]
    annotation = {"id": 9, "image_id": 1, "category_id": 1, "segmentation": [polygon]}
    edit_json("out/coco.json", lambda document: document["annotations"].append(annotation))
    edited = Path("out/coco.json").read_bytes()
    assert sorted(run_inspect(masks="out/coco.json").numbers) == [1, 2, 3, 4]
    assert Path("out/coco.json").read_bytes() == edited


def test_own_labelme_files_beside_the_images():
    save_walls("wall.png")
    command = "inspect", "in", "--out=out", "--masks=in"
    shape = {"label": "crack", "points": FAINT_LINE, "shape_type": "linestrip"}
    document = {"imagePath": "wall.png", "imageWidth": WIDTH, "imageHeight": HEIGHT}
    for fields, message in (
        ({"shapes": [shape, shape | {"label": "spall"}]}, "--crack"),
        ({"shapes": [shape | {"shape_type": "rectangle"}]}, "shape 1 is a rectangle"),
        ({"shapes": [shape], "imageWidth": 130}, "same size"),
        ({"shapes": [{}]}, "cannot be read"),
    ):
        Path("in/wall.json").write_text(json.dumps(document | fields))
        run_cli(*command).assert_failed(message)
    shapes = [shape, shape | {"label": "spall", "points": [(5, 5), (90, 5)]}]
    Path("in/wall.json").write_text(json.dumps(document | {"shapes": shapes}), "utf-16")
    assert run_inspect("second", masks="in", crack="crack").numbers == [1]
