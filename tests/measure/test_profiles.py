"""Widths measured on real profiles, and on rendered cracks with blur, noise and texture."""

import csv
import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from benchmarks.rendered import render_band, render_crack
from benchmarks.widths import PROFILES_FILE, measure_strip, score_cracks
from crackseg.measure import measure
from tests.helpers import run_cli, save_image


def measure_band(width, mask_width, offset=0, **options):
    image, distances = render_band(width, np.random.default_rng(int(10 * width)), **options)
    return measure(np.abs(distances - offset) < mask_width / 2, photo=image)[0]


def test_real_profiles_have_small_errors_and_covering_intervals(real_data):
    records = json.loads(real_data(PROFILES_FILE).read_text())[::5]
    cracks = [measure_strip(record["intensities"]) for record in records]
    scores = score_cracks(cracks, [record["width_px"] for record in records])
    assert scores["with a width"] >= 0.95
    assert scores["mean error"] <= 0.25
    assert scores["coverage"] >= 0.9


@pytest.mark.parametrize("width", [3, 5, 24])
@pytest.mark.parametrize(("blur", "extra"), [(0.6, -1), (1.0, 7)])
def test_curved_crack_is_within_half_a_pixel(width, blur, extra):
    image, mask = render_crack(width, np.random.default_rng(width), blur, extra=extra)
    [crack] = measure(mask, photo=image)
    assert crack.mean_width_px == pytest.approx(width, abs=0.5)
    assert crack.max_width_px == pytest.approx(width, abs=1)
    assert crack.max_width_low_px < width < crack.width_bound_px < 1.1 * width + 2
    assert crack.mask_width_px == pytest.approx(width + extra, abs=0.5)


@pytest.mark.parametrize(("width", "depth"), [(1, 0.9), (4, 0.6), (30, 0.6), (300, 0.4)])
def test_width_is_independent_of_the_mask(width, depth):
    masks = (3, 0), (3, 3), (9, -2), (0.45 * width + 3, 0), (width + 20, 0)
    widths = [measure_band(width, *mask, depth=depth).mean_width_px for mask in masks]
    assert widths == pytest.approx([width] * len(masks), abs=0.3, rel=0.02)
    assert np.ptp(widths) < 0.15 + 0.02 * width


@pytest.mark.parametrize(("width", "blur"), [(0.5, 0.7), (1, 0.7), (2, 1), (1.5, 2)])
def test_black_hairline_is_measured_through_its_blur(width, blur):
    crack = measure_band(width, 7, blur=blur, depth=0.9, noise=2, texture=0.01)
    assert crack.mean_width_px == pytest.approx(width, abs=0.3 * blur**2)
    assert crack.mean_width_low_px < width < crack.mean_width_high_px


@pytest.mark.parametrize("width", [2, 4, 8, 20])
@pytest.mark.parametrize("depth", [0.08, 0.25, -0.3])
def test_faint_or_filled_crack_does_not_pass_as_a_narrow_one(width, depth):
    bound = measure_band(width, 3, depth=depth, texture=0.01).width_bound_px
    assert bound is None or bound >= width


@pytest.mark.parametrize("width", [3, 5, 14])
@pytest.mark.parametrize(("blur", "depth"), [(0.5, 0.9), (1.3, 0.85)])
def test_interval_holds_the_width_if_blur_acts_in_linear_light(width, blur, depth):
    crack = measure_band(width, width + 4, blur=blur, depth=depth, gamma=2.2)
    assert crack.mean_width_low_px < width < crack.mean_width_high_px < width + 1.5


@pytest.mark.parametrize("texture", [0, 0.04])
def test_mask_on_a_blank_surface_has_no_width(texture):
    crack = measure_band(5, 7, depth=0, texture=texture)
    assert crack.width_from == "too faint"
    assert crack.mean_width_px is crack.max_width_px is crack.widest_at_px is None
    assert 7 <= crack.width_bound_px < 60


def test_pore_beside_the_crack_does_not_set_the_maximum():
    gray = np.full((60, 200), 170.0)
    gray[28:32], gray[22:38, 100:105] = 40, 40
    image = np.dstack([gaussian_filter(gray, 0.7)] * 3).astype(np.uint8)
    [crack] = measure(np.tile(gray[:, :1] < 100, 200), photo=image)
    assert crack.max_width_px == pytest.approx(4, abs=0.3)


def measure_extruded_profiles(left, right, mask_width):
    """Measure a horizontal crack whose halves have the contrast profiles `left` and `right`."""
    halves = [np.tile(np.pad(rows, (100 - len(rows)) // 2)[:, None], 100) for rows in (left, right)]
    gray = gaussian_filter(170 * (1 - np.hstack(halves)), 0.8)
    gray += np.random.default_rng(0).normal(0, 2, gray.shape)
    mask = np.tile(np.abs(np.arange(100) - 49.5)[:, None] < mask_width / 2, 200)
    return measure(mask, photo=np.dstack([gray] * 3).astype(np.uint8))[0]


def test_lit_wall_and_unmasked_widening_raise_the_bound():
    narrow, lit_wall = [0.6] * 4, [0.8] * 4 + [0.3] * 16
    assert measure_extruded_profiles(narrow, narrow, 10).width_bound_px < 6
    assert measure_extruded_profiles(lit_wall, lit_wall, 22).width_bound_px > 19
    assert measure_extruded_profiles(narrow, [0.6] * 30, 6).width_bound_px > 29


def test_dark_line_in_a_masked_groove_is_bounded_by_the_groove():
    groove = [0.15] * 9 + [0.8] * 2 + [0.15] * 9
    assert measure_extruded_profiles(groove, groove, 20).width_bound_px > 19


@pytest.mark.parametrize("spacing", [8, 10, 13])
def test_parallel_crack_does_not_change_the_width(spacing):
    profile = [0] * spacing + [0.8] * 4 + [0] * (spacing - 4) + [0.8] * 4
    assert measure_extruded_profiles(profile, profile, 4).mean_width_px == pytest.approx(4, abs=0.4)


def test_stain_on_the_mask_raises_only_the_bound():
    gray = np.full((300, 400), 170.0)
    gray[149:152], gray[110:190, 180:240] = 40, 40
    mask = np.tile(gray[:, :1] < 100, 400)
    [crack] = measure(mask, photo=np.dstack([gaussian_filter(gray, 0.7)] * 3).astype(np.uint8))
    assert crack.max_width_px == pytest.approx(3, abs=0.5)
    assert crack.width_bound_px > 79


@pytest.mark.parametrize("length", [5, 8, 11, 15])
def test_crack_with_few_profiles(length):
    gray = np.full((60, 60), 170.0)
    gray[28:32, 10:50] = 50
    mask = np.zeros((60, 60), bool)
    mask[28:32, 22 : 22 + length] = True
    image = np.dstack([gaussian_filter(gray, 0.6)] * 3).astype(np.uint8)
    [crack] = measure(mask, photo=image)
    assert crack.max_width_px == pytest.approx(4, abs=0.2)
    assert crack.width_bound_px == pytest.approx(4.5, abs=0.5)


def test_crack_longer_than_the_opencv_remap_limit():
    gray = np.full((40, 40_000), 170, np.uint8)
    gray[18:23], gray[16:25, 35_000:] = 50, 50
    [crack] = measure(gray < 100, photo=np.dstack([gray] * 3))
    assert (crack.mean_width_px, crack.max_width_px) == pytest.approx((5.5, 9), abs=0.15)
    assert crack.widest_at_px[0] > 35_000


def test_inspect_reports_a_hairline_with_its_interval(tmp_path):
    image, distances = render_band(1, np.random.default_rng(0), blur=0.7, depth=0.9)
    save_image(tmp_path / "images/wall.png", image)
    save_image(tmp_path / "masks/wall.png", (np.abs(distances) < 4) * np.uint8(255))
    options = "--masks=masks", "--mm_per_px=0.1", "--limit_mm=0.3"
    assert run_cli("inspect", "images", "--out=report", *options).exit_code == 0
    with (tmp_path / "report/cracks.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert float(row["mean_width_mm"]) == pytest.approx(0.1, abs=0.02)
    assert float(row["max_width_low_mm"]) < 0.1 < float(row["width_bound_mm"])
    assert row["over_limit"] == "no"
