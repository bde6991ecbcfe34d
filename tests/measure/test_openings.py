"""`width_bound_px` covers the whole dark opening, whatever part of it the mask traces."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from benchmarks.rendered import INTERIORS, render_gap
from crackseg.inspection import WidthLimit
from crackseg.measure import measure
from tests.helpers import run_cli, save_image

SEEDS = st.integers(0, 999)


def get_limit_statuses(mask, image, limit_px, **options):
    cracks = measure(mask, photo=image, min_length_px=12, **options)
    return set(map(WidthLimit("px", limit_px).classify_crack, cracks))


def make_partial_mask(label, coverage):
    y, x = np.indices(label.shape)
    top, bottom = label.argmax(axis=0), len(label) - 1 - label[::-1].argmax(axis=0)
    from_middle = np.abs(y - (top + bottom) // 2)
    return {
        "top edge": np.abs(y - top) <= 2,
        "bottom edge": np.abs(y - bottom) <= 2,
        "top third": label & (y < top + (bottom - top) // 3),
        "centerline": from_middle <= 2,
        "fragment": (np.abs(y - top) <= 2) & (np.abs(x - 150) < 10),
        "crosswise": (from_middle < 9) & (np.abs(x - 150) < 2),
    }[coverage]


@pytest.mark.parametrize(
    "coverage", ["top edge", "bottom edge", "top third", "centerline", "fragment", "crosswise"]
)
@pytest.mark.parametrize("interior", INTERIORS)
@pytest.mark.parametrize("width", [30, 110, 400])
def test_partial_mask_of_a_wider_opening_is_never_under_the_limit(width, interior, coverage):
    image, label = render_gap((width + 160, 300), width, interior, seed=width)
    statuses = get_limit_statuses(make_partial_mask(label, coverage), image, 0.9 * width)
    assert statuses and "no" not in statuses


def test_traced_edge_gives_the_width_of_the_opening():
    image, label = render_gap((300, 300), 110)
    [crack] = measure(make_partial_mask(label, "top edge"), photo=image)
    assert crack.mean_width_px == pytest.approx(110, rel=0.05)
    assert 110 <= crack.width_bound_px < 150


@pytest.mark.parametrize("neighbor", ["shadow", "paint", "stain"])
def test_hairline_beside_a_dark_or_bright_area_keeps_a_tight_bound(neighbor):
    gray = np.full((300, 200), 150.0)
    rows, factor = {
        "shadow": (slice(120, None), 0.5),
        "paint": (slice(154, 166), 1.6),
        "stain": (slice(160, 260), 0.5),
    }[neighbor]
    gray[rows] *= factor
    gray[150] *= 0.1
    image = np.dstack([gaussian_filter(gray, 0.8)] * 3).astype(np.uint8)
    assert get_limit_statuses(np.abs(np.indices(gray.shape)[0] - 150) < 3, image, 4) == {"no"}


@pytest.mark.parametrize("is_transparent", [False, True])
def test_opening_cut_lengthwise_by_the_border_has_no_bound(is_transparent):
    gray = np.full((200, 300), 160, np.uint8)
    gray[100:140] = 50
    rows, valid_mask = slice(140), None
    if is_transparent:
        rows, valid_mask = slice(None), np.indices(gray.shape)[0] < 140
    image, label = np.dstack([gray[rows]] * 3), gray[rows] == 50
    for mask in (label, make_partial_mask(label, "top edge")):
        assert get_limit_statuses(mask, image, 80, valid_mask=valid_mask) == {"unknown"}
    assert get_limit_statuses(label, image, 30, valid_mask=valid_mask) == {"yes"}


@settings(max_examples=25)
@given(st.floats(4, 20), SEEDS, st.sampled_from(["even", "half", "band", "paint", "cropped"]))
def test_resolved_crack_is_under_a_limit_just_above_its_width(width, seed, variant):
    image, mask = render_gap((100, 200), width, seed=seed)
    if variant in ("half", "band"):
        columns = slice(70, None if variant == "half" else 110)
        image[:, columns] = image[:, columns] * 0.7
    elif variant == "paint":
        image[:4] = 250
    elif variant == "cropped":
        image, mask = image[:, 50:-50], mask[:, 50:-50]
    assert get_limit_statuses(mask, image, 1.5 * width + 4) == {"no"}


@pytest.mark.parametrize(("flare", "expected"), [(0, "no"), (0.3, "unknown"), (100, "unknown")])
def test_mask_that_stops_where_the_crack_widens_is_not_under_the_limit(flare, expected):
    y, x = np.indices((200, 400))
    label = np.abs(y - 100) < np.clip(flare * (x - 150), 3, 50)
    image = np.dstack([np.where(label, 50, 160).astype(np.uint8)] * 3)
    assert get_limit_statuses(label & (x < 150), image, 30) == {expected}


def test_crack_along_the_edge_of_a_shadow_keeps_its_width():
    gray = np.full((200, 300), 160, np.uint8)
    gray[100:], gray[97:103] = 90, 30
    assert get_limit_statuses(gray == 30, np.dstack([gray] * 3), 9) == {"no"}


@settings(max_examples=10)
@given(SEEDS, st.integers(0, 255))
def test_invalid_pixels_act_like_the_image_border(seed, hidden_value):
    image, mask = render_gap((100, 160), 10, seed=seed)
    valid_mask = np.indices(mask.shape)[1] < 110
    image[~valid_mask] = hidden_value
    [expected] = measure(mask[:, :110])
    [actual] = measure(mask, valid_mask=valid_mask)
    assert actual.to_dict() == expected.to_dict()
    [on_image] = measure(mask, photo=image, valid_mask=valid_mask)
    [on_crop] = measure(mask[:, :110], photo=image[:, :110].copy())
    assert on_image.mean_width_px == pytest.approx(on_crop.mean_width_px, abs=0.2)


def test_inspect_does_not_pass_a_gap_whose_given_mask_traces_its_edges(tmp_path):
    image, label = render_gap((300, 400), 110)
    edges = make_partial_mask(label, "top edge") | make_partial_mask(label, "bottom edge")
    save_image(tmp_path / "images/gap.png", image)
    save_image(tmp_path / "masks/gap.png", edges * np.uint8(255))
    options = "--masks=masks", "--mm_per_px=0.1", "--limit_mm=3"
    assert run_cli("inspect", "images", "--out=report", *options).exit_code == 0
    with (tmp_path / "report/cracks.csv").open(encoding="utf-8-sig") as file:
        assert [row["over_limit"] for row in csv.DictReader(file)] == ["yes"] * 2
