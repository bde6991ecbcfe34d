"""Boxes, open lines and inverted regions that are stored as polygons or RLE."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco
from scipy.ndimage import distance_transform_edt

from tests.data.datasets import (
    FORMATS,
    HEIGHT,
    OUTLINE,
    POLYLINE,
    WIDTH,
    create_mask,
    load_masks,
    run_check,
    write_dataset,
    write_text,
)
from tests.helpers import compute_mask_f1, run_cli


@pytest.mark.parametrize("label_format", FORMATS)
@pytest.mark.parametrize(
    "box",
    [
        cv2.boxPoints(((60, 45), (90, 40), 0)),
        cv2.boxPoints(((60, 45), (100, 12), 25)).round(),
        cv2.boxPoints(((60, 45), (80, 20), -40)) * (1, 0.7),
        np.array([[10, 10], [50, 10], [90, 10], [90, 50], [10, 50], [10, 10]]),
    ],
    ids=["aligned", "oriented", "resized", "extra_points"],
)
def test_boxes_stored_as_polygons_are_refused(label_format, box):
    write_dataset(label_format, [[box], [OUTLINE], [OUTLINE]])
    run_cli("check", "d").assert_failed("1 of 3 polygons", "boxes", "0.png", "--polygons=outlines")
    assert run_check("--skip_unusable")["photos"] == 2
    assert load_masks(polygons="outlines")[0].sum() == pytest.approx(
        cv2.contourArea(box.astype(np.float32)), rel=0.15
    )


@pytest.mark.parametrize("label_format", FORMATS)
@pytest.mark.parametrize("indices", [[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5, 0], [0, 2, 5]])
def test_open_lines_stored_as_polygons_need_a_width(label_format, indices):
    write_dataset(label_format, [[POLYLINE[indices]], [OUTLINE]])
    run_cli("check", "d").assert_failed("open lines", "--line_width_px", "--polygons=outlines")
    centerline = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.polylines(centerline, [POLYLINE[sorted(set(indices))]], False, 1)
    line_mask, outline_mask = load_masks(line_width_px=5)
    assert compute_mask_f1(line_mask, distance_transform_edt(1 - centerline) <= 2) > 0.85
    assert np.array_equal(outline_mask, load_masks(polygons="outlines")[1])


def test_polygons_option_draws_every_polygon_as_a_line():
    write_dataset("coco", [[np.array([[10, 10], [60, 10], [60, 60]])]])
    run_cli("check", "d", "--polygons=lines").assert_failed("--line_width_px")
    [mask] = load_masks(polygons="lines", line_width_px=1)
    assert mask.sum() == mask[10].sum() + mask[:, 60].sum() - 1 == 101


@pytest.mark.parametrize(
    "outline",
    [
        [[10, 10], [110, 10], [110, 15], [10, 15]],
        [[10, 10], [8, 24], [110, 60], [111, 52]],
        [[10, 10], [60, 10], [60, 60]],
        [[20, 0], [30, 12], [50, 18], [70, 18], [90, 12], [100, 0]],
    ],
    ids=["thin_rectangle", "quadrilateral", "triangle", "cut_by_border"],
)
def test_simple_outlines_are_accepted(outline):
    write_dataset("coco", [[np.array(outline)]] * 3)
    assert run_check()["notes"] == []


@pytest.mark.parametrize(
    "box",
    [
        [[0, 20], [110, 0], [120, 30], [8, 60]],
        [[5, 20], [90, 0], [105, 0], [113, 35], [14, 59]],
    ],
    ids=["clamped", "cut"],
)
def test_oriented_boxes_clipped_by_the_border_are_refused(box):
    write_dataset("yolo", [[np.array(box)]] * 3)
    run_cli("check", "d").assert_failed("3 of 3 polygons look like bounding boxes")


def write_rle_dataset(masks):
    write_dataset("coco", [[OUTLINE]] * len(masks))
    content = json.loads(Path("d/annotations.json").read_text())
    for annotation, mask in zip(content["annotations"], masks, strict=True):
        rle = coco.encode(np.asfortranarray(mask, np.uint8))
        annotation["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
    write_text("annotations.json", json.dumps(content))


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ([~create_mask(np.s_[40:44])] * 3, "cover 96% of their images"),
        ([create_mask(np.s_[20:60, 10:100])] * 3, "3 of 3 polygons look like bounding boxes"),
        ([create_mask(np.s_[:]), create_mask(np.s_[40:44])], "1 of 2 polygons look like bounding"),
    ],
    ids=["inverted", "boxes", "all_foreground"],
)
def test_rle_that_outlines_no_crack_is_refused(masks, cause):
    write_rle_dataset(masks)
    run_cli("check", "d").assert_failed(cause, "--polygons=outlines")
    assert np.array_equal(load_masks(polygons="outlines"), masks)
