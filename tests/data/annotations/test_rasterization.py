"""Rasterization, compared with each annotation tool's own rule."""

import base64
import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco
from scipy.ndimage import binary_fill_holes

from crackseg.data.annotations.rle import decode_rle
from tests.data.datasets import (
    HEIGHT,
    OUTLINE,
    WIDTH,
    load_masks,
    write_dataset,
    write_labelme,
)


@pytest.mark.parametrize("seed", range(4))
def test_yolo_polygons_traced_from_thin_masks_restore_them(seed):
    steps = np.random.default_rng(seed).integers(-3, 4, (2, 28)).cumsum(axis=1)
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for thickness, offsets in enumerate(steps, 1):
        points = np.column_stack([np.arange(4, 116, 4), offsets + 30 * thickness])
        cv2.polylines(mask, [points], False, 1, thickness)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    write_dataset("yolo", [[contour[:, 0] for contour in contours]])
    assert np.array_equal(load_masks()[0], binary_fill_holes(mask))


def test_yolo_truncates_fractional_vertices_and_unites_overlaps():
    write_dataset("yolo", [[OUTLINE + 0.7, OUTLINE + 1.7]])
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    for offset in (0, 1):
        cv2.fillPoly(expected, [OUTLINE + offset], 1)
    assert np.array_equal(load_masks()[0], expected)


@pytest.mark.parametrize(
    ("corners", "window"),
    [
        ([[8.6, 4.7], [17.6, 9.7]], np.s_[5:11, 9:19]),
        ([[8.4, 4.5], [17.4, 9.5]], np.s_[4:10, 8:18]),
        ([[-2.6, 4], [6.4, 9]], np.s_[4:10, 0:7]),
        ([[8, 4], [15, 7]], np.s_[4:8, 8:16]),
    ],
)
def test_labelme_mask_corner_is_rounded(corners, window):
    Image.new("1", (10, 6), 1).save(buffer := io.BytesIO(), "png")
    bitmap = base64.b64encode(buffer.getvalue()).decode()
    write_labelme(0, [{"label": "crack", "shape_type": "mask", "points": corners, "mask": bitmap}])
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[window] = True
    assert np.array_equal(load_masks()[0], expected)


def test_labelme_background_shape_cuts_a_hole():
    crack = {"label": "crack", "points": [[10, 10], [60, 10], [60, 16], [10, 16]]}
    hole = {"label": "_background_", "points": [[20, 12], [40, 12], [40, 14], [20, 14]]}
    write_labelme(0, [crack, hole])
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[10:17, 10:61], expected[12:15, 20:41] = True, False
    assert np.array_equal(load_masks()[0], expected)


@given(st.lists(st.sampled_from([0, 0, 1, 2, 15, 16, 33, 600]), max_size=12))
def test_rle_matches_pycocotools_with_zero_length_runs(counts):
    rle = {"size": [HEIGHT, WIDTH], "counts": [*counts, WIDTH * HEIGHT - sum(counts)]}
    compressed = coco.frPyObjects(rle, HEIGHT, WIDTH)
    for form in (rle, rle | {"counts": compressed["counts"].decode()}):
        expected = coco.decode(compressed).T.nonzero()[::-1]
        assert np.array_equal(decode_rle(form, (WIDTH, HEIGHT)), expected)
